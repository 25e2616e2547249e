"""How many elements are not zero, and where they are."""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from ..jit.decorators import intrinsic, kernel
from ..jit.records import Bytes, Fixed, Floats, Longs
from ..jit.values import EmittedPointer
from .grids import GridAxis


class Flags(NamedTuple):
    """Elements of which it only matters whether they are zero."""

    data: Bytes
    size: int
    telling_bits: int
    """All but a float's sign."""
    itemsize: Fixed[int]


@intrinsic
def is_non_zero(x: Flags, position: int) -> bool:
    return (EmittedPointer(x.data.llvm, ir.IntType(8 * x.itemsize))[position] & x.telling_bits) != 0


class Count(NamedTuple):
    x: Flags
    y: Longs


@kernel
def count_non_zero(p: Count, task: int, scratch: Floats) -> int:
    count = 0
    for position in range(p.x.size):
        count += is_non_zero(p.x, position)
    p.y[0] = count
    return 0


class NonZero(NamedTuple):
    x: Flags
    axes: Sequence[GridAxis]
    rank: int
    y: Longs
    found: int
    """The length of each row of `y`."""


@kernel
def non_zero(p: NonZero, task: int, scratch: Floats) -> int:
    """The last row first takes flat positions. Each is written and kept only if it counts, which needs no branch."""
    last, column = p.y + (p.rank - 1) * p.found, 0
    for position in range(p.x.size):
        last[column] = position
        column += is_non_zero(p.x, position)
        if column == p.found:
            break
    for axis in range(p.rank - 1):
        stride, coordinate, start = p.axes[axis].stride, 0, 0
        for at in range(column):
            if not start <= last[at] < start + stride:
                coordinate = last[at] // stride
                start = coordinate * stride
            p.y[axis * p.found + at] = coordinate
            last[at] -= start
    return 0 if column == p.found else 1
