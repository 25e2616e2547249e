"""Reads and writes at positions that index tensors give element by element, or as rows of coordinates."""

from typing import Literal

import numpy as np

from ..ir.schema import UndeterminedError, checked_axis, op, require, require_dtype
from ..ir.sizes import Dim, shapes_may_equal
from ..ir.types import INDICES, STRING, TensorType
from .indexing import check_indices

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
"""How an update meets the value that is there. With "none" it replaces it, and the last of several wins."""

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _scattered(x: np.ndarray, where: tuple[np.ndarray, ...], updates: np.ndarray, reduction: Reduction) -> np.ndarray:
    if reduction == "mean":
        wide = np.float64 if x.dtype.kind == "f" else object  # Python's integers cannot overflow
        sums = _scattered(x.astype(wide), where, updates.astype(wide), "add")
        counts = _scattered(np.ones(x.shape, wide), where, np.ones(updates.shape, wide), "add")
        return (sums / counts if x.dtype.kind == "f" else sums // counts).astype(x.dtype)
    y = x.copy()
    where, updates = tuple(positions[None] for positions in where), updates[None]  # numpy nests a lone string
    if reduction == "none":
        y[where] = updates
    else:
        _COMBINE[reduction].at(y, where, updates)
    return y


def _scattered_type(x: TensorType, reduction: Reduction) -> TensorType:
    require(x.dtype != STRING or reduction not in ("mul", "mean"), f"{{0}} has no reduction {reduction}", x)
    return x.with_shape(x.dims)


def _gather_elements_type(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    require_dtype(INDICES, indices)
    axis = checked_axis(axis, x)
    pairs = enumerate(zip(x.shape, indices.shape, strict=False))
    fits = x.rank == indices.rank and all(a == axis or m is None or n is None or n <= m for a, (m, n) in pairs)
    require(fits, f"indices {{1}} must have the rank of {{0}}, and be no larger except along axis {axis}", x, indices)
    return x.with_shape(indices.dims)


def _element_positions(x: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    check_indices(indices, x.shape[axis], wrap=True)
    positions: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


@op("GatherElements", infer=_gather_elements_type, data_inputs=slice(1), kind="movement")
def gather_elements(x: np.ndarray, indices: np.ndarray, *, axis: int) -> np.ndarray:
    """Each index takes the element at its own position, but for the coordinate along `axis`, which it gives."""
    return x[_element_positions(x, indices, axis)]


def _scatter_elements_type(
    x: TensorType, indices: TensorType, updates: TensorType, *, axis: int, reduction: Reduction
) -> TensorType:
    _gather_elements_type(x, indices, axis=axis)
    require(shapes_may_equal(indices.dims, updates.dims), "{0} and {1} must have the same shape", indices, updates)
    return _scattered_type(x, reduction)


@op("ScatterElements", infer=_scatter_elements_type, data_inputs=slice(0, 3, 2))
def scatter_elements(
    x: np.ndarray, indices: np.ndarray, updates: np.ndarray, *, axis: int, reduction: Reduction = "none"
) -> np.ndarray:
    """`x` with updates at the positions that GatherElements would read."""
    return _scattered(x, _element_positions(x, indices, axis), updates, reduction)


def _addressed_shape(x: TensorType, indices: TensorType, batch_axes: int) -> tuple[Dim, ...]:
    require_dtype(INDICES, indices)
    require(0 <= batch_axes < indices.rank, f"indices {{0}} must have more than {batch_axes} axes", indices)
    depth = indices.shape[-1]
    if depth is None:
        raise UndeterminedError("the result's rank depends on the last size of {0}", indices)
    fits = 1 <= depth <= x.rank - batch_axes and shapes_may_equal(x.dims[:batch_axes], indices.dims[:batch_axes])
    require(fits, "the rows of {1} are not coordinates in {0}", x, indices)
    return *indices.dims[:-1], *x.dims[batch_axes + depth :]


def _row_positions(x: np.ndarray, indices: np.ndarray, batch_axes: int) -> tuple[np.ndarray, ...]:
    columns = [indices[..., column] for column in range(indices.shape[-1])]
    for column, size in zip(columns, x.shape[batch_axes:], strict=False):
        check_indices(column, size, wrap=True)
    return *np.indices(indices.shape[:-1], sparse=True)[:batch_axes], *columns


def _gather_nd_type(x: TensorType, indices: TensorType, *, batch_axes: int) -> TensorType:
    return x.with_shape(_addressed_shape(x, indices, batch_axes))


@op("GatherND", infer=_gather_nd_type, data_inputs=slice(1))
def gather_nd(x: np.ndarray, indices: np.ndarray, *, batch_axes: int = 0) -> np.ndarray:
    """Each row of `indices` holds coordinates for the axes that follow the `batch_axes`, which both inputs share."""
    return np.asarray(x[_row_positions(x, indices, batch_axes)], x.dtype)


def _scatter_nd_type(x: TensorType, indices: TensorType, updates: TensorType, *, reduction: Reduction) -> TensorType:
    fits = shapes_may_equal(_addressed_shape(x, indices, 0), updates.dims)
    require(fits, "updates {2} do not fit what indices {1} address in {0}", x, indices, updates)
    return _scattered_type(x, reduction)


@op("ScatterND", infer=_scatter_nd_type, data_inputs=slice(0, 3, 2))
def scatter_nd(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, *, reduction: Reduction = "none") -> np.ndarray:
    """`x` with updates at the positions that GatherND would read."""
    return _scattered(x, _row_positions(x, indices, 0), updates, reduction)
