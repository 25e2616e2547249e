"""What a mask says about the range of keys becomes an Attention's `reach`, and the rest stays a smaller mask."""

import functools
import itertools
import math
from collections.abc import Mapping

import numpy as np

from ...ops.defs.attention import sizes_by_head
from ...ops.ir.declined import Declined
from ...ops.ir.fragments import sizes_of
from ...ops.ir.graph import Node, Value
from ...ops.ir.sizes import Dim, broadcast_size, lower_bound
from ...ops.ir.types import INT64
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Site, rule
from ..rewriting.view import View
from .broadcasting import with_rank
from .formulas import made_by
from .mask_formulas import (
    FAR,
    MAX_DEPTH,
    Intervals,
    KeyLimit,
    Line,
    adds_head_axis,
    is_logic,
    limits_in,
    line_of,
    only_broadcasts,
    takes_first_keys,
    varies_by_key,
)

_HIDING, _MODEST = -1e38, 1e30
"""Beside a key whose mask is modest, one whose mask is hiding has a weight of exactly 0."""

_NEUTRAL = {"And": 1, "Or": 0, "Add": 0, "Mul": 1}
_QKV = Operand(), Operand("k"), Operand()


class _Band:
    """The limits beyond which a mask hides every key."""

    def __init__(self, view: View, mask: Value) -> None:
        limits, truths = limits_in(view, mask), dict[Value, bool]()
        self.firsts: list[KeyLimit] = []
        self.stops: list[KeyLimit] = []
        self.is_infinite = True
        """Whether it hides them by -inf, and not only by a huge number."""
        for (x, limit), is_stop in itertools.product(limits.items(), (True, False)):
            beyond = Intervals(view, _implied(limits, x, is_below=not is_stop)).of(mask)
            if beyond and beyond.high <= _HIDING and x not in truths:
                (self.stops if is_stop else self.firsts).append(limit)
                truths[x] = limit.is_below == is_stop
                self.is_infinite &= beyond.high == -math.inf
        self.within = Intervals(view, truths)
        interval = self.within.of(mask)
        self.is_modest = interval is not None and max(map(abs, interval)) < _MODEST
        self.is_all_there_is = interval is not None and interval.only == 0

    def is_never_empty(self, keys: Dim) -> bool:
        for low in (Line(0), *(limit.line for limit in self.firsts)):
            if low is None or low.slope < 0:
                return False
            if low != Line(0) and lower_bound(keys - 1 - low.start - low.slope * (low.queries - 1)) < 0:
                return False
            after = low._replace(start=low.start + 1)
            if not all(stop.line and after.is_at_most(stop.line) for stop in self.stops):
                return False
        return True


def has_no_hidden_row(view: View, mask: Value) -> bool:
    band = _Band(view, mask)
    return band.is_modest and band.is_never_empty(mask.type.dims[-1])


@rule(Match("Attention", *_QKV, Operand("mask"), name="attention"))
def mask_to_reach(site: Site, attention: Node, k: Value, mask: Value) -> Outcome:
    """Keys that the mask hides whenever they lie on one side of a limit need not be looked at."""
    band, keep, attrs = _Band(site.view, mask), attention.input(4), attention.attrs
    limits = band.firsts + band.stops
    if attention.input(5) or not (limits or band.is_all_there_is):
        return None
    if keep and not ((kept := band.within.of(keep)) and kept.only == 1):
        return Declined("scores are replaced within the range of keys too")
    batch, _, queries, _ = sizes_by_head(attention.operands[0].type, attrs["heads"])
    keys = sizes_by_head(k.type, attrs["kv_heads"])[2]
    is_square = varies_by_key(mask) and mask.type.dims[-1] == queries != keys
    widths = (keys, queries) if is_square else (keys,)
    sees_a_key = (band.is_infinite or band.is_modest) and all(map(band.is_never_empty, widths))
    if not (sees_a_key or (band.is_infinite and attrs["zeroes_nans"])):
        return Declined("a query may have no key to see, and then the hidden ones count")

    rest = None if band.is_all_there_is else _Remainder(site, band.within).of(mask)
    reach = _reach(site, band) if limits else None
    if reach and tuple(map(broadcast_size, (batch, queries), reach.type.dims)) != (batch, queries):
        return Declined(f"{mask!r} may have more rows than there are queries")
    if varies_by_key(mask) and mask.type.dims[-1] != keys:
        if reach is None:
            return Declined(f"{mask!r} may not fit the keys")
        for positions, ends in dict.fromkeys((limit.keys, limit.ends) for limit in limits):
            reach = _fitted(site, reach, k, positions, ends, is_square)
    y = site.rebuild(attention, *attention.inputs[:3], rest, None, reach).output
    before = Node.create("Attention", attention.inputs, attrs).output  # its own type may be older than its inputs'
    return y if y.type.dims == before.type.dims else Declined(f"{mask!r} may enlarge the result")


def _implied(limits: Mapping[Value, KeyLimit], x: Value, is_below: bool) -> dict[Value, bool]:
    """The comparisons that are settled for the keys on one side of `x`'s limit."""

    def follows(other: Line | None, own: Line | None) -> bool:
        return bool(own and other and (own.is_at_most(other) if is_below else other.is_at_most(own)))

    return {
        y: limit.is_below == is_below for y, limit in limits.items() if y is x or follows(limit.line, limits[x].line)
    }


