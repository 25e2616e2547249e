"""What the layers with weights and an epilogue share: channels-last matrices, and the table of their weights."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ...defs.epilogue import RESIDUAL, channel_axis
from ...ir.graph import Node
from ...ir.rounding import round_up
from ..tensors import Tensor, store
from ..work import Work
from .copies import as_matrix, copy, writing_matrix
from .products import Epilogue
from .registry import Accepted

EPILOGUE_ATTRS = "activation exact_residual"

LayerBuilder = Callable[[Work, Tensor, Tensor, Epilogue], None]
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
            dispatch(work, x, y, epilogue)

    # A pitched operand must not also serve as weights or bias.
    pitched = [value for value in (source, *extras, node.output) if value not in node.inputs[1:RESIDUAL]]
    return Accepted(build, in_place=extras, pitched=pitched)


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
