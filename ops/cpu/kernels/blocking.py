"""How copies and elementwise kernels go through their operands: as planes of rows, which are cut into blocks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..jit.records import Floats
from ..jit.typed import Elements
from ..jit.vector import ceil_div, least, loop
from .grids import Grid, offset_at


class Side(NamedTuple):
    """An operand or the result. Strides count elements."""

    data: Floats
    planes: Grid
    row_stride: int
    column_stride: int


class Blocking(NamedTuple):
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    blocks: int
    """In all planes."""
    blocks_per_task: int


def corner_of(cut: Blocking, block: int) -> tuple[int, int, int]:
    """Its plane, first row and first column, for intrinsics. As a helper of numba's, it makes small blocks slower."""
    across, down = ceil_div(cut.columns, cut.block_columns), ceil_div(cut.rows, cut.block_rows)
    return block // across // down, block // across % down * cut.block_rows, block % across * cut.block_columns


class Walk(NamedTuple):
    sides: Sequence[Side]
    """The operands, then the result."""
    cut: Blocking


class WalkedBlock:
    """What an intrinsic knows of one block, whose rows have `length` elements."""

    def __init__(self, walk: Walk, block: int, dtypes: Sequence[np.dtype | str]) -> None:
        plane, self._top, left = corner_of(walk.cut, block)
        self._cut, self.sides = walk.cut, [walk.sides[index] for index in range(len(dtypes))]
        self._starts = [
            Elements(side.data, dtype) + (offset_at(side.planes, plane) + left * side.column_stride)
            for side, dtype in zip(self.sides, dtypes, strict=True)
        ]
        self.length = least(walk.cut.block_columns, walk.cut.columns - left)

    def rows(self) -> Iterator[list[Elements]]:
        """A run-time loop that gives where each side's row begins."""
        for row in loop(least(self._top + self._cut.block_rows, self._cut.rows), self._top):
            yield [start + row * side.row_stride for start, side in zip(self._starts, self.sides, strict=True)]
