"""Choose the shader, the tile and the cut of the depth for a matrix product, from its sizes and the device."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least
from ..driver import Adapter, Limits
from ..driver.adapters import CooperativeShape
from ..work import THREADS

_SLICE = 16
_DEPTH_STEP = 32
"""A part's depth is a multiple of every shader's step."""
_SHALLOWEST_PART, _DEEPEST_PART = 128, 16_384
_MOST_PARTS = 64
# Costs for one thread, in multiply-adds.
_SHARED_LOAD, _FETCH, _TURN, _DISPATCH = 1.5, 8, 80, 4_000

_FEW_ROWS = 4


class Tile(NamedTuple):
    """A workgroup's share of the result, and what the shader must know about it."""

    shader: str
    rows: int
    columns: int
    threads: int
    constants: tuple[tuple[str, int], ...]
    cost: float
    """Of one step of depth, for each thread."""


class Tiling(NamedTuple):
    tile: Tile
    groups: int
    part_depth: int
    parts: int

    @property
    def turns(self) -> int:
        """As `Work.dispatch` counts them."""
        return ceil_div(math.ceil(self.tile.cost) * round_up(self.part_depth, _SLICE), _TURN)


def choose_tiling(
    adapter: Adapter, batches: int, rows: int, columns: int, depth: int, halves: bool, has_weights: bool
) -> Tiling:
    """Sizes that may vary count as the next power of four, so that one choice serves many, whichever came first."""
    if rows <= _FEW_ROWS:
        tiles = [_few_rows(int(rows))]
    elif halves and adapter.matrices and _fits(adapter.matrices, adapter.limits) and least(rows, columns, depth) >= 32:
        tiles = [_on_matrix_hardware(adapter.matrices)]
    else:
        tiles = register_tiles(adapter.limits)
    rounded = int if has_weights else _power_of_four
    sizes = rounded(batches), int(rows) if rows <= _FEW_ROWS else _power_of_four(rows), rounded(columns), rounded(depth)
    return _tiling(*_quickest(adapter, tiles, *sizes), batches, rows, columns, depth)


def _power_of_four(size: int) -> int:
    power = 1
    while size > power:
        power *= 4
    return power


def _quickest(
    adapter: Adapter, tiles: Sequence[Tile], batches: int, rows: int, columns: int, depth: int
) -> tuple[Tile, int]:
    """By a simple model: large tiles load least, but small ones and a depth cut into parts fill the device."""
    results = batches * rows * round_up(columns, 4)
    capacity = adapter.parallel_threads

    def time(choice: tuple[Tile, int]) -> float:
        tile, groups, part_depth, parts = _tiling(*choice, batches, rows, columns, depth)
        product = max(1, groups * tile.threads / capacity) * round_up(part_depth, _SLICE) * tile.cost
        return product + (parts > 1) * (_DISPATCH + 2 * _FETCH * parts * results / capacity)

    most_parts = min(_MOST_PARTS, depth // _SHALLOWEST_PART, adapter.limits.binding_bytes // (4 * results))
    cuts = [ceil_div(depth, _DEEPEST_PART)]
    while 2 * cuts[-1] <= most_parts:
        cuts.append(2 * cuts[-1])
    return min(itertools.product(tiles, cuts), key=time)


def _tiling(tile: Tile, most_parts: int, batches: int, rows: int, columns: int, depth: int) -> Tiling:
    part_depth = least(round_up(ceil_div(depth, most_parts), _DEPTH_STEP), depth)
    parts = 1 if most_parts == 1 else ceil_div(depth, part_depth)
    groups = batches * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) * parts
    return Tiling(tile, groups, part_depth, parts)


def _few_rows(rows: int) -> Tile:
    quads = 16
    cost = (4 * rows + 4 * _FETCH) * quads / THREADS
    return Tile("product_rows", rows, 4 * quads, THREADS, (("TILE_ROWS", rows), ("TILE_QUADS", quads)), cost)


def _fits(matrices: CooperativeShape, limits: Limits) -> bool:
    return 4 * matrices.threads <= limits.threads


def _on_matrix_hardware(matrices: CooperativeShape) -> Tile:
    threads, constants = 4 * matrices.threads, tuple(zip("MNK", matrices, strict=False))
    return Tile("product_matrices", 64, 64, threads, constants, (64 * 64 / 8 + 128 * _FETCH) / threads)


@functools.cache
def register_tiles(limits: Limits) -> list[Tile]:
    tiles = []
    for rows, columns, block_rows, block_columns in (
        (128, 128, 8, 8),
        (128, 64, 8, 8),
        (64, 128, 8, 8),
        (64, 64, 8, 8),
        (64, 64, 4, 4),
        (128, 32, 8, 4),
        (32, 32, 4, 4),
        (16, 64, 4, 4),
        (128, 16, 4, 4),
        (128, 4, 2, 4),
    ):
        threads = rows // block_rows * (columns // block_columns)
        shared_bytes = 4 * (rows * (_SLICE + 4) + columns * _SLICE)
        cost = (
            block_rows * block_columns
            + _SHARED_LOAD * (block_rows + block_columns)
            + _FETCH * (rows + columns) / threads
        )
        constants = {
            "TILE_ROWS": rows,
            "TILE_QUADS": columns // 4,
            "BLOCK_ROWS": block_rows,
            "BLOCK_QUADS": block_columns // 4,
        }
        if threads <= limits.threads and shared_bytes <= limits.shared_bytes:
            tiles.append(Tile("product_tiles", rows, columns, threads, tuple(constants.items()), cost))
    return tiles
