"""Operators that read or change only a shape."""

import functools

from ...ir.builder import Builder
from ...ir.fragments import sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ..arguments import Ints, require_argument
from ..table import Index, LazyValue, operator
from .common import (
    as_matrix,
    as_vector,
    calculate,
    converted,
    count_of,
    merged,
    reshaped,
    row_shape,
    size_of,
    size_vector,
)


@operator("Shape")
def shape_of(b: Builder, x: Value, *, axes: Ints = ()) -> Value:
    return sizes_of(b, x, [checked_axis(axis, x.type) for axis in axes]) if axes else b.add("Shape", x)


@operator("Reshape", side_outputs=1)
def reshape(b: Builder, x: Value, fed: Index | None = None, *, shape: Ints | None = None) -> tuple[Value, LazyValue]:
    require_argument((fed is None) != (shape is None), "the shape must be either an argument or a second input")
    target = fed or size_vector(b, shape or ())
    sizes = target.type.content
    may_copy = sizes is None or None in sizes or 0 in sizes
    y = b.add("Reshape", x, target, zero_copies="unless_empty" if may_copy else False)
    return y, lambda: converted(b, b.add("Shape", x), target.type.dtype)


@operator("ResizeLike")
def resize_like(b: Builder, x: Value, like: Value) -> Value:
    return b.add("Reshape", x, b.add("Shape", like))


@operator("Flatten")
def flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    require(-x.type.rank <= axis <= x.type.rank, f"axis {axis} is out of range for {{0}}", x.type)
    return as_matrix(b, x, axis + x.type.rank if axis < 0 else axis)


@operator("FlattenToVec")
def flatten_to_vector(b: Builder, x: Value) -> Value:
    return as_vector(b, x)


def _distinct(dims: Ints) -> Ints:
    require_argument(dims and min(dims) >= 0, f"dims {list(dims)} must be one or more axes, none of them negative")
    return tuple(sorted(set(dims)))


@operator("Squeeze")
def squeeze(b: Builder, x: Value, *, dims: Ints) -> Value:
    return b.add("Squeeze", x, axes=_distinct(dims))


@operator("ExpandDims")
def expand_dims(b: Builder, x: Value, *, dims: Ints) -> Value:
    return b.add("Unsqueeze", x, axes=_distinct(dims))


@operator("MergeDim")
def merge_first_axes(b: Builder, x: Value) -> Value:
    return merged(b, x, 0, 2)


@operator("PrependDim")
def divide_first_axis(b: Builder, x: Value, *, dim_size: int) -> Value:
    require_argument(dim_size > 0, f"dim_size must be positive, not {dim_size}")
    return reshaped(b, x, [dim_size], calculate(b, "Div", size_of(b, x), dim_size), row_shape(b, x))


@operator("Size")
def size(b: Builder, x: Value) -> Value:
    return count_of(b, x)


@operator("IsEmpty")
def is_empty(b: Builder, x: Value) -> Value:
    return calculate(b, "Equal", count_of(b, x), 0)


@operator("HasElements")
def has_elements(b: Builder, first: Value, *others: Value) -> Value:
    """Whether any input has."""
    return b.add("Not", functools.reduce(functools.partial(b.add, "And"), [is_empty(b, x) for x in (first, *others)]))
