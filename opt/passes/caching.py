"""Attention over a cache that is read, extended and written back becomes one node, which appends in place."""

from dataclasses import replace
from typing import NamedTuple

from ...ops.defs.attention import sizes_by_head
from ...ops.ir.declined import Declined
from ...ops.ir.fragments import HEADS_FIRST
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import INT64
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from ..rewriting.view import View
from .formulas import made_by
from .redundancy import share_common_subexpressions
from .shapes import simplify_shapes


class _Cache(NamedTuple):
    """WriteCache(extend(ReadCache(store, length), new))"""

    read: Node
    extend: Node
    write: Node

    @property
    def new(self) -> Value:
        return self.extend.operands[1]


def append_to_caches_in_place(graph: Graph, context: Context) -> Graph:
    if not any(node.op == "WriteCache" for node in graph.nodes):
        return graph
    view, layers = View(graph), {}
    for node in graph.nodes:
        found = _caches_of(view, node) if node.op == "Attention" else None
        if isinstance(found, Declined):
            context.declined([node], found.reason)
        elif found:
            layers[node] = found
    if not layers:
        return graph
    rewriter = _Rewriter(view, layers, context)
    for node in graph.nodes:
        rewriter.visit(node)
    outputs = tuple(rewriter.replacements.get(y, y) for y in graph.outputs)
    graph = replace(graph, outputs=outputs, nodes=tuple(rewriter.nodes)).pruned()
    return share_common_subexpressions(simplify_shapes(graph, context), context)


def _caches_of(view: View, attention: Node) -> tuple[_Cache, _Cache] | Declined | None:
    q, k, v = attention.operands[:3]
    keys, values = _cache(view, attention, k), _cache(view, attention, v)
    if not isinstance(keys, _Cache):
        return keys
    if not isinstance(values, _Cache):
        return values
    heads, kv_heads = attention.attrs["heads"], attention.attrs["kv_heads"]
    if k is v or keys.read.inputs != values.read.inputs:
        return Declined("the keys and values are not two caches of one store")
    if not heads or not kv_heads == k.type.shape[1] == v.type.shape[1]:
        return Declined("the number of heads is not known")
    if q.type.shape[-2] != keys.new.type.shape[-2]:
        return Declined("the queries are not those of the new positions")
    return keys, values


def _cache(view: View, attention: Node, present: Value) -> _Cache | Declined | None:
    extend = made_by(view, present, "Concat", "ExtendCache")
    read = extend and made_by(view, extend.operands[0], "ReadCache")
    if extend is None or read is None:
        return None
    if extend.op == "Concat" and (len(extend.operands) != 2 or extend.attrs["axis"] not in (2, -2)):
        return Declined(f"{present!r} is not the past followed by new positions")
    others = [node for node in _data_readers(view, present) if node is not attention]
    if view.is_output(present) or present in attention.inputs[3:] or [node.op for node in others] != ["WriteCache"]:
        return Declined(f"{present!r} is needed elsewhere")
    if view.is_output(read.output) or _data_readers(view, read.output) != [extend]:
        return Declined(f"{read.output!r} is needed elsewhere")
    (write,) = others
    if write.inputs[1:] != read.inputs or write.attrs["shelf"] != read.attrs["shelf"]:
        return Declined(f"{present!r} is not written where its past was read")
    return _Cache(read, extend, write)


def _data_readers(view: View, value: Value) -> list[Node]:
    return [node for node in view.readers(value) if node.op != "Shape"]


class _Rewriter(Draft):
    """Copies a graph. The sizes of the caches that vanish are computed from the length instead."""

    def __init__(self, view: View, layers: dict[Node, tuple[_Cache, _Cache]], context: Context) -> None:
        super().__init__(constants=context.constants)
        self.replacements: dict[Value, Value] = {}
        self._view, self._layers, self._context = view, layers, context
        caches = [cache for pair in layers.values() for cache in pair]
        self._caches = {node.output: cache for cache in caches for node in (cache.read, cache.extend)}
        self._writes = {cache.write for cache in caches}
        self._checked: set[tuple[Value, ...]] = set()

    def visit(self, node: Node) -> None:
        self.origin = node.origin
        if node in self._layers:
            self._attend(node, *self._layers[node])
        elif node in self._writes:
            self.replacements[node.output] = self._positions(node.operands[0])
        elif node.op == "Shape" and (x := node.operands[0]) in self._caches:
            _, heads, features = self._caches[x].read.attrs["shelf"]
            positions = self.add("Unsqueeze", self._positions(x), axes=(0,))
            sizes = self.constant([1, heads], INT64), positions, self.constant([features], INT64)
            self.replacements[node.output] = self.add("Concat", *sizes, axis=0)
        else:
            self.nodes.append(node.substitute(self.replacements))

    def _current(self, x: Value) -> Value:
        return self.replacements.get(x, x)

    def _positions(self, past_or_present: Value) -> Value:
        cache = self._caches[past_or_present]
        length = self._current(cache.read.operands[1])
        if past_or_present is cache.read.output:
            return length
        count = self.add("Gather", self.add("Shape", self._current(cache.new)), self.constant(-2, INT64))
        return self.add("Add", length, count)

    def _attend(self, attention: Node, *caches: _Cache) -> None:
        q, _, _, mask, keep, reach = (x and self._current(x) for x in map(attention.input, range(6)))
        assert q is not None
        for cache in caches:
            if reach:  # it is the smaller one to copy
                reach = self._after_check(reach, cache)
            else:
                q = self._after_check(q, cache)
        k, v = (self._untransposed(cache.new) for cache in caches)
        store, length = map(self._current, caches[0].read.operands)
        shelves = tuple(cache.read.attrs["shelf"] for cache in caches)
        node = self.node(
            "CachedAttention", q, k, v, mask, keep, reach, store, length, shelves=shelves, **attention.attrs
        )
        node.output.name = attention.output.name
        self.replacements[attention.output] = node.output
        self.nodes[-1:] = self._context.rewrote([*(part for cache in caches for part in cache), attention], [node])

    def _after_check(self, x: Value, cache: _Cache) -> Value:
        """An ExtendCache must go on at the length, and end with the new positions. Layers share those operands."""
        bounds = tuple(cache.extend.operands[2:])
        if not bounds or bounds in self._checked:
            return x
        self._checked.add(bounds)
        fact = "the model does not append the new positions to the end of its cache"
        starts, total = map(self._current, bounds)
        ends_there = self.add("Equal", total, self._positions(cache.extend.output))
        length = self.add("Expect", self._positions(cache.read.output), ends_there, fact=fact)
        return self.add("Verify", x, self.add("Equal", starts, length), fact=fact)

    def _untransposed(self, new: Value) -> Value:
        transpose = made_by(self._view, new, "Transpose")
        if transpose is None or tuple(transpose.attrs["perm"]) != HEADS_FIRST:
            return self._current(new)
        if not all(isinstance(size, int) for size in sizes_by_head(new.type, None)[1::2]):
            return self._current(new)
        return self.add("MergeAxes", self._current(transpose.operands[0]), start=2, stop=4)
