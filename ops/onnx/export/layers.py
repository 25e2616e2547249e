"""Forms of matrix products and attention."""

from typing import Any

import numpy as np

from ...ir.graph import Value
from ...ir.types import INT32
from .writer import Wire, Writer, form


def finished(w: Writer, y: Wire, residual: Value | None) -> Wire:
    assert w.node.attrs["activation"] is None, "only level 2 fuses activations"
    return y if residual is None else w.op("Add", y, residual)


def transposed(w: Writer, x: Value) -> Wire:
    return w.constant(x.array.mT, x.name) if x.is_constant else w.move_axis(x, x.type.rank, -1, -2)


@form("Dense")
def dense(
    w: Writer, x: Value, weights: Value, bias: Value | None = None, residual: Value | None = None, **_: Any
) -> Wire:
    if x.type.rank == 2:
        return finished(w, w.op("Gemm", x, weights, bias, transB=1), residual)
    y = w.op("MatMul", x, transposed(w, weights))
    return finished(w, y if bias is None else w.op("Add", y, bias), residual)


@form("MatMul")
def matmul(w: Writer, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Wire:
    return w.op("MatMul", transposed(w, a) if transpose_a else a, transposed(w, b) if transpose_b else b)


@form("MatMulInteger")
def matmul_integer(w: Writer, a: Value, b: Value, a_zero: Value, b_zero: Value) -> Wire:
    if a_zero.type.rank == b_zero.type.rank == 0:
        return w.op("MatMulInteger", a, b, a_zero, b_zero)
    return w.op("MatMul", *(w.op("Sub", w.cast(x, INT32), w.cast(z, INT32)) for x, z in ((a, a_zero), (b, b_zero))))


@form("Attention")
def attention(
    w: Writer,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    keep: Value | None = None,
    *,
    heads: int | None,
    kv_heads: int | None,
    scale: float,
    zeroes_nans: bool,
) -> Wire:
    def by_head(x: Value, count: int | None) -> Wire:
        y = x if x.type.rank == 4 else w.move_axis(w.op("Reshape", x, [0, 0, count or 1, -1]), 4, 2, 1)
        if heads and count and count != heads:
            return w.op("Gather", y, np.arange(count).repeat(heads // count), axis=1)
        return y

    scores = w.op("Mul", w.op("MatMul", by_head(q, heads), w.move_axis(by_head(k, kv_heads), 4, 3, 2)), scale)
    zero = np.zeros((), q.type.dtype)
    if keep:
        scores = w.op("Where", w.op("Equal", keep, zero), zero, scores)
    weights = w.op("Softmax", w.op("Add", scores, mask) if mask else scores)
    if zeroes_nans:
        weights = w.op("Where", w.op("IsNaN", weights), zero, weights)
    y = w.op("MatMul", weights, by_head(v, kv_heads))
    return y if q.type.rank == 4 else w.op("Reshape", w.move_axis(y, 4, 1, 2), [0, 0, -1])
