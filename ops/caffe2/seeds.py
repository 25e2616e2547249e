"""Which steps of a net draw random numbers."""

from collections.abc import Iterable, Iterator

from .steps import NetStep
from .table import OPERATORS


def random_steps(steps: Iterable[NetStep]) -> Iterator[NetStep]:
    """With those inside control flow."""
    for step in steps:
        if step.type in OPERATORS and OPERATORS[step.type].is_random:
            yield step
        for body in step.bodies.values():
            yield from random_steps(body)


def is_seeded(steps: Iterable[NetStep]) -> bool:
    return any(step.seed is not None for step in random_steps(steps))
