"""Attention. A task holds the scores of one block of queries at a time, so the score matrix is never written out."""

from collections.abc import Iterator
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats
from ..jit.transcendental import exp_of_negative
from ..jit.values import Vec
from ..jit.vector import Lanes, Register, any_lane, ceil_div, either, lanes, loop, splat, store, when, where
from .grids import Grid, offset_at
from .reduction import reduce_row
from .tile import Tile, accumulate, row_blocks


class Heads(NamedTuple):
    """Where each head of each sequence begins in each operand."""

    q: Grid
    keys: Grid
    values: Grid
    mask: Grid
    keep: Grid
    y: Grid


class Mask(NamedTuple):
    data: Floats
    query_stride: int
    key_stride: int
    """1, or 0 where it is the same for all keys."""


class Attention(NamedTuple):
    q: Floats
    q_stride: int
    keys: Floats
    """Panels of [depth, tile.width keys]."""
    values: Floats
    """Panels of [keys, tile.width features]."""
    mask: Mask
    keep: Mask
    has_keep: int
    zeroes_nans: int
    y: Floats
    y_stride: int
    heads: Heads
    query_count: int
    key_count: int
    depth: int
    features: int
    scale: float
    block_rows: int
    blocks: int
    blocks_per_task: int
    score_stride: int
    """Each row of scores ends in the reciprocal of its sum."""
    tile: Tile


@intrinsic
def score(p: Attention, head: int, top: int, count: int, scores: Floats) -> None:
    tile, q, keys = p.tile, p.q + offset_at(p.heads.q, head), p.keys + offset_at(p.heads.keys, head)
    for left in loop(p.key_count, 0, tile.width):
        panel = keys + left * p.depth
        for first, height in row_blocks(tile, count):
            sums = [[Register(splat(0)) for _ in range(tile.vectors)] for _ in range(height)]
            rows = [q + (top + first + i) * p.q_stride for i in range(height)]
            accumulate(tile, sums, rows, panel, p.depth, None)
            for i, totals in enumerate(sums):
                for j, total in enumerate(totals):
                    store(scores + (first + i) * p.score_stride + left + j * LANES, total.value * p.scale)


def _along_keys(mask: Mask, offset: int, query: int, count: int) -> Iterator[tuple[Lanes, Vec]]:
    row = mask.data + offset + query * mask.query_stride
    for is_uniform in either(mask.key_stride == 0):
        for part in lanes(count):
            yield part, splat(row[0]) if is_uniform else part.load(row)


@intrinsic
def weigh(p: Attention, mask_start: int, keep_start: int, query: int, row: Floats) -> None:
    """Turn a row of scores into weights. Their division by their sum is left to the fewer outputs."""
    with when(p.has_keep != 0):
        for part, keep in _along_keys(p.keep, keep_start, query, p.key_count):
            store(row + part.start, where(keep.equals(0), 0, part.load(row)))
    for part, mask in _along_keys(p.mask, mask_start, query, p.key_count):
        store(row + part.start, part.load(row) + mask)
    peak = reduce_row("max", row, p.key_count)
    for part in lanes(p.key_count):
        store(row + part.start, exp_of_negative(part.load(row) - peak))
    total = reduce_row("sum", row, p.key_count)
    row[p.score_stride - 1] = 1 / total
    with when(any_lane(total.is_nan()) & (p.zeroes_nans != 0)):  # then all of the row's weights are NaN
        for part in lanes(p.key_count):
            store(row + part.start, splat(0))
        row[p.score_stride - 1] = splat(1)


@intrinsic
def mix(p: Attention, head: int, top: int, count: int, scores: Floats) -> None:
    tile, y, values = p.tile, p.y + offset_at(p.heads.y, head), p.values + offset_at(p.heads.values, head)
    for left in loop(p.features, 0, tile.width):
        panel = values + left * p.key_count
        parts = [Lanes(left + j * LANES, p.features - left - j * LANES) for j in range(tile.vectors)]
        for first, height in row_blocks(tile, count):
            sums = [[Register(splat(0)) for _ in parts] for _ in range(height)]
            rows = [scores + (first + i) * p.score_stride for i in range(height)]
            accumulate(tile, sums, rows, panel, p.key_count, None)
            for i, (row, totals) in enumerate(zip(rows, sums, strict=True)):
                for part, total in zip(parts, totals, strict=True):
                    part.store(y + (top + first + i) * p.y_stride, total.value * row[p.score_stride - 1])


@kernel
def attend(p: Attention, task: int, scratch: Floats) -> int:
    for block in range(task * p.blocks_per_task, min((task + 1) * p.blocks_per_task, p.blocks)):
        head, position = divmod(block, ceil_div(p.query_count, p.block_rows))
        top, mask, keep = position * p.block_rows, offset_at(p.heads.mask, head), offset_at(p.heads.keep, head)
        count = min(p.block_rows, p.query_count - top)
        score(p, head, top, count, scratch)
        for i in range(count):
            weigh(p, mask, keep, top + i, scratch + i * p.score_stride)
        mix(p, head, top, count, scratch)
    return 0
