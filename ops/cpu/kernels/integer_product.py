"""The product of bytes, for dense layers and convolutions. It has the tile, the rows and the tasks of `product`.

The dot instructions take raw bytes x and w. With z the zero point of x, and s that of w, which we call its skew:
    sum (x - z) * (w - s)  =  sum x * w  -  s * sum x  -  z * sum (w - s)
The second sum is worked out once for each row, and the last when the weights are packed.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import QUAD, IntVec, dot, first_ones, load_ints, load_quads, splat_int, splat_quad, store_ints
from ..jit.machine import LANES
from ..jit.pointers import as_ints, as_longs
from ..jit.records import Bytes, Floats, Ints, Longs
from ..jit.values import Pointer, Vec
from ..jit.vector import Lanes, Register, ceil_div, either, lane_sums, least, loop, pick, when
from .epilogue import anticipate
from .grids import Grid, list_offsets, offset_at
from .integer_epilogue import IntegerOutput, finish_sums, first_sum
from .product import Groups
from .tile import Lookahead, Tile, accumulate, row_blocks


class BytePanels(NamedTuple):
    data: Floats
    """[panel, quad of A's runs, tile.width]"""
    filter_sums: Ints
    skews: Ints
    """Both are [panel, tile.width]."""
    is_skewed: int
    shared_skew: int
    """Not 0 if all columns have that one, which saves multiplying each sum."""
    spilled: Floats
    """For "small bytes": further vectors of weights. See `nodes.byte_panels`."""
    spills: Ints
    """For each of those, the run and the byte in it that it multiplies."""
    spills_before: Longs
    """For each vector across the panels, and one more, the spills of all earlier ones."""
    tile: Tile


class IntegerProduct(NamedTuple):
    a: Bytes
    a_rows: Grid
    runs: Longs
    run_count: int
    run_length: int
    """Runs are read in whole quads."""
    b: BytePanels
    y: IntegerOutput
    y_pixels: Grid
    groups: Groups
    rows: int
    columns: int
    block_rows: int
    block_panels: int
    group_count: int
    lookahead: int


def integer_scratch(block_rows: int) -> int:
    """For each row of a block: a word for its offset in A, one for its pixel, and half of one for its term."""
    return 5 * block_rows


class _SpilledPositions(NamedTuple):
    spills: Ints
    runs: Longs | None
    """None for a single run."""

    def __getitem__(self, row: int) -> int:  # type: ignore[override]
        within = self.spills[2 * row + 1]
        return within if self.runs is None else self.runs[self.spills[2 * row]] + within


def add_spills(
    b: BytePanels, sums: Sequence[Sequence[Register[Vec]]], rows: Sequence[Pointer], panel: int, runs: Longs | None
) -> None:
    for j, column in enumerate(zip(*sums, strict=True)):
        first, stop = (b.spills_before[panel * b.tile.vectors + j + end] for end in (0, 1))
        positions, totals = _SpilledPositions(b.spills + 2 * first, runs), [[total] for total in column]
        accumulate(Tile.of(1, "small bytes"), totals, rows, b.spilled + first * LANES, stop - first, None, positions)


def remove_skews(b: BytePanels, sums: Sequence[Sequence[Register[Vec]]], panel: int, terms: Sequence[Pointer]) -> None:
    """`terms` are where `store_row_terms` has put that of each row."""
    with when(b.is_skewed != 0):
        for is_shared in either(b.shared_skew != 0):
            for term, totals in zip(map(splat_quad, terms), sums, strict=True):
                for j, total in enumerate(totals):
                    excess = term if is_shared else term * load_ints(b.skews + panel * b.tile.width + j * LANES)
                    total.value = (IntVec.bits_of(total.value) - excess).as_bits()


def store_row_terms(
    b: BytePanels,
    terms: Ints,
    count: int,
    row_at: Callable[[int], Bytes],
    runs: Callable[[], Iterable[int]],
    length: int,
) -> None:
    """The sum of each row's bytes, times the skew if that is shared. A vector of rows at a time shares its shuffles."""
    rest = length % (QUAD * LANES)
    for first in loop(count, 0, LANES):
        rows = [row_at(least(first + i, count - 1)) for i in range(LANES)]
        totals = [Register(splat_int(0)) for _ in rows]
        for run in runs():
            for at in loop(run + length - rest, run, QUAD * LANES):
                for row, total in zip(rows, totals, strict=True):
                    total.value = dot(total.value, load_quads(row + at), splat_int(0x01010101), pairs_fit=True)
            for row, total in zip(rows, totals, strict=True):
                quads = load_quads(row + (run + length - rest), ceil_div(rest, QUAD))
                total.value = dot(total.value, quads, first_ones(rest), pairs_fit=True)
        sums = lane_sums([total.value.as_bits() for total in totals], _add_integers)
        store_ints(terms + first, IntVec.bits_of(sums) * pick(b.shared_skew != 0, b.shared_skew, 1), count - first)


def _add_integers(a: Vec, b: Vec) -> Vec:
    return (IntVec.bits_of(a) + IntVec.bits_of(b)).as_bits()


def _row_terms(p: IntegerProduct, offsets: Longs) -> Ints:
    return as_ints(offsets + 2 * p.block_rows)


@intrinsic
def sum_rows(p: IntegerProduct, a: Bytes, count: int, offsets: Longs) -> None:
    def runs() -> Iterable[int]:
        return (p.runs[run] for run in loop(p.run_count))

    store_row_terms(p.b, _row_terms(p, offsets), count, lambda row: a + offsets[row], runs, p.run_length)


@intrinsic
def multiply_byte_panel(p: IntegerProduct, a: Bytes, group: int, count: int, index: int, offsets: Longs) -> None:
    """A block of rows times one panel."""
    b, tile, run_quads = p.b, p.b.tile, ceil_div(p.run_length, QUAD)
    number, depth = offset_at(p.groups.panel, group) + index, p.run_count * run_quads
    panel = b.data + number * depth * tile.width
    starts = [index * tile.width + j * LANES for j in range(tile.vectors)]
    channels = [Lanes(group * p.groups.channel + start, p.columns - start) for start in starts]
    own = [number * tile.width + j * LANES for j in range(tile.vectors)]
    firsts = [first_sum(p.y, part, load_ints(b.filter_sums + at)) for part, at in zip(channels, own, strict=True)]
    for first, height in row_blocks(tile, count):
        rows = [first + i for i in range(height)]
        pixels = [group * p.groups.pixel + offsets[p.block_rows + row] for row in rows]
        sums = [[Register(start.as_bits()) for start in firsts] for _ in rows]
        ahead = Lookahead.of(tile, panel + depth * tile.width, depth, first, p.lookahead)
        if p.y.gives == "floats":
            anticipate(p.y.out, pixels, channels)
        for run in loop(p.run_count):
            pointers, done = [a + (p.runs[run] + offsets[row]) for row in rows], run * run_quads
            accumulate(tile, sums, pointers, panel + done * tile.width, run_quads, ahead.after(done))
        if tile.weights == "small bytes":
            add_spills(b, sums, [a + offsets[row] for row in rows], number, p.runs)
        remove_skews(b, sums, number, [_row_terms(p, offsets) + row for row in rows])
        finish_sums(p.y, pixels, channels, sums)


@kernel
def multiply_bytes(p: IntegerProduct, task: int, scratch: Floats) -> int:
    panels = ceil_div(p.columns, p.b.tile.width)
    task, panel_block = divmod(task, ceil_div(panels, p.block_panels))
    row_block, group = divmod(task, p.group_count)
    top, first = row_block * p.block_rows, panel_block * p.block_panels
    a, count, offsets = p.a + offset_at(p.groups.a, group), min(p.block_rows, p.rows - top), as_longs(scratch)
    list_offsets(p.a_rows, top, count, offsets)
    list_offsets(p.y_pixels, top, count, offsets + p.block_rows)
    if p.b.is_skewed:
        sum_rows(p, a, count, offsets)
    for panel in range(first, min(first + p.block_panels, panels)):
        multiply_byte_panel(p, a, group, count, panel, offsets)
    return 0
