"""Preparing features: buckets, calibration curves, hashes and strings."""

from typing import Literal

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import require, require_dtype
from ...ir.types import BOOL, FLOAT32, FLOAT64, INDICES, INT32, INT64, STRING
from ..arguments import Floats, Ints, require_argument
from ..table import Float, Index, Lengths, Number, operator
from .common import (
    ANY,
    as_matrix,
    as_vector,
    at,
    calculate,
    converted,
    cut,
    expect_shape,
    reshaped,
    rows_at,
    size_of,
    size_vector,
)
from .runs import runs_in, starts_of

_NOTHING = np.empty(0, INT64)


@operator("Bucketize")
def bucketize(b: Builder, x: Number, *, boundaries: Floats = ()) -> Value:
    require_argument(sorted(boundaries) == list(boundaries), "the boundaries must be sorted")
    column = reshaped(b, converted(b, x, FLOAT64 if x.type.dtype == FLOAT64 else FLOAT32), (-1, 1))
    buckets = b.add("Buckets", column, b.constant(boundaries, column.type.dtype), size_vector(b, [len(boundaries)]))
    return b.add("Reshape", converted(b, buckets, INT32), b.add("Shape", x))


@operator("BatchBucketize")
def bucketize_columns(b: Builder, x: Float, columns: Index, bounds: Float, lengths: Lengths) -> Value:
    return converted(b, b.add("Buckets", b.add("Gather", x, columns, axis=1, wrap=False), bounds, lengths), INT32)


@operator("BatchBucketOneHot")
def one_hot_of_buckets(b: Builder, x: Float, lengths: Lengths, bounds: Float) -> Value:
    """A value that equals several bounds goes to the middle one of their buckets."""
    x, lengths, bounds = as_matrix(b, x, 1), as_vector(b, lengths), as_vector(b, bounds)
    below = b.add("Buckets", x, bounds, lengths)
    not_above = b.add("Buckets", x, bounds, lengths, inclusive=True)
    buckets = calculate(b, "Div", b.add("Add", below, not_above), 2)
    columns, positions = runs_in(b, calculate(b, "Add", lengths, 1))
    return converted(b, b.add("Equal", b.add("Gather", buckets, columns, axis=1), positions), FLOAT32)


@operator("Percentile")
def percentile(b: Builder, x: Float, points: Float, lengths: Lengths) -> Value:
    """Each column is interpolated in its own run of (value, percentile) points. Below them it is 0, and above 1."""
    points = expect_shape(b, points, size_vector(b, (ANY, 2)), "to be pairs of a value and its percentile")
    values, shares, lengths = at(b, points, 0), at(b, points, 1), converted(b, as_vector(b, lengths), INT64)
    passed, starts = b.add("Buckets", x, values, lengths), starts_of(b, lengths)
    upper = b.add("Add", starts, b.add("Min", passed, calculate(b, "Sub", lengths, 1)))
    lower = b.add("Max", calculate(b, "Sub", upper, 1), starts)
    (x0, x1), (y0, y1) = ([rows_at(b, column, end) for end in (lower, upper)] for column in (values, shares))
    progress = b.add("Div", b.add("Sub", x, x0), b.add("Sub", x1, x0))
    y = b.add("Add", y0, b.add("Mul", progress, b.add("Sub", y1, y0)))
    y = calculate(b, "Where", calculate(b, "Equal", passed, 0), 0, y)
    return b.add("Where", b.add("Equal", x, x1), y1, calculate(b, "Where", b.add("Equal", passed, lengths), 1, y))


def _piecewise(b: Builder, x: Value, bounds: Value, slopes: Value, intercepts: Value) -> Value:
    """Each column of `x` has a row of the others, and is clamped to its bounds."""
    slopes, intercepts = (reshaped(b, vector, size_of(b, x, 1), [-1]) for vector in (slopes, intercepts))
    pieces = size_of(b, slopes, 1)
    bounds = reshaped(b, bounds, size_of(b, x, 1), calculate(b, "Add", pieces, 1))
    x = b.add("Min", b.add("Max", x, at(b, bounds, 0)), at(b, bounds, -1))
    lengths = b.add("Expand", calculate(b, "Sub", pieces, 1), size_vector(b, size_of(b, x, 1)))
    piece = b.add("Transpose", b.add("Buckets", x, as_vector(b, cut(b, bounds, 1, 1, -1)), lengths), perm=(1, 0))
    slope, intercept = (
        b.add("Transpose", b.add("GatherPaired", table, piece, axis=1), perm=(1, 0)) for table in (slopes, intercepts)
    )
    return b.add("Add", b.add("Mul", slope, x), intercept)


