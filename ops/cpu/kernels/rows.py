"""The walk of elementwise kernels on quantized tensors: row by row, through operands that may be broadcast."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...ir.types import FLOAT32
from ..jit.byte_vectors import load_some
from ..jit.machine import LANES
from ..jit.typed import Elements
from ..jit.values import Vec
from ..jit.vector import Lanes, least, loop, pick, when
from .blocking import Walk, WalkedBlock

GROUP = 4
"""The vectors of floats that make one of bytes."""


def rows_of(walk: Walk, task: int, dtypes: Sequence[np.dtype | str]) -> Iterator[tuple[list[Elements], int]]:
    """A run-time loop over a task's rows: where each side's begins, and their length. Columns are 0 or 1 apart."""
    cut = walk.cut
    for number in loop(least((task + 1) * cut.blocks_per_task, cut.blocks), task * cut.blocks_per_task):
        block = WalkedBlock(walk, number, dtypes)
        for row in block.rows():
            yield row, block.length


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
