"""SquaredDistances, and the small Dense layers in doubles that scikit-learn's models have."""

import math

import numpy as np

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import most, pick
from ...ir.types import FLOAT32, FLOAT64
from ..jit.machine import LANES
from ..kernels.all_pairs import COLUMNS_PER_TASK, ROWS_AT_ONCE, AllPairs, sum_all_pairs
from ..launch import NOWHERE, Address, Launch
from ..work import MIN_TASK_CYCLES, Work
from .registry import Accepted, answers

MAX_DOUBLES = 2**13
"""With more weights, numpy's BLAS makes up for the way through Python."""


def _launch(work: Work, node: Node, columns: Address, bias: Address | None) -> None:
    x, y = work.operand(node.operands[0]), work.operand(node.output)
    rows, features, count = math.prod(x.shape[:-1]), x.shape[-1], y.shape[-1]
    cycles = 2 * features * ceil_div(count, LANES)
    per_task = round_up(work.split(rows, cycles)[0], ROWS_AT_ONCE)
    parts = pick(rows * cycles < MIN_TASK_CYCLES, 1, most(count // COLUMNS_PER_TASK, 1))
    sizes, dtype = (rows, features, count, per_task, parts), node.output.type.dtype.name
    params = AllPairs(x.data, columns, bias or NOWHERE, y.data, *sizes, dtype, multiplies=bias is not None)
    work.add(Launch(sum_all_pairs, params, ceil_div(rows, per_task) * parts))


@answers("SquaredDistances", dtypes=(FLOAT32, FLOAT64))
def squared_distances(node: Node) -> Accepted:
    return Accepted(lambda work: _launch(work, node, work.operand(node.operands[1]).data, None))


@answers("Dense", dtypes=(FLOAT64,))
def dense_of_doubles(node: Node) -> Accepted | Declined:
    weights, bias = node.operands[1], node.input(2)
    if node.input(3) or node.attrs["activation"] or not weights.is_constant or weights.type.size > MAX_DOUBLES:
        return Declined(f"the kernel for float64 takes only a plain layer of up to {MAX_DOUBLES} constant weights")

    def build(work: Work) -> None:
        columns = work.derived(weights, "transposed", lambda: weights.array.T.copy())
        _launch(work, node, columns, work.operand(bias).data if bias else Address(np.zeros(weights.type.sizes[0])))

    return Accepted(build)
