"""Products by weights that stay packed. The left side is floats, or has been rounded to bytes block by block."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..jit.codes import SpanSum, centred_code, code_shift, field, store_by_fields
from ..jit.decorators import intrinsic, kernel
from ..jit.integers import QUAD, IntVec, splat_int
from ..jit.machine import LANES
from ..jit.records import Fixed, Floats
from ..jit.values import Pointer, Vec
from ..jit.vector import (
    NO_FRACTION,
    Lanes,
    Register,
    across_lanes,
    ceil_div,
    either,
    fma,
    least,
    load,
    loop,
    splat,
    store,
    where,
)
from .block_panels import VECTORS, WIDTH, BlockPanels, span_words, spans_of
from .epilogue import Output, anticipate, finish
from .tile import Tile, accumulate, row_blocks

Sums = Sequence[Sequence[Register[Vec]]]

FEW_ROWS = 6
"""Up to so many rows of floats each unpack the weights in registers. More share a panel that is expanded once."""

# A rounded row has a record for each span: its steps as bytes, and then these words.
SCALE, START, TOTAL, RECORD_TAIL = range(4)
"""START is the integer that the span's sums begin with, and TOTAL the sum of its steps as a float."""


def record_words(b: BlockPanels) -> int:
    return b.span // QUAD + RECORD_TAIL


class RowRounding(NamedTuple):
    x: Floats
    pitch: int
    records: Floats
    rows: int
    rows_per_task: int
    b: BlockPanels


def _span_of(b: BlockPanels, block: Pointer, at: int, length: int | None) -> list[Vec]:
    """With zeros from the block's `length` on."""
    starts = [at * b.span + offset for offset in range(0, b.span, LANES)]
    return [load(block + start, None if length is None else length - start) for start in starts]


def _larger(a: Vec, b: Vec) -> Vec:
    """Of two magnitudes. As integers they keep their order, and NaN comes last."""
    return IntVec.bits_of(a).maximum(IntVec.bits_of(b)).as_bits()


def _round_block(b: BlockPanels, x: Pointer, length: int | None, records: Pointer) -> None:
    peaks = Register(splat(0))
    for at in loop(b.spans):
        peaks.value = functools.reduce(_larger, map(abs, _span_of(b, x, at, length)), peaks.value)
    peak = across_lanes(_larger, peaks.value)
    factor, scale = 127 / peak, peak / 127 + (peak - peak)  # NaN for an infinity too
    factor = where(factor < float("inf"), factor, 0)
    for at in loop(b.spans):
        record = records + at * record_words(b)
        steps = [
            IntVec.bits_of(part * factor + NO_FRACTION) - IntVec.bits_of(splat(NO_FRACTION))
            for part in _span_of(b, x, at, length)
        ]
        store_by_fields(record, steps, b.bits)
        total, tail = functools.reduce(operator.add, steps).total(), record + b.span // QUAD
        # Zero points leave the sums through the total: one for all blocks as an integer, and others as floats.
        excess = (0 if b.zero_bits else 2 ** (b.bits - 1)) - code_shift(b.bits)
        tail[SCALE], tail[START], tail[TOTAL] = scale, splat_int(total * -excess).as_bits(), splat(total)


@intrinsic
def round_row(p: RowRounding, row: int) -> None:
    b = p.b
    for block in loop(b.blocks):
        first, records = block * b.block_size, p.records + (row * b.blocks + block) * b.spans * record_words(b)
        length = least(b.block_size, b.depth - first)
        for is_whole in either(length == b.spans * b.span):
            _round_block(b, p.x + row * p.pitch + first, None if is_whole else length, records)


