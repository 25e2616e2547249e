"""Copies of 32-bit words: strided, transposed, or through a map of positions, which moves bytes as well."""

from collections.abc import Sequence
from typing import NamedTuple

from ...ir.types import UINT8
from ..jit.byte_vectors import copy_elements, fill_elements
from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Bytes, Floats
from ..jit.typed import Elements, Typed
from ..jit.values import I8, EmittedPointer, Pointer
from ..jit.vector import ceil_div, either, lanes, least, load, loop, permute, splat, store, transposed, when
from .blocking import Blocking, Side
from .grids import LISTED, AxisMap, offset_at, source_offset

MAX_INTERLEAVED = 4


class Copy(NamedTuple):
    source: Side
    target: Side
    """Its columns are contiguous."""
    cut: Blocking


def _holds_bytes(pointer: Pointer) -> bool:
    return isinstance(pointer, EmittedPointer) and pointer.element == I8


@intrinsic
def copy_run(source: Pointer, target: Pointer, length: int) -> None:
    if _holds_bytes(target):
        copy_elements(Elements(source, UINT8), Elements(target, UINT8), length)
        return
    for part in lanes(length):
        part.store(target, part.load(source))


@intrinsic
def fill_run(value: float, target: Pointer, length: int) -> None:
    if _holds_bytes(target):
        fill_elements(Typed.full(value, UINT8, 1), Elements(target, UINT8), length)
        return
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
        with when(p.cut.columns == columns):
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
    for block in range(task * p.cut.blocks_per_task, min((task + 1) * p.cut.blocks_per_task, p.cut.blocks)):
        rest, column_block = divmod(block, ceil_div(p.cut.columns, p.cut.block_columns))
        plane, row_block = divmod(rest, ceil_div(p.cut.rows, p.cut.block_rows))
        top, left = row_block * p.cut.block_rows, column_block * p.cut.block_columns
        rows, columns = min(p.cut.block_rows, p.cut.rows - top), min(p.cut.block_columns, p.cut.columns - left)
        source = p.source.data + offset_at(p.source.planes, plane) + top * p.source.row_stride + left * step
        target = p.target.data + offset_at(p.target.planes, plane) + top * p.target.row_stride + left
        if step > 1 and p.source.row_stride == 1:
            if 2 <= p.target.row_stride == p.cut.columns <= MAX_INTERLEAVED:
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


class Remap(NamedTuple):
    """The target is dense. Each of its rows is made of cells of `inner` words from some row of the source."""

    source: Floats
    target: Floats
    outer: Sequence[AxisMap]
    """The innermost first."""
    rank: int
    across: AxisMap
    inner: int
    fill: float
    rows: int
    rows_per_task: int


class ByteRemap(NamedTuple):
    """A `Remap` that counts in bytes. The same kernel serves both."""

    source: Bytes
    target: Bytes
    outer: Sequence[AxisMap]
    rank: int
    across: AxisMap
    inner: int
    fill: int
    rows: int
    rows_per_task: int


@helper
def copy_cells(p: Remap, source: Floats, target: Floats, first: int, stop: int) -> None:
    for cell in range(first, stop):
        offset = source_offset(p.across, cell)
        if p.inner == 1:
            target[cell] = p.fill if offset < 0 else source[offset]
        elif offset < 0:
            fill_run(p.fill, target + cell * p.inner, p.inner)
        else:
            copy_run(source + offset, target + cell * p.inner, p.inner)


@kernel
def remap(p: Remap, task: int, scratch: Floats) -> int:
    across, first, stop = p.across, 0, 0
    if across.mode != LISTED and across.stride == p.inner:  # the cells that are the source's own go in one run
        first = min(across.margin + max(across.head, 0), across.count)
        stop = max(min(across.margin + min(across.head + across.size, across.padded), across.count), first)
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        source, target, rest, is_outside = p.source, p.target + row * across.count * p.inner, row, False
        for axis in range(p.rank):
            rest, position = divmod(rest, p.outer[axis].count)
            offset = source_offset(p.outer[axis], position)
            source, is_outside = source + offset, is_outside or offset < 0
        if is_outside:
            fill_run(p.fill, target, across.count * p.inner)
        elif across.mode == LISTED and p.inner == 1:
            for cell in range(across.count):
                target[cell] = source[across.sources[cell] * across.stride]
        else:
            copy_cells(p, source, target, 0, first)
            own = source + (first - across.margin - across.head) * p.inner
            copy_run(own, target + first * p.inner, (stop - first) * p.inner)
            copy_cells(p, source, target, stop, across.count)
    return 0
