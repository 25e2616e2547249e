"""Layers and tables whose weights stay packed in blocks. The shaders expand them as they load them."""

import functools
from typing import Any

import numpy as np

from ...defs.blocks import BlockMatrix
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div, round_up
from ...ir.types import FLOAT32, UINT8
from ..tensors import Tensor
from ..work import REPORT, Work
from .chains import Link, evaluate, scalar
from .indexing import index_parameters
from .layers import EPILOGUE_ATTRS, by_group, column_piece, column_pieces, layer
from .lines import MAX, reduce_lines
from .products import LayerEpilogue, multiply
from .registry import Accepted, Target, answers

_ATTRS = "bits block_size depth"
_VARIABLE = Declined("the shader takes only constant weights and bias")


def _format(matrix: BlockMatrix) -> dict[str, Any]:
    return {"BITS": matrix.bits, "BLOCK_SIZE": matrix.block_size, "HAS_ZEROS": matrix.zeros is not None}


def _table_rows(matrix: BlockMatrix) -> int:
    return 2 + sum(x.type.sizes[1] for x in matrix.operands[1:]) + ceil_div(matrix.depth * matrix.bits, 32)


def _table(
    work: Work, matrix: BlockMatrix, columns: slice, bias: Value | None = None, slopes: tuple[float, ...] = ()
) -> Tensor:
    """As packed.glsl describes it. A layer without a bias or slopes shares it with a gather."""
    width = len(range(matrix.codes.type.sizes[0])[columns])

    def fill(table: np.ndarray) -> None:
        if bias:
            table[0, :width] = bias.array[columns]
        if slopes:
            table[1, :width] = slopes[columns]
        row, nbytes = 2, ceil_div(matrix.depth * matrix.bits, 8)
        for x in matrix.operands[1:]:
            table[row : row + x.array.shape[1], :width] = x.array[columns].T
            row += x.array.shape[1]
        table[row:].view(UINT8).reshape(-1, table.shape[1])[:nbytes, :width] = matrix.codes.array[columns, :nbytes].T

    sources = [*matrix.operands, *([bias] if bias else [])]
    recipe = "blocks", *matrix.attrs.values(), columns.start, width, bias is None, slopes
    return work.constant(sources, recipe, (_table_rows(matrix), round_up(width, 4)), FLOAT32, fill)


def _rounded(work: Work, x: Tensor, block_size: int) -> Tensor:
    """Each block of each row, in whole steps of which 127 reach its peak."""
    result, (rows, depth) = work.temporary(x.shape), x.shape
    whole = int(depth) // block_size * block_size
    for columns in slice(0, whole), slice(whole, int(depth)):
        if not (width := columns.stop - columns.start):
            continue
        length = min(width, block_size)
        blocks, target = (side[:, columns].reshape(rows, width // length, length) for side in (x, result))
        sizes, peaks = work.temporary(blocks.shape), work.temporary((rows, width // length, 1))
        evaluate(work, Link("Abs", [blocks]), sizes)
        reduce_lines(work, sizes.reshape(peaks.size, length, 1), peaks.reshape(peaks.size, 1), MAX)
        factors = Link("Div", [most := scalar(127), peaks])
        finite = Link("Where", [Link("Less", [factors, scalar(np.inf)]), factors, scalar(0)])
        evaluate(
            work, Link("Mul", [Link("Round", [Link("Mul", [blocks, finite])]), Link("Div", [peaks, most])]), target
        )
    return result


@answers("BlockDense", attrs=f"{_ATTRS} rounds_input {EPILOGUE_ATTRS}")
def block_dense(node: Node, target: Target) -> Accepted | Declined:
    matrix, bias, activation = BlockMatrix.of(node), node.input(2), node.attrs["activation"]
    if not all(x.is_constant for x in (*matrix.operands, bias) if x):
        return _VARIABLE
    pieces = column_pieces(target, matrix.codes.type.sizes[0], 4 * _table_rows(matrix))
    if isinstance(pieces, Declined):
        return pieces

    def dispatch(work: Work, x: Tensor, y: Tensor, epilogue: LayerEpilogue) -> None:
        x = by_group(_rounded(work, x, matrix.block_size) if node.attrs["rounds_input"] else x, 1)
        for columns in pieces:
            w = by_group(_table(work, matrix, columns, bias, activation.slopes if activation else ()), 1)
            own = epilogue.with_residual(functools.partial(column_piece, columns=columns))
            multiply(work, x, w, column_piece(y, columns), own, has_weights=True, packing=_format(matrix))

    return layer(node, dispatch)._replace(cut_up=matrix.operands)


@answers("BlockGather", attrs=f"{_ATTRS} wrap", dtypes=[UINT8])
def block_gather(node: Node, target: Target) -> Accepted | Declined:
    matrix, source = BlockMatrix.of(node), node.operands[1]
    if not all(x.is_constant for x in matrix.operands):
        return _VARIABLE
    size = matrix.codes.type.sizes[0]

    def build(work: Work) -> None:
        w, indices, y = _table(work, matrix, slice(0, size)), work.operand(source), work.operand(node.output)
        work.dispatch(
            "gather_packed",
            [indices.words(), w, REPORT, y],
            y.size,
            count=indices.size,
            depth=matrix.depth,
            pitch=w.shape[1],
            **index_parameters(indices, size, node.attrs["wrap"]),
            **_format(matrix),
        )

    too_large = target.too_large("its table", 4 * _table_rows(matrix) * round_up(size, 4))
    return too_large or Accepted(build, cut_up=matrix.operands)
