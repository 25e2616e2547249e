"""Winograd's F(2x2, 3x3) on bytes: 16 multiplications in place of 36, in 16 bits, and exact.

The filters' transform is doubled along each axis so that it holds whole numbers, and the sums are divided by four.
The input has its padding already, up to whole patches.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import QUAD, load_ints, store_ints
from ..jit.machine import LANES, LINE
from ..jit.pointers import as_bytes, as_longs
from ..jit.records import Bytes, Floats, Ints, Longs
from ..jit.shorts import SHORT_LANES, ShortVec
from ..jit.vector import Lanes, Register, ceil_div, load, loop, round_up, splat, store, when
from .grids import Grid, list_offsets
from .integer_epilogue import IntegerOutput, finish_sums, first_sum
from .tile import Lookahead, Tile, accumulate, row_blocks

POINTS = 16


class IntegerWinograd(NamedTuple):
    x: Bytes
    patches: Grid
    """Where each patch of 4 x 4 pixels begins."""
    line_step: int
    depth: int
    """A multiple of `SHORT_LANES`."""
    panels: Floats
    """[panel, point, depth / 2, tile.width], each a pair of 16-bit numbers."""
    filter_sums: Ints
    y: IntegerOutput
    height: int
    width: int
    columns: int
    patch_count: int
    block_patches: int
    block_panels: int
    lookahead: int
    tile: Tile


def winograd_scratch(block_patches: int, depth: int, tile_width: int) -> int:
    """The offsets of the patches, then their points [point, patch, depth / 2], then the sums [patch, point, width]."""
    return _sums_start(block_patches, depth) + POINTS * block_patches * tile_width


def _point_stride(block_patches: int, depth: int) -> int:
    """The further line keeps the points of a patch out of each other's way in the cache."""
    return block_patches * (depth // 2) + LINE


def _points_start(block_patches: int) -> int:
    return round_up(2 * block_patches, LINE)


def _sums_start(block_patches: int, depth: int) -> int:
    return _points_start(block_patches) + POINTS * _point_stride(block_patches, depth)


def _both_ways(transform: Callable[..., Sequence[Any]], square: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    columns = [transform(*column) for column in zip(*square, strict=True)]
    return [transform(*row) for row in zip(*columns, strict=True)]


@intrinsic
def transform_patches(p: IntegerWinograd, count: int, offsets: Longs, scratch: Floats) -> None:
    stride = _point_stride(p.block_patches, p.depth)
    for patch in loop(count):
        for channel in loop(p.depth, 0, SHORT_LANES):
            x = p.x + (offsets[patch] + channel)
            cells = [[ShortVec.of_bytes(x + (i * p.line_step + j * p.depth)) for j in range(4)] for i in range(4)]
            points = _both_ways(lambda a, b, c, d: (a - c, b + c, c - b, b - d), cells)
            target = scratch + (_points_start(p.block_patches) + (patch * p.depth + channel) // 2)
            for at, point in enumerate(point for row in points for point in row):
                store_ints(target + at * stride, point.as_pairs())


@intrinsic
def multiply_points(p: IntegerWinograd, count: int, index: int, scratch: Floats) -> None:
    tile, words = p.tile, p.depth // 2
    for point in loop(POINTS):
        a = scratch + (_points_start(p.block_patches) + point * _point_stride(p.block_patches, p.depth))
        panel = p.panels + (index * POINTS + point) * words * tile.width
        for first, height in row_blocks(tile, count):
            sums = [[Register(splat(0)) for _ in range(tile.vectors)] for _ in range(height)]
            rows = [as_bytes(a) + (first + i) * words * QUAD for i in range(height)]
            ahead = Lookahead.of(tile, panel + words * tile.width, words, first, p.lookahead)
            accumulate(tile, sums, rows, panel, words, ahead)
            for i, totals in enumerate(sums):
                target = scratch + (_sums_start(p.block_patches, p.depth) + ((first + i) * POINTS + point) * tile.width)
                for j, total in enumerate(totals):
                    store(target + j * LANES, total.value)


@intrinsic
def finish_patches(p: IntegerWinograd, top: int, count: int, index: int, scratch: Floats) -> None:
    tile, across, down = p.tile, ceil_div(p.width, 2), ceil_div(p.height, 2)
    starts = [index * tile.width + j * LANES for j in range(tile.vectors)]
    channels = [Lanes(start, p.columns - start) for start in starts]
    firsts = [first_sum(p.y, part, load_ints(p.filter_sums + part.start)) for part in channels]
    for patch in loop(count):
        sums = scratch + (_sums_start(p.block_patches, p.depth) + patch * POINTS * tile.width)
        for j, first in enumerate(firsts):  # the four outputs take the place of the first four points
            points = [[load_ints(sums + ((4 * i + k) * tile.width + j * LANES)) for k in range(4)] for i in range(4)]
            outputs = _both_ways(lambda a, b, c, d: (a + b + c, b - c - d), points)
            for at, output in enumerate(output for row in outputs for output in row):
                store_ints(sums + (at * tile.width + j * LANES), (output >> 2) + first)
        line, left = (top + patch) // across, (top + patch) % across * 2
        for at in loop(4):
            row, column = line % down * 2 + at // 2, left + at % 2
            with when((row < p.height) & (column < p.width)):
                totals = [Register(load(sums + (at * tile.width + j * LANES))) for j in range(tile.vectors)]
                finish_sums(p.y, [(line // down * p.height + row) * p.width + column], channels, [totals])


@kernel
def convolve_bytes_by_winograd(p: IntegerWinograd, task: int, scratch: Floats) -> int:
    panels = ceil_div(p.columns, p.tile.width)
    block, panel_block = divmod(task, ceil_div(panels, p.block_panels))
    top, first = block * p.block_patches, panel_block * p.block_panels
    count = min(p.block_patches, p.patch_count - top)
    list_offsets(p.patches, top, count, as_longs(scratch))
    transform_patches(p, count, as_longs(scratch), scratch)
    for panel in range(first, min(first + p.block_panels, panels)):
        multiply_points(p, count, panel, scratch)
        finish_patches(p, top, count, panel, scratch)
    return 0
