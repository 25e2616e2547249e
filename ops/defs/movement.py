"""Ops that rearrange elements in a way that their shapes and attributes fix."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..ir.schema import ShapeRule, checked_axes, checked_axis, elements, op, require, require_dtype
from ..ir.types import INDICES, Dim, TensorType, may_equal, total
from .elementwise import broadcast_shape

PadMode = Literal["constant", "reflect", "edge", "wrap"]


def _movement(name: str, infer: ShapeRule, shape_inputs: tuple[int, ...] = ()) -> Callable[[Callable], Callable]:
    return op(name, infer=infer, data_inputs=slice(1), shape_inputs=shape_inputs, kind="movement")


def _integers(vector: TensorType, count: int, what: str) -> tuple[Any, ...]:
    require_dtype(INDICES, vector)
    fits = vector.rank <= 1 and may_equal(vector.shape[0] if vector.rank else 1, count)
    require(fits, f"{what} {{0}} must hold {count} numbers", vector)
    return vector.content or (None,) * count


def _transpose_type(x: TensorType, *, perm: tuple[int, ...]) -> TensorType:
    require(sorted(perm) == list(range(x.rank)), f"axes {list(perm)} are not a permutation of those of {{0}}", x)
    return x.with_shape([x.shape[axis] for axis in perm])


@_movement("Transpose", _transpose_type)
def transpose(x: np.ndarray, *, perm: tuple[int, ...]) -> np.ndarray:
    return x.transpose(perm)


def _concat_type(*xs: TensorType, axis: int) -> TensorType:
    axis = checked_axis(axis, xs[0])
    shape = list(xs[0].shape)
    for x in xs[1:]:
        fits = x.rank == len(shape) and all(a == axis or may_equal(shape[a], x.shape[a]) for a in range(x.rank))
        require(fits, f"{{0}} and {{1}} must have the same sizes except along axis {axis}", xs[0], x)
        shape = [new if old is None else old for old, new in zip(shape, x.shape, strict=True)]
    shape[axis] = total([x.shape[axis] for x in xs])
    return xs[0].with_shape(shape)


@op("Concat", infer=_concat_type, kind="movement")
def concat(*xs: np.ndarray, axis: int) -> np.ndarray:
    return np.concatenate(xs, axis)


def _split_type(x: TensorType, lengths: TensorType | None = None, *, axis: int, count: int) -> list[TensorType]:
    axis = checked_axis(axis, x)
    size = x.shape[axis]
    parts: Sequence[Dim]
    if lengths is None:
        require((size or 0) % count == 0, f"axis {axis} of {{0}} does not divide into {count} equal parts", x)
        parts = [None if size is None else size // count] * count
    else:
        parts = _integers(lengths, count, "lengths")
        fits = all(part is None or part >= 0 for part in parts) and may_equal(total(parts), size)
        require(fits, f"lengths {list(parts)} do not add up to axis {axis} of {{0}}", x)
    return [x.with_shape((*x.shape[:axis], part, *x.shape[axis + 1 :])) for part in parts]


@_movement("Split", _split_type, shape_inputs=(1,))
def split(x: np.ndarray, lengths: np.ndarray | None = None, *, axis: int, count: int) -> list[np.ndarray]:
    """`count` parts along `axis`, equal unless their `lengths` are given."""
    return np.split(x, count if lengths is None else np.cumsum(lengths)[:-1], axis)


def slice_range(size: int, start: int, end: int, step: int) -> range:
    """The positions that a slice takes. Negative bounds count from the end, and all are clamped."""
    start, end = (bound + size if bound < 0 else bound for bound in (start, end))
    if step > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


def _slice_type(
    x: TensorType, starts: TensorType, ends: TensorType, *, axes: tuple[int, ...], steps: tuple[int, ...]
) -> TensorType:
    require(len(steps) == len(axes) and 0 not in steps, f"steps {list(steps)} must be one non-zero number per axis")
    bounds = _integers(starts, len(axes), "starts"), _integers(ends, len(axes), "ends")
    shape = list(x.shape)
    for axis, start, end, step in zip(checked_axes(axes, x), *bounds, steps, strict=True):
        size = shape[axis]
        shape[axis] = None if size is None or None in (start, end) else len(slice_range(size, start, end, step))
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
    require(all(size is None or size >= 0 for size in target), f"shape {list(target)} has a negative size")
    return x.with_shape(broadcast_shape(x, x.with_shape(target)))


@_movement("Expand", _expand_type, shape_inputs=(1,))
def expand(x: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """`x` broadcast against `shape`. A fill is an Expand of a scalar."""
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.ravel().tolist())))


def _tile_type(x: TensorType, repeats: TensorType) -> TensorType:
    counts = _integers(repeats, x.rank, "repeats")
    require(all(count is None or count >= 0 for count in counts), f"repeats {list(counts)} must not be negative")
    return x.with_shape([None if None in (size, n) else size * n for size, n in zip(x.shape, counts, strict=True)])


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
    shape = [total((size, widths[axis], widths[x.rank + axis])) for axis, size in enumerate(x.shape)]
    for axis, padded in enumerate(shape):
        require(padded is None or padded >= 0, f"pads {list(widths)} crop more than {{0}} has", x)
        if mode != "constant" and padded:
            kept = padded - max(widths[axis], 0) - max(widths[x.rank + axis], 0)
            require(kept > 0, f"{{0}} has no elements to pad with in mode {mode}", x)
    return x.with_shape(shape)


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
    channels = x.shape[checked_axis(axis, x)]
    fits = groups >= 1 and (channels or 0) % groups == 0
    require(fits, f"the {channels} channels of {{0}} do not divide into {groups} groups", x)
    return x.with_shape(x.shape)


@_movement("ChannelShuffle", _channel_shuffle_type)
def channel_shuffle(x: np.ndarray, *, groups: int, axis: int) -> np.ndarray:
    """Deal the channels out, one from each group in turn."""
    return x.take(shuffle_sources(x.shape[axis], groups), axis)
