"""Launch copies, on their own or to give a kernel the layout that it wants, and maps, which compute as they copy."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...ir.graph import Value
from ...ir.rounding import ceil_div, round_up
from ...ir.strided import collapsed
from ...ir.tracing import least, magnitude, surely
from ..jit.machine import LANES
from ..jit.records import Signature
from ..jit.values import Pointer
from ..kernels.byte_movement import copy_bytes
from ..kernels.grids import LISTED, ZEROS, AxisMap
from ..kernels.movement import ByteRemap, Copy, Remap, copy_strided, remap
from ..kernels.typed_elementwise import TypedMap, map_typed
from ..launch import NOWHERE, Address, Launch
from ..operands import WordView
from ..work import Work
from .rows import blocking, side, walk

BLOCK = 4096
"""Words that are copied at a stretch."""


def words(work: Work, value: Value) -> WordView:
    """A value as 32-bit words. Wider elements get a last axis of their own, and narrower ones are shorter words."""
    x, itemsize = work.operand(value), value.type.dtype.itemsize
    if itemsize < 4:
        return WordView(Address(x.data.base, x.data.offset, itemsize), x.shape, x.strides)
    return x if itemsize == 4 else x.halved(x.data)


def words_or_bytes(work: Work, value: Value) -> WordView:
    """Like `words`, for `take`, which moves no 16-bit words."""
    x = words(work, value)
    return x.halved(Address(x.data.base, x.data.offset, 1)) if x.data.unit == 2 else x


def as_bits(itemsize: int) -> np.dtype:
    """The one dtype in which kernels move elements of that size without looking at them."""
    return np.dtype(f"u{itemsize}")


def launch_map(
    work: Work, op: str, operands: Sequence[WordView], y: WordView, dtypes: Sequence[np.dtype], follows: bool = True
) -> None:
    """`y` = one of TYPED_MAPS of the broadcast `operands`. `dtypes` are theirs, and then that of `y`."""
    rows, tasks = walk(work, collapsed(*(x.broadcast(y.shape) for x in operands), y, least_rank=2), 4, BLOCK)
    work.add(Launch(map_typed, TypedMap(rows, op, " ".join(dtype.name for dtype in dtypes)), tasks, follows=follows))


def copy(work: Work, source: WordView, target: WordView, follows: bool = True) -> None:
    if target.data.unit == 2:
        launch_map(work, "Cast", [source], target, [as_bits(target.data.unit)] * 2, follows)
        return
    order = sorted(range(len(target.shape)), key=lambda axis: magnitude(target.strides[axis]), reverse=True)
    source, target = collapsed(source.transpose(*order), target.transpose(*order), least_rank=2)
    if not surely(target.strides[-1] == 1):
        source, target = (x.with_unit_axis() for x in (source, target))
    rank = len(source.shape)
    contiguous = [axis for axis, stride in enumerate(source.strides) if surely(stride == 1)]
    is_transpose = bool(contiguous) and rank - 1 not in contiguous and not surely(source.strides[-1] <= 1)
    row_axis = contiguous[0] if is_transpose else rank - 2
    order = [*(axis for axis in range(rank - 1) if axis != row_axis), row_axis, rank - 1]
    source, target = source.transpose(*order), target.transpose(*order)
    rows, columns = source.shape[-2:]

    block_columns = least(columns, BLOCK // least(rows, 4 * LANES) // LANES * LANES if is_transpose else BLOCK)
    block_rows = least(rows, round_up(BLOCK // block_columns, LANES) if is_transpose else BLOCK // block_columns)
    cycles = 30 + block_rows * (4 + block_columns * target.data.unit // 16)
    cut, tasks = blocking(work, source.shape, block_rows, block_columns, cycles)
    params = Copy(side(source), side(target), cut)
    work.add(Launch(copy_bytes if target.data.unit == 1 else copy_strided, params, tasks, follows=follows))


def _temporary_like(work: Work, x: WordView) -> WordView:
    """Dense, and of words as long as those of `x`."""
    base = work.temporary(ceil_div(x.size * x.data.unit, 4)).data.base
    return WordView.dense(Address(base, 0, x.data.unit), x.shape)


def with_axis_last(work: Work, x: WordView, axis: int) -> WordView:
    """`x`, or a copy of it in which `axis` is the last."""
    if axis == len(x.shape) - 1:
        return x
    moved = x.with_axis_last(axis)
    result = _temporary_like(work, moved)
    copy(work, moved, result)
    return result


@contextlib.contextmanager
def writing_axis_last(work: Work, y: WordView, axis: int) -> Iterator[WordView]:
    """An operand whose last axis is `axis` of `y`. What is launched into it within the block ends up in `y`."""
    if axis == len(y.shape) - 1:
        yield y
        return
    moved = y.with_axis_last(axis)
    result = _temporary_like(work, moved)
    yield result
    copy(work, result, moved)


def padded_axis(x: WordView, axis: int, head: int = 0, tail: int = 0, mode: int = ZEROS) -> AxisMap:
    """Negative widths crop, which only the mode ZEROS may do."""
    count = head + x.shape[axis] + tail
    return AxisMap(x.shape[axis], x.strides[axis], head, count, 0, count, mode, NOWHERE)


def listed_axis(x: WordView, axis: int, count: int, sources: Pointer) -> AxisMap:
    return AxisMap(x.shape[axis], x.strides[axis], 0, count, 0, count, LISTED, sources)


def take(work: Work, x: WordView, maps: Mapping[int, AxisMap], y: WordView, fill: Any = 0) -> None:
    """Fill the dense `y` from `x`, which is dense after the last axis that is mapped. `fill` is a float or a byte."""
    last = max(maps)
    inner, across = math.prod(x.shape[last + 1 :]), maps[last]
    outer = [maps.get(axis) or padded_axis(x, axis) for axis in reversed(range(last))]
    rows = math.prod(axis.count for axis in outer)
    per_task, tasks = work.split(rows, 20 + across.count * inner * y.data.unit // 16)
    record = ByteRemap if y.data.unit == 1 else Remap
    work.add(Launch(remap, record(x.data, y.data, outer, len(outer), across, inner, fill, rows, per_task), tasks))


def keep_take_ready(work: Work) -> None:
    work.keep_ready(remap, Signature(Remap))
