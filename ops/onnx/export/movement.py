"""Forms of views, and of the ops that rearrange or pick elements."""

from typing import Any

import numpy as np

from ...defs.shapes import ZeroCopies
from ...ir.graph import Value
from ...ir.types import INT64, STRING
from .writer import NoFormError, Wire, Writer, form, size_of


@form("Identity", "Expect", "ExpectShape", "Verify", "CheckFinite")
def unchanged(w: Writer, x: Value, *conditions: Value, **_: Any) -> Wire:
    """ONNX has no way to refuse an input, so checks pass it on."""
    return x


@form("Shape", "Transpose", "Concat", "GatherElements", "Det")
def same(w: Writer, *xs: Value, **attrs: Any) -> Wire:
    return xs[0] if attrs.get("perm") == () else w.op(w.node.op, *xs, **attrs)


@form("Reshape")
def reshape(w: Writer, x: Value, shape: Value, *, zero_copies: ZeroCopies) -> Wire:
    if w.node.output.type.is_sized:
        sizes = w.node.output.type.sizes
        return w.op("Reshape", x, sizes, allowzero=1 if 0 in sizes else None)
    target, known = w.vector(shape), shape.type.content
    if zero_copies is True or (known is not None and all(known)):
        return w.op("Reshape", x, target)
    is_zero = w.op("Equal", target, 0)
    if known is None or None in known or -1 in known:  # beside a literal 0, a -1 is 0 too, but ONNX forbids it
        has_zero = w.op("Equal", w.op("ReduceProd", target), 0)
        literal = w.op("Where", has_zero, w.op("Max", target, 0), target)
    else:
        literal = w.name(target)
    if not zero_copies:
        return w.reshape(x, literal)
    length = w.node.output.type.rank
    own = w.op("Pad", w.op("Shape", x, end=length), [0, max(length - x.type.rank, 0)])
    is_empty = w.op("Equal", w.op("Size", x), 0)
    return w.reshape(x, w.op("Where", is_empty, literal, w.op("Where", is_zero, own, target)))


@form("MergeAxes")
def merge_axes(w: Writer, x: Value, *, start: int, stop: int) -> Wire:
    if stop - start <= 1:
        return w.unsqueeze(x, [start] * (start == stop))
    if w.node.output.type.rank <= 2:
        is_vector = w.node.output.type.rank == 1
        return w.op("Reshape", x, [-1]) if is_vector else w.op("Flatten", x, axis=start or stop)
    merged = w.op("ReduceProd", w.op("Shape", x, start=start, end=stop))
    return w.reshape(x, w.op("Shape", x, end=start), merged, w.op("Shape", x, start=stop))


@form("Squeeze", "Unsqueeze")
def squeeze(w: Writer, x: Value, *, axes: tuple[int, ...]) -> Wire:
    return w.op(w.node.op, x, axes) if axes else x


@form("Split")
def split(w: Writer, x: Value, lengths: Value | None = None, *, axis: int, count: int) -> list[str]:
    parts = w.vector(lengths) if lengths else w.op("Expand", w.op("Div", w.size(x, axis), count), [count])
    return w.multiple("Split", count, x, parts, axis=axis)


@form("Slice")
def slice_(w: Writer, x: Value, starts: Value, ends: Value, *, axes: tuple[int, ...], steps: tuple[int, ...]) -> Wire:
    return w.op("Slice", x, w.vector(starts), w.vector(ends), axes, steps) if axes else x


@form("Expand", "Tile")
def repeat(w: Writer, x: Value, sizes: Value) -> Wire:
    return w.op(w.node.op, x, w.vector(sizes)) if w.node.output.type.rank else x


def _as_positions(w: Writer, x: Value) -> Wire:
    """Each element's number. ONNX Runtime cannot pad strings, and gathers whole rows of them wrongly."""
    return w.reshape(w.count_to(w.op("Size", x)), w.op("Shape", x))


