"""Which operators we do not run, and the one error that lists them all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...proto.base.errors import UnsupportedError
from ...proto.base.remedies import ChooseOutputs
from ..wording import describe_uses
from .steps import NetStep
from .table import OPERATORS
from .training import is_training


def is_unsupported(step: NetStep) -> bool:
    return any(_unsupported_forms(step))


def check_support(steps: Iterable[NetStep], label: str) -> None:
    uses: dict[str, list[NetStep]] = defaultdict(list)
    for step in steps:
        for form in _unsupported_forms(step):
            uses[form].append(step)
    if not uses:
        return
    lines = [f"{label} needs operators that recaffe does not run:", *(_describe(*use) for use in uses.items())]
    fact = "\n".join(lines)
    if any(is_training(step) for users in uses.values() for step in users):
        raise UnsupportedError(fact, "This is a training net.", ChooseOutputs("cut it down to its forward part"))
    raise UnsupportedError(fact, ChooseOutputs("run only a part of the net that does without them"))


def _unsupported_forms(step: NetStep) -> Iterator[str]:
    entry = OPERATORS.get(step.type)
    if entry is None:
        yield step.type or "an operator without a type"
    elif entry.refusal and (form := entry.refusal(step.definition)):
        yield f"{step.type} {form}"
    for body in step.bodies.values():
        for inner in body:
            yield from _unsupported_forms(inner)


def _describe(form: str, users: list[NetStep]) -> str:
    return "  " + describe_uses(form, [step.origin for step in users], () if is_training(users[0]) else OPERATORS)
