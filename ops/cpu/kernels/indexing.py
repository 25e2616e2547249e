"""Reads and writes at positions that come from data. Every index and length is checked before it is used."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES
from ..jit.pointers import as_longs
from ..jit.records import Bytes, Fixed, Floats, Ints
from ..jit.values import F32, I8, EmittedPointer, emit
from ..jit.vector import either, loop
from .grids import Grid, GridAxis, offset_at


class Indices(NamedTuple):
    data: Ints
    is_wide: Fixed[bool]


@intrinsic
def index_at(indices: Indices, position: int) -> int:
    return (as_longs(indices.data) if indices.is_wide else indices.data)[position]


class Runs(NamedTuple):
    """Where indices point to in a tensor: to lines of runs of bytes, with a row of coordinates for each run."""

    lines: Grid
    """Where each line would begin if its coordinates were 0."""
    per_line: int
    step: int
    """The same from one run of a line to the next."""
    total: int
    nbytes: int
    indices: Indices
    rows_per_line: int
    """0 if all lines share their rows."""
    axes: Sequence[GridAxis]
    """One for each coordinate."""
    depth: int
    wraps: int


@helper
def displacement(runs: Runs, row: int) -> int:
    """The bytes that a row of coordinates stands for, or -1 if one is out of range."""
    offset, at = 0, 0
    while True:
        index, size = index_at(runs.indices, row * runs.depth + at), runs.axes[at].size
        index += size * runs.wraps if index < 0 else 0
        if not 0 <= index < size:
            return -1
        offset += index * runs.axes[at].stride
        at += 1
        if at == runs.depth:
            return offset


def _move(source: Bytes, target: Bytes, offset: int, width: int) -> None:
    piece = ir.VectorType(I8, width).as_pointer()
    ends = [emit().bitcast((end + offset).llvm, piece) for end in (source, target)]
    emit().store(emit().load(ends[0], align=1), ends[1], align=1)


def _copy_in_pieces(source: Bytes, target: Bytes, count: int, width: int) -> None:
    """Of the greatest width that fits. The last overlaps the one before, so that none needs a mask."""
    for fits in either(count >= width) if width > 1 else [True]:
        if fits:
            for offset in loop(count - width, 0, width):
                _move(source, target, offset, width)
            _move(source, target, count - width, width)
        else:
            _copy_in_pieces(source, target, count, width // 2)


@intrinsic
def move_bytes(source: Bytes, target: Bytes, count: int) -> None:
    """At least one."""
    for is_word in either(count == 4):
        if is_word:
            _move(source, target, 0, 4)
        else:
            _copy_in_pieces(source, target, count, 4 * LANES)


class Gather(NamedTuple):
    """`y` is the runs of `x`, one after the other."""

    x: Bytes
    y: Bytes
    runs: Runs
    runs_per_task: int


@helper
def gather_runs(p: Gather, source: Bytes, target: Bytes, row: int, count: int) -> bool:
    for at in range(count):
        offset = displacement(p.runs, row + at)
        if offset < 0:
            return False
        move_bytes(source + (at * p.runs.step + offset), target + at * p.runs.nbytes, p.runs.nbytes)
    return True


@helper
def gather_words(p: Gather, source: Bytes, target: Bytes, row: int, count: int) -> bool:
    """The commonest runs, of four bytes and one coordinate, with nothing left to decide for each."""
    size, stride, step = p.runs.axes[0].size, p.runs.axes[0].stride, p.runs.step
    span = size * p.runs.wraps
    for at in range(count):
        index = index_at(p.runs.indices, row + at)
        index += span if index < 0 else 0
        if np.uint64(index) >= np.uint64(size):
            return False
        move_bytes(source + (at * step + index * stride), target + 4 * at, 4)
    return True


@kernel
def gather(p: Gather, task: int, scratch: Floats) -> int:
    runs = p.runs
    first, stop = task * p.runs_per_task, min((task + 1) * p.runs_per_task, runs.total)
    line, at = divmod(first, runs.per_line)
    while first < stop:
        source, target = p.x + (offset_at(runs.lines, line) + at * runs.step), p.y + first * runs.nbytes
        row, count = line * runs.rows_per_line + at, min(runs.per_line - at, stop - first)
        if runs.nbytes == 4 and runs.depth == 1:
            is_sound = gather_words(p, source, target, row, count)
        else:
            is_sound = gather_runs(p, source, target, row, count)
        if not is_sound:
            return 1
        first, line, at = first + count, line + 1, 0
    return 0


class Scatter(NamedTuple):
    """`y` is `x`, with the `updates` in its runs."""

    x: Bytes
    updates: Bytes
    y: Bytes
    nbytes: int
    bytes_per_task: int
    runs: Runs
    reduction: Fixed[str]
    kind: Fixed[str]
    """As numpy's dtypes have it."""
    itemsize: Fixed[int]


@intrinsic
def update_run(p: Scatter, source: Bytes, target: Bytes, nbytes: int) -> None:
    if p.reduction == "none":
        move_bytes(source, target, nbytes)
        return
    b, is_float = emit(), p.kind == "f"
    element = (F32 if p.itemsize == 4 else ir.DoubleType()) if is_float else ir.IntType(8 * p.itemsize)
    for at in loop(nbytes // p.itemsize):
        places = [(EmittedPointer(end.llvm, element) + at).llvm for end in (target, source)]
        old, new = map(b.load, places)
        if p.reduction in ("add", "mul"):
            result = getattr(b, "f" * is_float + p.reduction)(old, new)
        else:
            compare = {"f": b.fcmp_ordered, "i": b.icmp_signed, "u": b.icmp_unsigned}[p.kind]
            stays = compare(">" if p.reduction == "max" else "<", old, new)
            result = b.select(b.or_(stays, b.fcmp_unordered("uno", old, old)) if is_float else stays, old, new)
        b.store(result, places[0])


@kernel
def scatter(p: Scatter, task: int, scratch: Floats) -> int:
    """A task owns a stretch of `y` and goes through all updates, so those to one element keep their order."""
    runs = p.runs
    first, stop = task * p.bytes_per_task, min((task + 1) * p.bytes_per_task, p.nbytes)
    move_bytes(p.x + first, p.y + first, stop - first)
    for line in range(runs.total // runs.per_line):
        origin = offset_at(runs.lines, line)
        for at in range(runs.per_line):
            run = line * runs.per_line + at
            offset = displacement(runs, run)
            if offset < 0:
                return 1
            start = origin + at * runs.step + offset
            low, high = max(start, first), min(start + runs.nbytes, stop)
            if low < high:
                update_run(p, p.updates + (run * runs.nbytes + low - start), p.y + low, high - low)
    return 0
