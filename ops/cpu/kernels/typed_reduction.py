"""Walks along the middle axis of [outer, length, inner], for any dtype: reductions, running ones, and searches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...defs.reduction import highest, lowest
from ...ir.types import BOOL, INT64
from ..jit.decorators import intrinsic, kernel
from ..jit.records import Fixed, Floats
from ..jit.typed import WIDTH, Elements, Typed, order_key, select
from ..jit.vector import Register, either, least, loop, pick, when
from .typed_maps import TYPED_MAPS


class AxisWalk(NamedTuple):
    """The inner axis is cut into strips: whole vectors, and then single columns."""

    x: Floats
    y: Floats
    length: int
    inner: int
    strips: int
    """In all of `x`."""
    strips_per_task: int
    op: Fixed[str]
    """The one of TYPED_MAPS that combines two elements."""
    dtype: Fixed[str]


def strips_across(inner: int) -> int:
    return inner // WIDTH + inner % WIDTH


def _strips(p: AxisWalk, task: int) -> Iterator[tuple[int, int, int]]:
    """A run-time loop that gives the outer position, the first column and the width of each."""
    across, vectors = strips_across(p.inner), p.inner // WIDTH
    for strip in loop(least((task + 1) * p.strips_per_task, p.strips), task * p.strips_per_task):
        outer, at = strip // across, strip % across
        for is_vector in either(at < vectors):
            yield (outer, at * WIDTH, WIDTH) if is_vector else (outer, at + vectors * (WIDTH - 1), 1)


def _neutral(p: AxisWalk, width: int) -> Typed:
    dtype = np.dtype(p.dtype)
    numbers: dict[str, Any] = {"Add": 0, "Mul": 1, "Max": lowest(dtype), "Min": highest(dtype)}
    return Typed.full(numbers[p.op], dtype, width)


def _leading_vectors(p: AxisWalk) -> int:
    """How much of a strip that is one column can be read as whole vectors."""
    return pick(p.inner == 1, p.length - p.length % WIDTH, 0)


@intrinsic
def reduce_strips(p: AxisWalk, task: int) -> None:
    combine = TYPED_MAPS[p.op]
    for outer, left, width in _strips(p, task):
        x = Elements(p.x, p.dtype) + (outer * p.length * p.inner + left)
        result, done = Register(_neutral(p, width)), 0
        if width == 1 and not (p.op == "Mul" and x.dtype.kind == "f"):  # in another order, that could overflow
            partial, done = Register(_neutral(p, WIDTH)), _leading_vectors(p)
            with when(done > 0):
                for at in loop(done, 0, WIDTH):
                    partial.value = combine(partial.value, (x + at).load(WIDTH))
                result.value = partial.value.folded(combine)
        for at in loop(p.length, done):
            result.value = combine(result.value, (x + at * p.inner).load(width))
        (Elements(p.y, p.dtype) + (outer * p.inner + left)).store(result.value)


@kernel
def reduce_typed(p: AxisWalk, task: int, scratch: Floats) -> int:
    reduce_strips(p, task)
    return 0


class Accumulation(NamedTuple):
    walk: AxisWalk
    is_exclusive: int
    is_reversed: int


@intrinsic
def accumulate_strips(params: Accumulation, task: int) -> None:
    p = params.walk
    first, step = pick(params.is_reversed == 1, p.length - 1, 0), pick(params.is_reversed == 1, -1, 1)
    for outer, left, width in _strips(p, task):
        total, is_exclusive = Register(_neutral(p, width)), Typed.full(params.is_exclusive, BOOL, width)
        for at in loop(p.length):
            offset, before = (outer * p.length + first + at * step) * p.inner + left, total.value
            total.value = TYPED_MAPS[p.op](before, (Elements(p.x, p.dtype) + offset).load(width))
            (Elements(p.y, p.dtype) + offset).store(select(is_exclusive, before, total.value))


@kernel
def accumulate(p: Accumulation, task: int, scratch: Floats) -> int:
    accumulate_strips(p, task)
    return 0


def _search_row(p: AxisWalk, x: Elements, length: int) -> tuple[Typed, Typed]:
    """The highest key in whole vectors, and the position where it first occurs."""
    first = order_key(x.load(WIDTH), p.op == "Min")
    best, start = Register(first), Register(Typed.full(0, INT64, WIDTH))
    for at in loop(length, WIDTH, WIDTH):
        _keep_better(order_key((x + at).load(WIDTH), p.op == "Min"), at, best, start)
    peak, positions = best.value.folded(TYPED_MAPS["Max"]), start.value + Typed.counting(0, WIDTH)
    return peak, select(best.value < peak.repeated(WIDTH), length, positions).folded(TYPED_MAPS["Min"])


def _keep_better(key: Typed, at: int, best: Register[Typed], position: Register[Typed]) -> None:
    is_better = key > best.value
    best.value, position.value = select(is_better, key, best.value), select(is_better, at, position.value)


@intrinsic
def search_strips(p: AxisWalk, task: int) -> None:
    for outer, left, width in _strips(p, task):
        x = Elements(p.x, p.dtype) + (outer * p.length * p.inner + left)
        best = Register(order_key(x.load(width), p.op == "Min"))
        position, done = Register(Typed.full(0, INT64, width)), 0
        if width == 1:
            done = _leading_vectors(p)
            with when(done > 0):
                best.value, position.value = _search_row(p, x, done)
        for at in loop(p.length, done):
            _keep_better(order_key((x + at * p.inner).load(width), p.op == "Min"), at, best, position)
        (Elements(p.y, INT64) + (outer * p.inner + left)).store(position.value)


@kernel
def search_extreme(p: AxisWalk, task: int, scratch: Floats) -> int:
    search_strips(p, task)
    return 0
