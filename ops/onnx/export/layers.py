"""Forms of matrix products."""

from typing import Any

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
