"""Forms of the ops on runs of rows, embedding tables and sparse features, out of running sums and scatters."""

import numpy as np

from ...defs.tables import fused_dtype
from ...ir.graph import Value
from ...ir.types import FLOAT32, FLOAT64, INT32, INT64
from .writer import Wire, Writer, form

FIRST_AXIS = np.int64(0)


def _tally(w: Writer, ids: Wire, count: Wire) -> Wire:
    ones = w.full(w.op("Shape", ids), 1, INT64)
    return w.op("ScatterElements", w.full(count, 0, INT64), ids, ones, reduction="add")


def _owners(w: Writer, lengths: Wire) -> Wire:
    """Each entry's run, which is the number of runs that have ended before it."""
    ended = _tally(w, w.op("CumSum", lengths, FIRST_AXIS), w.op("Add", w.op("ReduceSum", lengths), 1))
    return w.op("Slice", w.op("CumSum", ended, FIRST_AXIS), [0], [-1])


def _starts(w: Writer, lengths: Wire) -> Wire:
    return w.op("CumSum", lengths, FIRST_AXIS, exclusive=1)


def _largest(w: Writer, x: Wire, least: int) -> Wire:
    return w.op("ReduceMax", w.op("Concat", x, [least], axis=0))


@form("Runs")
def runs(w: Writer, lengths: Value, entries: Value | None = None) -> list[Wire]:
    counts = w.vector(lengths)
    owners = _owners(w, counts)
    return [owners, w.op("Sub", w.count_to(w.op("Size", owners)), w.op("Gather", _starts(w, counts), owners))]


@form("RunGrid")
def run_grid(w: Writer, lengths: Value, entries: Value, *, width: int | None) -> Wire:
    counts = w.vector(lengths)
    positions = w.count_to(_largest(w, counts, 0)) if width is None else np.arange(width, dtype=INT64)
    is_inside = w.op("Less", positions, w.unsqueeze(counts, [1]))
    return w.op("Where", is_inside, w.op("Add", w.unsqueeze(_starts(w, counts), [1]), positions), -1)


@form("Group")
def group(w: Writer, ids: Value, count: Value | None = None, *, demand: str) -> list[Wire]:
    keys = w.vector(ids)
    lengths = _tally(w, keys, w.vector(count) if count else w.op("Add", _largest(w, keys, -1), 1))
    order = w.multiple("TopK", 2, keys, w.op("Shape", keys), largest=0)[1]  # ONNX keeps equal ones in order
    return [w.cast(lengths, INT32), order, w.op("ScatterElements", order, order, w.count_to(w.op("Size", keys)))]


def _bits(w: Writer, words: Wire, start: int | np.ndarray, count: int) -> Wire:
    return w.op("Mod", w.op("Div", words, 2**start), 2**count)


def _float_at(w: Writer, rows: Wire, start: int, dtype: np.dtype) -> Wire:
    """The float whose bytes begin at `start` in each row. ONNX cannot reinterpret bytes, so it is worked out."""
    info, width = np.finfo(dtype), dtype.itemsize
    stored = w.cast(w.op("Gather", rows, np.arange(start, start + width, dtype=INT64), axis=-1), INT64)
    word = w.op("MatMul", stored, 256 ** np.arange(width, dtype=INT64)[:, None])
    fields = (0, info.nmant), (info.nmant, info.nexp), (info.bits - 1, 1)
    fraction, exponent, sign = (w.cast(_bits(w, word, *field), FLOAT64) for field in fields)
    digits = w.op("Add", fraction, w.op("Mul", w.op("Min", exponent, 1), 2**info.nmant))
    unit = w.op("Pow", 2, w.op("Add", w.op("Max", exponent, 1), info.minexp - 1 - info.nmant))
    return w.cast(w.op("Mul", w.op("Mul", digits, unit), w.op("Sub", 1, w.op("Mul", sign, 2))), FLOAT32)


