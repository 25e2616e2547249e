"""Ops on runs of rows, which is how recommendation models hold lists of different lengths."""

from typing import Literal

import numpy as np

from ..ir.schema import elements, op, require, require_dtype, require_room
from ..ir.sizes import Dim, may_equal
from ..ir.types import FLOAT32, FLOATS, INDICES, INT32, INT64, UINT8, TensorType
from .indexing import check_indices, gather
from .tables import decode_rows, decoded_type

MAX_ENTRIES = 2**31
"""More entries or segments than int32 can count come from damaged data, and would exhaust the memory."""


def check_lengths(lengths: TensorType) -> None:
    require_dtype((INT32, INT64), lengths)
    require(lengths.rank == 1, "lengths {0} must be a vector", lengths)


def run_starts(lengths: np.ndarray, entries: int | None) -> np.ndarray:
    """Where each run begins. Together they must cover the `entries`, if that is given."""
    require(np.all(lengths >= 0), "lengths must not be negative")
    covered = lengths.sum(dtype=np.float64)
    require(entries in (None, covered), f"the lengths add up to {covered:.0f}, but there are {entries} entries")
    require(covered < MAX_ENTRIES, f"the lengths add up to {covered:.0f}, which is too many")
    return np.cumsum(lengths, dtype=INT64) - lengths


def _segment_reduce_type(
    rows: TensorType,
    lengths: TensorType,
    indices: TensorType | None = None,
    weights: TensorType | None = None,
    scales: TensorType | None = None,
    *,
    bits: int,
    **_: object,
) -> TensorType:
    require(rows.rank >= 1, "{0} must have at least one axis", rows)
    check_lengths(lengths)
    y = TensorType(np.promote_types(rows.dtype, FLOAT32), rows.dims)
    if rows.dtype == np.uint8:
        require(scales is not None or rows.rank == 2, "table {0} must be a matrix", rows)
        y = decoded_type(rows, scales, bits=bits)
    if indices is not None:
        require_dtype(INDICES, indices)
        require(indices.rank == 1, "indices {0} must be a vector", indices)
    if weights is not None:
        require_dtype((y.dtype,), weights)
        counted = rows if indices is None else indices
        fits = weights.rank == 1 and may_equal(weights.dims[0], counted.dims[0])
        require(fits, "weights {0} must have one value for each entry of {1}", weights, counted)
    return y.with_shape((lengths.dims[0], *y.dims[1:]))


@op("SegmentReduce", infer=_segment_reduce_type, dtypes=(*FLOATS, UINT8), data_inputs=slice(1))
def segment_reduce(
    rows: np.ndarray,
    lengths: np.ndarray,
    indices: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    *,
    reduction: Literal["sum", "mean", "max"] = "sum",
    bits: int = 8,
    pruned: bool = False,
) -> np.ndarray:
    """Reduce runs of `lengths` rows, which are picked by `indices` and scaled by `weights`. An empty run gives 0.

    Rows of float16, or of bytes as `tables` describes them, give float32. If `pruned`, index -1 is a row of zeros.
    """
    entries = len(rows if indices is None else indices)
    starts, present = run_starts(lengths, entries), np.ones(entries, bool)
    if indices is not None:
        present = indices != -1 if pruned else present
        rows = gather(rows, indices[present], wrap=False)
        scales = None if scales is None else scales[indices[present]]
    rows = decode_rows(rows, scales, bits=bits) if rows.dtype == np.uint8 else rows
    terms = np.zeros((entries, *rows.shape[1:]), np.promote_types(rows.dtype, FLOAT32))
    terms[present] = rows
    column = (-1, *[1] * (rows.ndim - 1))
    if weights is not None:
        terms *= weights.reshape(column)
    result = np.zeros((len(lengths), *rows.shape[1:]), terms.dtype)
    combine = np.maximum if reduction == "max" else np.add
    result[lengths > 0] = combine.reduceat(terms, starts[lengths > 0])
    return result / np.maximum(lengths, 1).astype(terms.dtype).reshape(column) if reduction == "mean" else result


def _count(count: TensorType | None) -> "Dim | None":
    """An optional input that holds one size."""
    return None if count is None else elements(count)[0]


def _runs_type(lengths: TensorType, entries: TensorType | None = None) -> list[TensorType]:
    check_lengths(lengths)
    return [TensorType(INT64, (_count(entries),)) for _ in range(2)]


@op("Runs", infer=_runs_type, data_inputs=slice(1), shape_inputs=(1,))
def runs(lengths: np.ndarray, entries: np.ndarray | None = None) -> list[np.ndarray]:
    """For each entry, its run and its position in that run."""
    starts = run_starts(lengths, None if entries is None else entries.item())
    require_room(TensorType(INT64, (sum(lengths.tolist()),)))
    owners = np.repeat(np.arange(len(lengths), dtype=INT64), lengths)
    return [owners, np.arange(len(owners)) - starts[owners]]


def _run_grid_type(lengths: TensorType, entries: TensorType, *, width: int | None) -> TensorType:
    check_lengths(lengths)
    return TensorType(INT64, (lengths.dims[0], width))


@op("RunGrid", infer=_run_grid_type, data_inputs=slice(1))
def run_grid(lengths: np.ndarray, entries: np.ndarray, *, width: int | None = None) -> np.ndarray:
    """A row for each run, with the indices of its entries and then -1. It is cut at `width`, or fits the longest."""
    starts = run_starts(lengths, entries.item())
    width = int(lengths.max(initial=0)) if width is None else width
    require_room(TensorType(INT64, (len(lengths), width)))
    positions = np.arange(width, dtype=INT64)
    return np.where(positions < lengths[:, None], starts[:, None] + positions, -1)


def _group_type(ids: TensorType, count: TensorType | None = None, *, demand: str) -> list[TensorType]:
    require(ids.rank == 1, "ids {0} must be a vector", ids)
    return [TensorType(INT32, (_count(count),)), TensorType(INT64, ids.dims), TensorType(INT64, ids.dims)]


@op("Group", infer=_group_type, dtypes=INDICES, data_inputs=slice(1), shape_inputs=(1,))
def group(
    ids: np.ndarray,
    count: np.ndarray | None = None,
    *,
    demand: Literal["nothing", "sorted", "consecutive"] = "nothing",
) -> list[np.ndarray]:
    """Make runs of equal ids: their lengths, the entries in the order of the runs, and each entry's place in that.

    There are `count` runs, or as many as the ids need.
    """
    size = min(int(ids.max(initial=-1)) + 1, MAX_ENTRIES - 1) if count is None else count.item()
    require_room(TensorType(INT32, (size,)))
    check_indices(ids, size, wrap=False)
    steps = np.diff(ids, prepend=-1)
    require(demand == "nothing" or np.all(steps >= 0), "the segment ids must be sorted")
    require(demand != "consecutive" or np.all(steps <= 1), "the segment ids must begin at 0 and have no gaps")
    order = np.argsort(ids, kind="stable").astype(INT64)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return [np.bincount(ids, minlength=size).astype(INT32), order, places]
