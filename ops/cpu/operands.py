"""Strided views of the memory that kernels work on, and tables of offsets into them."""

from collections.abc import Sequence

import numpy as np

from ..ir.strided import Strided
from .launch import Address


class WordView(Strided[Address]):
    """A strided view of 32-bit words."""

    __slots__ = ()


def outer_offsets(*axes: np.ndarray) -> np.ndarray:
    """Every sum of one offset from each axis, in C order."""
    offsets = np.zeros(1, np.int64)
    for axis in axes:
        offsets = np.add.outer(offsets, axis).ravel()
    return offsets


def grid(shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """The offset of every element, in C order."""
    return outer_offsets(*(np.arange(size) * stride for size, stride in zip(shape, strides, strict=True) if size != 1))
