"""CouplePairs."""

from ...ir.graph import Node
from ..kernels.coupling import Coupling, couple_pairs
from ..launch import Launch
from ..work import Work
from .registry import Accepted, answers


@answers("CouplePairs")
def coupling(node: Node) -> Accepted:
    def build(work: Work) -> None:
        rows, classes = node.output.type.sizes
        per_task, tasks = work.split(rows, 50 * classes * classes)
        params = Coupling(work.operand(node.operands[0]).data, work.operand(node.output).data, rows, per_task, classes)
        work.add(Launch(couple_pairs, params, tasks, classes * (classes + 1)))

    return Accepted(build)
