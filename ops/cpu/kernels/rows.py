"""The walk of elementwise kernels on quantized tensors: row by row, through operands that may be broadcast."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...ir.types import FLOAT32
from ..jit.byte_vectors import load_some
from ..jit.machine import LANES
from ..jit.typed import Elements
from ..jit.values import Vec
from ..jit.vector import Lanes, ceil_div, least, loop, pick, when
from .grids import offset_at
from .movement import Side

GROUP = 4
"""The vectors of floats that make one of bytes."""


class Walk(NamedTuple):
    sides: Sequence[Side]
    """The operands, then the result. Strides count elements, and those of columns are 0 or 1."""
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    blocks: int
    blocks_per_task: int


def rows_of(walk: Walk, task: int, dtypes: Sequence[np.dtype | str]) -> Iterator[tuple[list[Elements], int]]:
    """A run-time loop over a task's rows: where each side's begins, and their length."""
    across, down = ceil_div(walk.columns, walk.block_columns), ceil_div(walk.rows, walk.block_rows)
    sides = [walk.sides[index] for index in range(len(dtypes))]
    for block in loop(least((task + 1) * walk.blocks_per_task, walk.blocks), task * walk.blocks_per_task):
        plane, top = block // across // down, block // across % down * walk.block_rows
        left = block % across * walk.block_columns
        starts = [
            Elements(side.data, dtype) + (offset_at(side.planes, plane) + left * side.column_stride)
            for side, dtype in zip(sides, dtypes, strict=True)
        ]
        length = least(walk.block_columns, walk.columns - left)
        for row in loop(least(top + walk.block_rows, walk.rows), top):
            yield [start + row * side.row_stride for start, side in zip(starts, sides, strict=True)], length


def floats_at(row: Elements, part: Lanes) -> Vec:
    if row.dtype == FLOAT32:
        return part.load(row.pointer)
    return Vec(load_some(row + part.start, LANES, part.count).to(FLOAT32).llvm)


def first_of(row: Elements) -> Vec:
    return Vec(row.load(1).to(FLOAT32).repeated(LANES).llvm)


class BroadcastRow:
    """A row that may be a single element. That is read from a copy, which spares the loop a branch."""

    def __init__(self, row: Elements, step: int) -> None:
        copies = Elements.on_stack(row.dtype, GROUP * LANES)
        with when(step == 0):
            copies.store(row.load(1).repeated(GROUP * LANES))
        self._row, self._step = Elements(pick(step == 0, copies.pointer, row.pointer), row.dtype), step

    def floats(self, group: Sequence[Lanes]) -> list[Vec]:
        first = self._row + group[0].start * self._step
        return [floats_at(first, Lanes(index * LANES, part.count)) for index, part in enumerate(group)]
