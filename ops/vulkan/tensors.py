"""Strided views of device memory, and how each dtype is stored there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from ..ir.rounding import ceil_div
from ..ir.strided import Strided
from ..ir.tracing import least, most, simplest
from ..ir.types import BOOL, FLOAT16, FLOAT32, INT32, INT64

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


def quads(count: int) -> int:
    """Threads work on four neighbouring elements at a time."""
    return ceil_div(count, 4)


@dataclass(slots=True, unsafe_hash=True)
class Position:
    home: Any
    """A planner's Buffer, an Upload, or the OfSizes that makes a table."""
    dtype: np.dtype
    offset: int = 0
    """In elements."""

    def __add__(self, elements: int) -> "Position":
        return Position(self.home, self.dtype, self.offset + elements)


class Tensor(Strided[Position]):
    """Which axes have one element and which can be joined decides on the shader, so both leave guards.

    A step then gets the same shaders on traced sizes as on plain numbers, which its self-test uses.
    """

    __slots__ = ()

    def __init__(self, data: Position, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.data, self.shape, self.strides = data, with_plain_ones(shape), tuple(map(simplest, strides))

    def __hash__(self) -> int:
        return hash(self.data.home)  # that of a size would pin it

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> Self:
        """No index may be negative, and no slice have a step."""
        cuts = index if isinstance(index, tuple) else (index,)
        offset, shape, strides = 0, [], []
        for axis, (size, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            cut = cuts[axis] if axis < len(cuts) else slice(None)
            if not isinstance(cut, slice):
                offset += stride * cut
                continue
            first = 0 if cut.start is None else cut.start
            offset += stride * first
            shape.append((size if cut.stop is None else least(cut.stop, size)) - first)
            strides.append(stride)
        return type(self)(self.data + offset, tuple(shape), tuple(strides))

    def reshaped_in_place(self, *shape: int) -> Self | None:
        return Strided.reshaped_in_place(joined(self)[0], *shape)

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def is_vectorized(self) -> bool:
        """Whether the last axis is made of whole, aligned vectors of four."""
        steps = self.steps
        return steps[-1:] == (1,) and bool(sum(n % 4 for n in (self.data.offset, self.shape[-1], *steps[:-1])) == 0)

    def bounds(self) -> tuple[int, int]:
        """The first element that it touches, and the one after the last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        offset = self.data.offset
        return offset + sum(least(r, 0) for r in reaches), offset + sum(most(r, 0) for r in reaches) + 1

    def viewed_as(self, dtype: np.dtype) -> "Tensor":
        """The same bits, as a dtype of the same size."""
        return Tensor(Position(self.data.home, dtype, self.data.offset), self.shape, self.strides)

    def words(self) -> "Tensor":
        """Shaders see an int64 as a last axis of two int32, the low one first."""
        if self.dtype != INT64:
            return self
        return self.halved(Position(self.data.home, INT32, 2 * self.data.offset))


AnyTensor = TypeVar("AnyTensor", bound=Tensor)


def with_plain_ones(shape: Sequence[int]) -> tuple[int, ...]:
    """Guards which axes have one element."""
    return tuple([1 if size == 1 else simplest(size) for size in shape])


def joined(*views: AnyTensor) -> list[AnyTensor]:
    """Like `collapsed`, but it joins all axes that follow each other in this call, and guards that."""
    shape: list[int] = []
    strides: list[list[int]] = []
    for axis, size in enumerate(views[0].shape):
        if size == 1:
            continue
        own = [x.strides[axis] for x in views]
        if shape and strides[-1] == [size * stride for stride in own]:
            shape[-1], strides[-1] = shape[-1] * size, own
        else:
            shape.append(size)
            strides.append(own)
    return [type(x)(x.data, tuple(shape), tuple([own[i] for own in strides])) for i, x in enumerate(views)]


def padded(values: Sequence[int], length: int, fill: int) -> tuple[int, ...]:
    """`values` as the last of `length` axes."""
    return (fill,) * (length - len(values)) + tuple(values)
