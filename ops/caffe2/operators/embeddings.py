"""Sums over lists of rows, in their many spellings, and the tables of few bits that they read."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import require_dtype
from ...ir.types import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8
from ..arguments import require_argument
from ..table import Float, Index, Lengths, Role, Weight, operator
from .common import (
    as_matrix,
    as_vector,
    at,
    calculate,
    converted,
    count_of,
    filled,
    one_per_row,
    reduced,
    rows_at,
    size_of,
    stacked,
    true_positions,
    with_trailing_axes,
)
from .runs import masked_lengths, runs_in

_LEAST_SPAN = 1e-10

Embeddings = Annotated[Value, Role((FLOAT32, FLOAT16), is_weight=True)]
Codes = Annotated[Value, Role((UINT8,), is_weight=True)]


def _register(name: str, inputs: dict[str, Any], lower: Callable[..., Value], **attrs: Any) -> None:
    """`lower` gets the inputs by name. They are in Caffe2's order, and only a "Weighted" operator has weights."""
    kinds = {key: kind for key, kind in inputs.items() if key != "weights" or "Weighted" in name}
    reduction = next(word for word in ("LogMeanExp", "LogSumExp", "Sum", "Mean", "Max") if word in name).lower()

    @operator(name, inputs=list(kinds.values()))
    def reduce_lists(b: Builder, *values: Value, num_segments: int = -1) -> Value:
        extra = {"count": num_segments} if "Unsorted" in name else {}
        return lower(b, **dict(zip(kinds, values, strict=True)), reduction=reduction, **attrs, **extra)


def _by_lengths(
    b: Builder,
    rows: Value,
    lengths: Value,
    indices: Value | None = None,
    weights: Value | None = None,
    scales: Value | None = None,
    **attrs: Any,
) -> Value:
    return b.add("SegmentReduce", rows, lengths, indices, weights and as_vector(b, weights), scales, **attrs)


def _surviving_rows(b: Builder, indices: Value, mapping: Value) -> Value:
    """-1 for a pruned row. The mapping [0] stands for none at all."""
    if mapping.type.shape[0] not in (1, None):
        return rows_at(b, mapping, indices)
    is_short = calculate(b, "Equal", count_of(b, mapping), 1)
    is_plain = b.add("And", is_short, calculate(b, "Equal", at(b, mapping, 0), 0))
    mapped = rows_at(b, mapping, calculate(b, "Where", is_plain, 0, indices))
    return b.add("Where", is_plain, indices, converted(b, mapped, indices.type.dtype))


def _pruned(b: Builder, indices: Value, mapping: Value, **others: Any) -> Value:
    require_rank(mapping, 1)
    return _by_lengths(b, indices=_surviving_rows(b, indices, mapping), pruned=True, **others)


def _by_sorted_ids(b: Builder, rows: Value, ids: Value, reduction: str, **others: Value) -> Value:
    lengths = b.node("Group", one_per_row(b, ids, others.get("indices", rows)), demand="consecutive").outputs[0]
    if not reduction.startswith("log"):
        return _by_lengths(b, rows, lengths, reduction=reduction, **others)
    peaks = _by_lengths(b, rows, lengths, reduction="max")
    terms = b.add("Exp", b.add("Sub", rows, rows_at(b, peaks, ids)))
    return b.add("Add", b.add("Log", _by_lengths(b, terms, lengths, reduction=reduction[3:-3])), peaks)


def _by_unsorted_ids(
    b: Builder,
    rows: Value,
    ids: Value,
    count: int,
    reduction: str,
    indices: Value | None = None,
    weights: Value | None = None,
) -> Value:
    ids = one_per_row(b, ids, indices or rows)
    lengths, order, _ = b.node("Group", ids, b.constant(count, INT64) if count >= 0 else None).outputs
    weights = weights and rows_at(b, one_per_row(b, weights, ids), order)
    return _by_lengths(b, rows, lengths, rows_at(b, indices, order) if indices else order, weights, reduction=reduction)


_DENSE = {"rows": Float, "weights": Float}
_SPARSE = {"rows": Embeddings, "weights": Float, "indices": Index}
_CODED = {"rows": Codes, "weights": Float, "indices": Index, "lengths": Lengths}

