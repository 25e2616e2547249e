"""Choose the tile for the right-hand side of a product, and pack it into panels."""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ...buffers import aligned_bytes
from ...ir.graph import Value
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import surely
from ..jit.halves import CONVERTS_FLOAT16, MULTIPLIES_BFLOAT16
from ..jit.machine import LANES, REGISTERS
from ..kernels.grids import Grid
from ..kernels.packing import Packing, pack_panels
from ..kernels.tile import Tile
from ..launch import Address, Launch
from ..operands import count_of, grid, line
from ..work import Work

_TILE_COSTS = {4: 1.0, 3: 1.02, 5: 1.03, 2: 1.08, 1: 1.3} if REGISTERS == 32 else {2: 1.0, 3: 1.02, 1: 1.3}
"""Time per multiplication, by vectors across. Narrow tiles load more for each."""


MAX_PANEL_FLOATS = 2**17
"""A panel and the next one should fit the second-level cache together."""


def choose_tile(columns: int, weights: str = "float32", depth: int = 0) -> Tile:
    vectors = ceil_div(columns, LANES)
    fitting = [across for across in _TILE_COSTS if across <= 2 or across * LANES * depth < MAX_PANEL_FLOATS]
    return Tile.of(min(fitting, key=lambda across: round_up(vectors, across) * _TILE_COSTS[across]), weights)


def tile_for(work: Work, weights: Value, columns: int) -> Tile:
    """The tile for a layer's weights, in the precision asked for if they are constant and fit it."""
    columns = int(columns)
    if work.precision == "float32" or not weights.is_constant:
        return choose_tile(columns, depth=int(math.prod(weights.type.sizes[1:])))
    if work.precision == "bfloat16":
        return choose_tile(columns, "pairs" if MULTIPLIES_BFLOAT16 else "bfloat16")
    peak = work.derived_array(weights, "peak", lambda: np.array(max(weights.array.max(), -weights.array.min())))
    fits = CONVERTS_FLOAT16 and 2**-10 <= peak <= np.finfo(np.float16).max
    return choose_tile(columns, "float16" if fits else "float32")


class FloatMatrices(NamedTuple):
    """B[group][k][n] lies at `data + groups[group] + offsets[k] + n * column_stride`."""

    data: Address
    groups: Grid
    offsets: Grid
    column_stride: int


class Panels(NamedTuple):
    data: Address
    tile: Tile
    columns: int

    @property
    def per_group(self) -> int:
        return ceil_div(self.columns, self.tile.width)


def packing(work: Work, b: FloatMatrices, columns: int, width: int, target: Address) -> Launch:
    depth, count = count_of(b.offsets), count_of(b.groups) * ceil_div(columns, width)
    is_contiguous = b.offsets.rank == 1 and surely(b.offsets.axes[0].stride == 1)
    per_task, tasks = work.split(count, depth * width // 2)
    source = b.data, b.groups, b.offsets, b.column_stride, is_contiguous
    return Launch(pack_panels, Packing(*source, depth, columns, width, target, count, per_task), tasks)


def packed(
    work: Work, b: Value, recipe: Hashable, shape: tuple[int, int, int], locate: Callable[[], FloatMatrices], tile: Tile
) -> Panels:
    """`b` as panels. `shape` is (groups, depth, columns), and `recipe` tells apart the ways to `locate` them in `b`."""
    groups, depth, columns = shape = (int(shape[0]), int(shape[1]), int(shape[2])) if b.is_constant else shape
    count = groups * ceil_div(columns, tile.width)

    def fill(target: Address) -> Launch:
        return packing(work, locate(), columns, tile.width, target)

    size, key = count * depth * tile.width, (recipe, shape, tile)
    if tile.weights == "float32":
        return Panels(work.prepared(b, key, size, fill), tile, columns)

    def narrow() -> np.ndarray:
        return _narrowed(work.made_now(size, fill).view(np.float32).reshape(count, depth, tile.width), tile.weights)

    return Panels(work.derived(b, key, narrow), tile, columns)


def filter_matrices(work: Work, weights: Value, groups: int) -> FloatMatrices:
    """A convolution's filters, with a row for each input channel of each tap."""
    w = work.strided(weights)
    channels, depth, *kernel = w.shape
    offsets = grid((*kernel, depth), (*w.strides[2:], w.strides[1]))
    return FloatMatrices(w.data, line(groups, channels // groups * w.strides[0]), offsets, w.strides[0])


def _narrowed(panels: np.ndarray, form: str) -> np.ndarray:
    """Panels of [depth, width] floats, in one of the 16-bit forms of `Tile.weights`."""
    count, depth, width = panels.shape
    rows = round_up(depth, 2) if form == "pairs" else depth
    result = aligned_bytes(2 * count * rows * width).view(np.float16 if form == "float16" else np.uint16)
    for panel, target in zip(panels, result.reshape(count, rows, width), strict=True):
        if form == "float16":
            target[...] = panel
            continue
        bits = panel.view(np.uint32)
        target[:depth] = np.where(np.isnan(panel), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)  # ties to even
        if form == "pairs":
            target.reshape(-1, width, 2)[...] = target.reshape(-1, 2, width).swapaxes(1, 2).copy()
    return result
