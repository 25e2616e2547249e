"""Reads and writes at positions that come from data. Every index and length is checked before it is used."""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import I8, Bytes, Fixed, Floats, Ints
from ..jit.values import F32, I64, EmittedPointer, emit
from ..jit.vector import either, loop
from .grids import Grid, GridAxis, offset_at


class Indices(NamedTuple):
    data: Ints
    is_wide: Fixed[bool]


@intrinsic
def index_at(indices: Indices, position: int) -> int:
    return (EmittedPointer(indices.data.llvm, I64) if indices.is_wide else indices.data)[position]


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
def copy_bytes(source: Bytes, target: Bytes, count: int) -> None:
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


@kernel
def gather(p: Gather, task: int, scratch: Floats) -> int:
    runs = p.runs
    first, stop = task * p.runs_per_task, min((task + 1) * p.runs_per_task, runs.total)
    for line in range(first // runs.per_line, (stop - 1) // runs.per_line + 1):
        source, before = p.x + offset_at(runs.lines, line), line * runs.per_line
        for at in range(max(first - before, 0), min(stop - before, runs.per_line)):
            offset = displacement(runs, line * runs.rows_per_line + at)
            if offset < 0:
                return 1
            copy_bytes(source + (at * runs.step + offset), p.y + (before + at) * runs.nbytes, runs.nbytes)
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
        copy_bytes(source, target, nbytes)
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
    copy_bytes(p.x + first, p.y + first, stop - first)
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