@kernel
def round_rows(p: RowRounding, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        round_row(p, row)
    return 0


class BlockProduct(NamedTuple):
    a: Floats
    pitch: int
    b: BlockPanels
    out: Output
    rows: int
    block_rows: int
    block_panels: int
    """A task multiplies a block of rows by a block of panels."""
    is_rounded: Fixed[bool]
    """Whether `a` holds what `round_rows` has made."""
    tile: Tile


def _accumulate_rounded(b: BlockPanels, sums: Sums, rows: Sequence[Pointer], panel: int) -> None:
    fields = 8 // b.bits
    for span in spans_of(b, panel):
        records = [row + span.number * record_words(b) for row in rows]
        tails = [record + b.span // QUAD for record in records]
        exact = [[SpanSum(b.bits, tail + START) for _ in range(VECTORS)] for tail in tails]
        for word in loop(span_words(b)):
            words = span.words(word)
            for index in range(fields):
                codes = [field(each, index, b.bits) for each in words]
                for record, row in zip(records, exact, strict=True):
                    steps = IntVec.bits_of(record[word * fields + index])
                    for each, span_sum in zip(codes, row, strict=True):
                        span_sum.add(each, steps)
        scales, zeros = span.scales(), span.negated_zeros()
        for tail, row, totals in zip(tails, exact, sums, strict=True):
            for j, total in enumerate(totals):
                whole = row[j].total().to_floats()
                centred = fma(zeros[j], tail[TOTAL], whole) if b.zero_bits else whole
                total.value = fma(centred, scales[j] * tail[SCALE], total.value)


def _accumulate_floats(b: BlockPanels, sums: Sums, row: Pointer, panel: int) -> None:
    """For one row, which is padded as the panel is."""
    per_word = 32 // b.bits
    for span in spans_of(b, panel):
        zeros = span.negated_zeros()
        chains = [[Register(splat(0)) for _ in range(2)] for _ in range(VECTORS)]  # so that latencies overlap
        for word in loop(span_words(b)):
            words, x = span.words(word), row + span.number * b.span + word * per_word
            for position in range(per_word):
                for each, zero, pair in zip(words, zeros, chains, strict=True):
                    chain = pair[position % 2]
                    chain.value = fma(centred_code(each, position, b.bits, zero), x[position], chain.value)
        for (even, odd), scale, total in zip(chains, span.scales(), sums[0], strict=True):
            total.value = fma(even.value + odd.value, scale, total.value)


def _expand(b: BlockPanels, panel: int, target: Pointer) -> None:
    """Into a panel of floats. Each block overwrites the padding of the one before."""
    per_word = 32 // b.bits
    for span in spans_of(b, panel):
        scales, zeros = span.scales(), span.negated_zeros()
        for word in loop(span_words(b)):
            for j, words in enumerate(span.words(word)):
                for position in range(per_word):
                    weights = centred_code(words, position, b.bits, zeros[j]) * scales[j]
                    store(target + (span.first + word * per_word + position) * WIDTH + j * LANES, weights)


def _pad_row(b: BlockPanels, row: Pointer, target: Pointer) -> None:
    for block in loop(b.blocks):
        first = block * b.block_size
        for at in loop(b.spans):
            for index, part in enumerate(_span_of(b, row + first, at, least(b.block_size, b.depth - first))):
                store(target + (block * b.spans + at) * b.span + index * LANES, part)


@intrinsic
def multiply_block(p: BlockProduct, top: int, count: int, first_panel: int, stop_panel: int, scratch: Floats) -> None:
    """Rows `top` to `top + count` times some panels."""
    b = p.b

    def tiles(panel: int, heights: Iterable[tuple[int, int]]) -> Iterator[tuple[list[Pointer], Sums]]:
        """Each tile's rows and sums, which are stored once the caller has added to them."""
        channels = [Lanes(start, b.columns - start) for start in (panel * WIDTH + j * LANES for j in range(VECTORS))]
        for first, height in heights:
            rows = [top + first + i for i in range(height)]
            sums = [[Register(part.load(p.out.bias)) for part in channels] for _ in rows]
            anticipate(p.out, rows, channels)
            yield [p.a + row * p.pitch for row in rows], sums
            finish(p.out, rows, channels, sums)

    if p.is_rounded:
        for panel in loop(stop_panel, first_panel):
            for rows, sums in tiles(panel, row_blocks(p.tile, count)):
                _accumulate_rounded(b, sums, rows, panel)
        return
    for are_few in either(p.rows <= FEW_ROWS):
        if are_few:
            padded = b.blocks * b.spans * b.span
            for row in loop(count):
                _pad_row(b, p.a + (top + row) * p.pitch, scratch + row * padded)
            for panel in loop(stop_panel, first_panel):
                for row in loop(count):
                    for _, sums in tiles(panel, [(row, 1)]):
                        _accumulate_floats(b, sums, scratch + row * padded, panel)
        else:
            for panel in loop(stop_panel, first_panel):
                _expand(b, panel, scratch)
                for rows, sums in tiles(panel, row_blocks(p.tile, count)):
                    accumulate(p.tile, sums, rows, scratch, b.depth, None)


@kernel
def multiply_packed(p: BlockProduct, task: int, scratch: Floats) -> int:
    panels = ceil_div(p.b.columns, WIDTH)
    row_block, panel_block = divmod(task, ceil_div(panels, p.block_panels))
    top, first = row_block * p.block_rows, panel_block * p.block_panels
    multiply_block(p, top, min(p.block_rows, p.rows - top), first, min(first + p.block_panels, panels), scratch)
    return 0
