"""Cut the right-hand side of a product into the panels that a tile reads from start to end."""

from typing import NamedTuple

import numpy as np

from ...ir.types import FLOAT16, FLOAT32
from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Fixed, Floats
from ..jit.typed import Elements, Typed, select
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
    panel_words: int
    panel_count: int
    panels_per_task: int
    form: Fixed[str]
    """See `Tile.weights`. A narrow panel is first made of floats, in scratch."""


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


@intrinsic
def float_panel(p: Packing, panel: Floats, scratch: Floats) -> Floats:
    return panel if p.form == "float32" else scratch


def _bfloat16(x: Typed) -> Typed:
    """In the low half of each word. Ties go to even."""
    bits = x.viewed(np.dtype(np.uint32))
    return select(x.is_nan(), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@intrinsic
def narrow_panel(p: Packing, floats: Floats, panel: Floats) -> None:
    if p.form == "pairs":
        for k in loop(p.depth, 0, 2):
            for n in loop(p.width, 0, LANES):
                rows = (load(floats + (k + i) * p.width + n, (p.depth - k - i) * LANES) for i in (0, 1))
                low, high = (_bfloat16(Typed(row.llvm, FLOAT32)) for row in rows)
                (Elements(panel, "u4") + (k // 2 * p.width + n)).store(low | high << 16)
    elif p.form != "float32":
        for at in loop(p.depth * p.width, 0, LANES):
            x = (Elements(floats, FLOAT32) + at).load(LANES)
            narrow = x.to(FLOAT16) if p.form == "float16" else _bfloat16(x).to(np.dtype(np.uint16))
            (Elements(panel, "u2") + at).store(narrow)


@kernel
def pack_panels(p: Packing, task: int, scratch: Floats) -> int:
    """Cut B into panels of `width` columns, filling the last with zeros."""
    for index in range(task * p.panels_per_task, min((task + 1) * p.panels_per_task, p.panel_count)):
        group, position = divmod(index, ceil_div(p.columns, p.width))
        source = p.source + offset_at(p.groups, group) + position * p.width * p.column_stride
        target, columns = p.panels + index * p.panel_words, p.columns - position * p.width
        panel = float_panel(p, target, scratch)
        if p.column_stride == 1:
            pack_rows(p, source, panel, columns)
        elif p.is_depth_contiguous:
            pack_columns(p, source + p.offsets.first, panel, columns)
        else:
            for k in range(p.depth):
                row = source + offset_at(p.offsets, k)
                for n in range(p.width):
                    panel[k * p.width + n] = row[n * p.column_stride] if n < columns else 0.0
        narrow_panel(p, panel, target)
    return 0
