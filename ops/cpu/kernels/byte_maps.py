"""From bytes to bytes, element by element: sums, products and tables; see `defs.quantized`."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.types import UINT8
from ..jit.byte_vectors import BYTE_LANES, ByteTable, byte_lanes, load_some, store_some
from ..jit.decorators import intrinsic, kernel
from ..jit.records import Bytes, Fixed, Floats
from ..jit.typed import Elements
from ..jit.vector import either, lane_groups
from .blocking import Walk
from .byte_results import ByteRounding, store_steps
from .rows import GROUP, BroadcastRow, rows_of


class Term(NamedTuple):
    zero_point: float
    factor: float


class Combination(NamedTuple):
    walk: Walk
    terms: Sequence[Term]
    """A product has only the first one's factor."""
    offset: float
    rounding: ByteRounding
    operands: Fixed[int]
    is_product: Fixed[bool]


@intrinsic
def combine_rows(p: Combination, task: int) -> None:
    zeros = [p.terms[index].zero_point for index in range(p.operands)]
    factors = [p.terms[index].factor for index in range(p.operands)]
    for (*xs, y), length in rows_of(p.walk, task, [UINT8] * (p.operands + 1)):
        rows = [BroadcastRow(x, p.walk.sides[index].column_stride) for index, x in enumerate(xs)]
        for group in lane_groups(length, GROUP):
            steps = []
            for codes in zip(*(row.floats(group) for row in rows), strict=True):
                centred = [x - zero for x, zero in zip(codes, zeros, strict=True)]
                if p.is_product:
                    total = centred[0] * centred[1] * factors[0]
                else:
                    total = functools.reduce(operator.add, map(operator.mul, centred, factors))
                steps.append(total + p.offset)
            store_steps(y.pointer + group[0].start, p.rounding, steps, group[0].count)


@kernel
def combine_bytes(p: Combination, task: int, scratch: Floats) -> int:
    combine_rows(p, task)
    return 0


class Lookup(NamedTuple):
    walk: Walk
    table: Bytes
    flips_sign: int
    """Whether that is all that the table does."""


@intrinsic
def look_up_rows(p: Lookup, task: int) -> None:
    table = ByteTable(Elements(p.table, UINT8))
    for (x, y), length in rows_of(p.walk, task, [UINT8] * 2):
        for flips_sign in either(p.flips_sign != 0):
            for start, count in byte_lanes(length):
                codes = load_some(x + start, BYTE_LANES, count)
                store_some(y + start, codes ^ 128 if flips_sign else table[codes], count)


@kernel
def look_up(p: Lookup, task: int, scratch: Floats) -> int:
    look_up_rows(p, task)
    return 0