@operator("PiecewiseLinearTransform")
def piecewise_linear(
    b: Builder,
    x: Float,
    *fed: Float,
    bounds: Floats = (),
    slopes: Floats = (),
    intercepts: Floats = (),
    binary: bool = False,
) -> Value:
    """If `binary`, the last column is a probability, and one before it is its complement."""
    curve = [*fed, *(b.constant(numbers, FLOAT32) for numbers in (bounds, slopes, intercepts) if numbers)]
    require_argument(
        len(curve) == 3 and len(fed) in (0, 3), "bounds, slopes and intercepts must be all inputs or all arguments"
    )
    if not binary:
        require_rank(x, 2)
        return _piecewise(b, x, *curve)
    rows = as_matrix(b, x, 1)
    positive = _piecewise(b, cut(b, rows, 1, -1), *curve)
    both = b.add("Concat", calculate(b, "Sub", 1, positive), positive, axis=1)
    return b.add("Reshape", cut(b, both, 1, b.add("Neg", size_of(b, rows, 1))), b.add("Shape", x))


@operator("NGramFromCategorical")
def combine_categories(b: Builder, x: Float, *, col_ids: Ints, categorical_limits: Ints, vals: Ints) -> Value:
    """Each column's position among its values is one digit of the result. An unknown value counts as the first."""
    fits = len(col_ids) == len(categorical_limits) and sum(categorical_limits) == len(vals)
    require_argument(fits and min(categorical_limits, default=0) > 0, "each column needs a limit, and so many values")
    columns = b.add("Gather", as_matrix(b, x, 1), b.constant(col_ids, INT64), axis=1, wrap=False)
    halves = calculate(b, "Mul", b.add("Sign", columns), 0.5)
    categories = converted(b, b.add("Add", *(converted(b, term, FLOAT64) for term in (columns, halves))), INT64)
    number = b.constant(0, INT64)
    for column, known in reversed(list(enumerate(np.split(np.array(vals, INT64), np.cumsum(categorical_limits)[:-1])))):
        digit = calculate(b, "Max", b.add("Find", b.constant(known), at(b, categories, column)), 0)
        number = b.add("Add", calculate(b, "Mul", number, len(known)), digit)
    return number


@operator("IndexHash")
def hash_ids(b: Builder, ids: Index, *, modulo: int, seed: int = 0) -> Value:
    return b.add("HashIds", ids, seed=seed, modulo=modulo)


@operator("IsMemberOf")
def is_member(b: Builder, x: Value, *, value: np.ndarray = _NOTHING) -> Value:
    require_dtype((*INDICES, BOOL, STRING), x.type)
    require(
        not value.size or (value.dtype == STRING) == (x.type.dtype == STRING), "{0} is not of the list's kind", x.type
    )
    dtype = STRING if x.type.dtype == STRING else INT64
    return calculate(b, "GreaterOrEqual", b.add("Find", b.constant(value, dtype), converted(b, x, dtype)), 0)


@operator("StringEquals")
def equals_text(b: Builder, x: Value, *, text: bytes = b"") -> Value:
    require_dtype((STRING,), x.type)
    return calculate(b, "Equal", x, text)


@operator("StringStartsWith")
def starts_with(b: Builder, x: Value, *, prefix: bytes = b"") -> Value:
    return b.add("MatchStrings", x, text=prefix, at="start")


@operator("StringEndsWith")
def ends_with(b: Builder, x: Value, *, suffix: bytes = b"") -> Value:
    return b.add("MatchStrings", x, text=suffix, at="end")


def _register_cut(name: str, at: Literal["start", "end"]) -> None:
    @operator(name)
    def affix(b: Builder, x: Value, *, length: int = 3) -> Value:
        require_argument(length >= 0, f"length must not be negative, but it is {length}")
        return b.add("CutStrings", x, length=length, at=at)


_register_cut("StringPrefix", "start")
_register_cut("StringSuffix", "end")


@operator("StringJoin")
def join(b: Builder, x: Value, *, delimiter: bytes = b",", axis: int = 0) -> Value:
    """One string for each position along `axis`. The delimiter follows the last element too."""
    require_argument(axis in (0, 1), f"axis must be 0 or 1, not {axis}")
    require(x.type.rank in (1, 2), "{0} must be a vector or a matrix", x.type)
    return b.add("JoinRows", b.add("Transpose", as_matrix(b, x, 1), perm=(axis, 1 - axis)), terminator=delimiter)
