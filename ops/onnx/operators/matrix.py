"""Matrix products."""

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ..table import operator
from .common import cast, like, squeeze, unsqueeze, widened


def as_matrices(b: Builder, x: Value, y: Value) -> tuple[Value, Value, tuple[int, ...]]:
    """The operands of a product with vectors made into matrices, and the axes that this adds to the result."""
    row, column = x.type.rank == 1, y.type.rank == 1
    return unsqueeze(b, x, [0] * row), unsqueeze(b, y, [1] * column), (-2,) * row + (-1,) * column


@operator("MatMul")
def matmul(b: Builder, x: Value, y: Value) -> Value:
    x, y, added = as_matrices(b, x, y)
    return squeeze(b, b.add("MatMul", x, y), added)


@operator("Gemm")
def gemm(
    b: Builder, x: Value, w: Value, c: Value | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Value:
    require_rank(w, 2)
    rows, w, added = as_matrices(b, x, w)
    y = b.add("MatMul", rows, w, transpose_a=bool(transA and not added), transpose_b=bool(transB))
    y = _times(b, squeeze(b, y, added), alpha)
    return y if c is None or beta == 0 else b.add("Add", y, _times(b, c, beta), broadcast="second")


def _times(b: Builder, x: Value, factor: float) -> Value:
    require(x.type.dtype.kind == "f" or factor.is_integer(), f"{{0}} cannot be scaled by {factor}", x.type)
    if factor == 1:
        return x
    wide = widened(b, x)
    return cast(b, b.fold("Mul", wide, like(wide, factor)), x.type.dtype)


@operator("Det", "com.microsoft.Inverse")
def of_square_matrices(b: Builder, x: Value, *, operator: str) -> Value:
    return b.add(operator.rpartition(".")[2], x)
