"""Runs of rows padded to one length and back, masks over padded batches, and decoding their labels."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank, sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis, checked_count, require
from ...ir.types import FLOAT32, INT32, INT64
from ..arguments import require_argument
from ..table import Float, Index, LazyValue, Lengths, operator
from .common import (
    ANY,
    as_vector,
    calculate,
    converted,
    cut,
    expect_shape,
    filled,
    merged,
    one_per_row,
    reduced,
    reshaped,
    row_shape,
    rows_at,
    size_of,
    size_vector,
    stacked,
    true_positions,
    verified,
    with_trailing_axes,
    zero_of,
)
from .runs import entries_from, runs_in, starts_of, with_last_row


def _swapped(b: Builder, x: Value) -> Value:
    """With the first two axes exchanged."""
    require(x.type.rank >= 2, "{0} must have at least two axes", x.type)
    return b.add("Transpose", x, perm=(1, 0, *range(2, x.type.rank)))


@operator("PackSegments", outputs=2)
def pack(
    b: Builder, lengths: Lengths, x: Value, *, max_length: int = -1, pad_minf: bool = False
) -> tuple[Value, LazyValue]:
    """[run, position, ...], and which of those positions are real."""
    entries = b.add("RunGrid", lengths, size_of(b, x), width=None if max_length == -1 else max(max_length, 0))
    padding = -math.inf if pad_minf and x.type.dtype == FLOAT32 else zero_of(x.type.dtype)
    return b.add("Gather", with_last_row(b, x, padding), entries), lambda: calculate(b, "GreaterOrEqual", entries, 0)


@operator("UnpackSegments")
def unpack(b: Builder, lengths: Lengths, x: Value, *, max_length: int = -1) -> Value:
    require(x.type.rank >= 2, "{0} must have at least two axes", x.type)
    if max_length != -1:
        x = expect_shape(b, x, size_vector(b, (ANY, max_length), [ANY] * (x.type.rank - 2)), "for that max_length")
        lengths = calculate(b, "Min", lengths, max_length)
    return b.add("GatherND", x, stacked(b, *runs_in(b, one_per_row(b, lengths, x))))


@operator("PackRNNSequence")
def pack_by_step(b: Builder, x: Value, lengths: Lengths) -> Value:
    return _swapped(b, pack(b, lengths, x)[0])


@operator("UnpackRNNSequence")
def unpack_by_step(b: Builder, x: Value, lengths: Lengths) -> Value:
    return unpack(b, lengths, _swapped(b, x))


@operator("LengthsPad")
def pad_runs(b: Builder, x: Value, lengths: Lengths, *, target_length: int, padding_value: float = -1.0) -> Value:
    require_argument(target_length >= 1, "target_length must be at least 1")
    lengths = verified(
        b, lengths, calculate(b, "LessOrEqual", lengths, target_length), "a length exceeds target_length"
    )
    entries = b.add("RunGrid", lengths, size_of(b, x), width=target_length)
    return b.add("Gather", with_last_row(b, x, padding_value), as_vector(b, entries))


@operator("PadEmptySamples", outputs=math.inf)
def pad_empty_runs(b: Builder, lengths: Lengths, *features: Value, output_count: int) -> list[Value]:
    """An empty run gets one row of zeros."""
    require_argument(output_count == 1 + len(features), "there must be as many outputs as inputs")
    results = [calculate(b, "Max", lengths, 1)]
    for x in features:
        starts = calculate(b, "Where", calculate(b, "Equal", lengths, 0), -1, starts_of(b, _covering(b, lengths, x)))
        results.append(b.add("Gather", with_last_row(b, x, zero_of(x.type.dtype)), entries_from(b, starts, results[0])))
    return results


def _covering(b: Builder, lengths: Value | None, x: Value) -> Value:
    """Lengths that add up to the rows of `x`. By default those are one run."""
    if lengths is None:
        return converted(b, size_vector(b, size_of(b, x)), INT32)
    lengths = as_vector(b, lengths)
    covers = b.add("Equal", reduced(b, "ReduceSum", converted(b, lengths, INT64)), size_of(b, x))
    return verified(b, lengths, covers, f"the lengths do not add up to the rows of '{x.name}'")


@dataclass(frozen=True, kw_only=True)
class RunPadding:
    """Rows before and after each run."""

    padding_width: int = 1
    end_padding_width: int = -1

    def __post_init__(self) -> None:
        require_argument(self.padding_width >= 0, "padding_width must not be negative")

    @property
    def widths(self) -> tuple[int, int]:
        return self.padding_width, self.padding_width if self.end_padding_width < 0 else self.end_padding_width

    def inner_runs(self, b: Builder, x: Value, lengths: Value | None) -> tuple[Value, Value]:
        """The starts and lengths of what lies between the margins."""
        lengths = _covering(b, lengths, x)
        inner = calculate(b, "Sub", lengths, sum(self.widths))
        inner = verified(b, inner, calculate(b, "GreaterOrEqual", inner, 0), "a run is shorter than its padding")
        return calculate(b, "Add", starts_of(b, lengths), self.padding_width), inner


@operator("AddPadding", outputs=2)
def add_margins(
    b: Builder,
    x: Value,
    lengths: Lengths | None = None,
    first_row: Value | None = None,
    last_row: Value | None = None,
    *,
    margins: RunPadding,
) -> tuple[Value, Value]:
    inner = converted(b, _covering(b, lengths, x), INT64)
    outer = calculate(b, "Add", inner, sum(margins.widths))
    first_row = first_row or filled(b, zero_of(x.type.dtype), x.type.dtype, row_shape(b, x))
    source = b.add(
        "Concat", x, *(reshaped(b, row, [1], row_shape(b, x)) for row in (first_row, last_row or first_row)), axis=0
    )
    owners, positions = runs_in(b, outer)
    positions = calculate(b, "Sub", positions, margins.padding_width)
    entries = b.add("Add", rows_at(b, starts_of(b, inner), owners), positions)
    entries = calculate(b, "Where", b.add("Less", positions, rows_at(b, inner, owners)), entries, -1)
    entries = calculate(b, "Where", calculate(b, "Less", positions, 0), -2, entries)
    return b.add("Gather", source, entries), converted(b, outer, INT32)


@operator("RemovePadding", outputs=2)
def remove_margins(b: Builder, x: Value, lengths: Lengths | None = None, *, margins: RunPadding) -> tuple[Value, Value]:
    starts, inner = margins.inner_runs(b, x, lengths)
    return rows_at(b, x, entries_from(b, starts, inner)), inner


@operator("GatherPadding", outputs=2)
def sum_margins(
    b: Builder, x: Value, lengths: Lengths | None = None, *, margins: RunPadding, output_count: int
) -> list[Value]:
    """The sums of the rows before and of those after; with one output, of both."""
    before, after = map(checked_count, margins.widths)
    if before == after == 0:
        return [b.constant(0, INT64) for _ in range(2)]
    starts, inner = margins.inner_runs(b, x, lengths)
    sums = []
    for edges, offsets in (starts, np.arange(-before, 0)), (b.add("Add", starts, inner), np.arange(after)):
        entries = b.add("Add", with_trailing_axes(b, edges, 1), b.constant(offsets, edges.type.dtype))
        sums.append(reduced(b, "ReduceSum", rows_at(b, x, entries), 0, 1))
    return sums if output_count == 2 else [b.add("Or" if x.type.dtype == bool else "Add", *sums)]


def _steps_and_lengths(b: Builder, x: Value, lengths: Value) -> tuple[Value, Value]:
    """For `x` of [step, sequence, feature]: a column of the steps, and a row of lengths that fit into them."""
    require_rank(x, 3)
    lengths = expect_shape(b, converted(b, lengths, INT64), sizes_of(b, x, [1]), f"for the sequences of '{x.name}'")
    lengths = verified(b, lengths, b.add("LessOrEqual", lengths, size_of(b, x)), "a length exceeds the number of steps")
    return with_trailing_axes(b, count_to(b, size_of(b, x)), 1), lengths


@operator("ReversePackedSegs")
def reverse_sequences(b: Builder, x: Value, lengths: Lengths) -> Value:
    steps, lengths = _steps_and_lengths(b, x, lengths)
    sources = b.add("Where", b.add("Less", steps, lengths), b.add("Sub", calculate(b, "Sub", lengths, 1), steps), steps)
    return _swapped(b, b.add("GatherPaired", _swapped(b, x), _swapped(b, sources), axis=1))


def _full_lengths(b: Builder, x: Value) -> Value:
    require_rank(x, 3)
    return b.add("Expand", size_of(b, x), sizes_of(b, x, [1]))


@operator("CTCGreedyDecoder", outputs=2)
def decode_greedily(
    b: Builder, x: Float, lengths: Lengths | None = None, *, merge_repeated: bool = True
) -> tuple[Value, Value]:
    steps, lengths = _steps_and_lengths(b, x, lengths or _full_lengths(b, x))
    labels = converted(b, b.add("ArgMax", x, axis=2, keepdims=False), INT32)
    is_kept = b.add("And", calculate(b, "Greater", labels, 0), b.add("Less", steps, lengths))
    if merge_repeated:
        previous = b.add("Pad", labels, size_vector(b, (1, 0, -1, 0)))
        is_kept = b.add("And", is_kept, b.add("Not", b.add("Equal", labels, previous)))
    kept = rows_at(b, as_vector(b, _swapped(b, labels)), true_positions(b, _swapped(b, is_kept)))
    return reduced(b, "ReduceSum", converted(b, is_kept, INT32), 0), kept


@operator("CTCBeamSearchDecoder", outputs=3)
def decode_by_beam_search(
    b: Builder,
    x: Float,
    lengths: Lengths | None = None,
    *,
    beam_width: int = 10,
    num_candidates: int = 1,
    prune_threshold: float = 0.001,
) -> tuple[Value, ...]:
    require_argument(beam_width >= 1 and num_candidates >= 1, "beam_width and num_candidates must be at least 1")
    lengths = lengths or _full_lengths(b, x)
    return b.node(
        "BeamSearch", x, lengths, width=beam_width, candidates=num_candidates, threshold=prune_threshold
    ).outputs


_TRIANGLES = {"upper": "Greater", "lower": "Less", "upperdiag": "GreaterOrEqual", "lowerdiag": "LessOrEqual"}


@operator("SequenceMask")
def mask_sequences(
    b: Builder,
    x: Float,
    marks: Index | None = None,
    *,
    mode: Literal["sequence", "window", "upper", "lower", "upperdiag", "lowerdiag"],
    axis: int = 1,
    radius: int = 10,
    fill_val: float = -math.inf,
    batch: int | None = None,
    repeat_from_axis: int | None = None,
) -> Value:
    """The axes up to `batch` and those from `repeat_from_axis` on share the mask. `axis` parts the others in two."""
    axis = checked_axis(axis, x.type)
    first = 0 if batch is None else checked_axis(batch, x.type) + 1
    stop = x.type.rank if repeat_from_axis is None else checked_axis(repeat_from_axis, x.type)
    require_argument(first <= axis <= stop, "axis must lie after batch and before repeat_from_axis")
    blocks = merged(b, merged(b, merged(b, merged(b, x, stop), axis, stop), first, axis), 0, first)
    columns = count_to(b, size_of(b, blocks, 2))
    if mode in _TRIANGLES:
        is_masked = b.add(_TRIANGLES[mode], columns, with_trailing_axes(b, count_to(b, size_of(b, blocks, 1)), 1))
    else:
        require_argument(marks, f"the mode '{mode}' needs a second input")
        assert marks is not None
        marks = cut(b, as_vector(b, converted(b, marks, INT64)), 0, 0, size_of(b, blocks, 1))
        distances = b.add("Sub", columns, reshaped(b, marks, size_of(b, blocks, 1), [1]))
        is_past = calculate(b, "GreaterOrEqual", distances, 0)
        is_masked = is_past if mode == "sequence" else calculate(b, "Greater", b.add("Abs", distances), radius)
    return b.add(
        "Reshape", calculate(b, "Where", with_trailing_axes(b, is_masked, 1), fill_val, blocks), b.add("Shape", x)
    )
