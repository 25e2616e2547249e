"""The two places where a test may step in: how graphs are planned, and how executables are loaded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..ops.backend import Backend
from .planning import Plan, Stage, make_plan
from .runtime import Frame
from .runtime.machine import Load


class Instruments(NamedTuple):
    plan: Callable[[Stage, Sequence[Backend]], Plan] = make_plan
    """May wrap the back ends, and check or edit the finished plan."""
    load: Load = Frame
    """May give an executable other memory than the arena's."""


_in_use = [Instruments()]


def current_instruments() -> Instruments:
    return _in_use[-1]


@contextmanager
def instrumented(instruments: Instruments) -> Iterator[None]:
    """What any thread loads within this block keeps these instruments for life."""
    _in_use.append(instruments)
    try:
        yield
    finally:
        _in_use.pop()
