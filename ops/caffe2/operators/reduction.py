"""Reductions along axes, and searches for the largest elements."""

import itertools
from typing import Literal

import numpy as np

from ....proto import OperatorDef
from ....proto.arguments import find_argument, text_argument
from ...defs.reduction import lowest
from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank, sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ...ir.types import INT64
from ..arguments import Ints, require_argument
from ..table import Float, Index, LazyValue, Lengths, Number, Real, operator
from .common import (
    as_matrix,
    as_vector,
    calculate,
    converted,
    one_per_row,
    reduced,
    reshaped,
    size_of,
    size_vector,
    stacked,
    verified,
    with_trailing_axes,
)
from .elementwise import Broadcasting


def _axes(x: Value, axes: Ints) -> Ints:
    """An empty list means every axis, and repeats do not count."""
    return tuple(sorted({checked_axis(axis, x.type) for axis in axes} or range(x.type.rank)))


@operator("ReduceSum")
def reduce_sum(b: Builder, x: Number, *, axes: Ints = (), keepdims: bool = True) -> Value:
    return b.add("ReduceSum", x, axes=_axes(x, axes), keepdims=keepdims)


@operator("ReduceMean")
def reduce_mean(b: Builder, x: Float, *, axes: Ints = (), keepdims: bool = True) -> Value:
    return b.add("ReduceMean", x, axes=_axes(x, axes), keepdims=keepdims)


@operator("ReduceL1")
def reduce_l1(b: Builder, x: Float, *, axes: Ints = (), keepdims: bool = True) -> Value:
    return reduce_sum(b, b.add("Abs", x), axes=axes, keepdims=keepdims)


@operator("ReduceL2")
def reduce_l2(b: Builder, x: Float, *, axes: Ints = (), keepdims: bool = True) -> Value:
    return b.add("Sqrt", reduce_sum(b, b.add("Mul", x, x), axes=axes, keepdims=keepdims))


@operator("Moments", outputs=2)
def moments(b: Builder, x: Real, *, axes: Ints = (), keepdims: bool = True) -> tuple[Value, Value]:
    """The mean and the variance."""
    centred = b.add("Sub", x, reduce_mean(b, x, axes=axes))
    squares = b.add("Mul", centred, centred)
    return reduce_mean(b, x, axes=axes, keepdims=keepdims), reduce_mean(b, squares, axes=axes, keepdims=keepdims)


@operator("SumElements", "SumElementsInt")
def sum_elements(b: Builder, x: Number, *, average: bool = False) -> Value:
    return reduced(b, "ReduceMean" if average and x.type.dtype.kind == "f" else "ReduceSum", x)


@operator("SumSqrElements")
def sum_squares(b: Builder, x: Real, *, average: bool = False) -> Value:
    return sum_elements(b, b.add("Mul", x, x), average=average)


@operator("LpNorm")
def lp_norm(b: Builder, x: Float, *, p: int = 2, average: bool = False) -> Value:
    """Without the root."""
    require_argument(p in (1, 2), f"p must be 1 or 2, not {p}")
    return as_vector(b, sum_elements(b, b.add("Abs", x) if p == 1 else b.add("Mul", x, x), average=average))


@operator("ReduceTailSum")
def reduce_tail_sum(b: Builder, x: Float) -> Value:
    return reduced(b, "ReduceSum", as_matrix(b, x, 1), 1)


@operator("SumReduceLike")
def sum_reduce_like(b: Builder, x: Real, like: Value, *, broadcasting: Broadcasting) -> Value:
    """The sums over the axes along which `like` would be broadcast."""
    spread = broadcasting.aligned(b, like, x.type.rank)
    missing = x.type.rank - spread.type.rank
    ones = [missing + axis for axis in range(spread.type.rank) if b.size(spread, axis) == 1]
    return b.add("Reshape", b.add("ReduceSum", x, axes=(*range(missing), *ones)), b.add("Shape", like))


def _reduce_ends(b: Builder, kind: str, x: Value, lengths: Value | None, axes: Ints) -> Value:
    if lengths is None:
        return b.add(f"Reduce{kind}", x, axes=axes, keepdims=False)
    require_argument(len(axes) == 1, "with lengths, num_reduce_dim must be 1")
    [axis], last = axes, x.type.rank - 1
    rows = b.add("Transpose", x, perm=(*(other for other in range(last + 1) if other != axis), axis))
    lengths = reshaped(b, converted(b, lengths, INT64), sizes_of(b, rows, range(last)))
    fits = b.add("LessOrEqual", lengths, size_of(b, rows, last))
    lengths = verified(b, lengths, fits, "a length exceeds the axis that is reduced")
    taken = calculate(b, "Max", lengths, 1)  # Caffe2 always takes the first element
    is_taken = b.add("Less", count_to(b, size_of(b, rows, last)), with_trailing_axes(b, taken, 1))
    if kind == "Max":
        return reduced(b, "ReduceMax", calculate(b, "Where", is_taken, rows, lowest(x.type.dtype)), last)
    sums = reduced(b, "ReduceSum", calculate(b, "Where", is_taken, rows, 0), last)
    return sums if kind == "Sum" else b.add("Div", sums, converted(b, lengths, x.type.dtype))


