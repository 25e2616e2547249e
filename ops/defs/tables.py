"""Embedding tables whose rows are codes of 8, 4 or 2 bits: value = code * scale + bias.

A row's scale and bias are a row of a separate `scales` input. Without that input they are fused, and follow
the row's codes: as float32 after 8-bit codes, and otherwise as float16. Codes begin in a byte's low bits.
"""

import numpy as np

from ..ir.schema import op, require, require_dtype
from ..ir.sizes import may_be_size, shapes_may_equal
from ..ir.types import FLOAT32, UINT8, TensorType
from .blocks import pack, unpack


def fused_dtype(bits: int) -> np.dtype:
    """That of a fused scale and bias."""
    return np.dtype("<f4" if bits == 8 else "<f2")


def decoded_type(table: TensorType, scales: TensorType | None = None, *, bits: int) -> TensorType:
    require(table.rank >= 1, "table {0} must have at least one axis", table)
    if scales is not None:
        require_dtype((FLOAT32,), scales)
        fits = bits == 8 and shapes_may_equal(scales.dims, (table.dims[0], 2))
        require(fits, "{0} must hold a scale and a bias for each row of {1}", scales, table)
        return TensorType(FLOAT32, table.dims)
    tail = 2 * fused_dtype(bits).itemsize
    row_bytes = table.dims[-1] - tail
    require(may_be_size(row_bytes), "the rows of {0} have no room for a scale and a bias", table)
    return TensorType(FLOAT32, (*table.dims[:-1], row_bytes * 8 // bits))


@op("DecodeRows", infer=decoded_type, dtypes=(UINT8,), data_inputs=slice(1))
def decode_rows(table: np.ndarray, scales: np.ndarray | None = None, *, bits: int = 8) -> np.ndarray:
    if scales is not None:
        scale, bias = scales.T.reshape(2, len(table), *[1] * (table.ndim - 1))
        return table * scale + bias
    packed, tail = np.split(table, [-2 * fused_dtype(bits).itemsize], -1)
    scale, bias = np.split(tail.copy().view(fused_dtype(bits)).astype(FLOAT32), 2, -1)
    return unpack(packed, bits) * scale + bias


def _encoded_type(x: TensorType, *, bits: int) -> TensorType:
    require(x.rank >= 1 and x.dims[-1] != 0, "{0} must have rows that are not empty", x)
    width, per_byte = x.dims[-1], 8 // bits
    require((x.shape[-1] or 0) % per_byte == 0, f"the rows of {{0}} must have a multiple of {per_byte} values", x)
    return TensorType(UINT8, (*x.dims[:-1], width // per_byte + 2 * fused_dtype(bits).itemsize))


@op("EncodeRows", infer=_encoded_type, dtypes=(FLOAT32,))
def encode_rows(x: np.ndarray, *, bits: int) -> np.ndarray:
    """Fused rows, rounded step by step as in Caffe2, so that they hold the same bytes."""
    top, stored = np.float32((1 << bits) - 1), fused_dtype(bits)
    bias = x.min(-1, keepdims=True).astype(stored)
    span = x.max(-1, keepdims=True) - bias
    scale = (span / top).astype(stored)
    if bits == 8:
        inverse = top / (span + np.float32(1e-8))
    else:
        scale[scale == 0] = 1
        inverse = 1 / scale.astype(FLOAT32)
    codes = np.rint((x - bias) * inverse).clip(0, top).astype(UINT8)
    return np.concatenate([pack(codes, bits), np.ascontiguousarray(np.concatenate([scale, bias], -1)).view(UINT8)], -1)
