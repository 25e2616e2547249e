"""The two places where a test may step in: how graphs are planned, and how executables are loaded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from ...ops.backend import Backend
from ..runtime import Frame
from ..runtime.machine import Load

if TYPE_CHECKING:
    from ..planning import Plan, Stage


class Instruments(NamedTuple):
    plan: "Callable[[Stage, Sequence[Backend]], Plan] | None" = None
    """In place of `make_plan`. It may wrap the back ends, and check or edit the finished plan."""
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
