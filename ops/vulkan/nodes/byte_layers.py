"""What turns a layer into one of bytes by bytes: its table of packed weights, its scalars and its three results."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ...defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div, round_up
from ...ir.types import FLOAT32, INT32, UINT8
from ..tensors import Tensor
from ..work import Work
from .copies import copy

WHOLE_BIAS, FACTORS, REAL_BIAS, W_ZEROS, VECTOR_ROWS = range(5)
"""The rows before the codes, as in epilogue.glsl."""


class ByteEpilogue(NamedTuple):
    """Stands in for a float layer's `Epilogue`. With neither flag the result is the sums."""

    scalars: Tensor
    has_bias: bool = False
    is_scaled: bool = False
    is_rounded: bool = False

    @property
    def residual(self) -> None:
        return None

    @property
    def binding(self) -> Tensor:
        return self.scalars

    def with_residual(self, view: Callable[[Tensor], Tensor]) -> "ByteEpilogue":
        return self

    def postponed(self) -> "ByteEpilogue":
        return ByteEpilogue(self.scalars)

    def parameters(self) -> dict[str, Any]:
        return {"HAS_BIAS": self.has_bias, "IS_SCALED": self.is_scaled, "IS_ROUNDED": self.is_rounded}


def is_on_bytes(node: Node) -> bool:
    return node.op in QUANTIZED_LAYERS.values()


def unpackable(node: Node) -> Declined | None:
    if not is_on_bytes(node):
        return None
    given = Operands.of(node)
    if all(x.is_constant for x in (given.w, given.w_zeros, given.bias, given.factors) if x):
        return None
    return Declined("the shader takes only constant weights, with constant zero points, scales and bias")


def _as_words(x: Value) -> np.ndarray:
    return x.array.view(INT32) if x.type.dtype == FLOAT32 else x.array


def byte_epilogue(work: Work, node: Node) -> ByteEpilogue:
    given, rounding = Operands.of(node), node.attrs["rounding"]
    variable = {0: given.x_zero} | ({1: given.x_scale} if given.x_scale else {})
    words = np.array([0, np.float32(1).view(INT32), *(rounding[:3] if rounding else ())], INT32)
    for at in [at for at, x in variable.items() if x.is_constant]:
        words[at] = _as_words(variable.pop(at))
    scalars = known = work.table(words, INT32)
    if variable:
        scalars = work.temporary(known.shape, INT32)
        if len(variable) < len(words):
            copy(work, known, scalars)
        for at, x in variable.items():
            copy(work, work.operand(x), scalars[at].viewed_as(FLOAT32 if x is given.x_scale else INT32))
    return ByteEpilogue(scalars, True, given.factors is not None, rounding is not None)


def byte_table_rows(depth: int) -> int:
    return VECTOR_ROWS + ceil_div(depth, 4)


def byte_table(
    work: Work, node: Node, recipe: Hashable, shape: tuple[int, ...], arrange: Callable[[Any], Any], outputs: slice
) -> Tensor:
    """Like `weight_table`, in words. Signed weights become unsigned, and their zero points move with them."""
    given, (groups, taps, inputs, all_outputs) = Operands.of(node), shape
    depth, width = taps * inputs, len(range(all_outputs)[outputs])
    bias_row = REAL_BIAS if given.bias and given.bias.type.dtype == FLOAT32 else WHOLE_BIAS
    vectors = {row: x for row, x in {bias_row: given.bias, FACTORS: given.factors, W_ZEROS: given.w_zeros}.items() if x}

    def fill(table: np.ndarray) -> None:
        for row, x in vectors.items():
            table[0, :, row, :width] = np.resize(_as_words(x), (groups, all_outputs))[:, outputs]
        if depth:
            _pack(table, arrange(given.w.array)[:, :, :, outputs].reshape(groups, depth, width))

    table_shape = 1, groups, byte_table_rows(depth), round_up(width, 4)
    key = recipe, shape, outputs.start, outputs.stop, tuple(vectors)
    return work.constant([given.w, *vectors.values()], key, table_shape, INT32, fill)


def spread_byte_table(work: Work, node: Node, shape: tuple[int, int, int, int]) -> Tensor:
    """The filters [groups, inputs, outputs, taps] of a transposed convolution, with padded outputs for each tap."""
    given, (groups, inputs, outputs, taps) = Operands.of(node), shape
    pitch = round_up(outputs, 4)

    def fill(table: np.ndarray) -> None:
        zeros = table[0, :, W_ZEROS].reshape(groups, taps, pitch)
        zeros[:, :, :outputs] = np.resize(given.w_zeros.array, (groups, 1, outputs))
        padded = np.pad(given.w.array.reshape(shape).transpose(0, 1, 3, 2), [(0, 0)] * 3 + [(0, pitch - outputs)])
        _pack(table, padded.reshape(groups, inputs, taps * pitch))

    table_shape = 1, groups, byte_table_rows(inputs), taps * pitch
    return work.constant([given.w, given.w_zeros], "spread", table_shape, INT32, fill)


def _pack(table: np.ndarray, weights: np.ndarray) -> None:
    """Put weights [groups, depth, columns] into a table that has their zero points."""
    (groups, depth, width), shift = weights.shape, 0 if weights.dtype == UINT8 else 128
    table[0, :, W_ZEROS] += shift
    for group in range(groups):
        codes = table[0, group, VECTOR_ROWS:].view(UINT8).reshape(-1, table.shape[-1])
        codes[:depth, :width] = weights[group].view(UINT8) ^ shift
