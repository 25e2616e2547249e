"""Lists of different lengths, held as one tensor and the lengths of its runs: other ways to describe and pick them."""

import math

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import checked_count
from ...ir.types import FLOAT32, INT32, INT64
from ..arguments import Ints, require_argument
from ..table import Bool, Float, Index, Lengths, operator
from .common import (
    ANY,
    as_scalar,
    as_vector,
    at,
    calculate,
    converted,
    cut,
    expect_shape,
    filled,
    one_per_row,
    reduced,
    rows_at,
    size_of,
    size_vector,
    stacked,
    verified,
    with_rows_set,
    with_trailing_axes,
    zero_of,
)


def runs_in(b: Builder, lengths: Value, x: Value | None = None) -> tuple[Value, Value]:
    """For each entry, its run and its position in that run. The runs must cover the rows of `x`."""
    owners, positions = b.node("Runs", lengths, x and size_of(b, x)).outputs
    return owners, positions


def starts_of(b: Builder, lengths: Value) -> Value:
    require_rank(lengths, 1)
    return b.add("Accumulate", lengths, axis=0, exclusive=True)


def entries_from(b: Builder, starts: Value, lengths: Value) -> Value:
    """The indices of runs that may begin anywhere."""
    owners, positions = runs_in(b, lengths)
    return b.add("Add", rows_at(b, converted(b, starts, INT64), owners), positions)


def with_last_row(b: Builder, x: Value, element: float | bytes) -> Value:
    """`x` and a row of `element`, which is what index -1 then reads."""
    return b.add("Pad", x, size_vector(b, [0] * x.type.rank, [1], [0] * (x.type.rank - 1)), value=element)


@operator("LengthsToSegmentIds")
def lengths_to_ids(b: Builder, lengths: Lengths) -> Value:
    return converted(b, runs_in(b, lengths)[0], INT32)


@operator("LengthsRangeFill")
def positions_in_runs(b: Builder, lengths: Lengths) -> Value:
    return converted(b, runs_in(b, lengths)[1], INT32)


@operator("LengthsToOffsets")
def lengths_to_offsets(b: Builder, lengths: Lengths, *, include_last_offset: bool = False) -> Value:
    require_rank(lengths, 1)
    return starts_of(b, with_last_row(b, lengths, 0) if include_last_offset else lengths)


@operator("LengthsToRanges")
def lengths_to_ranges(b: Builder, lengths: Lengths) -> Value:
    return stacked(b, starts_of(b, lengths), lengths)


@operator("LengthsToShape")
def lengths_to_shape(b: Builder, lengths: Lengths) -> Value:
    require_rank(lengths, 1)
    first = at(b, lengths, 0)
    first = verified(b, first, b.add("Equal", lengths, first), "the lengths must all be the same")
    return converted(b, size_vector(b, size_of(b, lengths), first), INT32)


@operator("LengthsToWeights")
def lengths_to_weights(b: Builder, lengths: Lengths, *, power: float = 0.5) -> Value:
    return repeat_rows(b, calculate(b, "Pow", converted(b, lengths, FLOAT32), -power), lengths)


@operator("SegmentIdsToLengths")
def ids_to_lengths(b: Builder, ids: Index, like: Value | None = None) -> Value:
    """The ids may be a column. There are as many runs as `like` has rows."""
    ids = b.add("Squeeze", ids, axes=(0 if ids.type.shape[0] == 1 else 1,)) if ids.type.rank == 2 else ids
    return b.node("Group", ids, like and size_of(b, like), demand="sorted").outputs[0]


@operator("SegmentIdsToRanges")
def ids_to_ranges(b: Builder, ids: Index, like: Value | None = None) -> Value:
    """Empty runs after the last id begin at 0, as in Caffe2."""
    lengths = ids_to_lengths(b, ids, like)
    is_reached = calculate(b, "Greater", b.add("Accumulate", lengths, axis=0, reverse=True), 0)
    return stacked(b, calculate(b, "Where", is_reached, starts_of(b, lengths), 0), lengths)


@operator("LengthsSplit")
def split_lengths(b: Builder, lengths: Lengths, fed: Index | None = None, *, n_split: int = 0) -> Value:
    """Each run becomes so many, as even as can be, the longer ones first."""
    require_rank(lengths, 1)
    count = as_scalar(b, converted(b, fed, INT64)) if fed else b.constant(n_split, INT64)
    count = b.add("Expect", count, calculate(b, "Greater", count, 0), fact="n_split must be positive")
    ahead = b.add("Sub", calculate(b, "Sub", count, 1), count_to(b, count))
    parts = b.add("Div", b.add("Add", with_trailing_axes(b, converted(b, lengths, INT64), 1), ahead), count)
    return converted(b, as_vector(b, parts), INT32)


