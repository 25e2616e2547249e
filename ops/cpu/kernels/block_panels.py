"""Panels of weights that stay packed, and the lookup of rows in them.

A panel is one stream for `WIDTH` outputs, with a lane for each. Block by block it holds the scales, the zero points if
there are any, and then the words of codes. A block is padded to whole *spans*, the stretches that kernels take at once.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.halves import load_float16
from ..jit.integers import IntVec, load_codes, load_ints, splat_half
from ..jit.machine import LANES, LINE
from ..jit.pointers import as_bytes
from ..jit.records import Fixed, Floats
from ..jit.values import Pointer, Vec
from ..jit.vector import lanes, least, load, loop, prefetch, splat
from .indexing import Indices, index_at

VECTORS = 2
WIDTH = VECTORS * LANES
PREFETCH_DISTANCE = 1024
"""In words. What memory delivers while one request is under way, with some to spare."""


class BlockPanels(NamedTuple):
    data: Floats
    columns: int
    depth: int
    block_size: int
    blocks: int
    spans: int
    """In a block."""
    span: Fixed[int]
    bits: Fixed[int]
    scale_bits: Fixed[int]
    """Scales are floats of 16 or 32 bits."""
    zero_bits: Fixed[int]
    """So are zero points. 0 if they all are the middle of the range."""


def span_words(b: BlockPanels) -> int:
    """For one output."""
    return b.span * b.bits // 32


def header_words(b: BlockPanels) -> int:
    return (b.scale_bits + b.zero_bits) * WIDTH // 32


def block_words(b: BlockPanels) -> int:
    return header_words(b) + b.spans * span_words(b) * WIDTH


def _floats(start: Pointer, bits: int) -> list[Vec]:
    return [(load_float16 if bits == 16 else load)(start + j * LANES * bits // 32) for j in range(VECTORS)]


class Span(NamedTuple):
    """Where a kernel is in a panel."""

    b: BlockPanels
    number: int
    first: int
    """Its position along the depth, which counts no padding."""
    header: Pointer
    codes: Pointer

    def scales(self) -> list[Vec]:
        return _floats(self.header, self.b.scale_bits)

    def negated_zeros(self) -> list[Vec]:
        if not self.b.zero_bits:
            return [splat(-(2 ** (self.b.bits - 1)))] * VECTORS
        return [-zero for zero in _floats(self.header + self.b.scale_bits * WIDTH // 32, self.b.zero_bits)]

    def words(self, index: int) -> list[IntVec]:
        """Reading them also asks for those further down the stream."""
        start = self.codes + index * WIDTH
        for line in range(0, WIDTH, LINE):
            prefetch(start + PREFETCH_DISTANCE + line)
        return [load_ints(start + j * LANES) for j in range(VECTORS)]


def spans_of(b: BlockPanels, panel: int) -> Iterator[Span]:
    """Run-time loops over a panel."""
    start = b.data + panel * b.blocks * block_words(b)
    for block in loop(b.blocks):
        header = start + block * block_words(b)
        for line in range(0, header_words(b), LINE):
            prefetch(header + PREFETCH_DISTANCE + line)
        for at in loop(b.spans):
            codes = header + header_words(b) + at * span_words(b) * WIDTH
            yield Span(b, block * b.spans + at, block * b.block_size + at * b.span, header, codes)


class BlockLookup(NamedTuple):
    table: BlockPanels
    indices: Indices
    y: Floats
    rows: int
    rows_per_task: int
    wraps: int


def _float_of_lane(start: Pointer, lane: int, bits: int) -> Vec:
    return splat_half(as_bytes(start) + 2 * lane) if bits == 16 else start[lane]


@intrinsic
def expand_row(b: BlockPanels, row: int, y: Floats, scratch: Floats) -> None:
    lane = row % WIDTH
    for block in loop(b.blocks):
        header = b.data + (row // WIDTH * b.blocks + block) * block_words(b)
        scale, zeros = _float_of_lane(header, lane, b.scale_bits), header + b.scale_bits * WIDTH // 32
        zero = _float_of_lane(zeros, lane, b.zero_bits) if b.zero_bits else 2 ** (b.bits - 1)
        for word in loop(b.spans * span_words(b)):
            scratch[word] = header[header_words(b) + word * WIDTH + lane]
        first = block * b.block_size
        for part in lanes(least(b.block_size, b.depth - first)):
            codes = load_codes(as_bytes(scratch) + part.start * b.bits // 8, bits=b.bits)
            part.store(y + first, (codes.to_floats() - zero) * scale)


@kernel
def gather_packed_rows(p: BlockLookup, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        index = index_at(p.indices, row)
        index += p.table.columns * p.wraps if index < 0 else 0
        if not 0 <= index < p.table.columns:
            return 1
        expand_row(p.table, index, p.y + row * p.table.depth, scratch)
    return 0
