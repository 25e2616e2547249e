"""x * cos + turned(x) * sin becomes one node, which reads the heads before they are put first."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...ops.ir.declined import Declined
from ...ops.ir.fragments import HEADS_FIRST, parted, sizes_of
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import FLOAT32, INT64
from ..rewriting.context import Context
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .broadcasting import aligned_shape, broadcasts_freely, with_rank
from .features import Picks, picks_of
from .formulas import made_by
from .needed_sizes import Stretches
from .redundancy import share_common_subexpressions
from .shapes import simplify_shapes
from .transposes import merge_transposes


class _Turn(NamedTuple):
    x: Picks
    cosines: Value
    sines: Value
    interleaved: bool
    has_paired_tables: bool = False
    """Whether the tables have one entry for both features of a pair."""


def recognize_rotary(graph: Graph, context: Context) -> Graph:
    stretches = functools.cache(lambda: Stretches(graph))

    @rule(Match("Concat", Operand("turned"), Operand("rest"), name="join"))
    def partly_turned(site: Site, join: Node, turned: Value, rest: Value) -> Outcome:
        """The features that are put back after the turned ones are those that Rotary passes on."""
        if not _is_pair(join, rank=4) or not (turn := _turn(site.view, turned)):
            return None
        others = picks_of(site.view, rest)
        if others is None or others.source is not turn.x.source:
            return None
        whole = turn.x._replace(numbers=np.concatenate([turn.x.numbers, others.numbers]))
        return _rotary(site, turn, whole, stretches) if whole.is_run else None

    @rule(Match(("Add", "Concat", "Reshape", "MergeAxes"), name="last"))
    def wholly_turned(site: Site, last: Node) -> Outcome:
        turn = _turn(site.view, last.output)
        return turn and _rotary(site, turn, turn.x, stretches)

    ops = {node.op for node in graph.nodes}
    if "Rotary" not in ops and not ({"Concat", "Mul"} <= ops and ops & {"Neg", "Sub"}):
        return graph
    fused = Rules(wholly_turned)(Rules(partly_turned)(graph, context), context)
    if all(node.op != "Rotary" for node in fused.nodes):
        return graph
    # Rotary keeps the sizes of its input, so nothing needs to read those of the formula's values any more.
    fused = simplify_shapes(fused, context)
    for tidy in Rules(features_before_heads, *merge_transposes.rules, rotary_before_heads), share_common_subexpressions:
        fused = tidy(fused, context)
    return fused


def _is_pair(node: Node | None, rank: int) -> bool:
    """Whether it joins two values along the last of so many axes."""
    fits = node is not None and node.op == "Concat" and len(node.inputs) == 2 and node.output.type.rank == rank
    return bool(node and fits and node.attrs["axis"] in (-1, rank - 1))


def _turn(view: View, y: Value) -> _Turn | None:
    node = view.producer(y)
    if node is None or y.type.rank != 4 or y.type.dtype != FLOAT32:
        return None
    if node.op == "Add":
        return _from_whole_features(view, node)
    if _is_pair(node, rank=4):
        return _from_pairs(view, node.operands[0], node.operands[1], interleaved=False)
    stack = view.producer(node.operands[0]) if node.op in ("Reshape", "MergeAxes") else None
    if stack and _is_pair(stack, rank=5) and stack.output.type.dims[:3] == y.type.dims[:3]:
        parts = [made_by(view, x, "Unsqueeze") for x in stack.operands]
        halves = [part.operands[0] for part in parts if part and tuple(part.attrs["axes"]) in ((-1,), (4,))]
        return _from_pairs(view, halves[0], halves[1], interleaved=True) if len(halves) == 2 else None
    return None


def _products(view: View, node: Node | None) -> Iterator[tuple[Picks, Value, Picks, Value]]:
    """Each way to read a sum or difference as one of a * s and b * t, with a and b features of one tensor."""
    terms = [made_by(view, x, "Mul") for x in node.operands] if node else []
    products = [term for term in terms if term and view.is_used_once(term.output)]
    if node and len(products) == 2 and all(map(broadcasts_freely, (node, *products))):
        for order in (products, products[::-1])[: 2 if node.op == "Add" else 1]:
            for (a, s), (b, t) in itertools.product(*((term.operands, term.operands[::-1]) for term in order)):
                if a.type.rank == b.type.rank == 4 and (first := picks_of(view, a)):
                    second = picks_of(view, b)
                    if second and first.source is second.source and first.numbers.shape == second.numbers.shape:
                        yield first, s, second, t


def _joined(firsts: np.ndarray, seconds: np.ndarray, interleaved: bool) -> np.ndarray:
    return np.stack([firsts, seconds], int(interleaved)).ravel()


def _from_whole_features(view: View, add: Node) -> _Turn | None:
    """x * cos + (-b, a) * sin, for the pairs (a, b) of x."""
    for (x, cosines, turned, sines), interleaved in itertools.product(_products(view, add), (False, True)):
        if x.is_run and x.numbers.size % 2 == 0:
            a, b = x.numbers.reshape(-1, 2).T if interleaved else x.numbers.reshape(2, -1)
            if np.array_equal(turned.numbers, _joined(-b, a, interleaved)):
                return _Turn(x, cosines, sines, interleaved)
    return None


def _from_pairs(view: View, first: Value, second: Value, interleaved: bool) -> _Turn | None:
    """(a * cos - b * sin, b * cos + a * sin)."""
    for a, cosines, b, sines in _products(view, made_by(view, first, "Sub")):
        x = a._replace(numbers=_joined(a.numbers, b.numbers, interleaved))
        for c, s, d, t in _products(view, made_by(view, second, "Add")):
            is_same = c.source is a.source and np.array_equal(_joined(d.numbers, c.numbers, interleaved), x.numbers)
            if is_same and s is cosines and t is sines and x.is_run:
                return _Turn(x, cosines, sines, interleaved, has_paired_tables=True)
    return None


def _rotary(site: Site, turn: _Turn, whole: Picks, stretches: Callable[[], Stretches]) -> Outcome:
    table, own = aligned_shape(turn.cosines, 4), whole.source.type.shape
    width = turn.x.numbers.size // (2 if turn.has_paired_tables else 1)
    if turn.cosines.type.dims != turn.sines.type.dims or len(table) != 4 or table[3] != width:
        return Declined("the cosines and sines do not have one shape, with an entry for each feature")
    head_axis = next((axis for axis in (1, 2) if table[axis] == 1 and own[axis]), None)
    if head_axis is None:
        return Declined("the angles vary by head, or the number of heads is not known")
    cosines, sines = (_table(site, turn, x, head_axis) for x in (turn.cosines, turn.sines))
    x = whole.cut(site)
    x = x if head_axis == 1 else site.add("Transpose", x, perm=HEADS_FIRST)
    if not all(map(stretches().keeps, x.type.dims[:3:2], cosines.type.dims)):
        one = site.constant([1], INT64)
        x = site.add(
            "Expand",
            x,
            site.add("Concat", sizes_of(site, cosines, [0]), one, sizes_of(site, cosines, [1]), one, axis=0),
        )
    y = site.add("Rotary", x, cosines, sines, heads=own[head_axis], interleaved=turn.interleaved)
    return y if head_axis == 1 else site.add("Transpose", y, perm=HEADS_FIRST)


def _table(site: Site, turn: _Turn, table: Value, head_axis: int) -> Value:
    """As [batch, position, feature]."""
    table = site.fold("Squeeze", with_rank(site, table, 4), axes=(head_axis,))
    if not turn.has_paired_tables:
        return table
    if not turn.interleaved:
        return site.fold("Concat", table, table, axis=2)
    column = site.fold("Unsqueeze", table, axes=(3,))
    return site.fold("MergeAxes", site.fold("Concat", column, column, axis=3), start=2, stop=4)


@rule(Match(("Slice", "LayerNorm"), Match("Transpose", Operand("x"), name="swap", shared=True), name="node"))
def features_before_heads(site: Site, node: Node, swap: Node, x: Value) -> Outcome:
    """What works on the features of each head alone does not care where the heads are."""
    if tuple(swap.attrs["perm"]) != HEADS_FIRST or tuple(node.attrs.get("axes", (3,))) not in ((3,), (-1,)):
        return None
    if site.view.is_output(swap.output) or any(
        other.op not in ("Slice", "LayerNorm") for other in site.view.readers(swap.output)
    ):
        return None
    return site.rebuild(swap, site.rebuild(node, x, *node.inputs[1:]).output).output


@rule(Match("Rotary", Match("Transpose", Operand("x"), name="swap"), name="rotary"))
def rotary_before_heads(site: Site, rotary: Node, swap: Node, x: Value) -> Outcome:
    width = x.type.shape[-1]
    if tuple(swap.attrs["perm"]) != HEADS_FIRST or not width:
        return None
    y = site.rebuild(rotary, site.add("MergeAxes", x, start=2, stop=4), *rotary.inputs[1:]).output
    return parted(site, y, rotary.attrs["heads"], width)