for _kind in "Sum", "WeightedSum", "Mean":
    _register(f"Lengths{_kind}", _DENSE | {"lengths": Lengths}, _by_lengths)
    _register(f"SparseLengths{_kind}", _SPARSE | {"lengths": Lengths}, _by_lengths)
    for _order, _lower in ("Sorted", _by_sorted_ids), ("Unsorted", _by_unsorted_ids):
        _register(f"{_order}Segment{_kind}", _DENSE | {"ids": Index}, _lower)
        _register(f"Sparse{_order}Segment{_kind}", _SPARSE | {"ids": Index}, _lower)
    for _bits in 2, 4, 8:
        _register(f"SparseLengths{_kind}Fused{_bits}BitRowwise", _CODED, _by_lengths, bits=_bits)
        _register(f"SparseLengths{_kind}{_bits}BitRowwiseSparse", _CODED | {"mapping": Index}, _pruned, bits=_bits)
for _kind in "Sum", "WeightedSum", "Mean", "WeightedMean":
    _register(f"SparseLengths{_kind}8BitsRowwise", _CODED | {"scales": Weight}, _by_lengths)
for _kind in "Sum", "Mean", "Max", "LogSumExp", "LogMeanExp":
    _register(f"SortedSegmentRange{_kind}", _DENSE | {"ids": Index}, _by_sorted_ids)
_register("LengthsMax", _DENSE | {"lengths": Lengths}, _by_lengths)


@operator("SparseLengthsPositionalWeightedSum")
def positional_sum(b: Builder, table: Embeddings, weights: Weight, indices: Index, lengths: Lengths) -> Value:
    _, positions = runs_in(b, lengths, indices)
    return _by_lengths(b, table, lengths, indices, rows_at(b, weights, positions))


@operator("SparseLengthsSumSparseLookup", outputs=3)
def look_up_pruned(
    b: Builder, indices: Index, lengths: Lengths, mapping: Index, weights: Float | None = None, *, output_count: int
) -> list[Value]:
    """The lists without their pruned ids, and with rows of the table for the others."""
    require_argument(weights or output_count < 3, "a third output needs weights")
    rows = rows_at(b, mapping, indices)
    survives = calculate(b, "GreaterOrEqual", rows, 0)
    kept = true_positions(b, survives)
    results = [converted(b, rows_at(b, rows, kept), indices.type.dtype), masked_lengths(b, lengths, survives)]
    return [*results, rows_at(b, one_per_row(b, weights, indices), kept)] if weights else results


@operator("GatherFused8BitRowwise")
def gather_fused(b: Builder, table: Codes, indices: Index) -> Value:
    return _by_lengths(b, table, filled(b, 1, INT32, size_of(b, indices)), indices)


def _register_codec(name: str, dtype: np.dtype, bits: int) -> None:
    @operator(f"{name}ToFused{bits}BitRowwiseQuantized")
    def encode(b: Builder, x: Value) -> Value:
        require_dtype((dtype,), x.type)
        return b.add("EncodeRows", converted(b, x, FLOAT32), bits=bits)

    @operator(f"Fused{bits}BitRowwiseQuantizedTo{name}")
    def decode(b: Builder, table: Codes) -> Value:
        return converted(b, b.add("DecodeRows", table, bits=bits), dtype)


for _bits in 2, 4, 8:
    _register_codec("Float", FLOAT32, _bits)
    _register_codec("HalfFloat" if _bits == 8 else "Half", FLOAT16, _bits)


@operator("FloatToRowwiseQuantized8Bits", outputs=2)
def encode_with_scales(b: Builder, x: Float) -> tuple[Value, Value]:
    """Halves round upward here."""
    rows = as_matrix(b, x, 1)
    biases = reduced(b, "ReduceMin", rows, 1)
    spans = b.add("Sub", reduced(b, "ReduceMax", rows, 1), biases)
    scales = calculate(b, "Where", calculate(b, "Less", spans, _LEAST_SPAN), 1, calculate(b, "Div", spans, 255))
    bias, inverse = (with_trailing_axes(b, vector, x.type.rank - 1) for vector in (biases, b.add("Reciprocal", scales)))
    steps = converted(b, b.add("Mul", b.add("Sub", x, bias), inverse), FLOAT64)
    return converted(b, calculate(b, "Add", steps, 0.5), UINT8), stacked(b, scales, biases)


@operator("Rowwise8BitQuantizedToFloat")
def decode_with_scales(b: Builder, table: Codes, scales: Weight) -> Value:
    return b.add("DecodeRows", table, scales)
