"""Reductions, as one launch for each run of neighbouring axes, and the other walks along an axis."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.tracing import least, pick
from ...ir.types import BOOL, FLOAT32, FLOAT64, INTEGERS, NUMBERS
from ..jit.machine import LANES
from ..kernels import ranking, typed_reduction
from ..kernels.reduction import CHAINS, AxisReduction, reduce_axis
from ..kernels.typed_reduction import Accumulation, AxisWalk, strips_across
from ..launch import Address, Launch
from ..work import Work
from .registry import Accepted, answers

_COMBINERS = {"ReduceSum": "sum", "ReduceMean": "sum", "ReduceMax": "max", "ReduceMin": "min"}
_TYPED_COMBINERS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min"}
_FOR_BOOL = {"Add": "Max", "Mul": "Min"}


class _Run(NamedTuple):
    """Neighbouring axes of `x`, as the middle one of three."""

    x: Address
    y: Address
    outer: int
    length: int
    inner: int


def _around(shape: Sequence[int], start: int, stop: int) -> tuple[int, int, int]:
    return math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])


def _runs(work: Work, node: Node) -> Iterator[_Run]:
    """Each reads the result of the one before."""
    source = node.operands[0]
    x, shape = work.operand(source).data, list(source.type.sizes)
    reduced = {axis % len(shape) for axis in node.attrs["axes"]}
    grouped = itertools.groupby(range(len(shape)), key=reduced.__contains__)
    runs = [list(axes) for is_reduced, axes in grouped if is_reduced] or [[]]
    for run in runs:
        start, stop = (run[0], run[-1] + 1) if run else (0, 0)
        outer, length, inner = _around(shape, start, stop)
        words = ceil_div(outer * inner * source.type.dtype.itemsize, 4)
        y = (work.operand(node.output) if run is runs[-1] else work.temporary(words)).data
        yield _Run(x, y, outer, length, inner)
        x, shape[start:stop] = y, [1] * len(run)


def _along_axis(work: Work, node: Node) -> _Run:
    x = work.operand(node.operands[0])
    axis = node.attrs["axis"] % len(x.shape)
    return _Run(x.data, work.operand(node.outputs[0]).data, *_around(x.shape, axis, axis + 1))


def _walk(work: Work, run: _Run, op: str, dtype: np.dtype) -> tuple[AxisWalk, int]:
    """With the number of tasks."""
    strips = run.outer * strips_across(run.inner)
    per_task, tasks = work.split(strips, 20 + run.length)
    return AxisWalk(run.x, run.y, run.length, run.inner, strips, per_task, op, dtype.name), tasks


@answers(*_COMBINERS)
def reduce(node: Node) -> Accepted:
    def build(work: Work) -> None:
        for x, y, outer, length, inner in _runs(work, node):
            outer_per_task, tasks = work.split(outer, length * inner // 8 + 20)
            width = CHAINS * LANES
            vectors_per_task, _ = work.split(ceil_div(inner, width), outer_per_task * length * 8)
            inner_per_task = pick(tasks < work.threads, least(vectors_per_task * width, inner), inner)
            divisor = length if node.op == "ReduceMean" else 1
            params = AxisReduction(
                x, y, outer, length, inner, divisor, outer_per_task, inner_per_task, _COMBINERS[node.op]
            )
            work.add(Launch(reduce_axis, params, tasks * ceil_div(inner, inner_per_task)))

    return Accepted(build)


@answers(*_TYPED_COMBINERS, dtypes=(FLOAT64, *INTEGERS, BOOL))
@answers("ReduceProd")
def reduce_typed(node: Node) -> Accepted:
    op, dtype = _TYPED_COMBINERS[node.op], node.output.type.dtype
    op = _FOR_BOOL.get(op, op) if dtype == BOOL else op

    def build(work: Work) -> None:
        for run in _runs(work, node):
            work.add(Launch(typed_reduction.reduce_typed, *_walk(work, run, op, dtype)))

    return Accepted(build)


@answers("Accumulate", dtypes=(FLOAT32, FLOAT64, *INTEGERS))
def accumulate(node: Node) -> Accepted:
    def build(work: Work) -> None:
        op = "Add" if node.attrs["reduction"] == "add" else "Mul"
        walk, tasks = _walk(work, _along_axis(work, node), op, node.output.type.dtype)
        params = Accumulation(walk, int(node.attrs["exclusive"]), int(node.attrs["reverse"]))
        work.add(Launch(typed_reduction.accumulate, params, tasks))

    return Accepted(build, in_place=node.operands)


@answers("ArgMax", "ArgMin", dtypes=NUMBERS)
def search(node: Node) -> Accepted:
    def build(work: Work) -> None:
        op, dtype = node.op.removeprefix("Arg"), node.operands[0].type.dtype
        work.add(Launch(typed_reduction.search_extreme, *_walk(work, _along_axis(work, node), op, dtype)))

    return Accepted(build)


@answers("TopK", dtypes=NUMBERS)
def top_k(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, values, outer, length, inner = _along_axis(work, node)
        indices = work.operand(node.outputs[1])
        k, rows, dtype = indices.shape[node.attrs["axis"]], outer * inner, node.operands[0].type.dtype
        per_task, tasks = work.split(rows, length // 2 + 100 * k)
        params = ranking.TopK(x, values, indices.data, length, inner, k, rows, per_task, dtype.name)
        work.add(Launch(ranking.top_k, params, tasks, scratch=4 * least(k, length)))

    return Accepted(build)
