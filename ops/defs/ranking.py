"""Searches for the largest and smallest elements along an axis. Of equal ones, the first wins."""

import numpy as np

from ..ir.schema import checked_axis, op, require, require_dtype
from ..ir.sizes import may_be_size, may_equal, product
from ..ir.types import INDICES, INT64, NUMBERS, TensorType
from .reduction import reduced_type


def _search_type(x: TensorType, *, axis: int, keepdims: bool) -> TensorType:
    require(x.dims[checked_axis(axis, x)] != 0, f"axis {axis} of {{0}} has no elements to choose from", x)
    return TensorType(INT64, reduced_type(x, axes=(axis,), keepdims=keepdims).dims)


@op("ArgMax", infer=_search_type, dtypes=NUMBERS)
def arg_max(x: np.ndarray, *, axis: int, keepdims: bool = True) -> np.ndarray:
    return x.argmax(axis, keepdims=keepdims).astype(INT64)


@op("ArgMin", infer=_search_type, dtypes=NUMBERS)
def arg_min(x: np.ndarray, *, axis: int, keepdims: bool = True) -> np.ndarray:
    return x.argmin(axis, keepdims=keepdims).astype(INT64)


def _top_k_type(x: TensorType, k: TensorType, *, axis: int) -> list[TensorType]:
    require_dtype(INDICES, k)
    require(k.rank <= 1 and may_equal(product(k.dims), 1), "k {0} must be a single number", k)
    [count] = k.elements or [None]
    require(may_be_size(count), f"k must not be negative, but it is {count}")
    axis = checked_axis(axis, x)
    shape = (*x.dims[:axis], count, *x.dims[axis + 1 :])
    return [x.with_shape(shape), TensorType(INT64, shape)]


@op("TopK", infer=_top_k_type, dtypes=NUMBERS, data_inputs=slice(1), shape_inputs=(1,))
def top_k(x: np.ndarray, k: np.ndarray, *, axis: int) -> list[np.ndarray]:
    """The `k` largest elements, falling, and their indices. Where the axis runs out, these are 0 and -1."""
    rows, count = np.moveaxis(x, axis, -1), k.item()
    # Sorting the mirrored rows upward keeps ties in order without a negation, which integers may not survive.
    indices = (rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1])[..., :count]
    widths = [(0, 0)] * (x.ndim - 1) + [(0, count - indices.shape[-1])]
    values = np.pad(np.take_along_axis(rows, indices, -1), widths)
    return [np.moveaxis(y, -1, axis) for y in (values, np.pad(indices.astype(INT64), widths, constant_values=-1))]


@op("FlatIndices", infer=lambda indices, shape, *, axis: TensorType(INT64, (product(indices.dims),)), dtypes=(INT64,))
def flat_indices(indices: np.ndarray, shape: np.ndarray, *, axis: int) -> np.ndarray:
    """Indices along `axis` of a tensor of `shape`, as one vector of indices into all its elements. -1 stays."""
    coordinates: list[np.ndarray] = list(np.indices(indices.shape, INT64, sparse=True))
    coordinates[axis] = indices
    flat = np.zeros_like(indices)
    for size, coordinate in zip(shape.tolist(), coordinates, strict=True):
        flat = flat * size + coordinate
    return np.where(indices < 0, indices, flat).ravel()
