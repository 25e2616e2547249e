"""Sums, maxima and minima along the middle axis of [outer, length, inner]."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.records import Fixed, Floats
from ..jit.values import Pointer, Vec
from ..jit.vector import (
    Lanes,
    Register,
    across_lanes,
    ceil_div,
    lane_groups,
    least,
    loop,
    maximum,
    minimum,
    splat,
    where,
)

COMBINERS: dict[str, tuple[Callable[[Vec, Vec], Vec], float]] = {
    "sum": (operator.add, 0.0),
    "max": (maximum, -math.inf),
    "min": (minimum, math.inf),
    "peak": (lambda a, b: where(a > b, a, b), -math.inf),  # quicker, where a NaN shows in another way
}
"""How to combine two values, and the value that changes nothing."""

CHAINS = 4
STRETCH = 1024
"""Long sums are made of stretches, which keeps their rounding error small."""


class AxisReduction(NamedTuple):
    x: Floats
    y: Floats
    outer: int
    length: int
    inner: int
    divisor: int
    outer_per_task: int
    inner_per_task: int
    combiner: Fixed[str]


def reduce_row(combiner: str, row: Pointer, length: int, mapped: Callable[[Vec], Vec] = lambda x: x) -> Vec:
    """All of `mapped(row[:length])` combined, in every lane."""
    return reduce_parts(combiner, length, lambda part: mapped(part.load(row)))


def reduce_parts(combiner: str, length: int, value_of: Callable[[Lanes], Vec]) -> Vec:
    """`value_of` is emitted for each part of a row, and may store what it computes."""
    combine, neutral = COMBINERS[combiner]
    result = Register(splat(neutral))
    for start in loop(length, 0, STRETCH * CHAINS):
        partials = [Register(splat(neutral)) for _ in range(CHAINS)]
        for group in lane_groups(least(STRETCH * CHAINS, length - start), CHAINS):
            for part, partial in zip(group, partials, strict=False):
                value = value_of(part._replace(start=start + part.start))
                partial.value = combine(partial.value, part.masked(value, neutral))
        a, b, c, d = (partial.value for partial in partials)
        result.value = combine(result.value, combine(combine(a, b), combine(c, d)))
    return across_lanes(combine, result.value)


@intrinsic
def reduce_last_axis(p: AxisReduction, outer: int) -> None:
    p.y[outer] = reduce_row(p.combiner, p.x + outer * p.length, p.length) / p.divisor


@intrinsic
def reduce_columns(p: AxisReduction, x: Floats, y: Floats, count: int) -> None:
    combine, neutral = COMBINERS[p.combiner]
    for group in lane_groups(count, CHAINS):
        results = [Register(splat(neutral)) for _ in group]
        for start in loop(p.length, 0, STRETCH):
            partials = [Register(splat(neutral)) for _ in group]
            for row in loop(least(start + STRETCH, p.length), start):
                for part, partial in zip(group, partials, strict=True):
                    partial.value = combine(partial.value, part.load(x + row * p.inner))
            for result, partial in zip(results, partials, strict=True):
                result.value = combine(result.value, partial.value)
        for part, result in zip(group, results, strict=True):
            part.store(y, result.value / p.divisor)


@kernel
def reduce_axis(p: AxisReduction, task: int, scratch: Floats) -> int:
    outer_block, inner_block = divmod(task, ceil_div(p.inner, p.inner_per_task))
    left = inner_block * p.inner_per_task
    for outer in range(outer_block * p.outer_per_task, min((outer_block + 1) * p.outer_per_task, p.outer)):
        if p.inner == 1:
            reduce_last_axis(p, outer)
        else:
            x, y = p.x + outer * p.length * p.inner + left, p.y + outer * p.inner + left
            reduce_columns(p, x, y, min(p.inner_per_task, p.inner - left))
    return 0
