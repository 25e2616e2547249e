"""Ops whose reads depend on index tensors. The indices are checked when they are used."""

import math

import numpy as np

from ..ir.schema import checked_axis, elements, op, require, require_dtype
from ..ir.sizes import may_be_size, shapes_may_equal
from ..ir.types import BOOL, INDICES, TensorType


def check_indices(indices: np.ndarray, size: int, wrap: bool) -> None:
    bad = indices[(indices >= size) | (indices < (-size if wrap else 0))]
    if bad.size:
        require(False, f"index {bad.flat[0]} is out of range for an axis of size {size}")


def _gather_type(x: TensorType, indices: TensorType, *, axis: int, wrap: bool) -> TensorType:
    require_dtype(INDICES, indices)
    axis = checked_axis(axis, x)
    return x.with_shape((*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :]))


@op("Gather", infer=_gather_type, data_inputs=slice(1), kind="movement")
def gather(x: np.ndarray, indices: np.ndarray, *, axis: int = 0, wrap: bool = True) -> np.ndarray:
    """The slices of `x` at `indices` along `axis`. With `wrap`, negative indices count from the end."""
    check_indices(indices, x.shape[axis], wrap)
    return x.take(indices.ravel(), axis).reshape(x.shape[:axis] + indices.shape + x.shape[axis:][1:])


def _gather_paired_type(x: TensorType, indices: TensorType, *, axis: int, wrap: bool) -> TensorType:
    require_dtype(INDICES, indices)
    axis = checked_axis(axis, x)
    fact = f"{{0}} and indices {{1}} must have the same sizes before axis {axis}"
    require(shapes_may_equal(x.dims[:axis], indices.dims[:axis]), fact, x, indices)
    return x.with_shape((*indices.dims, *x.dims[axis + 1 :]))


@op("GatherPaired", infer=_gather_paired_type, data_inputs=slice(1), kind="movement")
def gather_paired(x: np.ndarray, indices: np.ndarray, *, axis: int, wrap: bool = True) -> np.ndarray:
    """A Gather in which each position in the axes before `axis` has indices of its own."""
    check_indices(indices, x.shape[axis], wrap)
    outer = math.prod(x.shape[:axis])
    picks = indices.reshape(outer, math.prod(indices.shape[axis % x.ndim :]))
    picked = x.reshape(outer, *x.shape[axis:])[np.arange(outer)[:, None], picks]
    return picked.reshape(indices.shape + picked.shape[2:])


def _one_hot_type(indices: TensorType, depth: TensorType) -> TensorType:
    require_dtype(INDICES, depth)
    require(depth.rank == 0, "depth {0} must be a scalar", depth)
    [count] = elements(depth)
    require(may_be_size(count), f"depth must not be negative, but it is {count}")
    return TensorType(BOOL, (*indices.dims, count))


@op("OneHot", infer=_one_hot_type, dtypes=INDICES, data_inputs=slice(1), shape_inputs=(1,))
def one_hot(indices: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """A new last axis that is true at each index. One outside 0 to depth - 1 gives a row that is all false."""
    return indices[..., None] == np.arange(depth.item())
