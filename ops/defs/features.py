"""Ops that turn raw features into ids and buckets."""

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import may_equal
from ..ir.types import FLOATS, INDICES, INT64, TensorType
from .segments import check_lengths, run_starts


@op("Find", infer=lambda keys, needles: TensorType(INT64, needles.dims))
def find(keys: np.ndarray, needles: np.ndarray) -> np.ndarray:
    """The last position of each needle among all the elements of `keys`, or -1."""
    keys = keys.ravel()
    if not keys.size:
        return np.full(needles.shape, -1, INT64)
    order = np.argsort(keys, kind="stable")
    positions = order[np.searchsorted(keys[order], needles, "right") - 1]
    return np.where(keys[positions] == needles, positions, -1).astype(INT64)


def _buckets_type(x: TensorType, bounds: TensorType, lengths: TensorType, *, inclusive: bool) -> TensorType:
    check_lengths(lengths)
    require(bounds.rank == 1, "bounds {0} must be a vector", bounds)
    fits = x.rank == 2 and may_equal(x.dims[1], lengths.dims[0])
    require(fits, "{0} must be a matrix with a column for each of the lengths {1}", x, lengths)
    return TensorType(INT64, x.dims)


@op("Buckets", infer=_buckets_type, dtypes=FLOATS, data_inputs=slice(2))
def buckets(x: np.ndarray, bounds: np.ndarray, lengths: np.ndarray, *, inclusive: bool = False) -> np.ndarray:
    """How many bounds lie below each element or, if `inclusive`, not above. Each column has a rising run of them."""
    y = np.empty(x.shape, INT64)
    for column, (start, length) in enumerate(zip(run_starts(lengths, len(bounds)), lengths, strict=True)):
        y[:, column] = np.searchsorted(bounds[start : start + length], x[:, column], "right" if inclusive else "left")
    return np.where(np.isnan(x), 0, y)


def _hash_type(ids: TensorType, *, seed: int, modulo: int) -> TensorType:
    require(0 < modulo <= np.iinfo(ids.dtype).max, f"modulo {modulo} must be positive and fit the ids {{0}}", ids)
    return ids.with_shape(ids.dims)


@op("HashIds", infer=_hash_type, dtypes=INDICES)
def hash_ids(ids: np.ndarray, *, seed: int, modulo: int) -> np.ndarray:
    """Caffe2's hash of each id's signed bytes, which wraps around in the ids' own type."""
    hashes = np.full(ids.shape, seed * 0xDEADBEEF % 2**64, np.uint64).astype(ids.dtype)
    for shift in range(0, 8 * ids.itemsize, 8):
        hashes = hashes * 65537 + (ids >> shift).astype(np.int8)
    return hashes % modulo
