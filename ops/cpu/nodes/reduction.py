"""Reductions, as one launch for each run of neighbouring axes."""

import itertools
import math

from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.tracing import least, pick
from ..jit.machine import LANES
from ..kernels.reduction import CHAINS, AxisReduction, reduce_axis
from ..launch import Launch
from ..operands import WordView
from ..work import Work
from .registry import Accepted, answers

_COMBINERS = {"ReduceSum": "sum", "ReduceMean": "sum", "ReduceMax": "max", "ReduceMin": "min"}


@answers(*_COMBINERS)
def reduce(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x = work.operand(node.operands[0])
        reduced = {axis % len(x.shape) for axis in node.attrs["axes"]}
        grouped = itertools.groupby(range(len(x.shape)), key=reduced.__contains__)
        runs = [list(axes) for is_reduced, axes in grouped if is_reduced] or [[]]
        for run in runs:
            start, stop = (run[0], run[-1] + 1) if run else (0, 0)
            outer, length, inner = map(math.prod, (x.shape[:start], x.shape[start:stop], x.shape[stop:]))
            y = work.operand(node.output) if run is runs[-1] else work.temporary(outer, inner)
            outer_per_task, tasks = work.split(outer, length * inner // 8 + 20)
            width = CHAINS * LANES
            vectors_per_task, _ = work.split(ceil_div(inner, width), outer_per_task * length * 8)
            inner_per_task = pick(tasks < work.threads, least(vectors_per_task * width, inner), inner)
            divisor = length if node.op == "ReduceMean" else 1
            params = AxisReduction(
                x.data, y.data, outer, length, inner, divisor, outer_per_task, inner_per_task, _COMBINERS[node.op]
            )
            work.add(Launch(reduce_axis, params, tasks * ceil_div(inner, inner_per_task)))
            x = WordView.dense(y.data, (*x.shape[:start], *[1] * len(run), *x.shape[stop:]))

    return Accepted(build)
