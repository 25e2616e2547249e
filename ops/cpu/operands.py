"""Strided views of the memory that kernels work on, and offsets into them."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

from ..ir.strided import Strided, collapsed
from .kernels.grids import Grid, GridAxis
from .launch import NOWHERE, Address


class WordView(Strided[Address]):
    """A strided view of 32-bit words."""

    __slots__ = ()


def outer_offsets(*axes: Iterable[int]) -> list[int]:
    """Every sum of one offset from each axis, in C order. Their number must not depend on sizes."""
    return [sum(offsets) for offsets in product(*axes)]


def grid(shape: Sequence[int], strides: Sequence[int], first: int = 0) -> Grid:
    [merged] = collapsed(WordView(NOWHERE, tuple(shape), tuple(strides)), least_rank=1)
    return Grid(first, list(map(GridAxis, reversed(merged.shape), reversed(merged.strides))), len(merged.shape))


def line(count: int, stride: int = 1) -> Grid:
    return Grid(0, [GridAxis(count, stride)], 1)


def count_of(offsets: Grid) -> int:
    return math.prod(axis.size for axis in offsets.axes)


ONE = line(1)
