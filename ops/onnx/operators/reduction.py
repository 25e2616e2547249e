"""Reductions, running sums and searches along axes."""

import numpy as np

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import checked_axis
from ..table import operator
from .common import cast, flip, index, known_integers, known_number, real, scalar, size, vector


@operator("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", widens=True)
@operator("ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp", widens=True)
def reduce(
    b: Builder, x: Value, axes: Value | None = None, *, operator: str, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    chosen = (known_integers(b, axes) if axes else ()) or (() if noop_with_empty_axes else tuple(range(x.type.rank)))
    chosen = tuple(dict.fromkeys(checked_axis(axis, x.type) for axis in chosen if x.type.rank))

    def total(terms: Value, op: str = "ReduceSum") -> Value:
        return b.add(op, terms, axes=chosen, keepdims=bool(keepdims)) if chosen else terms

    match operator:
        case "ReduceL1":
            y = total(b.add("Abs", x))
        case "ReduceSumSquare":
            y = total(b.add("Mul", x, x))
        case "ReduceL2":
            y = b.add("Sqrt", total(b.add("Mul", *[real(b, x)] * 2)))
        case "ReduceLogSum":
            y = b.add("Log", total(real(b, x)))
        case "ReduceLogSumExp":
            y = _log_sum_exp(b, real(b, x), chosen)
            y = y if keepdims else b.add("Squeeze", y, axes=chosen)
        case _:
            y = total(x, operator)
    return cast(b, y, x.type.dtype)


def _log_sum_exp(b: Builder, x: Value, axes: tuple[int, ...]) -> Value:
    limit = float(np.finfo(x.type.dtype).max)
    peak = b.add("Clip", b.add("ReduceMax", x, axes=axes), low=-limit, high=limit)  # inf - inf would be NaN
    return b.add("Add", b.add("Log", b.add("ReduceSum", b.add("Exp", b.add("Sub", x, peak)), axes=axes)), peak)


@operator("CumSum", "CumProd", widens=True)
def accumulate(b: Builder, x: Value, axis: Value, *, operator: str, exclusive: int, reverse: int) -> Value:
    order = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
    reduction = "add" if operator == "CumSum" else "mul"
    return b.add("Accumulate", x, axis=int(known_number(b, axis)), reduction=reduction, **order)


@operator("ArgMax", "ArgMin")
def search(b: Builder, x: Value, *, operator: str, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
    if not select_last_index:
        return b.add(operator, x, axis=axis, keepdims=bool(keepdims))
    from_end = b.add(operator, flip(b, x, axis), axis=axis, keepdims=bool(keepdims))
    return b.add("Sub", b.fold("Sub", size(b, x, axis), index(1)), from_end)


@operator("TopK")
def top_k(b: Builder, x: Value, k: Value, *, axis: int, largest: int = 1) -> tuple[Value, ...]:
    fits = vector(b, b.add("LessOrEqual", scalar(b, k), size(b, x, axis)))
    x = b.add("Expect", x, fits, fact=f"k is larger than axis {axis} of {{0}}")
    if largest:
        return b.node("TopK", x, k, axis=axis).outputs
    mirror = "Neg" if x.type.dtype.kind == "f" else "BitwiseNot"  # reverses the order, and cannot overflow
    values, indices = b.node("TopK", b.add(mirror, x), k, axis=axis).outputs
    return b.add(mirror, values), indices
