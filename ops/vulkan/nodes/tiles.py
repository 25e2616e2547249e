"""Choose the shader, the tile and the cut of the depth for a matrix product, from its sizes and the device."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ...ir.rounding import ceil_div, round_up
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
    def turns(self) -> float:
        """As `Work.dispatch` counts them."""
        return self.tile.cost * round_up(self.part_depth, _SLICE) / _TURN


def choose_tiling(adapter: Adapter, batches: int, rows: int, columns: int, depth: int, halves: bool) -> Tiling:
    """The quickest by a simple model: large tiles load least, but small ones and a cut depth fill the device."""
    if rows <= _FEW_ROWS:
        tiles = [_few_rows(rows)]
    elif halves and adapter.matrices and min(rows, columns, depth) >= 32 and _fits(adapter.matrices, adapter.limits):
        tiles = [_on_matrix_hardware(adapter.matrices)]
    else:
        tiles = register_tiles(adapter.limits)
    results = batches * rows * round_up(columns, 4)
    capacity = adapter.parallel_threads

    def time(tiling: Tiling) -> float:
        tile = tiling.tile
        product = max(1, tiling.groups * tile.threads / capacity) * round_up(tiling.part_depth, _SLICE) * tile.cost
        return product + (tiling.parts > 1) * (_DISPATCH + 2 * _FETCH * tiling.parts * results / capacity)

    most_parts = min(_MOST_PARTS, depth // _SHALLOWEST_PART, adapter.limits.binding_bytes // (4 * results))
    tilings = (
        Tiling(tile, batches * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) * parts, part_depth, parts)
        for tile in tiles
        for part_depth, parts in _cuts(depth, most_parts)
    )
    return min(tilings, key=time)


def _cuts(depth: int, most_parts: int) -> Iterator[tuple[int, int]]:
    wanted = ceil_div(depth, _DEEPEST_PART)
    while True:
        part_depth = round_up(ceil_div(depth, wanted), _DEPTH_STEP)
        yield min(part_depth, depth), ceil_div(depth, part_depth)
        if (wanted := 2 * wanted) > most_parts:
            return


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
