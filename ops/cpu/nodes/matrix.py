"""Dense layers and batched matrix products."""

import math

from ...backend import everything
from ...ir.graph import Node
from ..kernels.epilogue import Output
from ..kernels.product import Groups
from ..kernels.tile import Tile
from ..operands import ONE, WordView, count_of, grid, line
from ..work import Work
from .copies import with_axis_last
from .layers import layer, output
from .panels import FloatMatrices, packed, packed_matrix
from .products import FloatRows, dot_products, layer_groups, product, suits_dots
from .registry import Accepted, answers


@answers("Dense")
def dense(node: Node) -> Accepted:
    return layer(node, _launch_dense)


def _launch_dense(work: Work, node: Node, x: WordView, out: Output) -> None:
    weights = node.operands[1]
    columns, depth = weights.type.sizes

    def locate() -> FloatMatrices:
        w = work.strided(weights)
        return FloatMatrices(w.data, ONE, line(depth, w.strides[1]), w.strides[0])

    count = math.prod(x.shape[:-1])
    rows = FloatRows(x.data, line(count, x.pitch), [0], depth, line(count))
    if suits_dots(columns, depth):
        work.add(dot_products(work, rows, weights, out))
    else:
        panels = packed_matrix(work, weights, "dense", (1, depth, columns), locate)
        work.add(product(work, rows, panels, out, layer_groups(1, 0, 0, panels)))


@answers("MatMul")
def matmul(node: Node) -> Accepted:
    left, right = node.operands
    *batch, rows, columns = node.output.type.sizes

    def build(work: Work) -> None:
        a = with_axis_last(work, work.operand(left), left.type.rank - 1 - node.attrs["transpose_a"])
        b = work.strided(right)
        depth, (depth_stride, column_stride) = a.shape[-1], b.strides[-2:][:: -1 if node.attrs["transpose_b"] else 1]
        matrices = FloatMatrices(b.data, grid(b.shape[:-2], b.strides[:-2]), line(depth, depth_stride), column_stride)
        source = right, ("matmul", node.attrs["transpose_b"]), (count_of(matrices.groups), depth, columns)
        if right.is_constant:
            panels = packed_matrix(work, *source, lambda: matrices)
        else:  # its width may change from call to call, and the kernel must not
            panels = packed(work, *source, lambda: matrices, Tile.of(2))

        starts = grid(batch, WordView(a.data, a.shape[:-2], a.strides[:-2]).broadcast(batch).strides)
        partners = WordView.dense(b.data, b.shape[:-2]).broadcast(batch).strides
        groups = Groups(starts, grid(batch, [stride * panels.per_group for stride in partners]), 0, rows, 0)
        a_rows = FloatRows(a.data, line(rows, a.pitch), [0], depth, line(rows))
        work.add(product(work, a_rows, panels, output(work.operand(node.output)), groups))

    return Accepted(build, pitched=everything(node))
