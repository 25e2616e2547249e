"""Cut the right-hand side of a product into the panels that a tile reads from start to end."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats
from ..jit.vector import ceil_div, least, load, loop, store, transposed, when
from .grids import Grid, offset_at


class Packing(NamedTuple):
    """B[group][k][n] lies at `source + groups[group] + offsets[k] + n * column_stride`."""

    source: Floats
    groups: Grid
    offsets: Grid
    column_stride: int
    is_depth_contiguous: int
    depth: int
    columns: int
    width: int
    panels: Floats
    panel_count: int
    panels_per_task: int


@intrinsic
def pack_rows(p: Packing, source: Floats, panel: Floats, columns: int) -> None:
    for k in loop(p.depth):
        row = source + offset_at(p.offsets, k)
        for n in loop(p.width, 0, LANES):
            store(panel + k * p.width + n, load(row + n, columns - n))


@intrinsic
def pack_columns(p: Packing, source: Floats, panel: Floats, columns: int) -> None:
    for n in loop(p.width, 0, LANES):
        for k in loop(p.depth, 0, LANES):
            counts = [least(p.depth - k, (columns - n - j) * LANES) for j in range(LANES)]  # none past the last column
            block = [load(source + (n + j) * p.column_stride + k, count) for j, count in enumerate(counts)]
            for i, row in enumerate(transposed(block)):
                with when(k + i < p.depth):
                    store(panel + (k + i) * p.width + n, row)


@kernel
def pack_panels(p: Packing, task: int, scratch: Floats) -> int:
    """Cut B into panels of `width` columns, filling the last with zeros."""
    for index in range(task * p.panels_per_task, min((task + 1) * p.panels_per_task, p.panel_count)):
        group, position = divmod(index, ceil_div(p.columns, p.width))
        source = p.source + offset_at(p.groups, group) + position * p.width * p.column_stride
        panel, columns = p.panels + index * p.depth * p.width, p.columns - position * p.width
        if p.column_stride == 1:
            pack_rows(p, source, panel, columns)
        elif p.is_depth_contiguous:
            pack_columns(p, source + p.offsets.first, panel, columns)
        else:
            for k in range(p.depth):
                row = source + offset_at(p.offsets, k)
                for n in range(p.width):
                    panel[k * p.width + n] = row[n * p.column_stride] if n < columns else 0.0
    return 0
