"""Refuse an input that a model would read in the wrong order, because it is built for another size.

Shape rules only count elements, so a Reshape to 224 x 224 also takes 448 x 112. To see that, the sizes of a call are
followed through the graph beside those of the example that the model was saved with.
"""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ops.ir.graph import Graph, Node, NodeError, Value
from ...ops.ir.schema import UndeterminedError
from ...ops.ir.size_program import SizeProgram, holds
from ...ops.ir.sizes import Symbol, symbols_in
from ...ops.ir.tracing import Trace
from ...ops.ir.types import TensorType
from ...ops.model import Declared, Net
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.remedies import Remedy, ResizePicture
from .specialize import Feeds, Guards, Specialized, Weights, specialize

GRAPHS_KEPT = 4
CLEARANCES_KEPT = 32
_PRODUCTS = ("BlockDense", "Dense", "MatMul", "MatMulInteger", "QuantizedDense")
Sizes = tuple[int, ...]
Shapes = Mapping[str, Sizes]


class _Tensor(NamedTuple):
    fed: TensorType
    example: TensorType
    sources: frozenset[str] = frozenset()
    """The inputs behind it whose shapes differ from their examples'."""
    refolded: frozenset[int] = frozenset()
    """The axes that have the example's size only as the product of other factors, such as 448 x 112."""

    @property
    def changed(self) -> set[int]:
        pairs = zip(self.fed.shape, self.example.shape, strict=True)
        return {axis for axis, (a, b) in enumerate(pairs) if a != b} | self.refolded


def _shapes(feeds: Feeds) -> Shapes:
    return {name: x.shape for name, x in feeds.items()}


def unlike_examples(net: Net, fed: Shapes) -> dict[str, Sizes]:
    """The example's shape for each feed that has other sizes."""
    saved = net.interface.examples
    shapes = {name: _like(fed[name], saved[name]) for name in saved if name in fed and all(fed[name])}
    return {name: shape for name, shape in shapes.items() if shape != fed[name]}


def _like(fed: Sizes, saved: Sequence[int | None]) -> Sizes:
    """The saved shape with the feed's axes. Those of size 1 may come, go or move, since that changes no order."""
    long, saved_long = ([size for size in shape[1:] if size != 1] for shape in (fed, saved))
    if len(fed) == len(saved) and long != saved_long:
        return tuple(size or own for size, own in zip(saved, fed, strict=True))
    if len(fed) < 3 or len(long) != len(saved_long):
        return fed
    sizes = iter(saved_long)
    return saved[0] or fed[0], *(1 if own == 1 else next(sizes) or own for own in fed[1:])


class _Lowered(NamedTuple):
    opened: frozenset[str]
    """The inputs whose declared shapes are set aside."""
    variant: Specialized

    @property
    def is_general(self) -> bool:
        """Whether the graph holds for all their sizes."""
        return self.opened.isdisjoint(self.variant.guards.sizes)


class _Clearance(NamedTuple):
    """The calls for which the check goes as it went for one that it accepted."""

    guards: Guards
    program: SizeProgram
    """Its symbols are the sizes of all feeds."""

    def covers(self, feeds: Feeds) -> bool:
        if not self.guards.hold(feeds):
            return False
        numbers, code = self.program.numbers.tolist(), self.program.code.tolist()
        for at, size in zip(self.program.symbols.tolist(), (n for x in feeds.values() for n in x.shape), strict=True):
            numbers[at] = size
        return holds(code, len(code), numbers)


