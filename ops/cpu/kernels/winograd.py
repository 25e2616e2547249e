"""Winograd's convolution F(m, r), which gets m × m outputs of an r × r kernel from (m + r - 1)² multiplications.

Patches and filters are evaluated as polynomials at a few points, multiplied point by point, and
interpolated. A task does all three for a block of patches, so the transformed data stays in cache.

Each output gets the rounding error of the patch's largest value, even if its own window does not hold that. So a patch
in which some window is far fainter than the whole, or which holds an infinity or NaN, is computed by the definition.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES, LINE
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
    least,
    load,
    loop,
    pick,
    prefetch,
    splat,
    store,
    when,
)
from .epilogue import Output, finish
from .grids import AxisMap, as_words, source_offset
from .tile import Lookahead, Tile, accumulate, row_blocks

POINTS = {4: (1.0,), 6: (0.625, 1.5)}
"""By patch size, the points that are used with both signs; 0 and infinity are the others.

These give a quarter of the rounding error of the textbook's 1 and 2.
"""
PATCHES_AHEAD = 2
PATCH_WORDS = 16
FAINT = 2.0**-16
"""A window's share of its patch's sum of squares, below which the others would cost it more than 8 of its 24 bits."""


class Winograd(NamedTuple):
    x: Floats
    x_rows: AxisMap
    x_columns: AxisMap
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
    height: int
    width: int
    columns: int
    """Output channels of a group."""
    groups: int
    patches: int
    block_patches: int
    block_panels: int
    point_stride: int
    """Floats between the points of a transformed patch in scratch."""
    lookahead: int
    outputs: Fixed[int]
    patch: Fixed[int]
    tile: Tile


def evaluated(d: Sequence[Vec]) -> list[Vec]:
    """One line of a patch at the points 0, a, -a, b, -b and infinity."""
    if len(d) == 4:
        return [d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]]
    a, b = POINTS[6]
    ends = [fma(d[i], a * a * b * b, fma(d[i + 2], -(a * a + b * b), d[i + 4])) for i in (0, 1)]
    pairs = []
    for point, other in (a, b), (b, a):
        even, odd = fma(d[2], -other * other, d[4]), fma(d[1], -other * other, d[3])
        pairs += [fma(odd, point, even), fma(odd, -point, even)]
    return [ends[0], *pairs, ends[1]]


def interpolated(m: Sequence[Vec], outputs: int) -> list[Vec]:
    """Output k is the sum of m[point] * point**k; infinity adds to the last alone."""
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


def both_ways(transform: Callable[[Sequence[Vec]], list[Vec]], columns: Sequence[Sequence[Vec]]) -> list[list[Vec]]:
    """Transform each column, then each row."""
    return [transform(row) for row in zip(*map(transform, columns), strict=True)]


class Patch(NamedTuple):
    """The image, row and column of a patch's first output."""

    image: int
    top: int
    left: int
    lines: Pointer
    """The offsets of its rows and then of its columns in the input, or -1 for zeros."""

    @classmethod
    def at(cls, words: Longs) -> "Patch":
        """From what `locate_patch` has written."""
        return cls(words[0], words[1], words[2], words + 3)

    def cell(self, p: Winograd, group: int, i: int, j: int) -> Pointer:
        """The group's channels of the input in row `i` and column `j` of the patch."""
        row, column = self.lines[i], self.lines[p.patch + j]
        return pick((row >= 0) & (column >= 0), p.x + self.image * p.x_image + group * p.depth + row + column, p.zeros)

    def extent(self, p: Winograd) -> tuple[int, int]:
        """How many rows and columns of its outputs lie inside the result."""
        return least(p.height - self.top, p.outputs), least(p.width - self.left, p.outputs)


@helper
def locate_patch(p: Winograd, number: int, words: Longs) -> None:
    rest, column = divmod(number, ceil_div(p.width, p.outputs))
    image, row = divmod(rest, ceil_div(p.height, p.outputs))
    words[0], words[1], words[2] = image, row * p.outputs, column * p.outputs
    for i in range(p.patch):
        words[3 + i] = source_offset(p.x_rows, row * p.outputs + i)
        words[3 + p.patch + i] = source_offset(p.x_columns, column * p.outputs + i)


def kernel_size(p: Winograd) -> int:
    return p.patch - p.outputs + 1


def sum_of_squares(xs: Sequence[Vec]) -> Vec:
    return functools.reduce(lambda total, x: fma(x, x, total), xs[1:], xs[0] * xs[0])


