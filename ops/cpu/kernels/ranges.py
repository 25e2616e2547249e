"""Evenly spaced numbers."""

from typing import NamedTuple

import numpy as np

from ...ir.types import FLOAT64, INT64
from ..jit.decorators import intrinsic, kernel
from ..jit.records import Fixed, Floats
from ..jit.typed import WIDTH, Elements, Typed
from ..jit.vector import loop


class Bound(NamedTuple):
    """The sum of an integer, which may be a size, and of a float64."""

    whole: int
    float_bits: int


class Progression(NamedTuple):
    y: Floats
    start: Bound
    delta: Bound
    count: int  # type: ignore[assignment]
    per_task: int
    dtype: Fixed[str]


def _widest(bound: Bound, dtype: np.dtype, width: int) -> Typed:
    whole = Typed.full(bound.whole, INT64, width)
    return whole.to(FLOAT64) + whole.like(bound.float_bits).viewed(FLOAT64) if dtype.kind == "f" else whole


@intrinsic
def count_run(p: Progression, first: int, stop: int) -> None:
    y, rest = Elements(p.y, p.dtype), stop - (stop - first) % WIDTH
    for width, begin, end in (WIDTH, first, rest), (1, rest, stop):
        start, delta = (_widest(bound, y.dtype, width) for bound in (p.start, p.delta))
        for at in loop(end, begin, width):
            (y + at).store((start + Typed.counting(at, width).to(delta.dtype) * delta).to(y.dtype))


@kernel
def fill_range(p: Progression, task: int, scratch: Floats) -> int:
    count_run(p, task * p.per_task, min((task + 1) * p.per_task, p.count))
    return 0
