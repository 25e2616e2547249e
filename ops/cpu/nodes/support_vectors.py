"""SquaredDistances and CouplePairs."""

from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import most, pick
from ...ir.types import FLOAT32, FLOAT64
from ..jit.machine import LANES
from ..kernels import support_vectors
from ..kernels.support_vectors import POINTS_PER_TASK, ROWS_AT_ONCE, Coupling, Distances
from ..launch import Launch
from ..work import MIN_TASK_CYCLES, Work
from .registry import Accepted, answers


@answers("SquaredDistances", dtypes=(FLOAT32, FLOAT64))
def squared_distances(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, points, y = (work.operand(value) for value in (*node.operands, node.output))
        (rows, features), count = x.shape, points.shape[1]
        cycles = 2 * features * ceil_div(count, LANES)
        per_task = round_up(work.split(rows, cycles)[0], ROWS_AT_ONCE)
        parts = pick(rows * cycles < MIN_TASK_CYCLES, 1, most(count // POINTS_PER_TASK, 1))
        dtype = node.output.type.dtype.name
        params = Distances(x.data, points.data, y.data, rows, features, count, per_task, parts, dtype)
        work.add(Launch(support_vectors.measure_distances, params, ceil_div(rows, per_task) * parts))

    return Accepted(build)


@answers("CouplePairs")
def couple_pairs(node: Node) -> Accepted:
    def build(work: Work) -> None:
        rows, classes = node.output.type.sizes
        per_task, tasks = work.split(rows, 50 * classes * classes)
        params = Coupling(work.operand(node.operands[0]).data, work.operand(node.output).data, rows, per_task, classes)
        work.add(Launch(support_vectors.couple_pairs, params, tasks, classes * (classes + 1)))

    return Accepted(build)
