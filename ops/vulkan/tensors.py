"""Strided views of device memory, and how each dtype is stored there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir.rounding import ceil_div
from ..ir.strided import Strided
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


def quads(count: int) -> int:
    """Threads work on four neighbouring elements at a time."""
    return ceil_div(count, 4)


@dataclass(slots=True, unsafe_hash=True)
class Position:
    home: Any
    """A planner's Buffer or an Upload."""
    dtype: np.dtype
    offset: int = 0
    """In elements."""

    def __add__(self, elements: int) -> "Position":
        return Position(self.home, self.dtype, self.offset + elements)


class Tensor(Strided[Position]):
    __slots__ = ()

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def is_vectorized(self) -> bool:
        """Whether the last axis is made of whole, aligned vectors of four."""
        steps = self.steps
        return steps[-1:] == (1,) and all(n % 4 == 0 for n in (self.data.offset, self.shape[-1], *steps[:-1]))

    def bounds(self) -> tuple[int, int]:
        """The first element that it touches, and the one after the last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        offset = self.data.offset
        return offset + sum(min(r, 0) for r in reaches), offset + sum(max(r, 0) for r in reaches) + 1

    def words(self) -> "Tensor":
        """Shaders see an int64 as a last axis of two int32, the low one first."""
        if self.dtype != INT64:
            return self
        return self.halved(Position(self.data.home, INT32, 2 * self.data.offset))


def padded(values: Sequence[int], length: int, fill: int) -> tuple[int, ...]:
    """`values` as the last of `length` axes."""
    return (fill,) * (length - len(values)) + tuple(values)
