"""Attention. A task holds the scores of one block of rows at a time, so the score matrix is never written out.

The rows of a key head are the queries of all heads that share it, so each key is read once. Few queries would make few
tasks. Then the keys are cut into parts of a fixed length, and `merge_parts` joins the parts' results.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES, LINE
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, Longs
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
    pick,
    prefetch,
    round_up,
    splat,
    store,
    when,
    where,
)
from .grids import Grid, offset_at
from .reduction import CHAINS, reduce_parts, reduce_row
from .tile import Lookahead, Tile, accumulate, row_blocks

_LOWEST = float(np.finfo(np.float32).min)
Q, Y, MASK, KEEP, FIRST, STOP, LISTED = range(7)
"""The words that are listed for each row of a block: its offsets in four operands, and the keys that it reaches."""
PEAK, TOTAL, STATISTICS = range(3)
"""The floats that follow a part's weighted sums."""


class QueryRows(NamedTuple):
    """An operand with something for each query of each head."""

    data: Floats
    key_heads: Grid
    query_stride: int
    member_stride: int
    """From one head to the next that shares its keys."""
    is_given: int


class KeyRows(NamedTuple):
    """Keys or values, in blocks of `Attention.block_keys`."""

    data: Floats
    key_heads: Grid
    stride: int
    """From one position to the next if they are read in place, and otherwise from one block of panels to the next."""


class Attention(NamedTuple):
    q: QueryRows
    keys: KeyRows
    """A block is panels of [depth, tile.width keys]."""
    values: KeyRows
    """A block is panels of [block_keys, tile.width features]."""
    block_keys: int
    mask: QueryRows
    keep: QueryRows
    mask_step: int
    keep_step: int
    """1, or 0 where it is the same for all keys."""
    reach: QueryRows
    zeroes_nans: int
    y: QueryRows
    partial: Floats
    """[key head, row, part, features + STATISTICS], if there are several parts."""
    members: int
    rows: int
    key_count: int
    depth: int
    features: int
    scale: float
    block_rows: int
    part_keys: int
    parts: int
    items: int
    """For each key head, block of rows and part."""
    items_per_task: int
    in_place: Fixed[bool]
    """For so few queries that packing the keys and values would take longer than all the rest."""
    tile: Tile


class _Block(NamedTuple):
    """What an intrinsic knows of a task's item. Together, its rows reach the keys from `low` to `high`."""

    p: Attention
    head: int
    count: int  # type: ignore[assignment]
    low: int
    high: int
    scratch: Pointer

    @property
    def base(self) -> int:
        """The first key that has a score."""
        return self.low - self.low % self.p.tile.width

    def listed(self, row: int, word: int) -> int:
        return as_longs(self.scratch)[row * LISTED + word]

    def scores(self, row: int) -> Pointer:
        """By key."""
        return self.scratch + (_scores_start(self.p.block_rows) + row * _stride(self.p.part_keys) - self.base)

    def statistics(self, row: int) -> Pointer:
        return self.scores(row) + (self.base + _stride(self.p.part_keys) - STATISTICS)

    def start_of(self, x: KeyRows) -> Pointer:
        return x.data + offset_at(x.key_heads, self.head)

    def reached(self) -> Iterator[tuple[int, int, int]]:
        """A run-time loop over (row, first key, number of keys)."""
        for row in loop(self.count):
            yield row, self.listed(row, FIRST), self.listed(row, STOP) - self.listed(row, FIRST)


def _scores_start(block_rows: int) -> int:
    return round_up(2 * LISTED * block_rows, LINE)


def _stride(part_keys: int) -> int:
    """Whole panels and vectors may be written past the last key. The statistics come last."""
    return round_up(part_keys, 2 * LINE) + 3 * LINE


def attention_scratch(block_rows: int, part_keys: int) -> int:
    return _scores_start(block_rows) + block_rows * _stride(part_keys)


@helper
def list_operand(p: Attention, x: QueryRows, head: int, top: int, count: int, listed: Longs) -> None:
    start, (query, member) = offset_at(x.key_heads, head), divmod(top, p.members)
    for row in range(count):
        listed[row * LISTED] = start + query * x.query_stride + member * x.member_stride
        query, member = (query + 1, 0) if member + 1 == p.members else (query, member + 1)


@helper
def list_rows(p: Attention, head: int, top: int, count: int, part: int, listed: Longs) -> tuple[int, int]:
    """Returns the keys of the part that any row reaches."""
    list_operand(p, p.q, head, top, count, listed + Q)
    list_operand(p, p.y, head, top, count, listed + Y)
    if p.mask.is_given:
        list_operand(p, p.mask, head, top, count, listed + MASK)
    if p.keep.is_given:
        list_operand(p, p.keep, head, top, count, listed + KEEP)
    if p.reach.is_given:
        list_operand(p, p.reach, head, top, count, listed + FIRST)
    start, end = part * p.part_keys, min((part + 1) * p.part_keys, p.key_count)
    low, high = end, start
    for row in range(count):
        own, first, stop = listed + row * LISTED, start, end
        if p.reach.is_given:
            reach = as_longs(p.reach.data) + own[FIRST]
            first, stop = max(reach[0], start), min(reach[1], end)
        if first < stop:
            low, high = min(low, first), max(high, stop)
        own[FIRST], own[STOP] = first, stop
    low = min(low, high)
    for row in range(count):
        own = listed + row * LISTED
        if own[FIRST] >= own[STOP]:
            own[FIRST] = own[STOP] = low
    return low, high


