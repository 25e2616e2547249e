"""Launch copies, on their own or to give a kernel the layout that it wants."""

import contextlib
import math
from collections.abc import Iterator, Mapping

from ...ir.graph import Value
from ...ir.rounding import ceil_div, round_up
from ...ir.strided import collapsed
from ...ir.tracing import least, magnitude, surely
from ..jit.machine import LANES
from ..jit.records import Signature
from ..jit.values import Pointer
from ..kernels.grids import LISTED, ZEROS, AxisMap
from ..kernels.movement import Copy, Remap, Side, copy_strided, remap
from ..launch import NOWHERE, Launch
from ..operands import WordView, grid
from ..work import Work

BLOCK = 4096
"""Words that are copied at a stretch."""


def words(work: Work, value: Value) -> WordView:
    """A value as 32-bit words. Wider elements get a last axis of their own."""
    x = work.operand(value)
    return x if value.type.dtype.itemsize == 4 else x.halved(x.data)


def copy(work: Work, source: WordView, target: WordView, follows: bool = True) -> None:
    order = sorted(range(len(target.shape)), key=lambda axis: magnitude(target.strides[axis]), reverse=True)
    source, target = collapsed(source.transpose(*order), target.transpose(*order), least_rank=2)
    if not surely(target.strides[-1] == 1):
        source, target = (x.with_unit_axis() for x in (source, target))
    rank = len(source.shape)
    contiguous = [axis for axis, stride in enumerate(source.strides) if surely(stride == 1)]
    is_transpose = bool(contiguous) and rank - 1 not in contiguous and not surely(source.strides[-1] <= 1)
    row_axis = contiguous[0] if is_transpose else rank - 2
    order = [*(axis for axis in range(rank - 1) if axis != row_axis), row_axis, rank - 1]
    sides = [x.transpose(*order) for x in (source, target)]
    *planes, rows, columns = sides[0].shape

    block_columns = least(columns, BLOCK // least(rows, 4 * LANES) // LANES * LANES if is_transpose else BLOCK)
    block_rows = least(rows, round_up(BLOCK // block_columns, LANES) if is_transpose else BLOCK // block_columns)
    blocks = math.prod(planes) * ceil_div(rows, block_rows) * ceil_div(columns, block_columns)
    per_task, tasks = work.split(blocks, 30 + block_rows * (4 + block_columns // 4))
    ends = [Side(x.data, grid(planes, x.strides[:-2]), *x.strides[-2:]) for x in sides]
    params = Copy(ends[0], ends[1], rows, columns, block_rows, block_columns, blocks, per_task)
    work.add(Launch(copy_strided, params, tasks, follows=follows))


def with_axis_last(work: Work, x: WordView, axis: int) -> WordView:
    """`x`, or a copy of it in which `axis` is the last."""
    if axis == len(x.shape) - 1:
        return x
    moved = x.with_axis_last(axis)
    result = work.temporary(*moved.shape)
    copy(work, moved, result)
    return result


@contextlib.contextmanager
def writing_axis_last(work: Work, y: WordView, axis: int) -> Iterator[WordView]:
    """An operand whose last axis is `axis` of `y`. What is launched into it within the block ends up in `y`."""
    if axis == len(y.shape) - 1:
        yield y
        return
    moved = y.with_axis_last(axis)
    result = work.temporary(*moved.shape)
    yield result
    copy(work, result, moved)


def padded_axis(x: WordView, axis: int, head: int = 0, tail: int = 0, mode: int = ZEROS) -> AxisMap:
    """Negative widths crop, which only the mode ZEROS may do."""
    count = head + x.shape[axis] + tail
    return AxisMap(x.shape[axis], x.strides[axis], head, count, 0, count, mode, NOWHERE)


def listed_axis(x: WordView, axis: int, count: int, sources: Pointer) -> AxisMap:
    return AxisMap(x.shape[axis], x.strides[axis], 0, count, 0, count, LISTED, sources)


def take(work: Work, x: WordView, maps: Mapping[int, AxisMap], y: WordView, fill: float = 0.0) -> None:
    """Fill the dense `y` from `x`, which is dense after the last axis that is mapped."""
    last = max(maps)
    inner, across = math.prod(x.shape[last + 1 :]), maps[last]
    outer = [maps.get(axis) or padded_axis(x, axis) for axis in reversed(range(last))]
    rows = math.prod(axis.count for axis in outer)
    per_task, tasks = work.split(rows, 20 + across.count * inner // 4)
    work.add(Launch(remap, Remap(x.data, y.data, outer, len(outer), across, inner, fill, rows, per_task), tasks))


def keep_take_ready(work: Work) -> None:
    work.keep_ready(remap, Signature(Remap))
