"""Strided views of device memory, and how each dtype is stored there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..buffers import element_strides
from ..ir.types import BOOL, FLOAT32, INT32, INT64

FLOAT16 = np.dtype(np.float16)
AS_FLOATS: tuple[np.dtype, ...] = (FLOAT32, BOOL)
"""Booleans are stored as 0.0 and 1.0, so that masks need no shaders of their own."""
AS_WORDS: tuple[np.dtype, ...] = (INT64, INT32, *map(np.dtype, ("int16", "int8", "uint16", "uint8")))


def stored_dtype(dtype: np.dtype, floats: np.dtype) -> np.dtype:
    """What elements of `dtype` are on a device whose floats are `floats`."""
    return floats if dtype in AS_FLOATS else INT64 if dtype == INT64 else INT32


def store(target: np.ndarray, source: np.ndarray) -> None:
    """Convert as shaders do: float16 saturates, since a mask of -1e38 must not turn into infinity."""
    if target.dtype == FLOAT16:
        largest = np.finfo(FLOAT16).max
        np.clip(source, -largest, largest, out=target, casting="same_kind")
    else:
        target[...] = source


def as_stored(numbers: np.ndarray, floats: np.dtype) -> np.ndarray:
    """float32 `numbers` as they come back from a device whose floats are `floats`."""
    store(stored := np.empty(numbers.shape, floats), numbers)
    return stored.astype(FLOAT32)


def ceil_div(a: int, b: int) -> int:
    return -(a // -b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def quads(count: int) -> int:
    """Threads work on four neighbouring elements at a time."""
    return ceil_div(count, 4)


@dataclass(frozen=True)
class Tensor:
    """Its views are spelled like numpy's, so that one function can lay weights out on either side."""

    home: Any
    """A planner's Buffer or an Upload."""
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, as is the offset."""

    @classmethod
    def dense(cls, home: Any, dtype: np.dtype, shape: Sequence[int]) -> "Tensor":
        return cls(home, dtype, 0, tuple(shape), element_strides(tuple(shape)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides, with 0 where an axis has one element."""
        return tuple(0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_vectorized(self) -> bool:
        """Whether the last axis is made of whole, aligned vectors of four."""
        return self.steps[-1:] == (1,) and all(n % 4 == 0 for n in (self.offset, self.shape[-1], *self.steps[:-1]))

    def bounds(self) -> tuple[int, int]:
        """The first element that it touches, and the one after the last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(min(r, 0) for r in reaches), self.offset + sum(max(r, 0) for r in reaches) + 1

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Tensor":
        cuts = index if isinstance(index, tuple) else (index,)
        offset, shape, strides = self.offset, [], []
        for axis, (size, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            taken = range(size)[cuts[axis] if axis < len(cuts) else slice(None)]
            offset += stride * (taken if isinstance(taken, int) else taken.start)
            if isinstance(taken, range):
                shape.append(len(taken))
                strides.append(stride * taken.step)
        return Tensor(self.home, self.dtype, offset, tuple(shape), tuple(strides))

    def along(self, axis: int, cut: slice) -> "Tensor":
        return self[(*[slice(None)] * axis, cut)]

    def transpose(self, *axes: int) -> "Tensor":
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def with_axis_last(self, axis: int) -> "Tensor":
        return self.transpose(*range(axis), *range(axis + 1, len(self.shape)), axis)

    def broadcast(self, shape: Sequence[int]) -> "Tensor":
        return replace(self, shape=tuple(shape), strides=(0,) * (len(shape) - len(self.shape)) + self.steps)

    def reshape(self, *shape: int) -> "Tensor":
        view = self.reshaped_in_place(*shape)
        assert view is not None
        return view

    def reshaped_in_place(self, *shape: int) -> "Tensor | None":
        """None if no strides can give it that shape."""
        [merged] = collapsed(self)
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides, left, stride = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return replace(self, shape=shape, strides=tuple(reversed(strides)))

    def with_unit_axis(self) -> "Tensor":
        return replace(self, shape=(*self.shape, 1), strides=(*self.strides, 1))

    def words(self) -> "Tensor":
        """Shaders see an int64 as a last axis of two int32, the low one first."""
        if self.dtype != INT64:
            return self
        return Tensor(self.home, INT32, 2 * self.offset, (*self.shape, 2), (*(2 * s for s in self.strides), 1))


def collapsed(*tensors: Tensor) -> list[Tensor]:
    """Tensors of one shape, without unit axes, and with neighbouring axes merged where all their strides allow."""
    shape: list[int] = []
    columns: list[tuple[int, ...]] = []
    for size, strides in zip(tensors[0].shape, zip(*(x.strides for x in tensors), strict=True), strict=True):
        if size == 1:
            continue
        if columns and columns[-1] == tuple(size * stride for stride in strides):
            shape[-1], columns[-1] = shape[-1] * size, strides
        else:
            shape.append(size)
            columns.append(strides)
    return [replace(x, shape=tuple(shape), strides=tuple(c[i] for c in columns)) for i, x in enumerate(tensors)]


def padded(values: Sequence[int], length: int, fill: int) -> tuple[int, ...]:
    """`values` as the last of `length` axes."""
    return (fill,) * (length - len(values)) + tuple(values)