def _lookahead(p: Attention, start: Pointer) -> Lookahead:
    """A part's scores fetch its values, and its sums the next keys. Long rows of blocks find them in cache."""
    return Lookahead(start, pick(p.parts > 1, p.tile.width, 0))


def _score(b: _Block) -> None:
    p, tile, keys, values = b.p, b.p.tile, b.start_of(b.p.keys), b.start_of(b.p.values)
    for left in loop(b.high, b.base, tile.width):
        block, within = left // p.block_keys, left % p.block_keys
        panel = keys + (block * p.keys.stride + within * p.depth)
        ahead = _lookahead(p, values + (block * p.values.stride + within * p.features))
        for first, height in row_blocks(tile, b.count, any_below=4):
            sums = [[Register(splat(0)) for _ in range(tile.vectors)] for _ in range(height)]
            accumulate(tile, sums, [p.q.data + b.listed(first + i, Q) for i in range(height)], panel, p.depth, ahead)
            for i, totals in enumerate(sums):
                for j, total in enumerate(totals):
                    store(b.scores(first + i) + (left + j * LANES), total.value * p.scale)


def _score_in_place(b: _Block) -> None:
    p, keys = b.p, b.start_of(b.p.keys)
    for first in loop(b.high, b.low, LANES):
        starts = [keys + least(first + i, b.high - 1) * p.keys.stride for i in range(LANES)]
        for row in loop(b.count):
            sums = [Register(splat(0)) for _ in starts]
            for part in lanes(p.depth):
                x = part.load(p.q.data + b.listed(row, Q))
                for start, total in zip(starts, sums, strict=True):
                    prefetch(start + part.start + 2 * LANES * p.keys.stride)
                    total.value = fma(x, part.load(start), total.value)
            store(b.scores(row) + first, lane_sums([total.value for total in sums]) * p.scale)


def _mask_at(row: Pointer, step: int, first: int, part: Lanes) -> Vec:
    value = Register(splat(0))
    for is_uniform in either(step == 0):
        value.value = splat(row[0]) if is_uniform else part.load(row + first)
    return value.value


def _weigh(b: _Block) -> None:
    """Turn scores into weights. Their division by their total is left to the fewer outputs.

    Each pass goes over all rows, so that those of a short sequence overlap.
    """
    p = b.p
    with when(p.keep.is_given != 0):
        for row, first, length in b.reached():
            for part in lanes(length):
                is_dropped = _mask_at(p.keep.data + b.listed(row, KEEP), p.keep_step, first, part).equals(0)
                store(at := b.scores(row) + (first + part.start), where(is_dropped, 0, load(at)))
    with when(p.mask.is_given != 0):
        for row, first, length in b.reached():
            for part in lanes(length):
                mask = _mask_at(p.mask.data + b.listed(row, MASK), p.mask_step, first, part)
                store(at := b.scores(row) + (first + part.start), load(at) + mask)
    for row, first, length in b.reached():
        peak = reduce_row("peak", b.scores(row) + first, length)  # only one that reaches no key stays infinite
        b.statistics(row)[PEAK] = where((length > 0) & any_lane(peak < _LOWEST), _LOWEST, peak)
    for row, first, length in b.reached():
        b.statistics(row)[TOTAL] = total = _exponentiate(b.scores(row) + first, length, b.statistics(row)[PEAK])
        with when(any_lane(total.is_nan()) & (p.zeroes_nans != 0)):
            for part in lanes(length):
                store(b.scores(row) + (first + part.start), splat(0))
    with when(p.reach.is_given != 0):
        for row, first, length in b.reached():
            for part in lanes(first, b.low):
                part.store(b.scores(row), splat(0))
            for key in loop(b.high, first + length, LANES):
                store(b.scores(row) + key, splat(0))


def _exponentiate(row: Pointer, length: int, peak: Vec) -> Vec:
    """Returns the total."""

    def weight(part: Lanes) -> Vec:
        store(row + part.start, value := relative_weight(load(row + part.start) - peak))
        return value

    return reduce_parts("sum", length, weight)


def _store_mean(p: Attention, y: Pointer, parts: list[Lanes], sums: list[Vec], peak: Vec, total: Vec) -> None:
    """Weights that have become zeros still let a NaN among the values through. Reaching no key does not."""
    factor = where(~(total > 0) & (splat(p.zeroes_nans) > 0), 0, 1 / total)
    for part, weighted in zip(parts, sums, strict=True):
        part.store(y, where(peak.equals(-math.inf), 0, weighted * factor))