@form("Pad")
def pad(w: Writer, x: Value, pads: Value, *, mode: str, value: Any) -> Wire:
    if mode == "wrap":
        w.needs_opset(19)
    if x.type.dtype == STRING:
        elements = w.op("Concat", w.op("Reshape", x, [-1]), np.array([value or b""], STRING), axis=0)
        return w.op("Gather", elements, w.op("Pad", _as_positions(w, x), w.vector(pads), -1, mode=mode))
    filling = np.array(value, x.type.dtype) if mode == "constant" else None
    return w.op("Pad", x, w.vector(pads), filling, mode=mode) if x.type.rank else x


@form("ChannelShuffle")
def channel_shuffle(w: Writer, x: Value, *, groups: int, axis: int) -> Wire:
    axis %= x.type.rank
    parts = [groups], w.op("Div", w.size(x, axis), groups)
    grouped = w.reshape(x, w.op("Shape", x, end=axis), *parts, w.op("Shape", x, start=axis + 1))
    return w.reshape(w.move_axis(grouped, x.type.rank + 1, axis, axis + 1), w.op("Shape", x))


@form("Gather")
def gather(w: Writer, x: Value, indices: Value, *, axis: int, wrap: bool) -> Wire:
    if x.type.dtype == STRING and x.type.rank > 1:
        return w.op("Gather", w.op("Reshape", x, [-1]), w.op("Gather", _as_positions(w, x), indices, axis=axis))
    return w.op("Gather", x, indices, axis=axis)


@form("GatherPaired")
def gather_paired(w: Writer, x: Value, indices: Value, *, axis: int, wrap: bool) -> Wire:
    return w.op("GatherND", x, w.unsqueeze(w.cast(indices, INT64), [-1]), batch_dims=axis % x.type.rank)


@form("GatherND")
def gather_nd(w: Writer, x: Value, indices: Value, *, batch_axes: int) -> Wire:
    return w.op("GatherND", x, w.cast(indices, INT64), batch_dims=batch_axes)


@form("ScatterElements", "ScatterND")
def scatter(w: Writer, x: Value, indices: Value, updates: Value, *, reduction: str, **axis: int) -> Wire:
    if reduction == "mean":
        raise NoFormError("that takes a mean")
    return w.op(w.node.op, x, w.cast(indices, INT64), updates, reduction=reduction, **axis)


@form("OneHot")
def one_hot(w: Writer, indices: Value, depth: Value) -> Wire:
    return w.op("Equal", w.unsqueeze(w.cast(indices, INT64), [-1]), w.count_to(depth))


@form("Range")
def range_(w: Writer, *bounds: Value) -> Wire:
    return w.op("Range", *bounds)


@form("NonZero")
def non_zero(w: Writer, x: Value) -> Wire:
    if not x.type.rank:
        raise NoFormError("of a scalar")
    return w.op("NonZero", w.cast(x, bool))


@form("Unique")
def unique(w: Writer, x: Value, *, axis: int, ascending: bool) -> list[Wire]:
    wide = w.cast(x, INT64) if x.type.dtype.kind in "biu" and x.type.dtype != np.uint64 else x
    distinct, *indices = w.multiple("Unique", 4, wide, axis=axis if x.type.rank > 1 else None, sorted=int(ascending))
    return [w.cast(distinct, x.type.dtype), *indices]


@form("FlatIndices")
def flat_indices(w: Writer, indices: Value, shape: Value, *, axis: int) -> Wire:
    rank = size_of(shape, 0)
    flat = w.constant(np.zeros((), INT64))
    for a in range(rank):
        own = indices if a == axis % rank else w.unsqueeze(w.count_to(w.size(indices, a)), range(1, rank - a))
        flat = w.op("Add", w.op("Mul", flat, w.op("Gather", shape, np.int64(a))), own)
    return w.op("Reshape", w.op("Where", w.op("Less", indices, 0), indices, flat), [-1])
