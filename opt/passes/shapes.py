"""Arithmetic on shapes goes where sizes can be proved equal, and what is left reads each size at its source.

Exporters read the shape of whatever value is at hand. That costs time at every new input size, hides sizes such as
the number of heads, and gives values a second reader, which keeps them from being fused.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...ops.ir.graph import Graph, Node, NodeError, Value, constant
from ...ops.ir.sizes import Dim, Size, product, stretching
from ...ops.ir.types import INT64
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from .folding import fold_constants
from .noops import VIEWS
from .transposes import swap_of


def simplify_shapes(graph: Graph, context: Context) -> Graph:
    if not any(node.op in ("Shape", "Reshape", "Attention") for node in graph.nodes):
        return graph
    simplifier = _Simplifier(graph, context)
    for node in graph.nodes:
        simplifier.visit(node)
    outputs = tuple(simplifier.replacements.get(y, y) for y in graph.outputs)
    return fold_constants(replace(graph, outputs=outputs, nodes=tuple(simplifier.nodes)).pruned(), context)


def _may_absorb(node: Node, before: Node) -> bool:
    if node.definition.kind == "elementwise" or node.op in ("ChannelAffine", "Quantize", "Softmax"):
        return True
    if node.op in ("Concat", "Unsqueeze", "Reshape"):  # as they join the results of a rotation, whose tables broadcast
        return any(isinstance(size, Size) and len(stretching(size)) > 1 for size in before.outputs[0].type.dims)
    return (node.op, before.op) == ("MatMul", "Softmax")


class _Simplifier(Draft):
    """Copies a graph node by node, so that whatever becomes known reaches the types of all later values."""

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(constants=context.constants)
        self.replacements: dict[Value, Value] = {}
        self._context, self._noted = context, 0
        self._sources: dict[Dim, tuple[Value, int]] = {}
        """The value and axis at which each open size is read."""
        self._producers: dict[Value, Node] = {}
        self._viewed: dict[Value, Value] = {}
        """The input of each view that is sure to fit."""
        self._spelled: dict[Any, Value] = {}
        self._readers = Counter(x for node in graph.nodes if node.op != "Shape" for x in node.operands)
        self._add_sources(graph.inputs)

    def visit(self, original: Node) -> None:
        self.origin, start = original.origin, len(self.nodes)
        node = original.substitute(self.replacements)
        try:
            # Earlier passes may have made operands constant, which tells the shape rule more.
            if not node.subgraphs and (node is not original or not all(y.type.is_sized for y in node.outputs)):
                node = Node.create(node.op, node.inputs, node.attrs, node.origin)
                for new, old in zip(node.outputs, original.outputs, strict=True):
                    new.name = old.name
            self.nodes.append(node)
            self._catch_up()
            simpler = self._simpler(node) if len(node.outputs) == 1 else None
        except NodeError:  # the model is inconsistent, and planning reports that
            self.nodes[start:], self._noted = [original.substitute(self.replacements)], start + 1
            return
        if simpler is not None:
            self._catch_up()
            self.nodes[start + 1 :] = self._context.rewrote([original], self.nodes[start + 1 :])
        results = node.outputs if simpler is None else [simpler]
        self._add_sources(results, self._fusable_operands(original))
        self.replacements.update(
            (old, new) for old, new in zip(original.outputs, results, strict=True) if old is not new
        )

    def _add_sources(self, values: Sequence[Value], retired: Sequence[Value] = ()) -> None:
        """The first value with a size is its source, until it is `retired`."""
        for x in values:
            for axis, size in enumerate(x.type.dims):
                if isinstance(size, Size) and self._sources.setdefault(size, (x, axis))[0] in retired:
                    self._sources[size] = x, axis

    def _fusable_operands(self, node: Node) -> list[Value]:
        """Those that may vanish into one step with the node, as long as nothing reads their sizes."""
        operands = (self.replacements.get(x, x) for x in node.operands if self._readers[x] == 1)
        return [x for x in operands if x in self._producers and _may_absorb(node, self._producers[x])]

    def _catch_up(self) -> None:
        for node in self.nodes[self._noted :]:
            self._producers.update(dict.fromkeys(node.outputs, node))
            if node.op in VIEWS and product(node.output.type.dims) == product(node.operands[0].type.dims):
                self._viewed[node.output] = node.operands[0]
        self._noted = len(self.nodes)

    def _simpler(self, node: Node) -> Value | None:
        y, elements = node.output, node.output.type.elements
        if elements and self._can_spell(elements) and not node.op.startswith(("Expect", "Dequantize")):
            return self._vector(elements, y)
        if node.op == "Expand" and y.type.dims == node.operands[0].type.dims:
            return node.operands[0]
        source = y
        while source in self._viewed:
            source = self._viewed[source]
            if source.type.dims == y.type.dims:
                return source
        if node.op == "Reshape" and node.attrs["zero_copies"] != "unless_empty":
            return self._swapped(node) or self._plainer_reshape(node)
        return None

    def _can_spell(self, elements: Sequence[Any]) -> bool:
        sizes = (element for element in elements if isinstance(element, Size))
        return None not in elements and all(size in self._sources or self._has_parts(size) for size in sizes)

    def _has_parts(self, size: Size) -> bool:
        """Whether each of its atoms is the size of some axis. Those come no later than an axis of the whole size."""
        return all(atom.size in self._sources for term in size.terms for atom in term)

    def _vector(self, elements: Sequence[Any], like: Value) -> Value:
        """A value with these elements, in the shape of `like`."""
        if not any(isinstance(element, Size) for element in elements):
            return constant(np.array(elements, like.type.dtype).reshape(like.type.sizes), like.name)
        key = tuple(elements), like.type.rank
        if key not in self._spelled and (whole := self._shaped_as(elements)) and like.type.rank:
            self._spelled[key] = self.add("Shape", whole)
        if key not in self._spelled:
            joined = [self._single(element) for element in elements]
            vector = joined[0] if len(joined) == 1 else self.add("Concat", *joined, axis=0)
            self._spelled[key] = vector if like.type.rank else self.add("Squeeze", vector, axes=(0,))
        return self._spelled[key]

    def _shaped_as(self, sizes: Sequence[Dim]) -> Value | None:
        """The source of one of the atoms, if it has just these sizes."""
        sources = (self._sources[size][0] for size in sizes if isinstance(size, Size) and size.atom)
        return next((x for x in sources if x.type.dims == tuple(sizes)), None)

    def _single(self, size: Dim) -> Value:
        """A vector of one element."""
        if not isinstance(size, Size):
            return self.constant([size], INT64)
        if size not in self._spelled:
            if size.atom or not self._has_parts(size):
                x, axis = self._sources[size]
                self._spelled[size] = self.add("Gather", self.add("Shape", x), self._single(axis))
            else:
                terms = [self._term([atom.size for atom in term], factor) for term, factor in size.terms.items()]
                self._spelled[size] = functools.reduce(functools.partial(self.add, "Add"), terms)
        return self._spelled[size]

    def _term(self, sizes: Sequence[Size], factor: int) -> Value:
        factors: Sequence[Dim] = sizes if sizes and factor == 1 else [*sizes, factor]
        return functools.reduce(functools.partial(self.add, "Mul"), map(self._single, factors))

    def _swapped(self, node: Node) -> Value | None:
        """Merging the batch axes, exchanging the last two and parting the batch again is one Transpose."""
        swap = self._producers.get(node.operands[0])
        if swap is None or swap.op != "Transpose" or node.output not in self._viewed:
            return None
        merged, x = swap.operands[0], self._viewed.get(swap.operands[0])
        if x is None or tuple(swap.attrs["perm"]) != (0, 2, 1) or x.type.rank < 3:
            return None
        *batch, rows, columns = x.type.dims
        fits = merged.type.dims[1:] == (rows, columns) and node.output.type.dims == (*batch, columns, rows)
        return self.add("Transpose", x, perm=swap_of(len(batch), x.type.rank)) if fits else None

    def _plainer_reshape(self, node: Node) -> Value | None:
        """The same Reshape with a constant target, or at least with the number that its -1 stands for."""
        x, vector = node.operands
        sizes, own = node.output.type.dims, x.type.dims
        if 0 in sizes or not self._can_spell(sizes):
            return None
        target = [
            0 if isinstance(size, Size) and own[axis : axis + 1] == (size,) else size for axis, size in enumerate(sizes)
        ]
        computed = sum(isinstance(size, Size) for size in target)
        if computed == 0 or (computed == 1 and node.output in self._viewed):
            numbers = tuple(size if isinstance(size, int) else -1 for size in target)
            is_new = numbers != vector.type.content
            return self._reshape(node, self.constant(numbers, INT64), zero_copies=0 in numbers) if is_new else None
        if vector.is_constant or sizes == vector.type.elements:
            return None
        return self._reshape(node, self._vector(sizes, vector), zero_copies=False)

    def _reshape(self, reshape: Node, target: Value, zero_copies: bool) -> Value:
        y = self.add("Reshape", reshape.operands[0], target, zero_copies=zero_copies)
        y.name = reshape.output.name
        return y
