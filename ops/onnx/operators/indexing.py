"""Operators whose reads or writes follow indices or masks."""

from typing import Literal

from ...defs.coordinates import Reduction
from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import INT64, STRING
from ..table import operator
from .common import along, cast, index, move_axis, positions, scalar, size, zero


@operator("Gather", "GatherElements")
def gather(b: Builder, x: Value, indices: Value, *, operator: str, axis: int) -> Value:
    return b.add(operator, x, indices, axis=axis)


@operator("GatherND", "com.microsoft.GatherND")
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return b.add("GatherND", x, indices, batch_axes=batch_dims)


@operator("Scatter", "ScatterElements")
def scatter(b: Builder, x: Value, indices: Value, updates: Value, *, axis: int, reduction: Reduction = "none") -> Value:
    return b.add("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


@operator("ScatterND")
def scatter_nd(b: Builder, x: Value, indices: Value, updates: Value, *, reduction: Reduction = "none") -> Value:
    return b.add("ScatterND", x, indices, updates, reduction=reduction)


@operator("TensorScatter")
def tensor_scatter(
    b: Builder,
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int,
    mode: Literal["linear", "circular"],
) -> Value:
    places = positions(b, update, axis)
    if starts:
        places = b.add("Add", places, along(b, starts, 0, update.type.rank))
    if mode == "circular":
        places = b.add("Mod", places, size(b, cache, axis))
    return b.add("ScatterElements", cache, b.add("Expand", places, b.add("Shape", update)), update, axis=axis)


@operator("NonZero")
def non_zero(b: Builder, x: Value) -> Value:
    return b.add("NonZero", b.add("Not", b.add("Equal", x, zero(x))) if x.type.dtype == STRING else x)


def _flattened(b: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    return (b.add("MergeAxes", x, start=0, stop=x.type.rank), 0) if axis is None else (x, axis)


@operator("Compress")
def compress(b: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    require_rank(condition, 1)
    x, axis = _flattened(b, x, axis)
    return b.add("Gather", x, b.add("Squeeze", b.add("NonZero", condition), axes=(0,)), axis=axis)


@operator("Unique")
def unique(b: Builder, x: Value, *, sorted: int, axis: int | None = None) -> tuple[Value, ...]:
    x, axis = _flattened(b, x, axis)
    return b.node("Unique", x, axis=axis, ascending=bool(sorted)).outputs


@operator("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, values: Value, *, axis: int) -> Value:
    require(values.type.shape in ((2,), (None,)), "{0} must hold the values for off and on", values.type)
    indices, depth = cast(b, indices, INT64), cast(b, scalar(b, depth), INT64)
    wrapped = b.add("Where", b.add("Less", indices, index(0)), b.add("Add", indices, depth), indices)
    off, on = (b.fold("Gather", values, index(which)) for which in (0, 1))
    return b.add("Where", move_axis(b, b.add("OneHot", wrapped, depth), -1, axis), on, off)


@operator("Trilu", "com.microsoft.Trilu")
def trilu(b: Builder, x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    diagonals = b.add("Sub", positions(b, x, -1), positions(b, x, -2))
    kept = b.add("GreaterOrEqual" if upper else "LessOrEqual", diagonals, scalar(b, k) if k else index(0))
    return b.add("Where", kept, x, zero(x))


@operator("ReverseSequence")
def reverse_sequence(b: Builder, x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    require({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1, in either order")
    require_rank(lengths, 1)
    steps, ends = positions(b, x, time_axis), along(b, cast(b, lengths, INT64), batch_axis, x.type.rank)
    mirrored = b.add("Sub", b.add("Sub", ends, index(1)), steps)
    sources = b.add("Where", b.add("Less", steps, ends), mirrored, steps)
    return b.add("GatherElements", x, b.add("Expand", sources, b.add("Shape", x)), axis=time_axis)