def _store_row(b: _Block, row: int, partial: Pointer, parts: list[Lanes], sums: list[Register[Vec]]) -> None:
    """`partial` is that of the block's first row."""
    p, peak, total = b.p, b.statistics(row)[PEAK], b.statistics(row)[TOTAL]
    for is_whole in either(p.parts == 1):
        if is_whole:
            _store_mean(p, p.y.data + b.listed(row, Y), parts, [x.value for x in sums], peak, total)
            continue
        own = partial + row * p.parts * (p.features + STATISTICS)
        for part, weighted in zip(parts, sums, strict=True):
            part.store(own, weighted.value)
        own[p.features + PEAK], own[p.features + TOTAL] = peak, total


def _mix(b: _Block, partial: Pointer, next_keys: Pointer) -> None:
    p, tile, values = b.p, b.p.tile, b.start_of(b.p.values)
    for left in loop(p.features, 0, tile.width):
        parts = [Lanes(left + j * LANES, p.features - left - j * LANES) for j in range(tile.vectors)]
        for first, height in row_blocks(tile, b.count, any_below=4):
            sums = [[Register(splat(0)) for _ in parts] for _ in range(height)]
            for block in loop(ceil_div(b.high, p.block_keys), b.low // p.block_keys):
                start = pick(b.low > block * p.block_keys, b.low, block * p.block_keys)
                within = left * p.block_keys + start % p.block_keys * tile.width
                panel, rows = values + (block * p.values.stride + within), range(height)
                length, ahead = least(b.high, (block + 1) * p.block_keys) - start, _lookahead(p, next_keys + within)
                accumulate(tile, sums, [b.scores(first + i) + start for i in rows], panel, length, ahead)
            for i, totals in enumerate(sums):
                _store_row(b, first + i, partial, parts, totals)


def _mix_in_place(b: _Block, partial: Pointer) -> None:
    p, values = b.p, b.start_of(b.p.values)
    for row, first, length in b.reached():
        for group in lane_groups(p.features, CHAINS):
            sums = [Register(splat(0)) for _ in group]
            for key in loop(first + length, first):
                for part, total in zip(group, sums, strict=True):
                    prefetch(values + (key + 2 * LANES) * p.values.stride + part.start)
                    total.value = fma(b.scores(row)[key], part.load(values + key * p.values.stride), total.value)
            _store_row(b, row, partial, group, sums)


@intrinsic
def attend_block(p: Attention, head: int, top: int, part: int, low: int, high: int, scratch: Floats) -> None:
    b = _Block(p, head, least(p.block_rows, p.rows - top), low, high, scratch)
    partial = p.partial + ((head * p.rows + top) * p.parts + part) * (p.features + STATISTICS)
    (_score_in_place if p.in_place else _score)(b)
    _weigh(b)
    if p.in_place:
        _mix_in_place(b, partial)
    else:
        following = b._replace(head=head + 1).start_of(p.keys)
        _mix(b, partial, pick(part + 1 < p.parts, b.start_of(p.keys) + (part + 1) * p.keys.stride, following))


@kernel
def attend(p: Attention, task: int, scratch: Floats) -> int:
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        rest, part = divmod(item, p.parts)
        head, block = divmod(rest, ceil_div(p.rows, p.block_rows))
        top = block * p.block_rows
        low, high = list_rows(p, head, top, min(p.block_rows, p.rows - top), part, as_longs(scratch))
        attend_block(p, head, top, part, low, high, scratch)
    return 0


@intrinsic
def merge_row(p: Attention, partial: Floats, y: Floats) -> None:
    def parts() -> Iterator[Pointer]:
        return (partial + part * (p.features + STATISTICS) for part in loop(p.parts))

    peak = Register(splat(-math.inf))
    for own in parts():
        peak.value = where(own[p.features + PEAK] > peak.value, own[p.features + PEAK], peak.value)
    for group in lane_groups(p.features, CHAINS):
        total, sums = Register(splat(0)), [Register(splat(0)) for _ in group]
        for own in parts():
            weight = relative_weight(own[p.features + PEAK] - peak.value)
            total.value = fma(own[p.features + TOTAL], weight, total.value)
            weight = where(weight.is_nan(), 0, weight)  # that shows in the total
            for part, weighted in zip(group, sums, strict=True):
                weighted.value = fma(part.load(own), weight, weighted.value)
        _store_mean(p, y, group, [x.value for x in sums], peak.value, total.value)


@kernel
def merge_parts(p: Attention, task: int, scratch: Floats) -> int:
    """Here an item is a row of a key head."""
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        head, row = divmod(item, p.rows)
        list_operand(p, p.y, head, row, 1, as_longs(scratch))
        merge_row(p, p.partial + item * p.parts * (p.features + STATISTICS), p.y.data + as_longs(scratch)[0])
    return 0
