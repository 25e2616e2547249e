"""Winograd's convolution F(m, r), which gets m outputs of r taps from m + r - 1 multiplications, along each axis.

Patches and filters are evaluated as polynomials at a few points, multiplied point by point, and
interpolated. A task does all three for a block of patches, so the transformed data stays in cache.

Each output gets the rounding error of the patch's largest value, even if its own window does not hold that. So a patch
in which some window is far fainter than the whole, or which holds an infinity or NaN, is computed by the definition.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES, LINE
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, Longs
from ..jit.values import Condition, Pointer, Vec
from ..jit.vector import (
    Lanes,
    Register,
    across_lanes,
    any_lane,
    ceil_div,
    fma,
    lanes,
    load,
    loop,
    pick,
    prefetch,
    splat,
    store,
    when,
)
from .epilogue import Output, finish
from .grids import AxisMap, source_offset
from .tile import Lookahead, Tile, accumulate, row_blocks

POINTS = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}
"""By patch size, the points that are used with both signs; 0 and infinity are the others.

Those for 6 give a quarter of the rounding error of the textbook's 1 and 2.
"""
PATCHES_AHEAD = 2
LINES, PATCH_WORDS = 5, 24
FAINT = 2.0**-16
"""A window's share of its patch's sum of squares, below which the others would cost it more than 8 of its 24 bits."""


class Line(NamedTuple):
    """The method along one axis. Outputs that are a dilation apart read the same inputs, so those share a patch."""

    x: AxisMap
    count: int  # type: ignore[assignment]
    """Of all outputs."""
    dilation: int
    patches: int
    outputs: Fixed[int]
    patch: Fixed[int]
    """Both are 1 along an axis with a single tap."""


class Winograd(NamedTuple):
    x: Floats
    down: Line
    across: Line
    x_image: int
    x_pitch: int
    zeros: Floats
    depth: int
    """Input channels of a group."""
    filters: Floats
    """[group, panel, point, depth, tile.width]"""
    plain_filters: Floats
    """[group, panel, tap, depth, tile.width]"""
    out: Output
    columns: int
    """Output channels of a group."""
    groups: int
    patches: int
    block_patches: int
    block_panels: int
    point_stride: int
    """Floats between the points of a transformed patch in scratch."""
    lookahead: int
    tile: Tile


def evaluated(d: Sequence[Vec]) -> list[Vec]:
    """One line of a patch at the points 0, a, -a, b, -b and so on, and infinity."""
    if len(d) == 1:
        return list(d)

    def without(points: Sequence[float], first: int) -> Vec:
        """Every other element, times the coefficients of the product of (x² - point²)."""
        terms = zip(d[first::2], np.atleast_1d(np.poly(np.square(points)))[::-1].tolist(), strict=False)
        *lower, (total, _) = terms
        return functools.reduce(lambda total, term: fma(term[0], term[1], total), reversed(lower), total)

    points, pairs = POINTS[len(d)], []
    for point in points:
        others = [other for other in points if other != point]
        even, odd = without(others, 2), without(others, 1)
        pairs += [fma(odd, point, even), fma(odd, -point, even)]
    return [without(points, 0), *pairs, without(points, 1)]


def interpolated(m: Sequence[Vec], outputs: int) -> list[Vec]:
    """Output k is the sum of m[point] * point**k; infinity adds to the last alone."""
    if len(m) == 1:
        return list(m)
    points = POINTS[len(m)]
    by_parity = [[m[i] + m[i + 1], m[i] - m[i + 1]] for i in range(1, len(m) - 1, 2)]
    line = []
    for k in range(outputs):
        total = m[0] if k == 0 else m[-1] if k == outputs - 1 else None
        for point, pair in zip(points, by_parity, strict=True):
            total = pair[k % 2] * point**k if total is None else fma(pair[k % 2], point**k, total)
        assert total is not None
        line.append(total)
    return line


class Patch(NamedTuple):
    """The image, row and column of a patch's first output."""

    image: int
    top: int
    left: int
    lines: Pointer
    """The offsets of its rows and then of its columns in the input, or -1 for zeros."""
    height: int
    width: int
    """How many rows and columns of its outputs lie inside the result."""

    @classmethod
    def at(cls, words: Longs) -> "Patch":
        """From what `locate_patch` has written."""
        return cls(words[0], words[1], words[2], words + LINES, words[3], words[4])

    def cell(self, p: Winograd, group: int, i: int, j: int) -> Pointer:
        """The group's channels of the input in row `i` and column `j` of the patch."""
        row, column = self.lines[i], self.lines[p.down.patch + j]
        return pick((row >= 0) & (column >= 0), p.x + self.image * p.x_image + group * p.depth + row + column, p.zeros)


