"""Products with only a few columns. These would leave most lanes idle, so here the lanes run along the depth."""

import operator
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES, REGISTERS
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, Longs
from ..jit.vector import Lanes, Register, across_lanes, fma, lanes, least, loop, permute, splat, when
from .epilogue import Output, finish
from .grids import Grid, list_offsets

MAX_COLUMNS = 4 if REGISTERS == 32 else 3
ROWS = 6 if REGISTERS == 32 else 4
BLOCK = 16 * ROWS
"""The rows whose offsets and pixels are listed in scratch at a time."""


class Dots(NamedTuple):
    """A is described as in `Product`."""

    a: Floats
    a_rows: Grid
    runs: Longs
    run_count: int
    run_length: int
    weights: Floats
    """[column, run, run_length]"""
    out: Output
    out_pixels: Grid
    rows: int
    rows_per_task: int
    columns: Fixed[int]


@intrinsic
def dot_rows(p: Dots, top: int, stop: int, offsets: Longs, pixels: Longs) -> None:
    rows = [least(top + i, stop - 1) for i in range(ROWS)]  # a short block repeats its last row
    sums = [[Register(splat(0)) for _ in range(p.columns)] for _ in rows]
    for run in loop(p.run_count):
        pointers = [p.a + offsets[row] + p.runs[run] for row in rows]
        for part in lanes(p.run_length):
            weights = [part.load(p.weights + (j * p.run_count + run) * p.run_length) for j in range(p.columns)]
            for pointer, totals in zip(pointers, sums, strict=True):
                x = part.load(pointer)
                for weight, total in zip(weights, totals, strict=True):
                    total.value = fma(x, weight, total.value)
    channels = Lanes(0, p.columns)
    for i, totals in enumerate(sums):
        result = splat(0)
        for j, total in enumerate(totals):
            sources = [LANES + lane if lane == j else lane for lane in range(LANES)]
            result = permute(result, across_lanes(operator.add, total.value), sources)
        with when(top + i < stop):
            finish(p.out, [pixels[top + i]], [channels], [[Register(result + channels.load(p.out.bias))]])


@kernel
def multiply_by_dots(p: Dots, task: int, scratch: Floats) -> int:
    stop = min((task + 1) * p.rows_per_task, p.rows)
    offsets, pixels = as_longs(scratch), as_longs(scratch) + BLOCK
    for first in range(task * p.rows_per_task, stop, BLOCK):
        count = min(BLOCK, stop - first)
        list_offsets(p.a_rows, first, count, offsets)
        list_offsets(p.out_pixels, first, count, pixels)
        for top in range(0, count, ROWS):
            dot_rows(p, top, count, offsets, pixels)
    return 0
