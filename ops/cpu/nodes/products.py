"""Launch products, cut into tasks whose operands stay in cache."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...ir.graph import Value
from ...ir.rounding import ceil_div
from ...ir.tracing import least, most, pick
from ..jit.machine import LANES, LINE
from ..jit.records import Signature
from ..kernels import dots
from ..kernels.epilogue import Output
from ..kernels.grids import Grid
from ..kernels.product import Groups, Preactivation, Product, listing_size, multiply
from ..kernels.tile import PREFETCHED_LINES, Tile
from ..launch import NOWHERE, Address, Launch, longs
from ..operands import count_of, line
from ..work import Work
from .copies import with_axis_last
from .panels import Panels

CACHE_FLOATS = 2**16
"""What one operand may take of the second-level cache: a quarter of a megabyte."""

AS_IT_IS = Preactivation(NOWHERE, NOWHERE, 0, 0, is_on=False)


class FloatRows(NamedTuple):
    """A's row i is the `length` floats at each `data + starts[i] + runs[r]`, and gives output pixel `pixels[i]`."""

    data: Address
    starts: Grid
    runs: Sequence[int]
    length: int
    pixels: Grid
    before: Preactivation = AS_IT_IS
    is_scattered: bool = False
    """Whether the runs are single floats whatever the input's size."""
    run_lists: int = 1
    """More than one if each group has runs of its own."""

    @property
    def run_count(self) -> int:
        return len(self.runs) // self.run_lists

    @property
    def depth(self) -> int:
        return self.run_count * self.length


def layer_groups(count: int, a: int, run: int, b: Panels) -> Groups:
    """Those of a grouped layer, which are `a` floats and `run` runs apart."""
    return Groups(line(count, a), line(count, b.per_group), run, 0, b.columns)


def odd_lines(floats: int) -> int:
    """A stride that spreads rows of this length over the cache's sets."""
    return (ceil_div(floats, LINE) // 2 * 2 + 1) * LINE


def _reading(tile: Tile, before: Preactivation, is_scattered: bool) -> str:
    return "staged" if before.is_on or tile.weights == "pairs" else "elements" if is_scattered else "runs"


def keep_product_ready(work: Work, out: Output, tile: Tile) -> None:
    work.keep_ready(multiply, Signature.given(Product, out=out, tile=tile, reading=_reading(tile, AS_IT_IS, False)))


def lookahead_step(tile: Tile, rows: int) -> int:
    """The `Lookahead.step` with which the tiles over `rows` rows cover a panel."""
    return least(ceil_div(tile.row_words, most(rows // tile.rows, 1)), PREFETCHED_LINES * LINE)


def stays_in_cache(b: Panels, depth: int) -> bool:
    return depth * b.per_group * b.tile.row_words <= 2 * CACHE_FLOATS


def task_blocks(work: Work, rows: int, depth: int, b: Panels, groups: int) -> tuple[int, int]:
    """The rows and the panels of a task."""
    tile, tiles = b.tile, ceil_div(rows, b.tile.rows)
    # Weights that stay in cache cost nothing to revisit, so short blocks can keep the rows in the nearest one.
    is_resident = stays_in_cache(b, depth)
    fitting = CACHE_FLOATS // most(depth, 1) // tile.rows
    row_blocks = ceil_div(tiles, pick(is_resident, least(most(fitting // 8, 8), 16), most(fitting, 8)))
    _, tasks = work.split(tiles * b.per_group * groups, least(rows, tile.rows) * tile.vectors * (depth // 2 + 4))
    wanted = most(ceil_div(tasks, groups), 1)
    row_blocks = least(most(row_blocks, pick(is_resident, wanted, ceil_div(wanted, b.per_group))), tiles)
    if work.threads > 1:
        row_blocks = pick(tasks == 1, 1, row_blocks)
    return ceil_div(tiles, row_blocks) * tile.rows, most(b.per_group // ceil_div(wanted, row_blocks), 1)


def product(work: Work, a: FloatRows, b: Panels, out: Output, groups: Groups) -> Launch:
    tile, rows, group_count = b.tile, count_of(a.starts), count_of(groups.a)
    block_rows, block_panels = task_blocks(work, rows, a.depth, b, group_count)
    panel_depth = tile.panel_rows(a.depth)
    reading = _reading(tile, a.before, a.is_scattered)
    staged_stride = odd_lines(panel_depth + LANES) if reading == "staged" else 0
    params = Product(
        a=a.data,
        a_rows=a.starts,
        runs=longs(a.runs),
        run_count=a.run_count,
        run_length=a.length,
        before=a.before,
        panels=b.data,
        panel_depth=panel_depth,
        out=out,
        out_pixels=a.pixels,
        groups=groups,
        rows=rows,
        columns=b.columns,
        block_rows=block_rows,
        block_panels=block_panels,
        group_count=group_count,
        lookahead=lookahead_step(tile, least(rows, block_rows)),
        is_resident=stays_in_cache(b, a.depth),
        staged_stride=staged_stride,
        reading=reading,
        tile=tile,
    )
    tasks = ceil_div(rows, block_rows) * group_count * ceil_div(b.per_group, block_panels)
    return Launch(multiply, params, tasks, scratch=listing_size(block_rows) + block_rows * staged_stride)


def suits_dots(columns: int, run_length: int) -> bool:
    return columns <= min(dots.MAX_COLUMNS, LANES // 2) and run_length >= LANES


def dot_products(work: Work, a: FloatRows, filters: Value, out: Output) -> Launch:
    """A product with one group and few columns, by `filters` of shape [columns, channels, *kernel]."""
    columns = int(filters.type.sizes[0])
    if filters.is_constant:
        weights = work.derived(filters, "channels last", lambda: np.moveaxis(filters.array, 1, -1).copy())
    else:
        weights = with_axis_last(work, work.operand(filters), 1).data
    rows = count_of(a.starts)
    blocks_per_task, tasks = work.split(ceil_div(rows, dots.ROWS), dots.ROWS * columns * (6 + a.depth // LANES // 2))
    source = a.data, a.starts, longs(a.runs), len(a.runs), a.length
    params = dots.Dots(*source, weights, out, a.pixels, rows, blocks_per_task * dots.ROWS, columns)
    return Launch(dots.multiply_by_dots, params, tasks, scratch=4 * dots.BLOCK)
