"""Reading a mask's formula: where it compares the keys' positions with limits, and what it is on either side of those.

All values here broadcast against [batch, head, query, key].
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...ops.ir.graph import Node, Value
from ...ops.ir.sizes import Dim, lower_bound
from ...ops.ir.types import BOOL, INT64
from ..rewriting.view import View
from .broadcasting import broadcasts_freely
from .noops import VIEWS

MAX_DEPTH = 32
FAR = 2**40
"""Beyond any key, and far from overflowing."""

_COMPARISONS = {"Less": (1, 0), "LessOrEqual": (1, 1), "Greater": (-1, 0), "GreaterOrEqual": (-1, 1)}
"""Each as sign * (a - b) < margin."""

_LOGIC = ("Where", "Cast", "Not", "And", "Or", "Equal", "Add", "Sub", "Mul", "Min", "Max")
_MAX_SCANNED = 1 << 16


class Line(NamedTuple):
    """start + slope * query, for so many `queries`."""

    start: Dim
    slope: int = 0
    queries: Dim = 1

    def is_at_most(self, other: "Line") -> bool:
        fits = self.slope <= other.slope and (self.queries == other.queries or not self.slope)
        return fits and lower_bound(other.start - self.start) >= 0


class KeyLimit(NamedTuple):
    """A comparison that equals `is_below` just where key < offset + the sum of the signed terms."""

    is_below: bool
    offset: int
    terms: tuple[tuple[int, Value], ...]
    line: Line | None
    """The same sum, if it follows from sizes alone."""
    keys: Value
    """The range of the keys' positions."""
    ends: tuple[Value, ...]
    """Where those are cut off on their way to the mask."""


class Interval(NamedTuple):
    """No element is NaN, or lies outside."""

    low: float
    high: float

    @property
    def only(self) -> float | None:
        return self.low if self.low == self.high else None


def varies_by_key(x: Value) -> bool:
    return x.type.dims[-1:] not in ((), (1,))


def _trimmed(x: Value) -> tuple[Dim, ...]:
    dims = x.type.dims
    return dims[next((axis for axis, size in enumerate(dims) if size != 1), len(dims)) :]


def only_broadcasts(node: Node) -> bool:
    """Whether the result does no more in a mask than its first operand would."""
    if node.op not in (*VIEWS, "Expand", "Slice") or node.operands[0].type.rank > 4:
        return False
    x, y = node.operands[0], node.output
    if node.op == "Expand":
        return not varies_by_key(x) or x.type.dims[-1] == y.type.dims[-1]
    is_whole = node.op == "Slice" and min(node.attrs["steps"], default=1) > 0
    return (node.op in VIEWS or is_whole) and _trimmed(x) == _trimmed(y)


def takes_first_keys(node: Node) -> bool:
    if node.op != "Slice" or tuple(node.attrs["steps"]) != (1,) or node.operands[1].type.content != (0,):
        return False
    (end,) = node.operands[2].type.elements or (None,)
    return node.attrs["axes"][0] in (-1, node.output.type.rank - 1) and end is not None and lower_bound(end) >= 0


def adds_head_axis(node: Node) -> bool:
    return node.op == "Unsqueeze" and node.output.type.rank == 4 and tuple(node.attrs["axes"]) in ((1,), (-3,))


def is_logic(node: Node) -> bool:
    """Whether it works element by element, on operands that are sure to have the same keys."""
    if node.op not in _LOGIC or not broadcasts_freely(node):
        return False
    return all(x.type.dims[-1] == node.output.type.dims[-1] for x in node.operands if varies_by_key(x))


def limits_in(view: View, mask: Value) -> dict[Value, KeyLimit]:
    """By their results, the comparisons of keys that go into `mask`."""
    found: dict[Value, KeyLimit] = {}
    seen: set[Value] = set()

    def visit(x: Value, ends: tuple[Value, ...], depth: int) -> None:
        node = view.producer(x)
        if node is None or x in seen or not depth:
            return
        seen.add(x)
        if node.op in _COMPARISONS and (limit := _limit(view, node, ends)):
            found[x] = limit
        elif is_logic(node):
            for operand in node.operands:
                visit(operand, ends, depth - 1)
        elif only_broadcasts(node) or adds_head_axis(node):
            visit(node.operands[0], ends, depth - 1)
        elif takes_first_keys(node):
            visit(node.operands[0], (*ends, node.operands[2]), depth - 1)

    visit(mask, (), MAX_DEPTH)
    return found


def _limit(view: View, comparison: Node, ends: tuple[Value, ...]) -> KeyLimit | None:
    sign, margin = _COMPARISONS[comparison.op]
    if comparison.operands[0].type.dtype != INT64 or comparison.output.type.shape[-3:-2] not in ((), (1,)):
        return None
    terms = _terms(view, comparison.operands[0], sign) + _terms(view, comparison.operands[1], -sign)
    keyed = [(factor, x) for factor, x in terms if varies_by_key(x)]
    counting = view.producer(keyed[0][1]) if len(keyed) == 1 else None
    if counting is None or not _counts(counting):
        return None
    slope = keyed[0][0]
    terms = [term for term in terms if not varies_by_key(term[1])] + [(slope, counting.operands[0])]
    # key + rest < margin, or else -key + rest < margin, which is false just where key < rest - margin + 1.
    signed = tuple((-slope * factor, x) for factor, x in terms if x.type.content != (0,))
    offset = margin if slope > 0 else 1 - margin
    line = _sum_of_lines(view, offset, signed)
    if line is None and len(signed) > 1:  # the sum might wrap round
        return None
    return KeyLimit(slope > 0, offset, signed, line, counting.output, ends)