class ScramblingCheck:
    """It keeps its graphs, and the guards of what it accepted, so that a new size is cheap."""

    def __init__(self, net: Net, weights: Weights) -> None:
        self._net, self._weights = net, weights
        self._graphs: tuple[_Lowered, ...] = ()
        self.clearances: tuple[_Clearance, ...] = ()

    def __call__(self, feeds: Feeds) -> None:
        """Other faults of the call are left to planning. An example that does not fit its model proves nothing."""
        shapes = _shapes(feeds)
        unlike = unlike_examples(self._net, shapes)
        if not unlike or any(clearance.covers(feeds) for clearance in self.clearances):
            return
        try:
            lowered = twin = self._lowered(feeds, unlike)
            if not lowered.is_general:
                examples = {name: np.zeros_like(feeds[name], shape=shape) for name, shape in unlike.items()}
                twin = self._lowered({**feeds, **examples}, unlike)
            graph, twin_graph = lowered.variant.graph, twin.variant.graph
            if [node.op for node in graph.nodes] != [node.op for node in twin_graph.nodes]:
                return
            if any(x.is_constant for x in graph.inputs):  # a shape that the call feeds would pass for the model's own
                return
            found = first_to_scramble(graph, twin_graph, shapes, unlike, lowered.is_general)
        except (NodeError, RecaffeError):
            return
        if found:
            node, sources = found
            name = next(name for name in unlike if name in sources)
            raise InputError(
                f"input '{name}' has the shape {list(shapes[name])}, but {node.origin} is fixed for the "
                f"{list(unlike[name])} that the model was saved with, and would scramble any other",
                _remedy(shapes[name], unlike[name]),
                blobs=[name],
            )
        if lowered.is_general and (clearance := self._clearance(lowered.variant, shapes)):
            self.clearances = (clearance, *self.clearances)[:CLEARANCES_KEPT]

    def _lowered(self, feeds: Feeds, opened: Collection[str]) -> _Lowered:
        for known in self._graphs:
            if known.opened == frozenset(opened) and known.variant.guards.hold(feeds):
                return known
        net, declared = copy.copy(self._net), self._net.interface.declared
        undeclared = {name: declared.get(name, Declared())._replace(shape=None) for name in opened}
        net.interface = replace(net.interface, declared={**declared, **undeclared})
        lowered = _Lowered(frozenset(opened), specialize(net, self._weights, feeds))
        self._graphs = (lowered, *self._graphs)[:GRAPHS_KEPT]
        return lowered

    def _clearance(self, variant: Specialized, shapes: Shapes) -> _Clearance | None:
        """The check once more, on traced sizes. None if those cannot be followed to the end of the graph."""
        trace, graph = Trace(), variant.graph
        traced = {name: tuple(trace.symbol(size, low=1) for size in shape) for name, shape in shapes.items()}
        try:
            found = first_to_scramble(graph, graph, traced, unlike_examples(self._net, traced), True, must_size=True)
        except UndeterminedError:
            return None
        return None if found else _Clearance(variant.guards, trace.program())


def check_not_scrambled(net: Net, weights: Weights, feeds: Feeds) -> None:
    ScramblingCheck(net, weights)(feeds)


def scrambling_symbols(graph: Graph, feeds: Feeds) -> set[Symbol]:
    """Those for which a Reshape would scramble any other value than the one that they have in `feeds`."""
    types, found = _types(graph, _shapes(feeds)), set()
    for node in graph.nodes:
        if node.op == "Reshape" and node.output in types and not (x := node.operands[0]).type.is_sized:
            tensor, result = _Tensor(types[x], types[x]), types[node.output]
            for axis, size in enumerate(x.type.dims):
                if _scrambles(node, tensor._replace(refolded=frozenset([axis])), result, is_general=True):
                    found.update(symbols_in(size))
    return found


def _remedy(fed: Sizes, example: Sizes) -> Remedy | str:
    if fed[1:] == example[1:]:
        return f"Feed it in batches of {example[0]}."
    for channels, height, width in (1, 2, 3), (3, 1, 2):
        if len(example) == 4 and fed[channels] == example[channels] <= 4:
            return ResizePicture(example[width], example[height])
    return "Feed it in that shape."


def first_to_scramble(
    graph: Graph, twin: Graph, shapes: Shapes, unlike: Shapes, is_general: bool, must_size: bool = False
) -> tuple[Node, frozenset[str]] | None:
    """With the inputs to blame. `twin` is the graph for the examples, whose shapes are in `unlike`."""
    fed, example = _types(graph, shapes, must_size), _types(twin, {**shapes, **unlike}, must_size)
    if any(y not in example for node in twin.nodes for y in node.outputs):
        return None
    tensors = {
        x: _Tensor(fed[x], example[other], frozenset([name]))
        for name, x, other in zip(shapes, graph.inputs, twin.inputs, strict=True)
        if name in unlike
    }
    layers = _with_weight_per_feature(graph)
    for node, other in zip(graph.nodes, twin.nodes, strict=True):
        operands = [tensors[x] for x in node.operands if x in tensors]
        x, result = tensors.get(node.operands[0]) if operands else None, example[other.outputs[0]]
        if x and (x.fed.rank - 1 in x.refolded if node in layers else _scrambles(node, x, result, is_general)):
            return node, x.sources
        if node.outputs[0] not in fed:
            return None
        sources = frozenset(name for x in operands for name in x.sources)
        for y, y_twin in zip(node.outputs, other.outputs, strict=True):
            mine, saved = fed[y], example[y_twin]
            if sources and mine.rank == saved.rank:
                may_trade_axes = node.op in _PRODUCTS and node not in layers
                held = () if may_trade_axes else _refoldable(node, x, operands, saved)
                same = (axis for axis in held if mine.shape[axis] == saved.shape[axis])
                tensors[y] = _Tensor(mine, saved, sources, frozenset(same))
    return None


