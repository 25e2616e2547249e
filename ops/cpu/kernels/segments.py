"""Sums of embedding rows, which are decoded as they are read. Every index and length is checked before it is used."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import load_codes, load_halves, splat_half, splat_quad
from ..jit.machine import LANES, LINE
from ..jit.records import Bytes, Fixed, Floats
from ..jit.values import Vec
from ..jit.vector import (
    Lanes,
    Register,
    fma,
    lane_groups,
    least,
    load,
    loop,
    maximum,
    pick,
    prefetch,
    splat,
    when,
    where,
)
from .indexing import Indices, index_at
from .reduction import CHAINS

AHEAD = 16
"""Rows of a table that are asked for before they are needed."""


class EmbeddingTable(NamedTuple):
    """Floats of 32 or 16 bits, or codes as `defs.tables` describes them."""

    data: Bytes
    rows: int
    row_bytes: int
    width: int
    scales: Bytes
    scale_bytes: int
    """From one row's scale and bias to the next's."""
    bits: Fixed[int]


def _address(table: EmbeddingTable, row: int, part: Lanes) -> Bytes:
    return table.data + (row * table.row_bytes + part.start * table.bits // 8)


def _values(table: EmbeddingTable, row: int, parts: Sequence[Lanes]) -> Iterator[Vec]:
    if table.bits > 8:
        yield from (
            (load if table.bits == 32 else load_halves)(_address(table, row, part), part.count) for part in parts
        )
        return
    pair = table.scales + row * table.scale_bytes
    scale, bias = (splat_quad(pair + 4 * i).as_bits() if table.bits == 8 else splat_half(pair + 2 * i) for i in (0, 1))
    for part in parts:
        yield fma(load_codes(_address(table, row, part), part.count, table.bits).to_floats(), scale, bias)


class Segments(NamedTuple):
    table: EmbeddingTable
    indices: Indices
    lowest: int
    """-1 if that index stands for a pruned row, or else 0."""
    entries: int
    lengths: Indices
    weights: Floats
    y: Floats
    y_pitch: int
    segments: int
    segments_per_task: int
    is_indexed: Fixed[bool]
    is_weighted: Fixed[bool]
    reduction: Fixed[str]


@intrinsic
def row_of(p: Segments, entry: int) -> int:
    return index_at(p.indices, entry) if p.is_indexed else entry


@intrinsic
def reduce_segment(p: Segments, first: int, length: int, y: Floats) -> None:
    table = p.table
    for group in lane_groups(table.width, CHAINS):
        results = [Register(splat(-math.inf if p.reduction == "max" else 0)) for _ in group]
        for entry in loop(first + length, first):
            row, upcoming = row_of(p, entry), row_of(p, least(entry + AHEAD, p.entries - 1))
            for part in group[:: LINE // LANES * 32 // table.bits]:
                prefetch(_address(table, upcoming, part))
            if table.bits <= 8:
                prefetch(table.scales + upcoming * table.scale_bytes)
            weight = p.weights[entry] if p.is_weighted else 1.0
            with when(row >= 0):
                for x, result in zip(_values(table, row, group), results, strict=True):
                    is_max = p.reduction == "max"
                    result.value = maximum(x * weight, result.value) if is_max else fma(x, weight, result.value)
        for part, result in zip(group, results, strict=True):
            value = result.value / pick(length > 0, length, 1) if p.reduction == "mean" else result.value
            part.store(y, where(length > 0, value, 0))


@kernel
def reduce_segments(p: Segments, task: int, scratch: Floats) -> int:
    start, stop = task * p.segments_per_task, min((task + 1) * p.segments_per_task, p.segments)
    first = 0
    for segment in range(stop):
        length = index_at(p.lengths, segment)
        if not 0 <= length <= p.entries - first:
            return 1
        if segment >= start:
            for entry in range(first, first + length):
                if not p.lowest <= row_of(p, entry) < p.table.rows:
                    return 1
            reduce_segment(p, first, length, p.y + segment * p.y_pitch)
        first += length
    return 1 if stop == p.segments and first != p.entries else 0
