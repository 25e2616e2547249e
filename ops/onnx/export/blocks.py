"""Forms of the ops on packed weights. The file keeps them packed, and standard operators expand them."""

from typing import Any

import numpy as np

from ...ir.graph import Value
from ...ir.types import FLOAT32
from .layers import finished
from .writer import Wire, Writer, form


def _expanded(w: Writer, codes: Wire, scales: Wire, zeros: Wire | None, bits: int, block_size: int, depth: int) -> Wire:
    """Along the last axis."""
    positions = np.arange(depth)
    holders = w.op("Gather", codes, positions * bits // 8, axis=-1)
    shifted = w.op("BitShift", holders, (positions * bits % 8).astype(np.uint8), direction="RIGHT")
    numbers = w.cast(w.op("BitwiseAnd", shifted, 2**bits - 1), FLOAT32)
    zero = w.op("Gather", zeros, positions // block_size, axis=-1) if zeros else 2 ** (bits - 1)
    return w.op("Mul", w.op("Sub", numbers, zero), w.op("Gather", scales, positions // block_size, axis=-1))


def _rounded(w: Writer, x: Value, block_size: int, depth: int) -> Wire:
    members = np.arange(0, depth, block_size)[:, None] + np.arange(min(block_size, depth))
    blocks = w.op("Gather", w.op("Abs", x), np.minimum(members, depth - 1), axis=-1)
    peaks = w.op("Gather", w.op("ReduceMax", blocks, [-1], keepdims=0), np.arange(depth) // block_size, axis=-1)
    factors = w.op("Div", 127, peaks)
    steps = w.op("Round", w.op("Mul", x, w.op("Where", w.op("IsInf", factors), np.float32(0), factors)))
    return w.op("Mul", steps, w.op("Div", peaks, 127))


@form("BlockDense")
def block_dense(
    w: Writer,
    x: Value,
    codes: Value,
    bias: Value | None,
    residual: Value | None,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int,
    block_size: int,
    depth: int,
    rounds_input: bool,
    **_: Any,
) -> Wire:
    weights = w.op("Transpose", _expanded(w, codes, scales, zeros, bits, block_size, depth))
    y = w.op("MatMul", _rounded(w, x, block_size, depth) if rounds_input else x, weights)
    return finished(w, w.op("Add", y, bias) if bias else y, residual)


@form("BlockGather")
def block_gather(
    w: Writer, codes: Value, indices: Value, scales: Value, zeros: Value | None = None, *, wrap: bool, **sizes: int
) -> Wire:
    def rows(table: Value) -> Wire:
        return w.op("Gather", table, indices)

    return _expanded(w, rows(codes), rows(scales), rows(zeros) if zeros else None, **sizes)
