"""One elementwise op on operands of any dtypes. With the op Cast, it is also a strided copy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...ir.types import FLOAT16, FLOAT32
from ..jit.decorators import intrinsic, kernel
from ..jit.records import Fixed, Floats
from ..jit.typed import WIDTH, Elements, Typed
from ..jit.vector import Register, either, loop, pick
from .blocking import Walk, WalkedBlock
from .typed_maps import FAULTS, ONE_BY_ONE, TYPED_MAPS


class TypedMap(NamedTuple):
    walk: Walk
    op: Fixed[str]
    dtypes: Fixed[str]
    """Those of the sides, with spaces between."""


def _mapped(p: TypedMap, xs: Sequence[Typed], y: Elements, faults: Register[int]) -> Typed:
    xs = [x.to(FLOAT32) if x.dtype == FLOAT16 else x for x in xs]
    if p.op in FAULTS:
        faults.value = pick(FAULTS[p.op](*xs).any(), 1, faults.value)
    return TYPED_MAPS[p.op](*xs).to(y.dtype)


def _map_elements(
    p: TypedMap, rows: Sequence[Elements], steps: Sequence[int], length: int, faults: Register[int]
) -> None:
    for at in loop(length):
        *xs, y = (row + at * step for row, step in zip(rows, steps, strict=True))
        y.store(_mapped(p, [x.load(1) for x in xs], y, faults))


def _map_vectors(
    p: TypedMap, rows: Sequence[Elements], steps: Sequence[int], length: int, faults: Register[int]
) -> None:
    """For at least one vector, and steps of 0 or 1."""
    *operands, y = rows
    sources = []
    for x, step in zip(operands, steps, strict=False):  # a broadcast one is read from a copy, which spares a branch
        spread = Elements.on_stack(x.dtype, WIDTH)
        spread.store(x.load(1).repeated(WIDTH))
        sources.append((Elements(pick(step == 0, spread.pointer, x.pointer), x.dtype), step))

    def vector_at(at: int) -> Typed:
        return _mapped(p, [(x + at * step).load(WIDTH) for x, step in sources], y, faults)

    last = vector_at(length - WIDTH)  # it overlaps the one before, so it is read before that is overwritten
    for at in loop(length - WIDTH, 0, WIDTH):
        (y + at).store(vector_at(at))
    (y + (length - WIDTH)).store(last)


@intrinsic
def map_typed_block(p: TypedMap, number: int) -> int:
    """1 if the op refuses an element."""
    dtypes = p.dtypes.split()
    block = WalkedBlock(p.walk, number, dtypes)
    steps, length, faults = [side.column_stride for side in block.sides], block.length, Register(0)
    fits_vectors = (length >= WIDTH) & (steps[-1] == 1)
    for step in steps[:-1]:
        fits_vectors &= (step == 0) | (step == 1)
    is_one_by_one = p.op in ONE_BY_ONE and np.dtype(dtypes[0]).kind != "f"
    for has_vectors in [False] if is_one_by_one else either(fits_vectors):
        for rows in block.rows():
            (_map_vectors if has_vectors else _map_elements)(p, rows, steps, length, faults)
    return faults.value


@kernel
def map_typed(p: TypedMap, task: int, scratch: Floats) -> int:
    cut = p.walk.cut
    for block in range(task * cut.blocks_per_task, min((task + 1) * cut.blocks_per_task, cut.blocks)):
        if map_typed_block(p, block):
            return 1
    return 0
