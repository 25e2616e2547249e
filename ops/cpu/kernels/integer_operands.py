"""Prepare the computed operands of a product of bytes: margins for the left one, and panels of the right one."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.decorators import kernel
from ..jit.integers import QUAD
from ..jit.records import Bytes, Floats, Ints
from ..jit.vector import ceil_div
from .grids import AxisMap, Grid, offset_at, source_offset


class Margins(NamedTuple):
    """Each row of `y` is `fill`, but for the `length` bytes from `left` on, which are the row that `outer` names."""

    x: Bytes
    y: Bytes
    fill: Bytes
    shift: int
    """Added to every byte."""
    outer: Sequence[AxisMap]
    """The innermost first."""
    rank: int
    left: int
    length: int
    width: int
    rows: int
    rows_per_task: int


@kernel
def add_margins(p: Margins, task: int, scratch: Floats) -> int:
    fill = p.fill[0] + p.shift
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        x, y, rest, length = p.x, p.y + row * p.width, row, p.length
        for axis in range(p.rank):
            rest, position = divmod(rest, p.outer[axis].count)
            offset = source_offset(p.outer[axis], position)
            x, length = x + offset, length if offset >= 0 else 0
        for i in range(p.left):
            y[i] = fill
        for i in range(length):
            y[p.left + i] = x[i] + p.shift
        for i in range(p.left + length, p.width):
            y[i] = fill
    return 0


class BytePacking(NamedTuple):
    """B[group][k][n] lies at `source + groups[group] + k * columns + n`. The targets are those of `BytePanels`."""

    source: Bytes
    groups: Grid
    zero: Bytes
    zero_stride: int
    """1 if each column has a zero point of its own, or else 0."""
    lowest: int
    """Of the source's dtype."""
    shift: int
    """Added to every byte, for the dtype that the dot instruction takes."""
    depth: int
    columns: int
    width: int
    panels: Bytes
    filter_sums: Ints
    skews: Ints
    panel_count: int
    panels_per_task: int


@kernel
def pack_byte_panels(p: BytePacking, task: int, scratch: Floats) -> int:
    quads, mask = ceil_div(p.depth, QUAD), -1 if p.lowest else 255
    for index in range(task * p.panels_per_task, min((task + 1) * p.panels_per_task, p.panel_count)):
        group, position = divmod(index, ceil_div(p.columns, p.width))
        first, panel = position * p.width, p.panels + index * quads * QUAD * p.width
        source, count = p.source + offset_at(p.groups, group) + first, min(p.width, p.columns - first)
        sums, skews = p.filter_sums + index * p.width, p.skews + index * p.width
        for at in range(quads * QUAD * p.width):
            panel[at] = 0
        for n in range(p.width):
            zero = p.zero[(first + n) * p.zero_stride] & mask if n < count else 0
            sums[n], skews[n] = -p.depth * zero, zero + p.shift
        for k in range(p.depth):
            row, target = source + k * p.columns, panel + k // QUAD * QUAD * p.width + k % QUAD
            for n in range(count):
                sums[n] += row[n] & mask
            for n in range(count):
                target[n * QUAD] = row[n] + p.shift
    return 0
