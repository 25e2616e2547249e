"""Reductions along axes."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..ir.schema import checked_axes, checked_axis, op
from ..ir.types import BOOL, INT64, NUMBERS, TensorType


def lowest(dtype: np.dtype) -> Any:
    """The maximum of nothing."""
    return -np.inf if dtype.kind == "f" else False if dtype == BOOL else np.iinfo(dtype).min


def highest(dtype: np.dtype) -> Any:
    """The minimum of nothing."""
    return np.inf if dtype.kind == "f" else True if dtype == BOOL else np.iinfo(dtype).max


def reduced_type(x: TensorType, *, axes: tuple[int, ...], keepdims: bool) -> TensorType:
    reduced = checked_axes(axes, x)
    shape = [1 if axis in reduced else size for axis, size in enumerate(x.dims) if keepdims or axis not in reduced]
    return TensorType(x.dtype, tuple(shape))


def _reduction(name: str) -> Callable[[Callable], Callable]:
    return op(name, infer=reduced_type, dtypes=(*NUMBERS, BOOL))


def _wide_sum(x: np.ndarray, axes: tuple[int, ...], keepdims: bool) -> np.ndarray:
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=keepdims)


@_reduction("ReduceSum")
def reduce_sum(x: np.ndarray, *, axes: tuple[int, ...], keepdims: bool = True) -> np.ndarray:
    return _wide_sum(x, axes, keepdims).astype(x.dtype)


@_reduction("ReduceMean")
def reduce_mean(x: np.ndarray, *, axes: tuple[int, ...], keepdims: bool = True) -> np.ndarray:
    """The mean of nothing is 0, and that of integers truncates toward zero."""
    count = max(math.prod(x.shape[axis] for axis in axes), 1)
    if x.dtype.kind == "f":
        return (_wide_sum(x, axes, keepdims) / count).astype(x.dtype)
    sums = x.sum(axes, object if x.itemsize == 8 else INT64, keepdims=keepdims)  # Python's integers cannot overflow
    return np.asarray((sums + (sums < 0) * (count - 1)) // count).astype(x.dtype)


@_reduction("ReduceProd")
def reduce_prod(x: np.ndarray, *, axes: tuple[int, ...], keepdims: bool = True) -> np.ndarray:
    return x.prod(axes, x.dtype, keepdims=keepdims)


@_reduction("ReduceMax")
def reduce_max(x: np.ndarray, *, axes: tuple[int, ...], keepdims: bool = True) -> np.ndarray:
    return x.max(axes, keepdims=keepdims, initial=lowest(x.dtype))


@_reduction("ReduceMin")
def reduce_min(x: np.ndarray, *, axes: tuple[int, ...], keepdims: bool = True) -> np.ndarray:
    return x.min(axes, keepdims=keepdims, initial=highest(x.dtype))


def _accumulated_type(x: TensorType, *, axis: int, **_: Any) -> TensorType:
    checked_axis(axis, x)
    return TensorType(x.dtype, x.dims)


@op("Accumulate", infer=_accumulated_type, dtypes=NUMBERS)
def accumulate(
    x: np.ndarray,
    *,
    axis: int,
    reduction: Literal["add", "mul"] = "add",
    exclusive: bool = False,
    reverse: bool = False,
) -> np.ndarray:
    """Running sums or products along `axis`. With `exclusive`, each leaves out its own element."""
    combine = np.add if reduction == "add" else np.multiply
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        rows = np.concatenate([np.full_like(rows[:1], combine.identity), rows[:-1]])
    return np.moveaxis(combine.accumulate(rows, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)
