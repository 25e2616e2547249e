"""Reductions, and searches for the largest elements."""

import math

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ..work import MAX_ITERATIONS, Work
from .copies import dense_copy
from .lines import LANE_COUNTS, MAX, MIN, SUM, around, lane_count, reduce_lines
from .registry import Accepted, Target, answers

_OPERATIONS = {"ReduceSum": SUM, "ReduceMean": SUM, "ReduceMax": MAX, "ReduceMin": MIN}


@answers(*_OPERATIONS, attrs="axes keepdims")
def reduce(node: Node, target: Target) -> Accepted:
    shape = node.operands[0].type.sizes
    reduced = sorted(axis % len(shape) for axis in node.attrs["axes"] if shape[axis] > 1)
    extent = math.prod(shape[axis] for axis in reduced)

    def build(work: Work) -> None:
        x, y = work.operand(node.operands[0]), work.operand(node.output)
        first, last = (reduced[0], reduced[-1]) if reduced else (0, -1)
        inner = math.prod(shape[last + 1 :])
        if math.prod(shape[first : last + 1]) != extent:  # a kept axis lies between them
            kept = [axis for axis in range(last) if axis not in reduced]
            x = dense_copy(work, x.transpose(*kept, *reduced, *range(last + 1, len(shape))))
        outer, divisor = y.size // inner, extent if node.op == "ReduceMean" else 1
        reduce_lines(work, x.reshape(outer, extent, inner), y.reshape(outer, inner), _OPERATIONS[node.op], divisor)

    return Accepted(build)


@answers("ArgMax", "ArgMin", "TopK", attrs="axis keepdims")
def rank(node: Node, target: Target) -> Accepted | Declined:
    source, axis, is_top_k = node.operands[0], node.attrs["axis"], node.op == "TopK"
    k, extent = node.outputs[0].type.sizes[axis] if is_top_k else 1, source.type.sizes[axis]
    fewest_lanes = next((n for n in LANE_COUNTS if k * (ceil_div(extent, n) + 8) <= MAX_ITERATIONS), None)
    if fewest_lanes is None:
        return Declined("the shader searches the axis once for each result, which would take too long")

    def build(work: Work) -> None:
        x, indices = around(work.operand(source), axis), work.operand(node.outputs[-1])
        values = work.operand(node.outputs[0]) if is_top_k else work.temporary(indices.shape)
        outer, _, inner = x.shape
        lanes = lane_count(work, outer * inner, extent, inner == 1, fewest_lanes)
        work.dispatch(
            "rank",
            [x, None, values, indices.words()],
            outer * inner * lanes,
            turns=k * (ceil_div(extent, lanes) + 1),
            LANES=lanes,
            LINES_ARE_ROWS=inner == 1,
            IS_FALLING=node.op != "ArgMin",
            outer=outer,
            extent=extent,
            inner=inner,
            k=k,
        )

    return Accepted(build)
