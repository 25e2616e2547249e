"""Launch copies, on their own or to give a kernel the layout that it wants."""

import contextlib
import math
from collections.abc import Iterator, Mapping

import numpy as np

from ...ir.graph import Value
from ...ir.rounding import ceil_div, round_up
from ...ir.strided import collapsed
from ..jit.machine import LANES
from ..jit.records import Signature
from ..kernels.movement import Copy, Remap, Side, copy_strided, remap
from ..launch import Launch, longs
from ..operands import WordView, grid, outer_offsets
from ..work import Work

BLOCK = 4096
"""Words that are copied at a stretch."""


def words(work: Work, value: Value) -> WordView:
    """A value as 32-bit words. Wider elements get a last axis of their own."""
    x = work.operand(value)
    return x if value.type.dtype.itemsize == 4 else x.halved(x.data)


def copy(work: Work, source: WordView, target: WordView, follows: bool = True) -> None:
    order = sorted(range(len(target.shape)), key=lambda axis: -target.strides[axis])
    source, target = collapsed(source.transpose(*order), target.transpose(*order), least_rank=2)
    if target.strides[-1] != 1:
        source, target = (x.with_unit_axis() for x in (source, target))
    rank = len(source.shape)
    is_transpose = source.strides[-1] > 1 and 1 in source.strides[:-1]
    row_axis = source.strides.index(1) if is_transpose else rank - 2
    order = [*(axis for axis in range(rank - 1) if axis != row_axis), row_axis, rank - 1]
    sides = [x.transpose(*order) for x in (source, target)]
    *planes, rows, columns = sides[0].shape

    block_columns = min(columns, BLOCK // min(rows, 4 * LANES) // LANES * LANES if is_transpose else BLOCK)
    block_rows = min(rows, round_up(BLOCK // block_columns, LANES) if is_transpose else BLOCK // block_columns)
    blocks = math.prod(planes) * ceil_div(rows, block_rows) * ceil_div(columns, block_columns)
    per_task, tasks = work.split(blocks, 30 + block_rows * (4 + block_columns / 4))
    ends = [Side(x.data, longs(grid(planes, x.strides[:-2])), *x.strides[-2:]) for x in sides]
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


def take(work: Work, x: WordView, sources: Mapping[int, np.ndarray], y: WordView, fill: float = 0.0) -> None:
    """Fill the dense `y` from the positions `sources[axis]` of `x` along some axes. Position -1 is `fill`."""
    last = max(sources)
    inner = math.prod(x.shape[last + 1 :])
    assert WordView.dense(x.data, x.shape[last + 1 :]).strides == x.strides[last + 1 :]
    outside = -(2**48)  # keeps any sum of offsets negative
    offsets = [
        np.where(sources[axis] < 0, outside, sources[axis] * stride) if axis in sources else np.arange(size) * stride
        for axis, (size, stride) in enumerate(zip(x.shape[: last + 1], x.strides, strict=False))
    ]
    rows, cells = np.maximum(outer_offsets(*offsets[:-1]), -1), np.maximum(offsets[-1], -1)
    continues = np.where(cells[:-1] < 0, cells[1:] < 0, cells[1:] == cells[:-1] + inner)
    starts = np.flatnonzero(np.concatenate([[True], ~continues]))
    if inner == 1 and 4 * len(starts) > len(cells):  # short runs go faster one element at a time
        starts = np.arange(len(cells))
    runs = np.stack([cells[starts], np.diff(starts, append=len(cells)) * inner], axis=1)
    per_task, tasks = work.split(len(rows), 2 * len(runs) + len(cells) * inner / 4)
    params = Remap(x.data, y.data, longs(rows), longs(runs), len(runs), fill, len(rows), len(cells) * inner, per_task)
    work.add(Launch(remap, params, tasks))


def keep_take_ready(work: Work) -> None:
    work.keep_ready(remap, Signature(Remap))