def _register_ends(end: str, kind: str) -> None:
    @operator(f"Reduce{end}{kind}")
    def reduce_end(b: Builder, x: Number, lengths: Lengths | None = None, *, num_reduce_dim: int = 1) -> Value:
        """Each result may have a length of its own, up to which it reduces."""
        require(0 <= num_reduce_dim <= x.type.rank, f"{{0}} does not have {num_reduce_dim} axes to reduce", x.type)
        first = 0 if end == "Front" else x.type.rank - num_reduce_dim
        return _reduce_ends(b, kind, x, lengths, tuple(range(first, first + num_reduce_dim)))


for _end, _kind in itertools.product(("Front", "Back"), ("Max", "Mean", "Sum")):
    _register_ends(_end, _kind)


@operator("RowwiseMax")
def rowwise_max(b: Builder, x: Float) -> Value:
    require_rank(x, 3)
    return reduced(b, "ReduceMax", x, 2)


@operator("ColwiseMax")
def colwise_max(b: Builder, x: Float) -> Value:
    require_rank(x, 3)
    return reduced(b, "ReduceMax", x, 1)


def _extreme(b: Builder, op: str, x: Value, axes: Ints, keepdims: bool, of_nothing: float) -> Value:
    """Where our reduction of no elements gives an infinity, Caffe2's gives the nearest finite number."""
    y = b.add(f"Reduce{op}", x, axes=axes, keepdims=keepdims)
    dtype = x.type.dtype
    if dtype.kind != "f" or all(x.type.shape[axis] for axis in axes):
        return y
    shortest = b.add("ReduceMin", sizes_of(b, x, axes), axes=(0,), keepdims=False)
    infinity = np.array(of_nothing, dtype)
    is_empty = b.add("Equal", shortest, b.constant(0, INT64))
    return b.add(op, y, b.add("Where", is_empty, b.constant(np.nan_to_num(infinity)), b.constant(infinity)))


@operator("ReduceMax")
def reduce_max(b: Builder, x: Number, *, axes: Ints = (), keepdims: bool = True) -> Value:
    return _extreme(b, "Max", x, _axes(x, axes), keepdims, of_nothing=-np.inf)


@operator("ReduceMin")
def reduce_min(b: Builder, x: Number, *, axes: Ints = (), keepdims: bool = True) -> Value:
    return _extreme(b, "Min", x, _axes(x, axes), keepdims, of_nothing=np.inf)


@operator("ArgMax")
def arg_max(b: Builder, x: Number, *, axis: int = -1, keepdims: bool = True) -> Value:
    return b.add("ArgMax", x, axis=checked_axis(axis, x.type), keepdims=keepdims)


@operator("ArgMin")
def arg_min(b: Builder, x: Number, *, axis: int = -1, keepdims: bool = True) -> Value:
    return b.add("ArgMin", x, axis=checked_axis(axis, x.type), keepdims=keepdims)


def _other_function(definition: OperatorDef) -> str | None:
    name = text_argument(definition, "operator")
    is_known = name in ("max", "min") and find_argument(definition, "dim").HasField("i")
    return None if is_known else f"with the PyTorch function '{name}'"


@operator("ATen", outputs=2, refusal=_other_function)
def extreme_with_index(
    b: Builder, x: Number, *, operator: Literal["max", "min"], dim: int, keepdim: bool = False
) -> tuple[Value, Value]:
    kind, axis = operator.title(), checked_axis(dim, x.type)
    extremes = b.add(f"Reduce{kind}", x, axes=(axis,), keepdims=keepdim)
    return extremes, b.add(f"Arg{kind}", x, axis=axis, keepdims=keepdim)


@operator("TopK", outputs=3)
def top_k(
    b: Builder, x: Float, fed_k: Index | None = None, *, k: int = 0, axis: int = -1
) -> tuple[Value, Value, LazyValue]:
    """The values, their positions along the axis, and their positions in the flattened input."""
    require_argument(fed_k or k >= 1, "k must be at least 1, as an argument or as a second input")
    axis = checked_axis(axis, x.type)
    count = as_vector(b, fed_k) if fed_k and k < 1 else size_vector(b, [k])  # the argument wins
    values, indices = b.node("TopK", x, count, axis=axis).outputs
    return values, indices, lambda: b.add("FlatIndices", indices, b.add("Shape", x), axis=axis)


@operator("FlexibleTopK", outputs=2)
def flexible_top_k(b: Builder, x: Float, ks: Index) -> tuple[Value, Value]:
    """Each row along the last axis has its own k. The results are joined into vectors."""
    rows = as_matrix(b, x, checked_axis(-1, x.type))
    ks = one_per_row(b, converted(b, ks, INT64), rows)
    fits = b.add("And", calculate(b, "Greater", ks, 0), b.add("LessOrEqual", ks, size_of(b, rows, 1)))
    places = stacked(b, *b.node("Runs", verified(b, ks, fits, "each k must be from 1 to the length of a row")).outputs)
    values, indices = b.node("TopK", rows, size_of(b, rows, 1), axis=1).outputs
    return b.add("GatherND", values, places), b.add("GatherND", indices, places)
