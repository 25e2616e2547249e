"""Layers and tables whose weights stay packed. A matrix that is both has one set of panels."""

import math

import numpy as np

from ...defs.blocks import BlockMatrix, pack, portions, unpack
from ...ir.declined import Declined
from ...ir.graph import Node, Value, constants_of
from ...ir.rounding import ceil_div
from ...ir.types import FLOAT16, FLOAT32, UINT8
from ...process.pages import aligned_bytes
from ..jit.codes import MAX_SPAN
from ..jit.halves import CONVERTS_FLOAT16
from ..jit.machine import REGISTERS
from ..kernels.block_panels import (
    VECTORS,
    WIDTH,
    BlockLookup,
    BlockPanels,
    block_words,
    gather_packed_rows,
    header_words,
    span_words,
)
from ..kernels.block_product import BlockProduct, RowRounding, multiply_packed, record_words, round_rows
from ..kernels.epilogue import Output
from ..kernels.tile import Tile
from ..launch import NOWHERE, Launch
from ..operands import WordView
from ..work import Work
from .byte_panels import padded_to
from .indexing import indices_of
from .layers import layer
from .panels import Panels
from .products import task_blocks
from .registry import Accepted, answers

ROUNDED_ROWS = 6 if REGISTERS == 32 else 4
"""The height of a tile that keeps integer sums beside those in floats."""


def _refusal(node: Node) -> Declined | None:
    if all(x.is_constant for x in BlockMatrix.of(node).operands):
        return None
    return Declined("the packed weights can change between runs")


@answers("BlockDense")
def block_dense(node: Node) -> Accepted | Declined:
    return _refusal(node) or layer(node, _launch_dense)


def _launch_dense(work: Work, node: Node, x: WordView, out: Output) -> None:
    b, rows, is_rounded = _panels(work, BlockMatrix.of(node)), math.prod(x.shape[:-1]), node.attrs["rounds_input"]
    spans, tile = b.blocks * b.spans, Tile.of(VECTORS)
    # Tasks are cut by the words that a row takes, and those that the panels take for each of these.
    row_words, scratch = b.depth, spans * b.span * WIDTH
    if is_rounded:
        row_words, scratch = spans * record_words(b), 0
        tile = tile._replace(rows=ROUNDED_ROWS, row_words=WIDTH * b.bits // 8)
        source, x = x, work.temporary(rows, row_words)
        per_task, tasks = work.split(rows, 16 * spans)
        work.add(Launch(round_rows, RowRounding(source.data, source.pitch, x.data, rows, per_task, b), tasks))
    block_rows, block_panels = task_blocks(work, rows, row_words, Panels(NOWHERE, tile, b.columns), 1)
    params = BlockProduct(x.data, x.pitch, b, out, rows, block_rows, block_panels, is_rounded, tile)
    tasks = ceil_div(rows, block_rows) * ceil_div(ceil_div(b.columns, WIDTH), block_panels)
    work.add(Launch(multiply_packed, params, tasks, scratch))


@answers("BlockGather", dtypes=(UINT8,))
def block_gather(node: Node) -> Accepted | Declined:
    def build(work: Work) -> None:
        table, indices, y = _panels(work, BlockMatrix.of(node)), node.operands[1], work.operand(node.output)
        per_task, tasks = work.split(indices.type.size, table.depth)
        params = BlockLookup(
            table, indices_of(work, indices), y.data, indices.type.size, per_task, int(node.attrs["wrap"])
        )
        work.add(Launch(gather_packed_rows, params, tasks, scratch=table.spans * span_words(table)))

    return _refusal(node) or Accepted(build)


def _panels(work: Work, matrix: BlockMatrix) -> BlockPanels:
    block_size = min(matrix.block_size, matrix.depth)
    span = MAX_SPAN if block_size > MAX_SPAN // 2 else MAX_SPAN // 2
    b = BlockPanels(
        data=NOWHERE,
        columns=int(matrix.codes.type.sizes[0]),
        depth=matrix.depth,
        block_size=block_size,
        blocks=ceil_div(matrix.depth, block_size),
        spans=ceil_div(block_size, span),
        span=span,
        bits=matrix.bits,
        scale_bits=_float_bits(work, matrix.scales),
        zero_bits=_float_bits(work, matrix.zeros) if matrix.zeros else 0,
    )
    floats = constants_of([matrix.scales, matrix.zeros])

    def make() -> np.ndarray:
        panels = _packed(b, matrix)
        for each in floats:
            each.release()
        return panels

    return b._replace(data=work.derived(matrix.codes, ("blocks", b[1:], *(each.key for each in floats)), make))


def _float_bits(work: Work, numbers: Value) -> int:
    """16 where that loses nothing."""

    def are_halves() -> np.ndarray:
        parts = (numbers.array[rows] for rows in portions(*numbers.array.shape))
        with np.errstate(all="ignore"):
            return np.array(all(np.array_equal(part.astype(FLOAT16), part) for part in parts))

    return 16 if CONVERTS_FLOAT16 and work.derived_array(numbers, "are halves", are_halves) else 32


def _packed(b: BlockPanels, matrix: BlockMatrix) -> np.ndarray:
    count = ceil_div(b.columns, WIDTH)
    panels = aligned_bytes(4 * count * b.blocks * block_words(b)).view(np.uint32).reshape(count, b.blocks, -1)
    for rows in portions(b.columns, b.depth, WIDTH):
        target, start = panels[rows.start // WIDTH : ceil_div(rows.stop, WIDTH)], 0
        for numbers, bits in zip(matrix.operands[1:], (b.scale_bits, b.zero_bits), strict=False):
            floats = _by_lane(numbers.array[rows, :, None].astype(FLOAT16 if bits == 16 else FLOAT32)).view(np.uint32)
            target[..., start : start + floats.shape[-1]] = floats
            start += floats.shape[-1]
        target[..., header_words(b) :] = _by_lane(_words(b, matrix.codes.array[rows]))
    return panels


def _words(b: BlockPanels, codes: np.ndarray) -> np.ndarray:
    """[rows, blocks, words]"""
    padded = b.spans * b.span
    if b.block_size != padded or codes.shape[1] * 8 != b.blocks * padded * b.bits:
        positions = np.arange(b.blocks)[:, None] * b.block_size + np.arange(padded)
        codes = pack(unpack(codes, b.bits).take(positions, 1, mode="clip"), b.bits)  # padding only ever meets zeros
    return np.ascontiguousarray(codes).view(np.uint32).reshape(len(codes), b.blocks, -1)


def _by_lane(numbers: np.ndarray) -> np.ndarray:
    """[rows, blocks, n] as [panels, blocks, n * WIDTH]."""
    _, blocks, length = numbers.shape
    lanes_last = np.moveaxis(padded_to(numbers, 0, WIDTH).reshape(-1, WIDTH, blocks, length), 1, -1)
    return np.ascontiguousarray(lanes_last).reshape(-1, blocks, length * WIDTH)