def _scrambles(node: Node, x: _Tensor, result: TensorType, is_general: bool) -> bool:
    """Whether the node is a view that takes `x` for the example, from which it makes `result`."""
    if not _is_sized_view(node, x, result):
        return False
    spans = [_span(result.sizes, axis) for axis in _open_axes(node, result.rank, is_general)]
    return not all(any(_share(_span(x.example.sizes, axis), span) for span in spans) for axis in x.changed)


def _refoldable(node: Node, x: _Tensor | None, operands: Sequence[_Tensor], result: TensorType) -> list[int]:
    """The axes of a result that hold a changed or refolded axis of an operand."""
    if x and _is_sized_view(node, x, result):
        changed = [_span(x.example.sizes, axis) for axis in x.changed]
        spans = [_span(result.sizes, axis) for axis in range(result.rank)]
        return [axis for axis, (low, high) in enumerate(spans) for a, b in changed if low <= a < b <= high]
    if x and node.op == "Transpose":
        return [axis for axis, source in enumerate(node.attrs["perm"]) if source in x.refolded]
    alike = [operand for operand in operands if operand.fed.rank == result.rank]
    return [axis for each in alike for axis in each.refolded if each.example.shape[axis] == result.shape[axis]]


def _types(graph: Graph, shapes: Shapes, must_size: bool = False) -> dict[Value, TensorType]:
    """As far as the first node that does not fit. Sizes that depend on data stay open.

    must_size: raise an UndeterminedError instead, since shape rules do not mix open sizes with traced ones.
    """
    sized = {
        x: x if x.is_constant else Value(x.name, x.type.with_shape(shape))
        for x, shape in zip(graph.inputs, shapes.values(), strict=True)
    }
    for node in graph.nodes:
        if must_size and node.subgraphs:
            raise UndeterminedError("a subgraph has open sizes")
        try:
            outputs = Node.create(node.op, [x and sized.get(x, x) for x in node.inputs], node.attrs).outputs
        except NodeError:
            break
        if must_size and not all(y.type.is_sized for y in outputs):
            raise UndeterminedError("a size depends on data")
        sized.update(zip(node.outputs, outputs, strict=True))
    return {value: twin.type for value, twin in sized.items()}


def _is_sized_view(node: Node, x: _Tensor, result: TensorType) -> bool:
    return node.definition.kind == "view" and all(t.is_sized and t.size for t in (x.fed, x.example, result))


def _open_axes(view: Node, rank: int, is_general: bool) -> Sequence[int]:
    """Those of the result that follow the input's sizes. Only a Reshape of the model's own can fix any."""
    if view.op != "Reshape" or not (view.origin and view.origin.operator.endswith("Reshape")):
        return range(rank)
    target = view.operands[1]
    if target.type.content is None or not (is_general or target.is_constant):
        return range(rank)
    return [axis for axis, size in enumerate(target.type.content) if size in (None, -1, 0)]


def _with_weight_per_feature(graph: Graph) -> set[Node]:
    """The products whose second operand comes from weights alone. Dequantized ones are no constants."""
    varying, layers = set(graph.inputs), set()
    for node in graph.nodes:
        if node.op in _PRODUCTS and node.operands[1] not in varying and not node.attrs.get("transpose_a"):
            layers.add(node)
        if not varying.isdisjoint(node.operands):
            varying.update(node.outputs)
    return layers


def _span(sizes: Sizes, axis: int) -> tuple[int, int]:
    """The elements in one step along the axis, and in all of it. A view moves no element, so spans compare."""
    return math.prod(sizes[axis + 1 :]), math.prod(sizes[axis:])


def _share(axis: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether `other` can grow when `axis` does. An axis of size 1 belongs to both its neighbours."""
    if axis[0] == axis[1]:
        return other[0] <= axis[0] <= other[1]
    return max(axis[0], other[0]) < min(axis[1], other[1])
