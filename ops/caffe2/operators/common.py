"""Small pieces of graph that several families build."""

from collections.abc import Sequence

import numpy as np

from ....proto import TensorProto
from ....proto.base.errors import ModelError
from ....proto.tensors import DTYPES
from ...ir.builder import Builder
from ...ir.fragments import END, sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ...ir.types import INT64, STRING, TensorType
from ..arguments import Order

ANY = -1
"""A size that `expect_shape` leaves open."""


def dtype_of(code: int | str) -> np.dtype:
    """The dtype for one of Caffe2's type codes, or for its name in either case."""
    number = dict(TensorProto.DataType.items()).get(code.upper()) if isinstance(code, str) else code
    if number not in DTYPES:
        raise ModelError(f"{code!r} is not the name or the code of a data type")
    return DTYPES[number]


def channel_axis(x: Value, order: Order) -> int:
    require(x.type.rank >= 2, "input {0} needs a batch axis and a channel axis", x.type)
    return x.type.rank - 1 if order == "NHWC" else 1


def spatial_axes(x: Value, order: Order) -> tuple[int, ...]:
    require(x.type.rank >= 3, "input {0} needs a batch axis, a channel axis and at least one spatial axis", x.type)
    return tuple(axis for axis in range(1, x.type.rank) if axis != channel_axis(x, order))


def require_image(x: Value, order: Order) -> None:
    require(x.type.rank == 4, f"input {{0}} has {x.type.rank} axes, but {order} images need 4", x.type)


def merged(b: Builder, x: Value, start: int, stop: int | None = None) -> Value:
    """`x` with its axes from `start` up to `stop`, by default all the rest, as one."""
    stop = x.type.rank if stop is None else stop
    return x if stop - start == 1 else b.fold("MergeAxes", x, start=start, stop=stop)


def as_vector(b: Builder, x: Value) -> Value:
    return merged(b, x, 0)


def as_matrix(b: Builder, x: Value, axis: int) -> Value:
    """The axes before `axis` become the rows, and the others the columns."""
    return merged(b, merged(b, x, axis), 0, axis)


def as_scalar(b: Builder, x: Value) -> Value:
    return b.fold("Squeeze", x, axes=tuple(range(x.type.rank))) if x.type.rank else x


def with_trailing_axes(b: Builder, x: Value, count: int) -> Value:
    """`x` followed by axes of size 1, so that it broadcasts along earlier axes of something else."""
    return b.fold("Unsqueeze", x, axes=tuple(range(x.type.rank, x.type.rank + count))) if count > 0 else x


def converted(b: Builder, x: Value, dtype: np.dtype) -> Value:
    return x if x.type.dtype == dtype else b.fold("Cast", x, to=dtype)


def size_of(b: Builder, x: Value, axis: int = 0) -> Value:
    """As a scalar."""
    return b.add("Gather", b.add("Shape", x), b.constant(checked_axis(axis, x.type), INT64))


def count_of(b: Builder, x: Value) -> Value:
    """The number of elements, as a scalar."""
    return size_of(b, as_vector(b, x))


def size_vector(b: Builder, *parts: Value | Sequence[int]) -> Value:
    """Integer vectors or scalars, computed or fixed, joined into one vector of int64."""
    vectors = [converted(b, part, INT64) if isinstance(part, Value) else b.constant(part, INT64) for part in parts]
    vectors = [vector if vector.type.rank else as_vector(b, vector) for vector in vectors]
    filled = [vector for vector in vectors if vector.type.shape != (0,)] or vectors[:1]
    return filled[0] if len(filled) == 1 else b.fold("Concat", *filled, axis=0)


def expect_shape(b: Builder, x: Value, shape: Value, reason: str) -> Value:
    """`x`, which must have `shape`. Where that depends on sizes not yet known, a node checks it while planning."""
    checked = b.add("ExpectShape", x, shape, reason=reason)
    return x if _has_shape(x.type, shape.type) else checked


def _has_shape(x: TensorType, shape: TensorType) -> bool:
    pairs = zip(x.shape, shape.content or [None] * x.rank, strict=True)
    return all(wanted == ANY or (size is not None and size == wanted) for size, wanted in pairs)


def shaped_like(b: Builder, x: Value, other: Value) -> Value:
    """`x`, which must have the shape of `other`."""
    return expect_shape(b, x, b.add("Shape", other), f"like '{other.name}'")


def one_per_row(b: Builder, x: Value, other: Value) -> Value:
    """The elements of `x` as a vector, which must be as long as `other`."""
    return expect_shape(b, as_vector(b, x), size_vector(b, size_of(b, other)), f"for the rows of '{other.name}'")


def calculate(b: Builder, op: str, *operands: Value | float | bytes) -> Value:
    """An elementwise op, whose plain operands take the dtype of its last tensor."""
    dtype = [x.type.dtype for x in operands if isinstance(x, Value)][-1]
    return b.add(op, *(x if isinstance(x, Value) else b.constant(x, dtype) for x in operands))


def reduced(b: Builder, op: str, x: Value, *axes: int) -> Value:
    """Without `axes`, or by default without all."""
    return b.add(op, x, axes=tuple(axis % x.type.rank for axis in axes or range(x.type.rank)), keepdims=False)


def reshaped(b: Builder, x: Value, *parts: Value | Sequence[int]) -> Value:
    return b.fold("Reshape", x, size_vector(b, *parts))


def filled(b: Builder, element: float | bytes, dtype: np.dtype, *parts: Value | Sequence[int]) -> Value:
    return b.add("Expand", b.constant(element, dtype), size_vector(b, *parts))


def zero_of(dtype: np.dtype) -> int | bytes:
    return b"" if dtype == STRING else 0


def row_shape(b: Builder, x: Value) -> Value:
    return sizes_of(b, x, range(1, x.type.rank))


def cut(b: Builder, x: Value, axis: int, start: Value | int, end: Value | int = END) -> Value:
    """A slice along one axis, with Python's meaning of negative bounds."""
    bounds = (size_vector(b, bound if isinstance(bound, Value) else [bound]) for bound in (start, end))
    return b.fold("Slice", x, *bounds, axes=(checked_axis(axis, x.type),), steps=(1,))


def at(b: Builder, x: Value, index: int, axis: int = -1) -> Value:
    """One position along an axis, which goes."""
    return b.fold("Gather", x, b.constant(index, INT64), axis=checked_axis(axis, x.type))


def rows_at(b: Builder, x: Value, indices: Value) -> Value:
    return b.add("Gather", x, indices, wrap=False)


def stacked(b: Builder, *xs: Value) -> Value:
    """Along a new last axis."""
    return b.add("Concat", *(with_trailing_axes(b, x, 1) for x in xs), axis=xs[0].type.rank)


def true_positions(b: Builder, mask: Value) -> Value:
    """Among all its elements."""
    return as_vector(b, b.add("NonZero", as_vector(b, mask)))


def verified(b: Builder, x: Value, conditions: Value, fact: str) -> Value:
    """`x`, unless any of the `conditions` on the data is false."""
    return b.add("Verify", x, conditions, fact=fact)


def not_negative(b: Builder, indices: Value) -> Value:
    return verified(b, indices, calculate(b, "GreaterOrEqual", indices, 0), "indices must not be negative")


def with_rows_set(b: Builder, x: Value, indices: Value, rows: Value, reduction: str = "none") -> Value:
    """`indices` is a vector, or has the coordinates of a position in each row."""
    coordinates = with_trailing_axes(b, not_negative(b, indices), 2 - indices.type.rank)
    return b.add("ScatterND", x, coordinates, rows, reduction=reduction)
