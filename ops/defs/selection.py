"""Ops whose results' sizes depend on elements. A Gather at the positions from NonZero applies a mask."""

import math
from typing import Any

import numpy as np

from ..ir.schema import checked_axis, elements, op, require
from ..ir.sizes import applied, maximum
from ..ir.tracing import most
from ..ir.types import BOOL, INT64, NUMBERS, TensorType


def _whole(number: Any) -> Any:
    return int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**24 else number


def _range_length(start: Any, limit: Any, delta: Any) -> int:
    fact = f"there is no range from {start} to {limit} in steps of {delta}"
    require(delta != 0, fact)
    start, limit, delta = bounds = tuple(map(_whole, (start, limit, delta)))
    if not any(isinstance(bound, float) for bound in bounds):
        return most(-((start - limit) // delta), 0)
    require(math.isfinite((limit - start) / delta), fact)
    return max(math.ceil((limit - start) / delta), 0)


def _range_type(*bounds: TensorType) -> TensorType:
    for bound in bounds:
        require(bound.rank == 0, "{0} must be a scalar", bound)
    start, limit, delta = numbers = [elements(bound)[0] for bound in bounds]
    if None in numbers:
        return TensorType(bounds[0].dtype, (None,))
    is_counting = delta == 1 and bounds[0].dtype == INT64
    return TensorType(
        bounds[0].dtype, (maximum(limit - start, 0) if is_counting else applied(_range_length, *numbers),)
    )


@op("Range", infer=_range_type, dtypes=NUMBERS, shape_inputs=(0, 1, 2))
def range_(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    """From `start` up to but not including `limit`."""
    return (start + np.arange(_range_length(start.item(), limit.item(), delta.item())) * delta).astype(start.dtype)


@op("CountNonZero", infer=lambda x: TensorType(INT64, ()), dtypes=(*NUMBERS, BOOL))
def count_non_zero(x: np.ndarray) -> np.ndarray:
    return np.array(np.count_nonzero(x), INT64)


def _non_zero_type(x: TensorType, count: TensorType | None = None) -> TensorType:
    return TensorType(INT64, (x.rank, count and elements(count)[0]))


@op("NonZero", infer=_non_zero_type, dtypes=(*NUMBERS, BOOL), data_inputs=slice(1), shape_inputs=(1,))
def non_zero(x: np.ndarray, count: np.ndarray | None = None) -> np.ndarray:
    """A column of coordinates for each element that is not zero. The planner adds their `count`, to size the result."""
    return np.argwhere(x).T.astype(INT64)


def _unique_type(x: TensorType, *, axis: int, ascending: bool) -> list[TensorType]:
    axis = checked_axis(axis, x)
    distinct = x.with_shape((*x.dims[:axis], None, *x.dims[axis + 1 :]))
    return [distinct, TensorType(INT64, (None,)), TensorType(INT64, (x.dims[axis],)), TensorType(INT64, (None,))]


@op("Unique", infer=_unique_type)
def unique(x: np.ndarray, *, axis: int = 0, ascending: bool = True) -> list[np.ndarray]:
    """The distinct slices along `axis`, where each first occurs, which of them each slice is, and their counts.

    Unless `ascending`, they are in the order in which they first occur.
    """
    ranks = np.unique(x, return_inverse=True, equal_nan=False)[1].reshape(x.shape)  # numbers, even for strings
    _, first, inverse, counts = np.unique(ranks, True, True, True, axis if x.ndim > 1 else None)
    order = np.arange(len(first)) if ascending else np.argsort(first)
    indices = first[order], np.argsort(order)[inverse.ravel()], counts[order]
    return [x.take(first[order], axis), *(y.astype(INT64) for y in indices)]
