"""Cut the operands of a copy or an elementwise kernel into rows, blocks and tasks."""

import math
from collections.abc import Sequence

from ...ir.graph import Value
from ...ir.rounding import ceil_div
from ...ir.strided import collapsed
from ...ir.tracing import least, most, surely
from ..jit.machine import LANES
from ..kernels.blocking import Blocking, Side, Walk
from ..operands import WordView, grid
from ..work import Work

BLOCK = 8192
"""Quantized elements that are done at a stretch."""


def fills_vectors(y: Value) -> bool:
    """Other rows are slow to overwrite in place: each load waits for the masked store that ended the row before."""
    return all(surely(length % LANES == 0) for length in y.type.sizes[-1:])


def as_rows(views: Sequence[WordView]) -> list[WordView]:
    """Views of one shape, as planes of rows in which columns are 0 or 1 apart."""
    merged = collapsed(*views, least_rank=2)
    is_pitched_column = not all(surely(x.strides[-1] <= 1) for x in merged)
    return [x.with_unit_axis() for x in merged] if is_pitched_column else merged


def side(x: WordView) -> Side:
    return Side(x.data, grid(x.shape[:-2], x.strides[:-2]), *x.strides[-2:])


def blocking(
    work: Work, shape: Sequence[int], block_rows: int, block_columns: int, cycles: int
) -> tuple[Blocking, int]:
    """With the number of tasks, for blocks that each take that many `cycles`."""
    *planes, rows, columns = shape
    blocks = math.prod(planes) * ceil_div(rows, block_rows) * ceil_div(columns, block_columns)
    per_task, tasks = work.split(blocks, cycles)
    return Blocking(rows, columns, block_rows, block_columns, blocks, per_task), tasks


def walk(work: Work, views: Sequence[WordView], per_cycle: int, block: int = BLOCK) -> tuple[Walk, int]:
    """(walk, tasks) for planes of rows, of which a kernel does about `per_cycle` elements in a cycle."""
    *_, rows, columns = shape = views[0].shape
    block_columns = most(least(columns, block), 1)
    block_rows = most(least(rows, block // block_columns), 1)
    cut, tasks = blocking(work, shape, block_rows, block_columns, 30 + block_rows * (8 + block_columns // per_cycle))
    return Walk(list(map(side, views)), cut), tasks
