"""NonZero, which the planner has split into a count and the positions."""

from ...ir.graph import Node, Value
from ..kernels import selection
from ..kernels.grids import GridAxis
from ..launch import Launch
from ..work import Work
from .registry import ALL_BUT_STRINGS, Accepted, answers


def _flags(work: Work, x: Value) -> selection.Flags:
    dtype = x.type.dtype
    telling_bits = 2 ** (8 * dtype.itemsize - 1) - 1 if dtype.kind == "f" else -1
    return selection.Flags(work.operand(x).data, x.type.size, telling_bits, dtype.itemsize)


@answers("CountNonZero", dtypes=ALL_BUT_STRINGS)
def count_non_zero(node: Node) -> Accepted:
    def build(work: Work) -> None:
        params = selection.Count(_flags(work, node.operands[0]), work.operand(node.output).data)
        work.add(Launch(selection.count_non_zero, params, 1))

    return Accepted(build)


@answers("NonZero", dtypes=ALL_BUT_STRINGS)
def non_zero(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, y = work.operand(node.operands[0]), work.operand(node.output)
        axes = list(map(GridAxis, x.shape, x.strides))
        params = selection.NonZero(_flags(work, node.operands[0]), axes, len(axes), y.data, y.shape[1])
        work.add(Launch(selection.non_zero, params, 1))

    return Accepted(build)
