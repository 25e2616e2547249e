"""Cut the operands of an elementwise kernel on quantized tensors into rows, blocks and tasks."""

import math
from collections.abc import Sequence

from ...ir.graph import Value
from ...ir.rounding import ceil_div
from ...ir.strided import collapsed
from ...ir.tracing import least, most, surely
from ..jit.machine import LANES
from ..kernels.movement import Side
from ..kernels.rows import Walk
from ..operands import WordView, grid
from ..work import Work

BLOCK = 8192
"""Elements that are done at a stretch."""


def fills_vectors(y: Value) -> bool:
    """Other rows are slow to overwrite in place: each load waits for the masked store that ended the row before."""
    return all(surely(length % LANES == 0) for length in y.type.sizes[-1:])


def walk(work: Work, views: Sequence[WordView], per_cycle: int) -> tuple[Walk, int]:
    """(walk, tasks) for views of one shape, of which a kernel does about `per_cycle` elements in a cycle."""
    views = collapsed(*views, least_rank=2)
    if not all(surely(x.strides[-1] <= 1) for x in views):  # a single column with a pitch
        views = [x.with_unit_axis() for x in views]
    *planes, rows, columns = views[0].shape
    block_columns = most(least(columns, BLOCK), 1)
    block_rows = most(least(rows, BLOCK // block_columns), 1)
    blocks = math.prod(planes) * ceil_div(rows, block_rows) * ceil_div(columns, block_columns)
    per_task, tasks = work.split(blocks, 30 + block_rows * (8 + block_columns // per_cycle))
    sides = [Side(x.data, grid(planes, x.strides[:-2]), *x.strides[-2:]) for x in views]
    return Walk(sides, rows, columns, block_rows, block_columns, blocks, per_task), tasks