@operator("BooleanMaskLengths")
def masked_lengths(b: Builder, lengths: Lengths, mask: Bool) -> Value:
    zeros = filled(b, 0, lengths.type.dtype, size_of(b, lengths))
    return with_rows_set(b, zeros, runs_in(b, lengths, mask)[0], converted(b, mask, lengths.type.dtype), "add")


@operator("LengthsTile")
def repeat_rows(b: Builder, x: Value, lengths: Lengths) -> Value:
    return rows_at(b, x, runs_in(b, one_per_row(b, lengths, x))[0])


@operator("LengthsGather")
def gather_runs(b: Builder, x: Value, lengths: Lengths, indices: Index) -> Value:
    return rows_at(b, x, entries_from(b, rows_at(b, starts_of(b, lengths), indices), rows_at(b, lengths, indices)))


def _starts_and_lengths(b: Builder, x: Value, ranges: Value, count: int = ANY) -> tuple[Value, Value]:
    require_rank(x, 1)
    ranges = expect_shape(b, ranges, size_vector(b, (ANY, count, 2)), "to be each example's starts and lengths")
    return at(b, ranges, 0), at(b, ranges, 1)


@operator("GatherRanges", outputs=2)
def gather_ranges(b: Builder, x: Value, ranges: Index) -> tuple[Value, Value]:
    starts, lengths = _starts_and_lengths(b, x, ranges)
    entries = entries_from(b, as_vector(b, starts), as_vector(b, lengths))
    return rows_at(b, x, entries), converted(b, reduced(b, "ReduceSum", lengths, 1), INT32)


@operator("GatherRangesToDense", outputs=math.inf)
def gather_ranges_to_dense(
    b: Builder, x: Value, ranges: Index, keys: Index | None = None, *, lengths: Ints, output_count: int
) -> list[Value]:
    """A range of another length than its output's gives zeros. Keys put each range in their rising order."""
    require_argument(len(lengths) == output_count and min(lengths) > 0, "each output needs a positive length")
    starts, found = _starts_and_lengths(b, x, converted(b, ranges, INT64), output_count)
    source, outputs = with_last_row(b, x, zero_of(x.type.dtype)), []
    for column, length in enumerate(lengths):
        is_used = calculate(b, "Equal", cut(b, found, 1, column, column + 1), length)
        entries = b.add(
            "Add", cut(b, starts, 1, column, column + 1), b.constant(np.arange(checked_count(length)), INT64)
        )
        is_inside = b.add("Or", b.add("Not", is_used), b.add("Less", entries, size_of(b, x)))
        entries = verified(b, entries, is_inside, "a range reaches past the end of the data")
        entries = b.add("Where", is_used, entries, size_of(b, x))
        if keys:
            falling = b.add("BitwiseNot", rows_at(b, with_last_row(b, one_per_row(b, keys, x), 0), entries))
            order = b.node("TopK", falling, b.constant(length, INT64), axis=1).outputs[1]
            entries = b.add("GatherElements", entries, order, axis=1)
        outputs.append(rows_at(b, source, entries))
    return outputs


@operator("LengthsTopK", outputs=2)
def top_k_of_runs(b: Builder, x: Float, lengths: Lengths, *, k: int) -> tuple[Value, Value]:
    """Where a run has too few, the value is 0 and the position -1."""
    require_argument(k >= 1, "k must be at least 1")
    x = as_vector(b, x)
    rows = b.add("Gather", with_last_row(b, x, -math.inf), b.add("RunGrid", lengths, size_of(b, x)))
    values, positions = b.node("TopK", rows, b.constant(k, INT64), axis=1).outputs
    is_real = b.add(
        "Less", b.constant(np.arange(checked_count(k)), lengths.type.dtype), with_trailing_axes(b, lengths, 1)
    )
    return calculate(b, "Where", is_real, values, 0), calculate(b, "Where", is_real, converted(b, positions, INT32), -1)


@operator("MergeIdLists", outputs=2)
def merge_id_lists(b: Builder, first_lengths: Lengths, *rest: Index) -> tuple[Value, Value]:
    """The inputs are pairs of lengths and ids. Each example gets its distinct ids from all of them, rising."""
    require_argument(len(rest) % 2, "the inputs must be pairs of lengths and ids")
    pairs = []
    for lengths, ids in zip((first_lengths, *rest[1::2]), rest[::2], strict=True):
        owners, _ = runs_in(b, one_per_row(b, lengths, first_lengths), ids)
        pairs.append(stacked(b, converted(b, owners, ids.type.dtype), ids))
    distinct = b.node("Unique", b.add("Concat", *pairs, axis=0)).outputs[0]
    return ids_to_lengths(b, at(b, distinct, 0), first_lengths), at(b, distinct, 1)