@intrinsic
def transform_patch(p: Winograd, group: int, place: Longs, points: Floats, is_uneven: Floats) -> None:
    patch, middle = Patch.at(place), kernel_size(p) // 2
    cells = [[patch.cell(p, group, i, j) for i in range(p.patch)] for j in range(p.patch)]
    # Every window holds the centre of a corner's window, so these four usually prove that none is faint.
    height, width = patch.extent(p)
    centres = [patch.cell(p, group, middle + i, middle + j) for i in (0, height - 1) for j in (0, width - 1)]
    squares, *centre_squares = (Register(splat(0)) for _ in range(1 + len(centres)))
    for part in lanes(p.depth):
        for column in cells[-p.outputs :]:  # what a later patch has that its neighbours do not
            for cell in column[-p.outputs :]:
                prefetch(cell + part.start + PATCHES_AHEAD * p.outputs * p.x_pitch)
        lines = []
        for column in cells:
            values = [part.load(cell) for cell in column]
            squares.value += sum_of_squares(values)
            lines.append(evaluated(values))
        for centre, total in zip(centres, centre_squares, strict=True):
            total.value += sum_of_squares([part.load(centre)])
        for i, row in enumerate(zip(*lines, strict=True)):
            for j, value in enumerate(evaluated(row)):
                store(points + (i * p.patch + j) * p.point_stride + part.start, value)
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
    size, total = kernel_size(p), Register(splat(0))
    for tap in loop(size * size):
        cell = patch.cell(p, group, i + tap // size, j + tap % size)
        for part in lanes(p.depth):
            total.value += sum_of_squares([part.load(cell)])
    return any_lane(across_lanes(operator.add, total.value) > limit)


@intrinsic
def multiply_points(p: Winograd, points: Floats, filters: Floats, count: int, products: Floats) -> None:
    """products[patch, point] = points[patch, point] @ filters[point], for one panel."""
    tile, area = p.tile, p.patch * p.patch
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
    return p.patch * p.patch * p.tile.width + LINE


@intrinsic
def products_size(p: Winograd) -> int:
    return product_stride(p)


@intrinsic
def finish_patch(
    p: Winograd, group: int, place: Longs, column: int, products: Floats, is_uneven: Floats, spare: Floats
) -> None:
    """Interpolate and store one vector of output channels."""
    patch = image, top, left, _ = Patch.at(place)
    channels = Lanes(group * p.columns + column, p.columns - column)
    cells = [[load(products + (i * p.patch + j) * LANES) for i in range(p.patch)] for j in range(p.patch)]
    outputs = both_ways(lambda line: interpolated(line, p.outputs), cells)
    sums = [[Register(y) for y in row] for row in outputs]
    # Every product reaches one of the corners, so they show whether any overflowed or had a weight that is not finite.
    corners = (outputs[0][0] + outputs[0][-1]) + (outputs[-1][0] + outputs[-1][-1])
    with when(any_lane((corners - corners).is_nan() | (is_uneven[0] > 0))):
        convolve_plainly(p, group, patch, column, spare)
        for i, row in enumerate(sums):
            for j, total in enumerate(row):
                total.value = load(spare + (i * p.outputs + j) * LANES)
    bias = channels.load(p.out.bias)
    for i, row in enumerate(sums):
        for j, total in enumerate(row):
            with when((top + i < p.height) & (left + j < p.width)):
                total.value += bias
                pixel = (image * p.height + top + i) * p.width + left + j
                prefetch(p.out.data + (pixel + PATCHES_AHEAD * p.outputs) * p.out.pitch + channels.start)
                finish(p.out, [pixel], [channels], [[total]])


def convolve_plainly(p: Winograd, group: int, patch: Patch, column: int, out: Floats) -> None:
    """A patch's sums for one vector of output channels, by the definition and two rows at a time."""
    size, width = kernel_size(p), p.tile.width
    panel = group * ceil_div(p.columns, width) + column // width
    filters = p.plain_filters + panel * size * size * p.depth * width + column % width
    one_vector = Tile.of(1)._replace(row_words=width)
    places = [divmod(output, p.outputs) for output in range(2 * p.outputs)]
    for first in loop(p.outputs, 0, 2):
        sums = [[Register(splat(0))] for _ in places]
        for tap in loop(size * size):
            rows = [patch.cell(p, group, first + i + tap // size, j + tap % size) for i, j in places]
            accumulate(one_vector, sums, rows, filters + tap * p.depth * width, p.depth, None)
        for output, (total,) in enumerate(sums):
            store(out + (first * p.outputs + output) * LANES, total.value)


@kernel
def convolve_by_winograd(p: Winograd, task: int, scratch: Floats) -> int:
    area, width = p.patch * p.patch, p.tile.width
    panels = ceil_div(p.columns, width)
    task, panel_block = divmod(task, ceil_div(panels, p.block_panels))
    block, group = divmod(task, p.groups)
    first = block * p.block_patches
    count = min(p.block_patches, p.patches - first)
    places = as_words(scratch + area * LANES)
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