def _reach(site: Site, band: _Band) -> Value:
    def tightest(op: str, limits: list[KeyLimit], otherwise: int) -> Value:
        values = [_limit_value(site, limit) for limit in limits] or [site.constant(otherwise, INT64)]
        return functools.reduce(functools.partial(site.fold, op), values)

    both = site.fold(
        "Where", site.constant([True, False]), tightest("Max", band.firsts, 0), tightest("Min", band.stops, FAR)
    )
    return site.fold("Squeeze", with_rank(site, both, 4), axes=(1,))


def _limit_value(site: Site, limit: KeyLimit) -> Value:
    total = site.constant(limit.offset, INT64)
    for sign, x in limit.terms:
        if limit.line is None:
            x = site.fold("Max", site.fold("Min", x, site.constant(FAR, INT64)), site.constant(-FAR, INT64))
        total = site.fold("Add" if sign > 0 else "Sub", total, x)
    return total


def _fitted(site: Site, reach: Value, k: Value, positions: Value, ends: tuple[Value, ...], is_square: bool) -> Value:
    """A mask has to fit the keys, where a reach need not. Planning checks this, so it costs no step.

    A decoder may make its mask from the new positions alone. That of a single one then broadcasts over the past.
    """
    length = functools.reduce(functools.partial(site.add, "Min"), ends, sizes_of(site, positions, [0]))
    fits = site.add("Equal", length, sizes_of(site, k, [k.type.rank - 2]))
    if is_square:
        zero, one, far = (site.constant(n, INT64) for n in (0, 1, FAR))
        is_single, all_or_none = (
            site.add("Equal", length, one),
            site.add("Where", site.add("Less", zero, reach), far, zero),
        )
        reach, fits = site.add("Where", is_single, all_or_none, reach), site.add("Or", fits, is_single)
    return site.add("Expect", reach, fits, fact="the mask must have an entry for each key")


class _Remainder:
    """Builds a mask again for the keys within reach, without what is settled there and without broadcasting."""

    def __init__(self, site: Site, intervals: Intervals) -> None:
        self._site, self._intervals = site, intervals
        self._built: dict[Value, Value] = {}

    def of(self, x: Value, depth: int = MAX_DEPTH) -> Value:
        if x not in self._built:
            self._built[x] = self._build(x, depth)
        return self._built[x]

    def _only(self, x: Value) -> float | None:
        interval = self._intervals.of(x)
        return None if interval is None else interval.only

    def _build(self, x: Value, depth: int) -> Value:
        site, node = self._site, self._site.view.producer(x)
        if (number := self._only(x)) is not None:
            return site.constant(np.array(number).astype(x.type.dtype))
        if node is None or not depth:
            return x
        if is_logic(node):
            if node.op == "Where" and (choice := self._only(node.operands[0])) is not None:
                return self.of(node.operands[1 if choice else 2], depth - 1)
            for a, b in (node.operands, node.operands[::-1]) if node.op in _NEUTRAL else ():
                if self._only(a) == _NEUTRAL[node.op]:
                    return self.of(b, depth - 1)
            operands = [self.of(operand, depth - 1) for operand in node.operands]
            is_same = all(new is old or old.is_constant for new, old in zip(operands, node.operands, strict=True))
            return x if is_same else site.rebuild(node, *operands).output
        if not (only_broadcasts(node) or adds_head_axis(node) or takes_first_keys(node)):
            return x
        inner = self.of(node.operands[0], depth - 1)
        if inner is node.operands[0] and node.op != "Expand":
            return x
        if only_broadcasts(node) or (node.op == "Slice" and not varies_by_key(inner)):
            return inner
        return site.rebuild(node, with_rank(site, inner, node.operands[0].type.rank), *node.inputs[1:]).output


_CUT_CHOICE = Match("Where", Match("Slice", Operand("x"), name="cut"), Const("a"), Const("b"), name="choice")


@rule(Match("Attention", *_QKV, _CUT_CHOICE, name="attention"))
def cut_mask_last(
    site: Site, attention: Node, k: Value, choice: Node, cut: Node, x: Value, a: Value, b: Value
) -> Outcome:
    """Each layer cuts the mask to its own keys. With that done last, all share the rest of the work."""
    if (
        x.is_constant
        or not takes_first_keys(cut)
        or a.type.size * b.type.size != 1
        or choice.output.type.rank != x.type.rank
    ):
        return None
    mask = site.rebuild(cut, site.rebuild(choice, x, a, b).output, *cut.inputs[1:]).output
    return site.rebuild(attention, *attention.inputs[:3], mask, *attention.inputs[4:]).output


@rule(Match("ScatterND", Operand("x"), Match("Concat", name="grid", shared=True), Operand("updates"), name="scatter"))
def drop_whole_scatter(site: Site, scatter: Node, x: Value, grid: Node, updates: Value) -> Outcome:
    """PyTorch writes `mask[..., :n] = updates` as a scatter. If that puts each element in its own place, x is gone."""
    dims = x.type.dims
    fits = dims == updates.type.dims and grid.output.type.dims == (*dims, len(dims)) and len(grid.inputs) == len(dims)
    if not fits or scatter.attrs["reduction"] != "none":
        return None
    for axis, part in enumerate(grid.operands):
        column = made_by(site.view, part, "Unsqueeze")
        spread = column and made_by(site.view, column.operands[0], "Expand")
        if not spread or spread.output.type.dims != dims or part.type.dims != (*dims, 1):
            return None
        places = spread.operands[0]
        along = (1,) * axis + dims[axis : axis + 1] + (1,) * (len(dims) - axis - 1)
        counting = Line(0) if dims[axis] == 1 else Line(0, 1, dims[axis])
        if (1,) * (len(dims) - places.type.rank) + places.type.dims != along or line_of(site.view, places) != counting:
            return None
    return updates
