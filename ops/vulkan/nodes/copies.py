"""Dispatch copies, on their own or to give a shader the layout that it wants."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...ir.rounding import ceil_div
from ...ir.tracing import least
from ...ir.types import FLOAT32, INT32
from ..tensors import Tensor, joined, padded, quads
from ..work import THREADS, OfSizes, Work

COPY_RANK = 6
TAKE_RANK = 8
TRANSPOSE_TILE = 32


def copy(work: Work, source: Tensor, target: Tensor) -> None:
    source, target = source.words(), target.words()
    order = sorted(range(len(target.shape)), key=lambda axis: -target.strides[axis])
    x, y = joined(source.transpose(*order), target.transpose(*order))
    last = len(x.shape) - 1
    if len(x.shape) >= COPY_RANK:
        for index in range(x.shape[0]):
            copy(work, x[index], y[index])
        return
    if y.strides[-1:] == (1,) and 1 in x.strides[:-1] and least(x.shape[row := x.strides.index(1)], x.shape[-1]) >= 8:
        x, y = (side.transpose(*range(row), *range(row + 1, last), row, last) for side in (x, y))
        tiles = math.prod(x.shape[:-2]) * math.prod(ceil_div(size, TRANSPOSE_TILE) for size in x.shape[-2:])
        shader, threads, turns = "transpose", tiles * THREADS, TRANSPOSE_TILE**2 // THREADS
    else:
        if not x.strides[-1:] == y.strides[-1:] == (1,):
            x, y = x.with_unit_axis(), y.with_unit_axis()
        shader, threads, turns = "copy", math.prod(x.shape[:-1]) * quads(x.shape[-1]), 4
    work.dispatch(
        shader,
        [x, None, None, y],
        threads,
        turns=turns,
        sizes=padded(x.shape, COPY_RANK, 1),
        x_strides=padded(x.strides, COPY_RANK, 0),
        y_strides=padded(y.strides, COPY_RANK, 0),
    )


def dense_copy(work: Work, x: Tensor) -> Tensor:
    copy(work, x, result := work.temporary(x.shape, x.dtype))
    return result


def with_rows(work: Work, x: Tensor) -> Tensor:
    """`x`, or a copy of it whose last axis is contiguous."""
    return x if x.shape[-1] == 1 or x.strides[-1] == 1 else dense_copy(work, x)


def as_matrix(work: Work, x: Tensor) -> Tensor:
    """`x`, or a copy of it, as contiguous rows that are evenly spaced."""
    shape = x.size // x.shape[-1], x.shape[-1]
    return _matrix_view(x) or dense_copy(work, x).reshape(*shape)


@contextlib.contextmanager
def writing_matrix(work: Work, y: Tensor) -> Iterator[Tensor]:
    """Like `as_matrix`. What is dispatched into it within the block ends up in `y`."""
    if view := _matrix_view(y):
        yield view
        return
    result = work.temporary(y.shape, y.dtype)
    yield result.reshape(y.size // y.shape[-1], y.shape[-1])
    copy(work, result, y)


def _matrix_view(x: Tensor) -> Tensor | None:
    return x.reshaped_in_place(x.size // x.shape[-1], x.shape[-1]) if x.steps[-1] in (0, 1) else None


def _concatenated(tables: Sequence[OfSizes]) -> OfSizes:
    def make(*sizes: int) -> np.ndarray:
        numbers = iter(sizes)
        return np.concatenate([table.at(lambda _: next(numbers))().ravel() for table in tables])

    return OfSizes(make, [size for table in tables for size in table.sizes])


def take(work: Work, x: Tensor, sources: Mapping[int, OfSizes], y: Tensor, fill: float = 0) -> None:
    """Fill the dense `y` from the positions `sources[axis]()` of the dense `x` along some axes. -1 is `fill`."""
    x, y, rank = x.words(), y.words(), max(sources) + 1
    inner = math.prod(x.shape[rank:])
    x, y = x.reshape(*x.shape[:rank], inner), y.reshape(*y.shape[:rank], inner)
    *firsts, length = itertools.accumulate((y.shape[axis] for axis in sources), initial=0)
    starts = dict(zip(sources, firsts, strict=True))
    work.dispatch(
        "take",
        [x, work.table_of_sizes(_concatenated(list(sources.values())), (length,), INT32), None, y],
        y.size // inner * quads(inner),
        sizes=padded(y.shape[:rank], TAKE_RANK, 1),
        x_strides=padded(x.strides[:rank], TAKE_RANK, 0),
        tables=padded([starts.get(axis, -1) for axis in range(rank)], TAKE_RANK, -1),
        inner=inner,
        fill_bits=np.array(fill).astype(INT32 if y.dtype == INT32 else FLOAT32).view(INT32).item(),
    )
