"""Pack bytes as the right-hand side of a product, and cut the product into tasks."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...buffers import aligned_bytes
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.tracing import least, most
from ...ir.types import BYTES
from ..jit.integers import QUAD, WEIGHTS_ARE_SIGNED
from ..jit.machine import LANES
from ..kernels.grids import Grid
from ..kernels.integer_product import MAX_VECTORS, BytePanels, IntegerProduct, multiply_bytes, tile_rows
from ..kernels.quantized import ByteTarget
from ..launch import Address, Launch, longs
from ..operands import WordView, count_of, line
from ..work import Work
from .quantized import with_margins
from .registry import Accepted, answers

BLOCK_TILES = 16
"""So many tiles of rows stay in cache while the panels pass over them."""


def aligned(array: np.ndarray) -> np.ndarray:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def padded_to(array: np.ndarray, axis: int, multiple: int) -> np.ndarray:
    widths = [(0, 0)] * array.ndim
    widths[axis] = 0, -array.shape[axis] % multiple
    return np.pad(array, widths)


class ByteMatrices(NamedTuple):
    """Constant bytes, which `arrange` turns into [group, column, run, position in the run] of that `shape`."""

    source: Value
    zero_point: int
    shape: tuple[int, int, int, int]
    recipe: Hashable
    arrange: Callable[[np.ndarray], np.ndarray]


def packed(work: Work, b: ByteMatrices, bias: np.ndarray) -> BytePanels:
    groups, columns, _, run_length = b.shape
    needed = ceil_div(columns, LANES)
    vectors = min(range(MAX_VECTORS, 0, -1), key=lambda across: ceil_div(needed, across) * (across + 0.5))
    width = vectors * LANES
    stored = np.int8 if WEIGHTS_ARE_SIGNED else np.uint8
    shift = np.iinfo(stored).min - np.iinfo(b.source.type.dtype).min
    skew = b.zero_point + shift

    def make_panels() -> np.ndarray:
        shifted = (b.arrange(np.asarray(b.source.array)).astype(np.int16) + shift).astype(stored)
        whole = padded_to(padded_to(shifted, 3, QUAD), 1, width)
        return aligned(whole.reshape(whole.shape[0] * whole.shape[1] // width, width, -1, QUAD).swapaxes(1, 2))

    def make_column_sums() -> np.ndarray:
        centred = b.arrange(np.asarray(b.source.array)).astype(np.int16) - b.zero_point
        return padded_to(centred.sum((2, 3), np.int32), 1, width)

    recipe = b.recipe, b.shape, width
    return BytePanels(
        panels=work.derived(b.source, ("panels", recipe), make_panels),
        skews=Address(padded_to(np.full(run_length, skew, stored), 0, QUAD)),
        is_skewed=skew != 0,
        column_sums=work.derived(b.source, ("column sums", b.zero_point, recipe), make_column_sums),
        bias=Address(padded_to(bias.reshape(groups, columns), 1, width)),
        vectors=vectors,
    )


class ByteRows(NamedTuple):
    """A's row i is the runs at `data + starts[i] + runs[r]`, and gives output pixel `pixels[i]`.

    Runs are read in whole quads. Those of the next group lie `group_depth` bytes further on.
    """

    data: Address
    zero_point: Address
    starts: Grid
    runs: Sequence[int]
    pixels: Grid
    group_depth: int = 0
    shift: int = 0


def launch_product(
    work: Work, a: ByteRows, b: ByteMatrices, bias: np.ndarray, y: ByteTarget, gives_bytes: bool = True
) -> None:
    weights = packed(work, b, bias)
    groups, columns, run_count, run_length = b.shape
    rows, height, run_quads = count_of(a.starts), tile_rows(weights.vectors), ceil_div(run_length, QUAD)
    panels, tiles = ceil_div(columns, weights.vectors * LANES), ceil_div(rows, height)
    cycles = least(rows, height) * weights.vectors * (run_count * run_quads // 2 + 4)
    _, wanted = work.split(tiles * panels * groups, cycles)
    per_group = most(ceil_div(wanted, groups), 1)
    block_rows = least(BLOCK_TILES, ceil_div(tiles, per_group)) * height
    row_blocks = ceil_div(rows, block_rows)
    block_panels = most(panels // ceil_div(per_group, row_blocks), 1)
    params = IntegerProduct(
        a=a.data,
        a_zero=a.zero_point,
        a_shift=a.shift,
        a_rows=a.starts,
        runs=longs(a.runs),
        run_count=run_count,
        run_quads=run_quads,
        b=weights,
        y=y,
        y_pixels=a.pixels,
        rows=rows,
        columns=columns,
        group_count=groups,
        group_depth=a.group_depth,
        block_rows=block_rows,
        block_panels=block_panels,
        gives_bytes=gives_bytes,
    )
    work.add(
        Launch(multiply_bytes, params, row_blocks * groups * ceil_div(panels, block_panels), scratch=5 * block_rows)
    )


def matrix_rows(work: Work, x: Value, zero_point: Address) -> ByteRows:
    """The rows along the last axis of `x`."""
    data, depth = work.operand(x).data, x.type.sizes[-1]
    shift = -np.iinfo(x.type.dtype).min
    if shift or depth % QUAD:  # the bytes must be unsigned, and the last row must not be read past its end
        data = with_margins(work, WordView.dense(data, (1, 1, 1, x.type.size)), (0, 0), (0, 0), zero_point, shift).data
    count = math.prod(x.type.sizes[:-1])
    return ByteRows(data, zero_point, line(count, depth), [0], line(count), shift=shift)


@answers("MatMulInteger", dtypes=BYTES)
def matmul_integer(node: Node) -> Accepted | Declined:
    a, b, a_zero, b_zero = node.operands
    if not (b.is_constant and b_zero.is_constant and b.type.rank == 2 and b.type.size):
        return Declined("the kernel takes one constant matrix on the right")
    if a_zero.type.size != 1 or len(np.unique(b_zero.array)) != 1:
        return Declined("the kernel takes one zero point for each side")
    depth, columns = b.type.sizes

    def build(work: Work) -> None:
        rows, y = matrix_rows(work, a, work.operand(a_zero).data), work.operand(node.output)
        matrix = ByteMatrices(b, int(b_zero.array.flat[0]), (1, columns, 1, depth), "T", lambda w: w.T[None, :, None])
        sums = ByteTarget(y.data, y.pitch, 0, 0, 0, 0)
        launch_product(work, rows, matrix, np.zeros(columns, np.int32), sums, gives_bytes=False)

    return Accepted(build, pitched=node.outputs)
