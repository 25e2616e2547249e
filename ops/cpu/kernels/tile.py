"""The register tile at the heart of every product: a few rows of A times one packed panel of B."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..jit.halves import dot_pairs, load_bfloat16, load_float16
from ..jit.integers import HAS_DOT, QUAD, IntVec, dot, pair_products, splat_quad
from ..jit.machine import LANES, LINE, REGISTERS
from ..jit.records import Fixed
from ..jit.values import Pointer, Vec
from ..jit.vector import Register, ceil_div, fma, load, loop, prefetch, when

MAX_ROWS = 12
"""Each row needs a general register for its address."""
PREFETCHED_LINES = 2
INTEGER_FORMATS = "bytes", "small bytes", "shorts"


class Tile(NamedTuple):
    """The sums, one row of the panel and one broadcast element of A together fill the vector registers."""

    vectors: Fixed[int]
    rows: Fixed[int]
    width: Fixed[int]
    weights: Fixed[str]
    """How panels hold them: "float32", "float16", "bfloat16", or "pairs" of bfloat16 from two successive rows.

    Or as integers, whose bits the sums then hold: "shorts" of 16 bits from two rows, "bytes" from four, or "small
    bytes" that promise what `dot` calls `pairs_fit`. A's rows are then addressed in bytes.
    """
    row_words: Fixed[int]
    """The 32-bit words in a row of a panel."""

    @classmethod
    def of(cls, vectors: int, weights: str = "float32") -> "Tile":
        operands = vectors + 1
        if weights in INTEGER_FORMATS and not HAS_DOT:  # products need registers too, and widened bytes take two
            operands += {"shorts": 1, "small bytes": 2, "bytes": vectors + 2}[weights]
        rows, width = min((REGISTERS - operands) // vectors, MAX_ROWS), vectors * LANES
        row_words = width // 2 if weights in ("float16", "bfloat16") else width
        return cls(vectors, 8 if rows == 9 else rows, width, weights, row_words)

    def panel_rows(self, depth: int) -> int:
        """For so many rows of floats."""
        return (depth + 1) // 2 if self.weights == "pairs" else depth


def row_blocks(tile: Tile, count: int, any_below: int = 2) -> Iterator[tuple[int, int]]:
    """Run-time loops that cover `count` rows with whole tiles and then lower ones. Yields (first row, height).

    Those are powers of two, but the last has any height below `any_below`, which is one too.
    """
    whole = count - count % tile.rows
    for first in loop(whole, 0, tile.rows):
        yield first, tile.rows
    height = 1 << (tile.rows - 1).bit_length() - 1
    while height >= any_below:
        rest = (count - whole) % (2 * height)
        with when(rest >= height):
            yield count - rest, height
        height //= 2
    for height in range(1, min(any_below, tile.rows)):
        with when((count - whole) % any_below == height):
            yield count - height, height


class Lookahead(NamedTuple):
    """The tiles that share a panel each fetch a part of the next one, so that its trip from memory is hidden."""

    start: Pointer
    step: int
    """Words per row of the panel."""

    @classmethod
    def of(cls, tile: Tile, following: Pointer, depth: int, first_row: int, step: int) -> "Lookahead":
        return cls(following + first_row // tile.rows * step * depth, step)

    def after(self, rows: int) -> "Lookahead":
        return Lookahead(self.start + rows * self.step, self.step)


def accumulate(
    tile: Tile,
    sums: Sequence[Sequence[Register[Vec]]],
    rows: Sequence[Pointer],
    panel: Pointer,
    depth: int,
    ahead: Lookahead | None,
    positions: Any = None,
) -> None:
    """sums[i] += rows[i][:depth] @ panel[:depth], or with `rows[i][positions[:depth]]`."""
    read = {"float16": load_float16, "bfloat16": load_bfloat16}.get(tile.weights, load)
    vector_words = tile.row_words // tile.vectors
    for k in loop(depth):
        weights = [read(panel + k * tile.row_words + j * vector_words) for j in range(tile.vectors)]
        if ahead is not None:
            for line in range(min(PREFETCHED_LINES, ceil_div(tile.row_words, LINE))):
                prefetch(ahead.start + k * ahead.step + line * LINE)
        in_bytes = tile.weights in INTEGER_FORMATS
        position = positions[k] if positions is not None else k * QUAD if in_bytes else k
        for row, totals in zip(rows, sums, strict=True):
            element = splat_quad(row + position).as_bits() if in_bytes else row[position]
            for weight, total in zip(weights, totals, strict=True):
                total.value = _multiply_add(tile, element, weight, total.value)


def _multiply_add(tile: Tile, a: Vec, b: Vec, total: Vec) -> Vec:
    if tile.weights in INTEGER_FORMATS:
        sums, x, w = map(IntVec.bits_of, (total, a, b))
        if tile.weights == "shorts":
            return (sums + pair_products(x, w)).as_bits()
        return dot(sums, x, w, pairs_fit=tile.weights == "small bytes").as_bits()
    return dot_pairs(a, b, total) if tile.weights == "pairs" else fma(a, b, total)
