"""What marks a training net, and what is left of its operators when it is cut down to its forward part."""

from collections.abc import Iterable
from dataclasses import replace

from ...proto import Argument, OperatorDef
from ...proto.arguments import find_argument
from .steps import PRIVATE, NetStep, written

BATCH_STATISTICS_NORM = "SpatialBN by the batch's statistics"

_READERS = frozenset({"DequeueBlobs", "ImageInput", "SafeDequeueBlobs", "TensorProtosDBInput", "VideoInput"})
_OPTIMIZERS = ("Adadelta", "Adagrad", "Adam", "Ftrl", "Lars", "MomentumSGD", "RmsProp", "Storm", "Wngrad", "YellowFin")
_SCHEDULES = frozenset({"AtomicIter", "Iter", "LearningRate", "LearningRateAdaption"})


def is_training(step: NetStep) -> bool:
    """Whether the operator computes or applies gradients, counts iterations, reads examples or is in training mode."""
    is_gradient = step.definition.is_gradient_op or "Gradient" in step.type.removeprefix("StopGradient")
    return (
        is_gradient
        or _is_in_training_mode(step)
        or step.type in _SCHEDULES | _READERS
        or any(name in step.type for name in _OPTIMIZERS)
    )


def training_mode(definition: OperatorDef) -> str | None:
    return None if find_argument(definition, "is_test").i else "in training mode (without is_test=1)"


def _is_in_training_mode(step: NetStep) -> bool:
    return step.type in ("Dropout", "SpatialBN") and training_mode(step.definition) is not None


def fed_by_readers(steps: Iterable[NetStep]) -> list[str]:
    """The blobs that come from a training database or queue."""
    return list(written(step for step in steps if step.type in _READERS))


def forward_steps(steps: Iterable[NetStep]) -> list[NetStep]:
    """The steps as they serve for inference. What is set apart as training is refused if an output needs it."""
    return [part for step in steps for part in _forward_parts(step)]


def _forward_parts(step: NetStep) -> list[NetStep]:
    def first_output_by(operator: str, input_count: int) -> NetStep:
        definition = OperatorDef(type=operator, arg=step.definition.arg)
        return NetStep(definition, step.origin, step.reads[:input_count], step.writes[:1])

    if step.type in _READERS:  # the caller feeds the examples instead
        return []
    if step.type == "SoftmaxWithLoss":  # only the loss needs labels
        return [replace(step, writes=(PRIVATE, *step.writes[1:])), first_output_by("Softmax", 1)]
    if not _is_in_training_mode(step):
        return [step]
    if step.type == "Dropout":
        return [replace(step, definition=OperatorDef(type="Dropout", arg=[Argument(name="is_test", i=1)]))]
    return [replace(step, writes=step.writes[1:]), first_output_by(BATCH_STATISTICS_NORM, 3)]
