"""Fully connected layers and matrix products."""

from ...ir.builder import Builder
from ...ir.fragments import sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ..table import Float, Weight, operator
from .common import ANY, as_matrix, as_vector, expect_shape, merged, size_vector


@operator("FC")
def fully_connected(
    b: Builder, x: Float, w: Weight, bias: Weight | None = None, *, axis: int = 1, axis_w: int = 1
) -> Value:
    features = merged(b, x, checked_axis(axis, x.type))
    return b.add("Dense", features, as_matrix(b, w, checked_axis(axis_w, w.type)), bias and as_vector(b, bias))


@operator("FCTransposed")
def fully_connected_transposed(
    b: Builder, x: Float, w: Weight, bias: Weight | None = None, *, axis: int = 1, axis_w: int = 1
) -> Value:
    weights = b.fold("Transpose", as_matrix(b, w, checked_axis(axis_w, w.type)), perm=(1, 0))
    return fully_connected(b, x, weights, bias, axis=axis)


def _product(b: Builder, left: Value, right: Value, trans_a: bool, trans_b: bool) -> Value:
    if right.is_constant and right.type.rank == 2 and not trans_a:  # a layer, whose weights can be packed once
        return b.add("Dense", left, right if trans_b else b.fold("Transpose", right, perm=(1, 0)), None)
    return b.add("MatMul", left, right, transpose_a=trans_a, transpose_b=trans_b)


@operator("MatMul")
def matmul(
    b: Builder,
    left: Float,
    right: Float,
    *,
    axis_a: int = 1,
    axis_b: int = 1,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Value:
    left = as_matrix(b, left, checked_axis(axis_a, left.type))
    right = as_matrix(b, right, checked_axis(axis_b, right.type))
    return _product(b, left, right, trans_a, trans_b)


@operator("BatchMatMul")
def batch_matmul(
    b: Builder, left: Float, right: Float, *, trans_a: bool = False, trans_b: bool = False, broadcast: bool = False
) -> Value:
    """As in numpy a vector is a row on the left and a column on the right, but two of them give shape [1]."""
    ranks = left.type.rank, right.type.rank
    require(min(ranks) >= 1, "{0} and {1} must have at least one axis", left.type, right.type)
    if ranks[0] == 1:
        left, trans_a = b.fold("Unsqueeze", left, axes=(0,)), False
    if ranks[1] == 1:
        right, trans_b = b.fold("Unsqueeze", right, axes=(0,)), True
    if min(ranks) == 1:
        return b.add("Squeeze", _product(b, left, right, trans_a, trans_b), axes=(-2 if ranks[0] == 1 else -1,))
    if not broadcast and max(ranks) > 2:
        left = _with_batch_of(b, left, right)
    return _product(b, left, right, trans_a, trans_b)


def _with_batch_of(b: Builder, x: Value, other: Value) -> Value:
    """`x`, which must hold the same batch of matrices as `other`. Missing batch axes count as having size 1."""
    surplus = x.type.rank - other.type.rank
    if surplus < 0:
        x = b.fold("Unsqueeze", x, axes=tuple(range(-surplus)))
    shape = size_vector(b, [1] * surplus, sizes_of(b, other, range(other.type.rank - 2)), (ANY, ANY))
    return expect_shape(b, x, shape, f"to match the batch of '{other.name}' without broadcast=1")
