"""The product of bytes, for dense layers and convolutions. As in `product`, a row of A is a few runs of memory.

The dot instructions take raw bytes x and w. With z the zero point of x, and s that of w, which we call its skew:
    sum (x - z) * (w - s)  =  sum x * w  -  sum x * s  -  z * sum (w - s)
The second term is worked out once for each row, and the last sum when the weights are packed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import (
    HAS_DOT,
    QUAD,
    IntRegister,
    dot,
    load_ints,
    load_quads,
    splat_int,
    splat_quad,
    store_ints,
)
from ..jit.machine import LANES, REGISTERS
from ..jit.records import Bytes, Fixed, Floats, Ints, Longs
from ..jit.values import I32, EmittedPointer
from ..jit.vector import Lanes, lanes, loop
from .grids import Grid, as_words, list_offsets
from .quantized import ByteTarget, store_sums

MAX_VECTORS = REGISTERS // 8


def tile_rows(vectors: int) -> int:
    """Widening by hand takes two registers for each operand, and one for a product."""
    operands = vectors + 1 if HAS_DOT else 2 * vectors + 3
    return min((REGISTERS - operands) // vectors, 8)


def stretches(count: int, longest: int) -> Iterator[tuple[int, int]]:
    """Run-time loops that cover `count` items with as few stretches of a fixed length as a little code allows."""
    done = 0
    for length in dict.fromkeys([longest, min(longest, 3), 1]):
        stop = count - (count - done) % length
        for first in loop(stop, done, length):
            yield first, length
        done = stop


class BytePanels(NamedTuple):
    panels: Ints
    """[group, panel, run_count * run_quads, vectors * LANES], each of four bytes."""
    skews: Ints
    """[run_quads]: the skew in each byte, and zero past the run's end."""
    is_skewed: int
    column_sums: Ints
    bias: Ints
    """Both are [group, panel, vectors * LANES]."""
    vectors: Fixed[int]


class IntegerProduct(NamedTuple):
    a: Bytes
    a_zero: Bytes
    a_shift: int
    """What was added to A's bytes to make them unsigned, but not yet to its zero point."""
    a_rows: Grid
    runs: Longs
    run_count: int
    run_quads: int
    b: BytePanels
    y: ByteTarget
    y_pixels: Grid
    rows: int
    columns: int
    group_count: int
    group_depth: int
    block_rows: int
    block_panels: int
    gives_bytes: Fixed[bool]
    """If not, the sums are stored as they are."""


@intrinsic
def sum_rows(p: IntegerProduct, a: Bytes, offsets: Longs, count: int, row_terms: Floats) -> None:
    for row in loop(count):
        total = IntRegister(splat_int(0))
        for run in loop(p.run_count * p.b.is_skewed):
            x = a + (offsets[row] + p.runs[run])
            for part in lanes(p.run_quads):
                quads = load_quads(x + part.start * QUAD, part.count)
                total.value = dot(total.value, quads, load_ints(p.b.skews + part.start, part.count))
        EmittedPointer(row_terms.llvm, I32)[row] = total.value.total()


@intrinsic
def multiply_byte_panel(
    p: IntegerProduct, a: Bytes, offsets: Longs, count: int, group: int, index: int, row_terms: Floats
) -> None:
    """A block of rows times one panel. `offsets` lists where they lie in A, and then their pixels."""
    vectors, width = p.b.vectors, p.b.vectors * LANES
    position = (group * ((p.columns + width - 1) // width) + index) * width
    panel = p.b.panels + position * p.run_count * p.run_quads
    starts = [index * width + j * LANES for j in range(vectors)]
    channels = [Lanes(group * p.columns + start, p.columns - start) for start in starts]
    zero = splat_int((p.a_zero[0] + p.a_shift + 256) % 256)
    column_terms = [
        load_ints(p.b.bias + at) - zero * load_ints(p.b.column_sums + at)
        for at in (position + j * LANES for j in range(vectors))
    ]
    for first, height in stretches(count, tile_rows(vectors)):
        rows = [first + i for i in range(height)]
        sums = [[IntRegister(term - splat_quad(row_terms + row)) for term in column_terms] for row in rows]
        for run in loop(p.run_count):
            pointers = [a + (p.runs[run] + offsets[row]) for row in rows]
            for k in loop(p.run_quads):
                weights = [load_ints(panel + ((run * p.run_quads + k) * width + j * LANES)) for j in range(vectors)]
                for pointer, totals in zip(pointers, sums, strict=True):
                    quad = splat_quad(pointer + k * QUAD)
                    for weight, total in zip(weights, totals, strict=True):
                        total.value = dot(total.value, quad, weight)
        for row, totals in zip(rows, sums, strict=True):
            pixel = offsets[p.block_rows + row]
            for part, total in zip(channels, totals, strict=True):
                if p.gives_bytes:
                    store_sums(p.y, pixel, part, total.value)
                else:
                    store_ints(p.y.data + (pixel * p.y.pitch + part.start) * QUAD, total.value, part.count)


@kernel
def multiply_bytes(p: IntegerProduct, task: int, scratch: Floats) -> int:
    panels = -(p.columns // -(p.b.vectors * LANES))
    task, panel_block = divmod(task, -(panels // -p.block_panels))
    row_block, group = divmod(task, p.group_count)
    top, first = row_block * p.block_rows, panel_block * p.block_panels
    a, count = p.a + group * p.group_depth, min(p.block_rows, p.rows - top)
    offsets, row_terms = as_words(scratch), scratch + 4 * p.block_rows
    list_offsets(p.a_rows, top, count, offsets)
    list_offsets(p.y_pixels, top, count, offsets + p.block_rows)
    sum_rows(p, a, offsets, count, row_terms)
    for panel in range(first, min(first + p.block_panels, panels)):
        multiply_byte_panel(p, a, offsets, count, group, panel, row_terms)
    return 0
