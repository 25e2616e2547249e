"""One matrix product serves dense layers, batched products, and convolutions of any rank, stride and group.

A is never written out as a matrix. Its row i is a few runs of memory, at offsets from `a_rows[i]` that
are the same for all rows: for a convolution, the stretches of the input under the window.
"""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.halves import store_bfloat16
from ..jit.machine import LANES, LINE
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, Longs
from ..jit.vector import Lanes, Register, ceil_div, clamp, fma, lanes, loop, pick, round_up, store, when
from .epilogue import Output, anticipate, finish
from .grids import Grid, list_offsets, offset_at
from .tile import Lookahead, Tile, accumulate, row_blocks


class Groups(NamedTuple):
    """Where each of several independent products begins. For the last three, that is so far from the one before."""

    a: Grid
    panel: Grid
    run: int
    pixel: int
    channel: int


class Preactivation(NamedTuple):
    """A's elements are clamp(a * scale[k] + shift[k]), where k is the position in the only run."""

    scale: Floats
    shift: Floats
    low: float
    high: float
    is_on: int


class Product(NamedTuple):
    a: Floats
    a_rows: Grid
    runs: Longs
    run_count: int
    run_length: int
    before: Preactivation
    panels: Floats
    """[panel, panel_depth, tile.row_words]"""
    panel_depth: int
    out: Output
    out_pixels: Grid
    """The output pixel of each row."""
    groups: Groups
    rows: int
    columns: int
    block_rows: int
    block_panels: int
    """A task multiplies a block of rows by a block of panels, in one group."""
    group_count: int
    lookahead: int
    """The `Lookahead.step`, or 0 where everything is in cache already."""
    is_resident: int
    """Whether all panels fit the cache together."""
    staged_stride: int
    reading: Fixed[str]
    """"runs"; "elements" if each run is one float; "staged" if a task first prepares its rows in scratch."""
    tile: Tile


def listing_size(block_rows: int) -> int:
    """Scratch begins with two words for each row of a block: its offset in A, then its pixel. Staged rows follow."""
    return round_up(4 * block_rows, LINE)


@intrinsic
def stage_rows(p: Product, group: int, count: int, scratch: Floats) -> None:
    if p.reading != "staged":
        return
    a, runs = p.a + offset_at(p.groups.a, group), p.runs + group * p.groups.run
    for row in loop(count):
        target = scratch + listing_size(p.block_rows) + row * p.staged_stride
        for run in loop(p.run_count):
            source = a + as_longs(scratch)[row] + runs[run]
            for part in lanes(p.run_length):
                x = Register(part.load(source))
                with when(p.before.is_on != 0):
                    scaled = fma(x.value, part.load(p.before.scale), part.load(p.before.shift))
                    x.value = part.masked(clamp(scaled, p.before.low, p.before.high), 0)
                # Lanes past a run are zeros, which the next run overwrites.
                if p.tile.weights == "pairs":
                    store_bfloat16(target, run * p.run_length + part.start, x.value)
                else:
                    store(target + run * p.run_length + part.start, x.value)


@intrinsic
def multiply_panel(p: Product, group: int, top: int, count: int, index: int, scratch: Floats) -> None:
    """Rows `top` to `top + count` times one panel."""
    tile, depth = p.tile, p.panel_depth
    a, runs = p.a + offset_at(p.groups.a, group), p.runs + group * p.groups.run
    offsets, staged = as_longs(scratch), scratch + listing_size(p.block_rows)
    panel = p.panels + (offset_at(p.groups.panel, group) + index) * depth * tile.row_words
    starts = [index * tile.width + j * LANES for j in range(tile.vectors)]
    channels = [Lanes(group * p.groups.channel + start, p.columns - start) for start in starts]

    def pixels(rows: list[int]) -> list[int]:
        return [group * p.groups.pixel + offsets[p.block_rows + row] for row in rows]

    for first, height in row_blocks(tile, count):
        rows = [first + i for i in range(height)]
        sums = [[Register(part.load(p.out.bias)) for part in channels] for _ in rows]
        ahead = Lookahead.of(tile, panel + depth * tile.row_words, depth, first, p.lookahead)
        # Once the panels are in cache, it is the rows of the tile after next that have to travel.
        is_warm, upcoming = (p.is_resident != 0) & (top > 0), a + offsets[first] + 2 * tile.rows * depth
        ahead = Lookahead(pick(is_warm, upcoming, ahead.start), pick(is_warm, tile.rows, ahead.step))
        with when(p.lookahead != 0):
            anticipate(p.out, pixels(rows), channels)
        if p.reading == "staged":
            accumulate(tile, sums, [staged + row * p.staged_stride for row in rows], panel, depth, ahead)
        elif p.reading == "elements":
            accumulate(tile, sums, [a + offsets[row] for row in rows], panel, depth, ahead, positions=runs)
        else:
            for run in loop(p.run_count):
                pointers, done = [a + runs[run] + offsets[row] for row in rows], run * p.run_length
                accumulate(tile, sums, pointers, panel + done * tile.row_words, p.run_length, ahead.after(done))
        finish(p.out, pixels(rows), channels, sums)


@kernel
def multiply(p: Product, task: int, scratch: Floats) -> int:
    panels = ceil_div(p.columns, p.tile.width)
    task, panel_block = divmod(task, ceil_div(panels, p.block_panels))
    row_block, group = divmod(task, p.group_count)
    top, first = row_block * p.block_rows, panel_block * p.block_panels
    count = min(p.block_rows, p.rows - top)
    list_offsets(p.a_rows, top, count, as_longs(scratch))
    list_offsets(p.out_pixels, top, count, as_longs(scratch) + p.block_rows)
    stage_rows(p, group, count, scratch)
    for panel in range(first, min(first + p.block_panels, panels)):
        multiply_panel(p, group, top, count, panel, scratch)
    return 0
