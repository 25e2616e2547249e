"""Slice, whose axes and steps may be known only at run time."""

from ...ir.builder import Builder
from ...ir.fragments import END, require_rank
from ...ir.graph import Value
from ...ir.schema import checked_axes, require_dtype
from ...ir.types import INDICES, INT64
from ..table import operator
from .common import cast, index, known_if_possible, size, with_sizes

_FAR = 2**58
"""Beyond any axis, yet safe to add a size to."""


@operator("Slice")
def slice_(
    b: Builder, x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    require_rank(starts, 1)
    for operand in filter(None, (starts, ends, axes, steps)):
        require_dtype(INDICES, operand.type)
    known_axes, strides = (operand and _integers(b, operand) for operand in (axes, steps))
    if axes is None and starts.type.is_sized:
        known_axes = tuple(range(starts.type.size))
    if strides is not None and set(strides) <= {1}:
        steps = strides = None
    if known_axes is None:  # all of them are cut, and those that are not named lose nothing
        named = axes or b.add("Range", index(0), size(b, starts, 0), index(1))
        known_axes, strides = tuple(range(x.type.rank)), None

        def spread(numbers: Value, default: int) -> Value:
            return b.add("ScatterElements", index([default] * x.type.rank), named, cast(b, numbers, INT64), axis=0)

        starts, ends, steps = spread(starts, 0), spread(ends, END), steps and spread(steps, 1)
    if steps is None or strides is not None:
        return b.add("Slice", x, starts, ends, axes=known_axes, steps=strides or (1,) * len(known_axes))
    vectors = [with_sizes(b, cast(b, operand, INT64), (len(known_axes),)) for operand in (starts, ends, steps)]
    for at, axis in enumerate(checked_axes(known_axes, x.type)):
        start, end, step = (_clamped(b, b.add("Gather", v, index(at)), index(-_FAR), index(_FAR)) for v in vectors)
        x = b.add("Gather", x, _positions(b, size(b, x, axis), start, end, step), axis=axis)
    return x


def _integers(b: Builder, x: Value) -> tuple[int, ...] | None:
    array = known_if_possible(b, x)
    return None if array is None else tuple(array.ravel().tolist())


def _clamped(b: Builder, number: Value, low: Value, high: Value) -> Value:
    return b.add("Min", b.add("Max", number, low), high)


def _positions(b: Builder, length: Value, start: Value, end: Value, step: Value) -> Value:
    low = b.add("Where", b.add("Less", step, index(0)), index(-1), index(0))
    high = b.add("Add", length, low)
    start, end = (b.add("Where", b.add("Less", at, index(0)), b.add("Add", at, length), at) for at in (start, end))
    return b.add("Range", _clamped(b, start, index(0), high), _clamped(b, end, low, high), step)
