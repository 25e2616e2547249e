"""Launch products, cut into tasks whose operands stay in cache."""

from typing import NamedTuple

import numpy as np

from ...ir.graph import Value
from ...ir.rounding import ceil_div, round_up
from ..jit.machine import LANES, LINE
from ..jit.records import Signature
from ..kernels import dots
from ..kernels.epilogue import Output
from ..kernels.product import Preactivation, Product, multiply
from ..kernels.tile import Tile, lookahead_step
from ..launch import NOWHERE, Address, Launch, longs
from ..work import Work
from .copies import with_axis_last
from .panels import Panels

CACHE_FLOATS = 2**16
"""What one operand may take of the second-level cache: a quarter of a megabyte."""

AS_IT_IS = Preactivation(NOWHERE, NOWHERE, 0, 0, is_on=False)
ONE = np.zeros(1, np.int64)
"""The offsets of a single run or group."""


class FloatRows(NamedTuple):
    """A's row i is the `length` floats at each `data + starts[i] + runs[r]`, and gives output pixel `pixels[i]`."""

    data: Address
    starts: np.ndarray
    runs: np.ndarray
    """One list of offsets, or a list for each group."""
    length: int
    pixels: np.ndarray
    before: Preactivation = AS_IT_IS
    is_scattered: bool = False
    """Whether the runs are single floats whatever the input's size."""

    @property
    def depth(self) -> int:
        return self.runs.shape[-1] * self.length


def group_table(count: int, a: int, run: int, b: Panels) -> np.ndarray:
    """The `Group` records of a grouped layer, whose groups are `a` floats and `run` runs apart."""
    return np.outer(np.arange(count), [a, run, b.per_group, 0, b.columns])


def _reading(tile: Tile, before: Preactivation, is_scattered: bool) -> str:
    return "staged" if before.is_on or tile.weights == "pairs" else "elements" if is_scattered else "runs"


def keep_product_ready(work: Work, out: Output, tile: Tile) -> None:
    work.keep_ready(multiply, Signature.given(Product, out=out, tile=tile, reading=_reading(tile, AS_IT_IS, False)))


def _is_resident(b: Panels, depth: int) -> bool:
    return depth * b.per_group * b.tile.row_words <= 2 * CACHE_FLOATS


def _blocks(work: Work, rows: int, depth: int, b: Panels, groups: int) -> tuple[int, int]:
    """The rows and the panels of a task."""
    tile, tiles = b.tile, ceil_div(rows, b.tile.rows)
    # Weights that stay in cache cost nothing to revisit, so short blocks can keep the rows in the nearest one.
    is_resident = _is_resident(b, depth)
    fitting = CACHE_FLOATS // max(depth, 1) // tile.rows
    row_blocks = ceil_div(tiles, min(max(fitting // 8, 8), 16) if is_resident else max(fitting, 8))
    _, tasks = work.split(tiles * b.per_group * groups, min(rows, tile.rows) * tile.vectors * (depth / 2 + 4))
    if tasks == 1 and work.threads > 1:
        return round_up(rows, tile.rows), b.per_group
    wanted = ceil_div(tasks, groups)
    row_blocks = min(max(row_blocks, wanted if is_resident else ceil_div(wanted, b.per_group)), tiles)
    return ceil_div(tiles, row_blocks) * tile.rows, max(b.per_group // ceil_div(wanted, row_blocks), 1)


def product(work: Work, a: FloatRows, b: Panels, out: Output, groups: np.ndarray) -> Launch:
    """`groups` holds the fields of a `Group` for each."""
    tile, rows = b.tile, len(a.starts)
    block_rows, block_panels = _blocks(work, rows, a.depth, b, len(groups))
    panel_depth = ceil_div(a.depth, 2) if tile.weights == "pairs" else a.depth
    reading = _reading(tile, a.before, a.is_scattered)
    staged_stride = (ceil_div(panel_depth + LANES, LINE) | 1) * LINE if reading == "staged" else 0
    params = Product(
        a=a.data,
        a_rows=longs(a.starts),
        runs=longs(a.runs),
        run_count=a.runs.shape[-1],
        run_length=a.length,
        before=a.before,
        panels=b.data,
        panel_depth=panel_depth,
        out=out,
        out_pixels=longs(a.pixels),
        groups=longs(groups),
        rows=rows,
        columns=b.columns,
        block_rows=block_rows,
        block_panels=block_panels,
        group_count=len(groups),
        lookahead=lookahead_step(tile, min(rows, block_rows)),
        is_resident=_is_resident(b, a.depth),
        staged_stride=staged_stride,
        reading=reading,
        tile=tile,
    )
    tasks = ceil_div(rows, block_rows) * len(groups) * ceil_div(b.per_group, block_panels)
    return Launch(multiply, params, tasks, scratch=block_rows * staged_stride)


def suits_dots(columns: int, run_length: int) -> bool:
    return columns <= min(dots.MAX_COLUMNS, LANES // 2) and run_length >= LANES


def dot_products(work: Work, a: FloatRows, filters: Value, out: Output) -> Launch:
    """A product with one group and few columns, by `filters` of shape [columns, channels, *kernel]."""
    columns = filters.type.sizes[0]
    if filters.is_constant:
        weights = work.derived(filters, "channels last", lambda: np.moveaxis(filters.array, 1, -1).copy())
    else:
        weights = with_axis_last(work, work.operand(filters), 1).data
    rows = len(a.starts)
    blocks_per_task, tasks = work.split(ceil_div(rows, dots.ROWS), dots.ROWS * columns * (6 + a.depth / LANES / 2))
    source = a.data, longs(a.starts), longs(a.runs), len(a.runs), a.length
    params = dots.Dots(*source, weights, out, longs(a.pixels), rows, blocks_per_task * dots.ROWS, columns)
    return Launch(dots.multiply_by_dots, params, tasks)
