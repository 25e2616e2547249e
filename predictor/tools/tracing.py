"""The shapes and value ranges of each step, and where NaN and infinity begin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...ops.backend import Run, Step, Storage
from ...ops.ir.types import TensorType
from ...proto.base.errors import InputError
from ..converting.adapting import plain_inputs
from ..predictor import Predictor
from ..session import Inputs
from .step_details import details, stand_in


@dataclass(frozen=True)
class Summary:
    """The range is that of the finite elements, and None if there are none."""

    name: str
    type: str
    least: float | None = None
    greatest: float | None = None
    mean: float | None = None
    nans: int = 0
    infinities: int = 0


@dataclass(frozen=True)
class TracedStep:
    index: int
    op: str
    details: str
    origin: str
    device: str
    inputs: list[str]
    outputs: list[Summary]


@dataclass(frozen=True)
class FirstSighting:
    """The first step that gives such a value."""

    step: int
    blob: str
    inherited_from: str | None
    """An input or weight that held one already."""


@dataclass
class TracedCall:
    inputs: list[Summary]
    steps: list[TracedStep] = field(default_factory=list)
    first_nan: FirstSighting | None = None
    first_infinity: FirstSighting | None = None
    error: InputError | None = None
    """Why the call stopped after these steps."""


def trace(predictor: Predictor, inputs: Inputs) -> TracedCall:
    given = inputs if isinstance(inputs, Mapping | list | tuple) else [inputs]
    named = given.items() if isinstance(given, Mapping) else zip(predictor.input_names, given, strict=False)
    tensors = plain_inputs(predictor.config.net.interface, dict(named))
    result = TracedCall([_summary(name, np.asarray(x)) for name, x in tensors.items()])

    def observer(step: Step, run: Run, storage: Storage) -> None:
        node = step.node
        operands = [(x.name, storage.array(x)) for x in node.operands]  # looked at now, as the step may overwrite them
        had_nan, had_infinity = _first_with(np.isnan, operands), _first_with(np.isinf, operands)
        run()
        index, outputs = len(result.steps), [_summary(y.name, storage.array(y)) for y in node.outputs]
        reads = [repr(x) for x in node.operands if not x.is_constant]
        origin = str(node.origin or "")
        result.steps.append(TracedStep(index, step.op, details(node), origin, step.device, reads, outputs))
        for y in outputs:
            if y.nans and not result.first_nan:
                result.first_nan = FirstSighting(index, y.name, had_nan)
            if y.infinities and not result.first_infinity:
                result.first_infinity = FirstSighting(index, y.name, had_infinity)

    try:
        stand_in(predictor).observe(inputs, observer)
    except InputError as error:
        if not result.steps:
            raise
        result.error = InputError.like(error)
    return result


def _summary(name: str, array: np.ndarray) -> Summary:
    type_, array = str(TensorType(array.dtype, array.shape)), np.asarray(array)
    if array.dtype.kind not in "biuf":
        return Summary(name, type_)
    finite, nans = array[np.isfinite(array)], int(np.isnan(array).sum())
    least, greatest, mean = (
        map(float, (finite.min(), finite.max(), finite.mean(dtype=np.float64))) if finite.size else (None,) * 3
    )
    return Summary(name, type_, least, greatest, mean, nans, array.size - finite.size - nans)


def _first_with(test: Callable[[np.ndarray], np.ndarray], arrays: list[tuple[str, np.ndarray]]) -> str | None:
    return next((name or "a constant" for name, x in arrays if x.dtype.kind == "f" and test(x).any()), None)
