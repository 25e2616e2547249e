"""Choose the tile for the right-hand side of a product, and pack it into panels."""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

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

TILE_COSTS = {4: 1.0, 3: 1.02, 5: 1.03, 2: 1.08, 1: 1.3} if REGISTERS == 32 else {2: 1.0, 3: 1.02, 1: 1.3}
"""Time per multiplication, by vectors across. Narrow tiles load more for each."""


MAX_PANEL_FLOATS = 2**17
"""A panel and the next one should fit the second-level cache together."""
MIN_NARROWED = 2**16
"""Fewer weights than this stay in cache anyway."""
_HELD_AS = {"float32": np.float32, "float16": np.float16, "bfloat16": np.uint16}
"""The dtype of packed panels tells their form, so a later plan need not read the weights again."""


def choose_tile(columns: int, weights: str = "float32", depth: int = 0) -> Tile:
    vectors = ceil_div(columns, LANES)
    fitting = [across for across in TILE_COSTS if across <= 2 or across * LANES * depth < MAX_PANEL_FLOATS]
    return Tile.of(min(fitting, key=lambda across: round_up(vectors, across) * TILE_COSTS[across]), weights)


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


def packing(work: Work, b: FloatMatrices, columns: int, tile: Tile, target: Address) -> Launch:
    depth, count = count_of(b.offsets), count_of(b.groups) * ceil_div(columns, tile.width)
    is_contiguous = b.offsets.rank == 1 and surely(b.offsets.axes[0].stride == 1)
    per_task, tasks = work.split(count, depth * tile.width // 2)
    source = b.data, b.groups, b.offsets, b.column_stride, is_contiguous
    words, scratch = tile.panel_rows(depth) * tile.row_words, 0 if tile.weights == "float32" else depth * tile.width
    params = Packing(*source, depth, columns, tile.width, target, words, count, per_task, tile.weights)
    return Launch(pack_panels, params, tasks, scratch)


def packed(
    work: Work, b: Value, recipe: Hashable, shape: tuple[int, int, int], locate: Callable[[], FloatMatrices], tile: Tile
) -> Panels:
    """`b` as panels. `shape` is (groups, depth, columns), and `recipe` tells apart the ways to `locate` them in `b`."""
    shape = (int(shape[0]), int(shape[1]), int(shape[2])) if b.is_constant else shape
    size, fill = _filling(work, shape, locate, tile)
    return Panels(work.prepared(b, (recipe, shape, tile), size, fill), tile, shape[2])


def _filling(
    work: Work, shape: tuple[int, int, int], locate: Callable[[], FloatMatrices], tile: Tile
) -> tuple[int, Callable[[Address], Launch]]:
    """The words that the panels take, and what makes the launch that fills them."""
    groups, depth, columns = shape
    size = groups * ceil_div(columns, tile.width) * tile.panel_rows(depth) * tile.row_words
    return size, lambda target: packing(work, locate(), columns, tile, target)


def packed_matrix(
    work: Work, b: Value, recipe: Hashable, shape: tuple[int, int, int], locate: Callable[[], FloatMatrices]
) -> Panels:
    """Like `packed`, on a tile of its own choice.

    Many models are trained in 16 bits and exported in 32. Going back changes no bit, and halves what has to travel.
    """
    if work.precision != "float32" or not b.is_constant or b.type.size < MIN_NARROWED:
        return packed(work, b, recipe, shape, locate, tile_for(work, b, shape[2]))
    _, depth, columns = shape = int(shape[0]), int(shape[1]), int(shape[2])

    def make() -> np.ndarray:
        form = _exact_form(b.array)
        return work.made_now(*_filling(work, shape, locate, choose_tile(columns, form, depth))).view(_HELD_AS[form])

    panels = work.derived_array(b, (recipe, shape, "exact"), make)
    form = next(form for form, dtype in _HELD_AS.items() if dtype == panels.dtype)
    return Panels(Address(panels), choose_tile(columns, form, depth), columns)


def _exact_form(weights: np.ndarray) -> str:
    """Both narrow forms leave a float's last bits zero. float16 also has a least step and a largest number."""
    bits = weights.view(np.uint32)
    used = int(np.bitwise_or.reduce(bits[:1], None))
    used = used if used % 2**13 else int(np.bitwise_or.reduce(bits, None))
    if used % 2**16 == 0:
        return "bfloat16"
    if used % 2**13 or not CONVERTS_FLOAT16 or not max(weights.max(), -weights.min()) < 2**16:
        return "float32"
    parts = np.array_split(weights, ceil_div(weights.size, MIN_NARROWED), int(np.argmax(weights.strides)))
    return "float16" if all(np.array_equal(steps := part * 2**24, np.rint(steps)) for part in parts) else "float32"


def filter_matrices(work: Work, weights: Value, groups: int) -> FloatMatrices:
    """A convolution's filters, with a row for each input channel of each tap."""
    w = work.strided(weights)
    channels, depth, *kernel = w.shape
    offsets = grid((*kernel, depth), (*w.strides[2:], w.strides[1]))
    return FloatMatrices(w.data, line(groups, channels // groups * w.strides[0]), offsets, w.strides[0])
