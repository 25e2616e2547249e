"""What the layers with weights and an epilogue share: channels-last matrices, and the table of their weights."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ...defs.epilogue import RESIDUAL, channel_axis
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ...ir.types import FLOAT32, INT32
from ..shaders.maps import attr_pair
from ..tensors import Tensor, store
from ..work import Work
from .byte_layers import byte_epilogue, byte_table, is_on_bytes
from .chains import Expression, Link, evaluate
from .copies import as_matrix, copy, writing_matrix
from .products import Epilogue, LayerEpilogue
from .registry import Accepted, Target

EPILOGUE_ATTRS = "activation exact_residual"

LayerBuilder = Callable[[Work, Tensor, Tensor, LayerEpilogue], None]
"""Dispatches a layer, given its input and its output as [pixels, channels]."""
Arrange = Callable[[Any], Any]
"""A view of weights as [group, tap, input, output], written to suit both a Tensor and a numpy array."""


def layer(node: Node, dispatch: LayerBuilder) -> Accepted:
    source, residual = node.operands[0], node.input(RESIDUAL)
    axis = channel_axis(source.type.rank, node.attrs.get("channels_last", True))
    extras = [residual] if residual else []

    def build(work: Work) -> None:
        x, *added = (as_matrix(work, work.operand(value).with_axis_last(axis)) for value in (source, *extras))
        epilogue = Epilogue(node.input(2) is not None, added[0] if added else None, node.attrs["activation"])
        with writing_matrix(work, work.operand(node.output).with_axis_last(axis)) as y:
            if is_on_bytes(node):
                _on_bytes(work, node, dispatch, x, y, epilogue)
            else:
                dispatch(work, x, y, epilogue)

    # A pitched operand must not also serve as weights or bias.
    parameters = [*node.inputs[1:RESIDUAL], *node.inputs[RESIDUAL + 1 :]]
    pitched = [value for value in (source, *extras, node.output) if value not in parameters]
    return Accepted(build, in_place=extras, pitched=pitched)


def _on_bytes(work: Work, node: Node, dispatch: LayerBuilder, x: Tensor, y: Tensor, epilogue: Epilogue) -> None:
    """The shaders store only words. A chain adds a residual, applies an activation or narrows to float16."""
    residual, activation = epilogue.residual, epilogue.activation
    real = work.temporary(y.shape) if residual or activation or y.dtype.itemsize < 4 else y
    dispatch(work, x, real.viewed_as(INT32), byte_epilogue(work, node))
    if real is y:
        return
    result: Expression = Link("Add", [real, residual]) if residual else real
    if activation:
        slopes = [work.table(np.array(activation.slopes), FLOAT32)] if activation.slopes else []
        result = Link(activation.op, [result, *slopes], attr_pair(activation.attrs))
    evaluate(work, result, y)


def column_pieces(target: Target, width: int, column_bytes: int) -> list[slice] | Declined:
    """The outputs of a dense layer, in portions whose weights the device binds at once."""
    if declined := target.too_large("the weights of four outputs", 4 * column_bytes):
        return declined
    pieces = ceil_div(width, target.limits.binding_bytes // column_bytes // 4 * 4)
    piece_width = round_up(ceil_div(width, pieces), 4)
    return [slice(start, start + piece_width) for start in range(0, width, piece_width)]


def column_piece(x: Tensor, columns: slice) -> Tensor:
    return by_group(x[:, columns], 1)


def by_group(x: Tensor, groups: int) -> Tensor:
    """[pixels, channels] as a batch of matrices, [1, groups, pixels, channels of a group]."""
    pixels, channels = x.shape
    return x.reshape(1, pixels, groups, channels // groups).transpose(0, 2, 1, 3)


def weight_table(
    work: Work, node: Node, recipe: Hashable, shape: tuple[int, ...], arrange: Arrange, outputs: slice = slice(None)
) -> Tensor:
    """[1, groups, taps * inputs + 2, padded outputs]: the weights, the bias and the slopes for some `outputs`.

    `shape` is that of the arranged weights. Constants are packed now, and anything else on every run.
    """
    if is_on_bytes(node):
        return byte_table(work, node, recipe, shape, arrange, outputs)
    groups, taps, inputs, all_outputs = shape
    depth, width = taps * inputs, len(range(all_outputs)[outputs])
    values = [x for x in node.inputs[1:RESIDUAL] if x]
    slopes = node.attrs["activation"].slopes if node.attrs["activation"] else ()

    def pieces(table: Any, w: Any, *vectors: Any) -> Iterator[tuple[Any, Any]]:
        if depth:
            yield table[0, :, :depth, :width].reshape(groups, taps, inputs, width), arrange(w)[:, :, :, outputs]
        rows = [depth] * (len(values) - 1) + [depth + 1] * bool(slopes)
        for row, vector in zip(rows, vectors, strict=True):
            yield table[0, :, row, :width], vector.reshape(groups, all_outputs)[:, outputs]

    def fill(table: np.ndarray) -> None:
        for target, source in pieces(table, *(x.array for x in values), *([np.array(slopes)] if slopes else [])):
            store(target, source)

    table_shape = 1, groups, depth + 2, round_up(width, 4)
    if all(x.is_constant for x in values):
        key = recipe, shape, outputs.start, outputs.stop, slopes
        return work.constant(values, key, table_shape, work.floats, fill)
    table = work.temporary(table_shape, work.floats)
    tensors = [*map(work.operand, values), *([work.table(np.array(slopes), work.floats)] if slopes else [])]
    for target, source in pieces(table, *tensors):
        copy(work, source, target)
    return table