@helper
def locate_line(line: Line, number: int, place: Longs, offsets: Longs) -> None:
    block, phase = divmod(number, line.dilation) if line.dilation > 1 else (number, 0)
    first = block * line.outputs * line.dilation + phase
    place[0], place[2] = first, min(ceil_div(line.count - first, line.dilation), line.outputs)
    start = first - line.x.margin - line.x.head
    is_inside = (
        line.x.head >= 0
        and 0 <= start < min(line.x.size, line.x.padded - line.x.head) - (line.patch - 1) * line.dilation
    )
    for i in range(line.patch):
        at = i * line.dilation
        offsets[i] = (start + at) * line.x.stride if is_inside else source_offset(line.x, first + at)


@helper
def locate_patch(p: Winograd, number: int, words: Longs) -> None:
    rest, column = divmod(number, p.across.patches)
    words[0], row = divmod(rest, p.down.patches)
    locate_line(p.down, row, words + 1, words + LINES)
    locate_line(p.across, column, words + 2, words + LINES + p.down.patch)


def taps_of(line: Line) -> int:
    return line.patch - line.outputs + 1


def area_of(p: Winograd) -> int:
    return p.down.patch * p.across.patch


def ahead_of(p: Winograd) -> int:
    """In pixels, how far on to fetch."""
    return PATCHES_AHEAD * p.across.outputs * p.across.dilation


def sum_of_squares(xs: Sequence[Vec]) -> Vec:
    return functools.reduce(lambda total, x: fma(x, x, total), xs[1:], xs[0] * xs[0])