def _counts(node: Node) -> bool:
    return node.op == "Range" and node.operands[2].type.content == (1,)


def _terms(view: View, x: Value, sign: int, depth: int = 8) -> list[tuple[int, Value]]:
    """A sum, taken apart as far as it varies by key."""
    node = view.producer(x)
    if node and depth and varies_by_key(x):
        if only_broadcasts(node):
            return _terms(view, node.operands[0], sign, depth - 1)
        if node.op in ("Add", "Sub") and is_logic(node):
            a, b = node.operands
            return _terms(view, a, sign, depth - 1) + _terms(view, b, sign if node.op == "Add" else -sign, depth - 1)
    return [(sign, x)]


def _sum_of_lines(view: View, offset: int, terms: tuple[tuple[int, Value], ...], depth: int = 8) -> Line | None:
    total = Line(offset)
    for sign, x in terms:
        line = line_of(view, x, depth) if _trimmed(x)[1:] in ((), (1,)) else None
        if line is None or (total.queries != 1 and line.queries not in (1, total.queries)):
            return None
        count = total.queries if line.queries == 1 else line.queries
        total = Line(total.start + sign * line.start, total.slope + sign * line.slope, count)
    return total


def line_of(view: View, x: Value, depth: int = 8) -> Line | None:
    """For a value with at most one axis that is longer than 1."""
    if not _trimmed(x) and (x.is_constant or x.type.elements):
        start = x.type.elements[0] if x.type.elements else x.array.item()
        return None if start is None or (isinstance(start, int) and abs(start) > FAR) else Line(start)
    node, long = view.producer(x), [size for size in x.type.dims if size != 1]
    if node is None or not depth or len(long) > 1:
        return None
    if _counts(node):
        first = line_of(view, node.operands[0], 0)
        return first and Line(first.start, 1, x.type.dims[0])
    is_same_list = node.op in VIEWS or only_broadcasts(node)
    if is_same_list and long == [size for size in node.operands[0].type.dims if size != 1]:
        return line_of(view, node.operands[0], depth - 1)
    if node.op in ("Add", "Sub"):
        a, b = node.operands
        return _sum_of_lines(view, 0, ((1, a), (1 if node.op == "Add" else -1, b)), depth - 1)
    return None


class Intervals:
    """What values can be, among those keys and queries for which some comparisons come out as `given`."""

    def __init__(self, view: View, given: Mapping[Value, bool]) -> None:
        self._view = view
        self._known: dict[Value, Interval | None] = {
            x: Interval(float(truth), float(truth)) for x, truth in given.items()
        }
        self._anywhere = Intervals(view, {}) if given else self

    def of(self, x: Value, depth: int = MAX_DEPTH) -> Interval | None:
        if x not in self._known:
            self._known[x] = self._found(x, depth) or _of_dtype(x.type.dtype)
        return self._known[x]

    def _found(self, x: Value, depth: int) -> Interval | None:
        if x.is_constant:
            is_scanned = x.type.dtype.kind in "bif" and 0 < x.type.size <= _MAX_SCANNED
            return _around([float(x.array.min()), float(x.array.max())], x.type.dtype) if is_scanned else None
        node = self._view.producer(x)
        if node is None or not depth:
            return None
        if is_logic(node):
            return _computed(node, [self.of(operand, depth - 1) for operand in node.operands])
        if only_broadcasts(node) or takes_first_keys(node) or adds_head_axis(node):
            return self.of(node.operands[0], depth - 1)
        if node.op in (*VIEWS, "Expand", "Tile", "Slice", "Transpose", "Gather", "GatherND", "GatherElements"):
            return self._anywhere.of(node.operands[0], depth - 1)  # elements may come from any key or query
        return None


def _of_dtype(dtype: np.dtype) -> Interval | None:
    if dtype.kind in "iu":
        return Interval(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Interval(0, 1) if dtype == BOOL else None


def _around(numbers: list[float], dtype: np.dtype) -> Interval | None:
    """As they come out in `dtype`."""
    if any(map(math.isnan, numbers)):
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return Interval(*np.array([min(numbers), max(numbers)], dtype).tolist())
    whole = _of_dtype(dtype)
    if whole is None or min(numbers) < max(whole.low, -FAR) or max(numbers) > min(whole.high, FAR):
        return None
    return Interval(int(min(numbers)), int(max(numbers)))


def _computed(node: Node, intervals: list[Interval | None]) -> Interval | None:
    dtype, a, b = node.output.type.dtype, intervals[0], intervals[-1]
    if node.op == "Where":
        taken = intervals[1:] if a is None or a.only is None else [intervals[1 if a.only else 2]]
        return None if None in taken else _around([n for interval in taken if interval for n in interval], dtype)
    if a is None or b is None:
        return None
    match node.op:
        case "Cast" if dtype == BOOL:
            return Interval(1, 1) if a.low > 0 or a.high < 0 else Interval(0, 0) if a.only == 0 else None
        case "Cast":
            return _around(list(a), dtype)
        case "Not":
            return Interval(1 - a.high, 1 - a.low)
        case "And" | "Min":
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case "Or" | "Max":
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case "Equal":
            is_apart = a.high < b.low or b.high < a.low
            return Interval(0, 0) if is_apart else Interval(1, 1) if a.only is not None and a == b else None
        case "Mul" if any(s.low < 0 < s.high and math.inf in map(abs, t) for s, t in ((a, b), (b, a))):
            return None
    return _around([m * n if node.op == "Mul" else m + n if node.op == "Add" else m - n for m in a for n in b], dtype)
