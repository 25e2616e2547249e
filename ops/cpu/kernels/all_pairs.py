"""A sum over the features for each row and each column: of squared differences, or of products.

It packs nothing and takes any float, so it also serves the small products of doubles that the register tile cannot.
"""

from typing import NamedTuple

import numpy as np

from ..jit.byte_vectors import covering
from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Fixed, Floats
from ..jit.typed import Elements, Typed
from ..jit.vector import Register, either, loop

ROWS_AT_ONCE = 4
COLUMNS_PER_TASK = 256


class AllPairs(NamedTuple):
    x: Floats
    columns: Floats
    bias: Floats
    y: Floats
    rows: int
    features: int
    column_count: int
    rows_per_task: int
    parts: int
    """Tasks that share the same rows. The last takes the columns that are left over too."""
    dtype: Fixed[str]
    multiplies: Fixed[bool]
    """Only products have a bias."""


def _sum_tile(p: AllPairs, row: int, rows: int, column: int, width: int) -> None:
    x, columns, bias, y = (Elements(pointer, p.dtype) for pointer in (p.x, p.columns, p.bias, p.y))
    totals = [Register(Typed.full(0, x.dtype, width)) for _ in range(rows)]
    for feature in loop(p.features):
        theirs = (columns + feature * p.column_count + column).load(width)
        for k, total in enumerate(totals):
            own = (x + (row + k) * p.features + feature).load(1).repeated(width)
            total.value += own * theirs if p.multiplies else (own - theirs) * (own - theirs)
    for k, total in enumerate(totals):
        result = total.value + (bias + column).load(width) if p.multiplies else total.value
        (y + (row + k) * p.column_count + column).store(result)


@intrinsic
def sum_block(p: AllPairs, first_row: int, stop_row: int, first_column: int, columns: int) -> None:
    for start, width in covering(columns, (8 * LANES // np.dtype(p.dtype).itemsize, 4, 1)):
        for row in loop(stop_row, first_row, ROWS_AT_ONCE):
            for is_whole in either(row + ROWS_AT_ONCE <= stop_row):
                for first in [row] if is_whole else loop(stop_row, row):
                    _sum_tile(p, first, ROWS_AT_ONCE if is_whole else 1, first_column + start, width)


@kernel
def sum_all_pairs(p: AllPairs, task: int, scratch: Floats) -> int:
    row, part = task // p.parts * p.rows_per_task, task % p.parts
    column = part * COLUMNS_PER_TASK
    columns = COLUMNS_PER_TASK if part + 1 < p.parts else p.column_count - column
    sum_block(p, row, min(row + p.rows_per_task, p.rows), column, columns)
    return 0
