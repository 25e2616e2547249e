"""Ops that rearrange elements in a way that their shapes and attributes fix."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..ir.schema import ShapeRule, checked_axes, checked_axis, elements, op, require, require_dtype
from ..ir.sizes import (
    Dim,
    Size,
    agreed,
    applied,
    is_number,
    lower_bound,
    maximum,
    may_be_size,
    may_equal,
    minimum,
    share,
    total,
)
from ..ir.tracing import least, most
from ..ir.types import INDICES, TensorType
from .elementwise import broadcast_shape

PadMode = Literal["constant", "reflect", "edge", "wrap"]
_BEYOND_ANY_AXIS = 2**62
_BEYOND_ANY_ARRAY = 2**58
"""Small enough for traced sizes to be added to it."""


def _movement(name: str, infer: ShapeRule, shape_inputs: tuple[int, ...] = ()) -> Callable[[Callable], Callable]:
    return op(name, infer=infer, data_inputs=slice(1), shape_inputs=shape_inputs, kind="movement")


def _integers(vector: TensorType, count: int, what: str) -> tuple[Any, ...]:
    require_dtype(INDICES, vector)
    fits = vector.rank <= 1 and may_equal(vector.dims[0] if vector.rank else 1, count)
    require(fits, f"{what} {{0}} must hold {count} numbers", vector)
    return vector.elements or (None,) * count


def _transpose_type(x: TensorType, *, perm: tuple[int, ...]) -> TensorType:
    require(sorted(perm) == list(range(x.rank)), f"axes {list(perm)} are not a permutation of those of {{0}}", x)
    return x.with_shape([x.dims[axis] for axis in perm])


@_movement("Transpose", _transpose_type)
def transpose(x: np.ndarray, *, perm: tuple[int, ...]) -> np.ndarray:
    return x.transpose(perm)


def _concat_type(*xs: TensorType, axis: int) -> TensorType:
    axis = checked_axis(axis, xs[0])
    shape = list(xs[0].dims)
    for x in xs[1:]:
        fits = x.rank == len(shape) and all(a == axis or may_equal(shape[a], x.dims[a]) for a in range(x.rank))
        require(fits, f"{{0}} and {{1}} must have the same sizes except along axis {axis}", xs[0], x)
        shape = list(agreed(shape, x.dims))
    shape[axis] = total([x.dims[axis] for x in xs])
    return xs[0].with_shape(shape)


@op("Concat", infer=_concat_type, kind="movement")
def concat(*xs: np.ndarray, axis: int) -> np.ndarray:
    return np.concatenate(xs, axis)


def _split_type(x: TensorType, lengths: TensorType | None = None, *, axis: int, count: int) -> list[TensorType]:
    axis = checked_axis(axis, x)
    size = x.dims[axis]
    parts: Sequence[Any]
    if lengths is None:
        require((x.shape[axis] or 0) % count == 0, f"axis {axis} of {{0}} does not divide into {count} equal parts", x)
        parts = [share(size, count)] * count
    else:
        parts = _integers(lengths, count, "lengths")
        fits = all(map(may_be_size, parts)) and (None in parts or may_equal(total(parts), size))
        require(fits, f"lengths {list(lengths.content or ())} do not add up to axis {axis} of {{0}}", x)
    return [x.with_shape((*x.dims[:axis], part, *x.dims[axis + 1 :])) for part in parts]


@_movement("Split", _split_type, shape_inputs=(1,))
def split(x: np.ndarray, lengths: np.ndarray | None = None, *, axis: int, count: int) -> list[np.ndarray]:
    """`count` parts along `axis`, equal unless their `lengths` are given."""
    return np.split(x, count if lengths is None else np.cumsum(lengths)[:-1], axis)


def slice_extent(size: int, start: int, end: int, step: int) -> tuple[int, int]:
    """The first position that a slice takes, and how many. Negative bounds count from the end, and all are clamped."""
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start, end = (most(bound, -_BEYOND_ANY_ARRAY) + size if bound < 0 else bound for bound in (start, end))
    start, end = least(most(start, 0), high), least(most(end, low), high)
    stride = min(abs(step), _BEYOND_ANY_ARRAY)
    return start, (most(end - start if step > 0 else start - end, 0) + stride - 1) // stride


def slice_range(size: int, start: int, end: int, step: int) -> range:
    first, count = slice_extent(size, start, end, step)
    return range(first, first + count * step, step)


def _slice_length(size: int, start: int, end: int, step: int) -> int:
    return slice_extent(size, start, end, step)[1]


def _slice_size(size: Dim, start: Dim, end: Dim, step: int) -> Dim:
    """As a formula that can cancel, where it is clear from which end each bound counts."""
    is_clear = step > 0 and all(not isinstance(bound, Size) or bound.low >= 0 for bound in (start, end))
    if not is_clear or Size not in map(type, (size, start, end)):
        return applied(_slice_length, size, start, end, step)
    start, end = (maximum(size + bound, 0) if lower_bound(bound) < 0 else bound for bound in (start, end))
    end = size if lower_bound(end) >= _BEYOND_ANY_AXIS else minimum(end, size)
    return (maximum(end - start, 0) + step - 1) // step


def _slice_type(
    x: TensorType, starts: TensorType, ends: TensorType, *, axes: tuple[int, ...], steps: tuple[int, ...]
) -> TensorType:
    require(len(steps) == len(axes) and 0 not in steps, f"steps {list(steps)} must be one non-zero number per axis")
    bounds = _integers(starts, len(axes), "starts"), _integers(ends, len(axes), "ends")
    shape: list[Dim | None] = list(x.dims)
    for axis, start, end, step in zip(checked_axes(axes, x), *bounds, steps, strict=True):
        shape[axis] = None if start is None or end is None else _slice_size(x.dims[axis], start, end, step)
    return x.with_shape(shape)


@_movement("Slice", _slice_type, shape_inputs=(1, 2))
def slice_(
    x: np.ndarray, starts: np.ndarray, ends: np.ndarray, *, axes: tuple[int, ...], steps: tuple[int, ...]
) -> np.ndarray:
    cuts = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts.ravel().tolist(), ends.ravel().tolist(), steps, strict=True):
        taken = slice_range(x.shape[axis], start, end, step)
        cuts[axis] = slice(taken.start, None if taken.stop < 0 else taken.stop, step) if taken else slice(0)
    return x[tuple(cuts)]


def _expand_type(x: TensorType, shape: TensorType) -> TensorType:
    require_dtype(INDICES, shape)
    target = elements(shape)
    require(all(map(may_be_size, target)), f"shape {list(shape.content or ())} has a negative size")
    return x.with_shape(broadcast_shape(x, x.with_shape(target)))


@_movement("Expand", _expand_type, shape_inputs=(1,))
def expand(x: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """`x` broadcast against `shape`. A fill is an Expand of a scalar."""
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.ravel().tolist())))


def _tile_type(x: TensorType, repeats: TensorType) -> TensorType:
    counts = _integers(repeats, x.rank, "repeats")
    require(all(map(may_be_size, counts)), f"repeats {list(repeats.content or ())} must not be negative")
    return x.with_shape([None if n is None else size * n for size, n in zip(x.dims, counts, strict=True)])


@_movement("Tile", _tile_type, shape_inputs=(1,))
def tile(x: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    return np.tile(x, repeats.ravel())


def pad_sources(size: int, head: int, tail: int, mode: PadMode) -> np.ndarray:
    """For each position of a padded axis, the position that it copies, or -1 for the constant."""
    positions = np.arange(-head, size + tail)
    if mode == "constant":
        return np.where((positions >= 0) & (positions < size), positions, -1)
    if min(head, tail) < 0:  # cropping comes first, so what it removes is not copied
        kept = size + min(head, 0) + min(tail, 0)
        return max(-head, 0) + pad_sources(kept, max(head, 0), max(tail, 0), mode)
    if mode == "edge" or size <= 1:
        return positions.clip(0, size - 1)
    if mode == "wrap":
        return positions % size
    return size - 1 - np.abs(positions % (2 * size - 2) - (size - 1))


def _pad_type(x: TensorType, pads: TensorType, *, mode: PadMode, value: Any) -> TensorType:
    widths = _integers(pads, 2 * x.rank, "pads")
    sides = zip(x.dims, widths[: x.rank], widths[x.rank :], strict=True)
    shape = [None if head is None or tail is None else size + head + tail for size, head, tail in sides]
    for axis, padded in enumerate(shape):
        require(may_be_size(padded), f"pads {list(pads.content or ())} crop more than {{0}} has", x)
        if mode != "constant" and is_number(padded) and padded:
            kept = padded - maximum(widths[axis], 0) - maximum(widths[x.rank + axis], 0)
            require(may_be_size(kept - 1), f"{{0}} has no elements to pad with in mode {mode}", x)
    return x.with_shape([maximum(size, 0) if isinstance(size, Size) else size for size in shape])


@_movement("Pad", _pad_type, shape_inputs=(1,))
def pad(x: np.ndarray, pads: np.ndarray, *, mode: PadMode = "constant", value: Any = 0) -> np.ndarray:
    """`pads` holds the head of every axis, then the tail of every axis. Negative ones crop."""
    for axis, (head, tail) in enumerate(pads.reshape(2, x.ndim).T.tolist()):
        if head or tail:
            sources = pad_sources(x.shape[axis], head, tail, mode)
            border = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), value, x.dtype)
            x = np.concatenate([x, border], axis).take(sources, axis)  # -1 takes the border
    return x


def shuffle_sources(channels: int, groups: int) -> np.ndarray:
    """For each channel of a shuffled tensor, the channel that it copies."""
    return np.arange(channels).reshape(groups, channels // groups).T.ravel()


def _channel_shuffle_type(x: TensorType, *, groups: int, axis: int) -> TensorType:
    channels = x.dims[checked_axis(axis, x)]
    fits = groups >= 1 and (isinstance(channels, Size) or channels % groups == 0)
    require(fits, f"the {channels} channels of {{0}} do not divide into {groups} groups", x)
    return x.with_shape(x.dims)


@_movement("ChannelShuffle", _channel_shuffle_type)
def channel_shuffle(x: np.ndarray, *, groups: int, axis: int) -> np.ndarray:
    """Deal the channels out, one from each group in turn."""
    return x.take(shuffle_sources(x.shape[axis], groups), axis)
