"""Attention. A task holds the scores of one block of queries at a time, so the score matrix is never written out."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats
from ..jit.transcendental import relative_weight
from ..jit.values import Pointer, Vec
from ..jit.vector import (
    Lanes,
    Register,
    any_lane,
    ceil_div,
    either,
    fma,
    lane_groups,
    lane_sums,
    lanes,
    least,
    load,
    loop,
    prefetch,
    splat,
    store,
    when,
    where,
)
from .grids import Grid, offset_at
from .reduction import CHAINS, reduce_parts, reduce_row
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
    key_stride: int
    value_stride: int
    """From one position to the next, where keys and values are read in place and are no panels."""
    mask: Mask
    keep: Mask
    has_mask: int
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


def _mask_at(mask: Mask, offset: int, query: int, part: Lanes) -> Vec:
    row, value = mask.data + offset + query * mask.query_stride, Register(splat(0))
    for is_uniform in either(mask.key_stride == 0):
        value.value = splat(row[0]) if is_uniform else part.load(row)
    return value.value


@intrinsic
def weigh(p: Attention, head: int, top: int, count: int, scores: Floats) -> None:
    """Turn rows of scores into weights. Their division by their sum is left to the fewer outputs.

    Each pass goes over all rows, so that those of a short sequence overlap.
    """
    mask, keep, last = offset_at(p.heads.mask, head), offset_at(p.heads.keep, head), p.score_stride - 1
    for i in loop(count * p.has_keep):
        for part in lanes(p.key_count):
            row, is_dropped = scores + i * p.score_stride, _mask_at(p.keep, keep, top + i, part).equals(0)
            store(row + part.start, where(is_dropped, 0, load(row + part.start)))
    for i in loop(count * p.has_mask):
        for part in lanes(p.key_count):
            row = scores + i * p.score_stride
            store(row + part.start, load(row + part.start) + _mask_at(p.mask, mask, top + i, part))
    for i in loop(count):
        row = scores + i * p.score_stride
        row[last] = reduce_row("peak", row, p.key_count)
    for i in loop(count):
        row = scores + i * p.score_stride
        total = _exponentiate(row, p.key_count, row[last])
        row[last] = 1 / total
        with when(any_lane(total.is_nan()) & (p.zeroes_nans != 0)):  # then all of the row's weights are NaN
            for part in lanes(p.key_count):
                store(row + part.start, splat(0))
            row[last] = splat(1)


def _exponentiate(row: Pointer, length: int, peak: Vec) -> Vec:
    """Returns the sum."""

    def weight(part: Lanes) -> Vec:
        store(row + part.start, value := relative_weight(load(row + part.start) - peak))
        return value

    return reduce_parts("sum", length, weight)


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
        top = position * p.block_rows
        count = min(p.block_rows, p.query_count - top)
        score(p, head, top, count, scratch)
        weigh(p, head, top, count, scratch)
        mix(p, head, top, count, scratch)
    return 0


@intrinsic
def score_in_place(p: Attention, head: int, query: int, row: Floats) -> None:
    q, keys = p.q + offset_at(p.heads.q, head) + query * p.q_stride, p.keys + offset_at(p.heads.keys, head)
    for first in loop(p.key_count, 0, LANES):
        starts = [keys + least(first + i, p.key_count - 1) * p.key_stride for i in range(LANES)]
        sums = [Register(splat(0)) for _ in starts]
        for part in lanes(p.depth):
            x = part.load(q)
            for start, total in zip(starts, sums, strict=True):
                prefetch(start + part.start + 2 * LANES * p.key_stride)
                total.value = fma(x, part.load(start), total.value)
        store(row + first, lane_sums([total.value for total in sums]) * p.scale)


@intrinsic
def mix_in_place(p: Attention, head: int, query: int, row: Floats) -> None:
    y, values = p.y + offset_at(p.heads.y, head) + query * p.y_stride, p.values + offset_at(p.heads.values, head)
    for group in lane_groups(p.features, CHAINS):
        sums = [Register(splat(0)) for _ in group]
        for key in loop(p.key_count):
            for part, total in zip(group, sums, strict=True):
                prefetch(values + (key + 2 * LANES) * p.value_stride + part.start)
                total.value = fma(row[key], part.load(values + key * p.value_stride), total.value)
        for part, total in zip(group, sums, strict=True):
            part.store(y, total.value * row[p.score_stride - 1])


@kernel
def attend_in_place(p: Attention, task: int, scratch: Floats) -> int:
    """For so few queries that packing the keys and values would take longer than all the rest. A block is one."""
    for block in range(task * p.blocks_per_task, min((task + 1) * p.blocks_per_task, p.blocks)):
        head, query = divmod(block, p.query_count)
        score_in_place(p, head, query, scratch)
        weigh(p, head, query, 1, scratch)
        mix_in_place(p, head, query, scratch)
    return 0