def _decoded(w: Writer, rows: Wire, scales: Wire | None, rank: int, bits: int) -> Wire:
    if scales is not None:
        codes = rows
        scale, bias = (w.unsqueeze(w.op("Gather", scales, np.int64(i), axis=1), range(1, rank)) for i in (0, 1))
    else:
        dtype = fused_dtype(bits)
        scale, bias = (_float_at(w, rows, -count * dtype.itemsize, dtype) for count in (2, 1))
        codes = w.op("Slice", rows, [0], [-2 * dtype.itemsize], [-1])
        if bits < 8:
            parts = _bits(w, w.unsqueeze(w.cast(codes, INT64), [-1]), np.arange(0, 8, bits, dtype=INT64), bits)
            codes = w.reshape(parts, w.op("Shape", codes, end=-1), w.op("Mul", w.size(codes, -1), 8 // bits))
    return w.op("Add", w.op("Mul", w.cast(codes, FLOAT32), scale), bias)


@form("DecodeRows")
def decode_rows(w: Writer, table: Value, scales: Value | None = None, *, bits: int) -> Wire:
    return _decoded(w, table, scales, table.type.rank, bits)


@form("SegmentReduce")
def segment_reduce(
    w: Writer,
    rows: Value,
    lengths: Value,
    indices: Value | None = None,
    weights: Value | None = None,
    scales: Value | None = None,
    *,
    reduction: str,
    bits: int,
    pruned: bool,
) -> Wire:
    dtype, trailing = w.node.output.type.dtype, range(1, rows.type.rank)

    def picked(table: Value) -> Wire:
        return w.op("Gather", table, indices) if indices else table

    terms = picked(rows)
    if rows.type.dtype == np.uint8:
        terms = _decoded(w, terms, picked(scales) if scales else None, rows.type.rank, bits)
    terms = w.cast(terms, dtype)
    if pruned and indices:
        terms = w.op("Where", w.unsqueeze(w.op("Less", indices, 0), trailing), 0, terms)
    if weights:
        terms = w.op("Mul", terms, w.unsqueeze(weights, trailing))
    counts, is_max = w.vector(lengths), reduction == "max"
    shape = w.op("Concat", w.op("Shape", counts), w.op("Shape", terms, start=1), axis=0)
    places = w.op("Expand", w.unsqueeze(_owners(w, counts), trailing), w.op("Shape", terms))
    empty = w.full(shape, -np.inf if is_max else 0, dtype)
    y = w.op("ScatterElements", empty, places, terms, reduction="max" if is_max else "add")
    if reduction == "sum":
        return y
    column = w.unsqueeze(w.cast(counts, dtype), trailing)
    return w.op("Where", w.op("Equal", column, 0), 0, y) if is_max else w.op("Div", y, w.op("Max", column, 1))


@form("Find")
def find(w: Writer, keys: Value, needles: Value) -> Wire:
    if keys.type.dtype == object:
        w.needs_opset(19)
    matches = w.op("Equal", w.unsqueeze(needles, [-1]), w.op("Reshape", keys, [-1]))
    positions = w.op("Where", matches, w.count_to(w.op("Size", keys)), -1)
    none = w.full(w.op("Concat", w.op("Shape", needles), [1], axis=0), -1, INT64)
    return w.op("ReduceMax", w.op("Concat", positions, none, axis=-1), [needles.type.rank], keepdims=0)


@form("Buckets")
def buckets(w: Writer, x: Value, bounds: Value, lengths: Value, *, inclusive: bool) -> Wire:
    columns = _owners(w, w.vector(lengths))
    passed = w.op("GreaterOrEqual" if inclusive else "Greater", w.op("Gather", x, columns, axis=1), bounds)
    places, zeros = w.op("Expand", columns, w.op("Shape", passed)), w.full(w.op("Shape", x), 0, INT64)
    return w.op("ScatterElements", zeros, places, w.cast(passed, INT64), axis=1, reduction="add")