@intrinsic
def transform_patch(p: Winograd, group: int, place: Longs, points: Floats, is_uneven: Floats) -> None:
    patch, down, across = Patch.at(place), p.down, p.across
    cells = [[patch.cell(p, group, i, j) for i in range(down.patch)] for j in range(across.patch)]
    # Every window holds the centre of a corner's window, so these usually prove that none is faint.
    height, width = patch.height, patch.width
    rows, columns = (
        [taps_of(line) // 2 + end for end in ((0, count - 1) if line.outputs > 1 else (0,))]
        for line, count in ((down, height), (across, width))
    )
    centres = [patch.cell(p, group, i, j) for i in rows for j in columns]
    squares, *centre_squares = (Register(splat(0)) for _ in range(1 + len(centres)))
    for part in lanes(p.depth):
        for column in cells[-across.outputs :]:  # what a later patch has that its neighbours do not
            for cell in column[-down.outputs :]:
                prefetch(cell + part.start + ahead_of(p) * p.x_pitch)
        lines = []
        for column in cells:
            values = [part.load(cell) for cell in column]
            squares.value += sum_of_squares(values)
            lines.append(evaluated(values))
        for centre, total in zip(centres, centre_squares, strict=True):
            total.value += sum_of_squares([part.load(centre)])
        for i, row in enumerate(zip(*lines, strict=True)):
            for j, value in enumerate(evaluated(row)):
                store(points + (i * across.patch + j) * p.point_stride + part.start, value)
    faint = across_lanes(operator.add, squares.value) * FAINT
    is_even = functools.reduce(operator.and_, (any_lane(total.value > faint) for total in centre_squares))
    is_uneven[0] = 0.0
    with when(~(is_even | any_lane(faint.equals(0)))):
        for i in loop(height):
            for j in loop(width):
                with when(~window_exceeds(p, group, patch, i, j, faint)):
                    is_uneven[0] = 1.0


def window_exceeds(p: Winograd, group: int, patch: Patch, i: int, j: int, limit: Vec) -> Condition:
    """Whether the sum of squares in the window of one output is above `limit`. It is not if that is infinite or NaN."""
    size, total = taps_of(p.across), Register(splat(0))
    for tap in loop(taps_of(p.down) * size):
        cell = patch.cell(p, group, i + tap // size, j + tap % size)
        for part in lanes(p.depth):
            total.value += sum_of_squares([part.load(cell)])
    return any_lane(across_lanes(operator.add, total.value) > limit)


@intrinsic
def multiply_points(p: Winograd, points: Floats, filters: Floats, count: int, products: Floats) -> None:
    """products[patch, point] = points[patch, point] @ filters[point], for one panel."""
    tile, area = p.tile, area_of(p)
    for point in loop(area):
        panel = filters + point * p.depth * tile.width
        for first, height in row_blocks(tile, count):
            sums = [[Register(splat(0)) for _ in range(tile.vectors)] for _ in range(height)]
            rows = [points + ((first + i) * area + point) * p.point_stride for i in range(height)]
            ahead = Lookahead.of(tile, panel + p.depth * tile.width, p.depth, first, p.lookahead)
            accumulate(tile, sums, rows, panel, p.depth, ahead)
            for i, totals in enumerate(sums):
                for j, total in enumerate(totals):
                    store(products + (first + i) * product_stride(p) + (j * area + point) * LANES, total.value)


def product_stride(p: Winograd) -> int:
    """Floats between patches in the products. The odd line spreads them over the cache's sets."""
    return area_of(p) * p.tile.width + LINE


@intrinsic
def products_size(p: Winograd) -> int:
    return product_stride(p)


@intrinsic
def finish_patch(
    p: Winograd, group: int, place: Longs, column: int, products: Floats, is_uneven: Floats, spare: Floats
) -> None:
    """Interpolate and store one vector of output channels."""
    patch, down, across = Patch.at(place), p.down, p.across
    channels = Lanes(group * p.columns + column, p.columns - column)
    cells = [[load(products + (i * across.patch + j) * LANES) for i in range(down.patch)] for j in range(across.patch)]
    rows = zip(*(interpolated(line, down.outputs) for line in cells), strict=True)
    outputs = [interpolated(row, across.outputs) for row in rows]
    sums = [[Register(y) for y in row] for row in outputs]
    # Every product reaches one of the corners, so they show whether any overflowed or had a weight that is not finite.
    corners = (outputs[0][0] + outputs[0][-1]) + (outputs[-1][0] + outputs[-1][-1])
    with when(any_lane((corners - corners).is_nan() | (is_uneven[0] > 0))):
        convolve_plainly(p, group, patch, column, spare)
        for i, row in enumerate(sums):
            for j, total in enumerate(row):
                total.value = load(spare + (i * across.outputs + j) * LANES)
    bias = channels.load(p.out.bias)
    for i, row in enumerate(sums):
        for j, total in enumerate(row):
            with when((patch.height > i) & (patch.width > j)):
                total.value += bias
                line = patch.image * down.count + patch.top + i * down.dilation
                pixel = line * across.count + patch.left + j * across.dilation
                prefetch(p.out.data + (pixel + ahead_of(p)) * p.out.pitch + channels.start)
                finish(p.out, [pixel], [channels], [[total]])


def convolve_plainly(p: Winograd, group: int, patch: Patch, column: int, out: Floats) -> None:
    """A patch's sums for one vector of output channels, by the definition and two rows at a time."""
    size, width, outputs = taps_of(p.across), p.tile.width, p.across.outputs
    taps, rows_at_once = taps_of(p.down) * size, min(p.down.outputs, 2)
    panel = group * ceil_div(p.columns, width) + column // width
    filters = p.plain_filters + panel * taps * p.depth * width + column % width
    one_vector = Tile.of(1)._replace(row_words=width)
    places = [divmod(output, outputs) for output in range(rows_at_once * outputs)]
    for first in loop(p.down.outputs, 0, rows_at_once):
        sums = [[Register(splat(0))] for _ in places]
        for tap in loop(taps):
            rows = [patch.cell(p, group, first + i + tap // size, j + tap % size) for i, j in places]
            accumulate(one_vector, sums, rows, filters + tap * p.depth * width, p.depth, None)
        for output, (total,) in enumerate(sums):
            store(out + (first * outputs + output) * LANES, total.value)


@kernel
def convolve_by_winograd(p: Winograd, task: int, scratch: Floats) -> int:
    area, width = p.down.patch * p.across.patch, p.tile.width
    panels = ceil_div(p.columns, width)
    task, panel_block = divmod(task, ceil_div(panels, p.block_panels))
    block, group = divmod(task, p.groups)
    first = block * p.block_patches
    count = min(p.block_patches, p.patches - first)
    places = as_longs(scratch + area * LANES)
    points = scratch + area * LANES + p.block_patches * 2 * PATCH_WORDS
    products = points + p.block_patches * area * p.point_stride
    uneven = products + p.block_patches * products_size(p)
    for i in range(count):
        locate_patch(p, first + i, places + i * PATCH_WORDS)
        transform_patch(p, group, places + i * PATCH_WORDS, points + i * area * p.point_stride, uneven + i)
    for panel in range(panel_block * p.block_panels, min((panel_block + 1) * p.block_panels, panels)):
        multiply_points(p, points, p.filters + (group * panels + panel) * area * p.depth * width, count, products)
        for i in range(count):
            for column in range(0, min(width, p.columns - panel * width), LANES):
                vector = products + i * products_size(p) + column * area
                finish_patch(p, group, places + i * PATCH_WORDS, panel * width + column, vector, uneven + i, scratch)
    return 0
