"""Where the rows of a batch lie in a tensor.

One number says it: with a `stride`, the element at the flat position p belongs to the row `p // stride % count`.
A row's elements, in their order, are the tensor that the row has alone. No Reshape changes any of this.
"""

import math
from collections.abc import Sequence

import numpy as np


def axis_of(sizes: Sequence[int], stride: int, count: int) -> tuple[int, int] | None:
    """The one axis that tells the rows apart, and how many positions in a run along it belong to one row."""
    below = 1
    for axis in reversed(range(len(sizes))):
        if stride % below == 0 and below * sizes[axis] % (stride * count) == 0:
            return axis, stride // below
        below *= sizes[axis]
    return None


def stride_of(sizes: Sequence[int], axis: int, run: int) -> int:
    return run * math.prod(sizes[axis + 1 :])


def without_rows(sizes: Sequence[int], axis: int, count: int) -> tuple[int, ...]:
    return *sizes[:axis], sizes[axis] // count, *sizes[axis + 1 :]


def owners(size: int, stride: int, count: int) -> np.ndarray:
    """The row of each flat position."""
    return np.arange(size) // stride % count


def common_row(array: np.ndarray, stride: int, count: int) -> np.ndarray | None:
    """The flat elements that each row has, if all have the same."""
    if not array.size:
        return array.ravel()
    by_row = array.reshape(-1, count, stride)
    first = by_row[:, :1]
    return first.ravel() if are_identical(by_row, np.broadcast_to(first, by_row.shape)) else None


def are_identical(a: np.ndarray, b: np.ndarray) -> bool:
    """To the bit, since even the sign of a zero can decide a result."""
    if a is b:
        return True
    if a.dtype != b.dtype:
        return False
    bits = f"u{a.itemsize}" if a.dtype.kind == "f" else a.dtype
    return np.array_equal(a.view(bits), b.view(bits))
