"""Copies of 32-bit words: strided, transposed, or through a table of positions. Their bits are not looked at."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats, Longs
from ..jit.values import Pointer
from ..jit.vector import ceil_div, either, lanes, least, load, loop, permute, splat, store, transposed, when

MAX_INTERLEAVED = 4


class Side(NamedTuple):
    """One end of a copy, as planes of rows and columns."""

    data: Floats
    planes: Longs
    row_stride: int
    column_stride: int


class Copy(NamedTuple):
    source: Side
    target: Side
    """Its columns are contiguous."""
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    blocks: int
    blocks_per_task: int


@intrinsic
def copy_run(source: Pointer, target: Pointer, length: int) -> None:
    for part in lanes(length):
        part.store(target, part.load(source))


@intrinsic
def fill_run(value: float, target: Pointer, length: int) -> None:
    for part in lanes(length):
        part.store(target, splat(value))


@intrinsic
def transpose_block(p: Copy, source: Floats, target: Floats, rows: int, columns: int) -> None:
    """The source's rows are contiguous, and the target's columns."""
    for top in loop(rows, 0, LANES):
        for left in loop(columns, 0, LANES):
            height, width = rows - top, columns - left
            for is_whole in either((height >= LANES) & (width >= LANES)):
                counts = [None if is_whole else least(height, (width - j) * LANES) for j in range(LANES)]
                lines = [load(source + (left + j) * p.source.column_stride + top, n) for j, n in enumerate(counts)]
                for i, line in enumerate(transposed(lines)):
                    with when(is_whole or i < height):
                        store(target + (top + i) * p.target.row_stride + left, line, None if is_whole else width)


@intrinsic
def interleave_block(p: Copy, source: Floats, target: Floats, rows: int) -> None:
    """A transpose into a few dense columns, such as a picture's colours. Square blocks would be mostly empty."""
    for columns in range(2, MAX_INTERLEAVED + 1):
        with when(p.columns == columns):
            for part in lanes(rows):
                lines = [part.load(source + j * p.source.column_stride) for j in range(columns)]
                for first in range(0, columns * LANES, LANES):
                    cells = [divmod(first + lane, columns) for lane in range(LANES)]
                    mixed = lines[0]
                    for j, line in enumerate(lines):
                        mixed = permute(mixed, line, [LANES + i if k == j else n for n, (i, k) in enumerate(cells)])
                    count = None if part.count is None else part.count * columns - first
                    store(target + part.start * columns + first, mixed, count)


@kernel
def copy_strided(p: Copy, task: int, scratch: Floats) -> int:
    step = p.source.column_stride
    for block in range(task * p.blocks_per_task, min((task + 1) * p.blocks_per_task, p.blocks)):
        rest, column_block = divmod(block, ceil_div(p.columns, p.block_columns))
        plane, row_block = divmod(rest, ceil_div(p.rows, p.block_rows))
        top, left = row_block * p.block_rows, column_block * p.block_columns
        rows, columns = min(p.block_rows, p.rows - top), min(p.block_columns, p.columns - left)
        source = p.source.data + p.source.planes[plane] + top * p.source.row_stride + left * step
        target = p.target.data + p.target.planes[plane] + top * p.target.row_stride + left
        if step > 1 and p.source.row_stride == 1:
            if 2 <= p.target.row_stride == p.columns <= MAX_INTERLEAVED:
                interleave_block(p, source, target, rows)
            else:
                transpose_block(p, source, target, rows, columns)
            continue
        for _ in range(rows):
            if step == 1:
                copy_run(source, target, columns)
            elif step == 0:
                fill_run(source[0], target, columns)
            else:
                for column in range(columns):
                    target[column] = source[column * step]
            source += p.source.row_stride
            target += p.target.row_stride
    return 0


class CopiedRun(NamedTuple):
    source: int
    """-1 for the fill value."""
    length: int


class Remap(NamedTuple):
    """Each row of the target is the same sequence of runs, taken from some row of the source."""

    source: Floats
    target: Floats
    source_rows: Longs
    """-1 for a row of the fill value."""
    runs: Sequence[CopiedRun]
    run_count: int
    fill: float
    rows: int
    row_length: int
    rows_per_task: int


@kernel
def remap(p: Remap, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        source, target = p.source + p.source_rows[row], p.target + row * p.row_length
        if p.source_rows[row] < 0:
            fill_run(p.fill, target, p.row_length)
        elif p.run_count == p.row_length:
            for column in range(p.row_length):
                target[column] = p.fill if p.runs[column].source < 0 else source[p.runs[column].source]
        else:
            for index in range(p.run_count):
                run = p.runs[index]
                if run.source < 0:
                    fill_run(p.fill, target, run.length)
                else:
                    copy_run(source + run.source, target, run.length)
                target += run.length
    return 0
