"""Refuse an input that a model would read in the wrong order, because it is built for another size.

Shape rules only count elements, so a Reshape to 224 x 224 also takes 448 x 112. To see that, the sizes of a call are
followed through the graph beside those of the example that the model was saved with.
"""

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ops.ir.graph import Graph, Node, NodeError, Value
from ...ops.ir.sizes import Symbol, symbols_in
from ...ops.ir.types import TensorType
from ...ops.model import Declared, Net
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.remedies import Remedy, ResizePicture
from .specialize import Feeds, Weights, specialize

Sizes = tuple[int, ...]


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


def unlike_examples(net: Net, feeds: Feeds) -> dict[str, Sizes]:
    """The example's shape for each feed that has other sizes."""
    saved = net.interface.examples
    shapes = {name: _like(feeds[name].shape, saved[name]) for name in saved if name in feeds and feeds[name].size}
    return {name: shape for name, shape in shapes.items() if shape != feeds[name].shape}


def _like(fed: Sizes, saved: Sequence[int | None]) -> Sizes:
    """The saved shape with the feed's axes. Those of size 1 may come, go or move, since that changes no order."""
    long, saved_long = ([size for size in shape[1:] if size != 1] for shape in (fed, saved))
    if len(fed) == len(saved) and long != saved_long:
        return tuple(size or own for size, own in zip(saved, fed, strict=True))
    if len(fed) < 3 or len(long) != len(saved_long):
        return fed
    sizes = iter(saved_long)
    return saved[0] or fed[0], *(1 if own == 1 else next(sizes) or own for own in fed[1:])


def check_not_scrambled(net: Net, weights: Weights, feeds: Feeds) -> None:
    """Other faults of the call are left to planning. An example that does not fit its own model proves nothing."""
    shapes = unlike_examples(net, feeds)
    if not shapes:
        return
    examples = {**feeds, **{name: np.zeros_like(feeds[name], shape=shape) for name, shape in shapes.items()}}
    try:
        graph, is_general = _lowered(net, weights, feeds, shapes)
        twin = graph if is_general else _lowered(net, weights, examples, shapes)[0]
        if [node.op for node in graph.nodes] != [node.op for node in twin.nodes]:
            return
        if any(x.is_constant for x in graph.inputs):  # a shape that the call feeds would pass for the model's own
            return
        found = _first_to_scramble(graph, twin, feeds, examples, is_general)
    except (NodeError, RecaffeError):
        return
    if found:
        node, sources = found
        name = next(name for name in shapes if name in sources)
        fed, example = feeds[name].shape, shapes[name]
        raise InputError(
            f"input '{name}' has the shape {list(fed)}, but {node.origin} is fixed for the {list(example)} "
            f"that the model was saved with, and would scramble any other",
            _remedy(fed, example),
            blobs=[name],
        )


def scrambling_symbols(graph: Graph, feeds: Feeds) -> set[Symbol]:
    """Those for which a Reshape would scramble any other value than the one that they have in `feeds`."""
    types, found = _types(graph, feeds), set()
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


def _lowered(net: Net, weights: Weights, feeds: Feeds, opened: Collection[str]) -> tuple[Graph, bool]:
    """The graph, and whether it holds for all sizes of the `opened` inputs."""
    declared = net.interface.declared
    undeclared = {name: declared.get(name, Declared())._replace(shape=None) for name in opened}
    net = copy.copy(net)
    net.interface = replace(net.interface, declared={**declared, **undeclared})
    variant = specialize(net, weights, feeds)
    return variant.graph, variant.guards.sizes.keys().isdisjoint(opened)


def _first_to_scramble(
    graph: Graph, twin: Graph, feeds: Feeds, examples: Feeds, is_general: bool
) -> tuple[Node, frozenset[str]] | None:
    """With the inputs to blame. `twin` is the graph for the examples."""
    fed, example = _types(graph, feeds), _types(twin, examples)
    if any(y not in example for node in twin.nodes for y in node.outputs):
        return None
    tensors = {
        x: _Tensor(fed[x], example[other], frozenset([name]))
        for name, x, other in zip(feeds, graph.inputs, twin.inputs, strict=True)
        if feeds[name] is not examples[name]
    }
    for node, other in zip(graph.nodes, twin.nodes, strict=True):
        operands = [tensors[x] for x in node.operands if x in tensors]
        x, result = tensors.get(node.operands[0]) if operands else None, example[other.outputs[0]]
        if x and _scrambles(node, x, result, is_general):
            return node, x.sources
        if node.outputs[0] not in fed:
            return None
        sources = frozenset(name for x in operands for name in x.sources)
        for y, y_twin in zip(node.outputs, other.outputs, strict=True):
            mine, saved = fed[y], example[y_twin]
            if sources and mine.rank == saved.rank:
                same = (axis for axis in _refoldable(node, x, operands, saved) if mine.shape[axis] == saved.shape[axis])
                tensors[y] = _Tensor(mine, saved, sources, frozenset(same))
    return None


def _scrambles(node: Node, x: _Tensor, result: TensorType, is_general: bool) -> bool:
    """Whether the node takes its first input, `x`, for the example, from which it makes `result`."""
    if _is_sized_view(node, x, result):
        spans = [_span(result.sizes, axis) for axis in _open_axes(node, result.rank, is_general)]
        return not all(any(_share(_span(x.example.sizes, axis), span) for span in spans) for axis in x.changed)
    return x.fed.rank - 1 in x.refolded and _has_weight_per_feature(node)


def _refoldable(node: Node, x: _Tensor | None, operands: Sequence[_Tensor], result: TensorType) -> list[int]:
    """The axes of a result that hold a changed or refolded axis of an operand."""
    if x and _is_sized_view(node, x, result):
        changed = [_span(x.example.sizes, axis) for axis in x.changed]
        spans = [_span(result.sizes, axis) for axis in range(result.rank)]
        return [axis for axis, (low, high) in enumerate(spans) for a, b in changed if low <= a < b <= high]
    if x and node.op == "Transpose":
        return [axis for axis, source in enumerate(node.attrs["perm"]) if source in x.refolded]
    if node.op == "MatMul" and not _has_weight_per_feature(node):  # its axes may trade places
        return []
    alike = [operand for operand in operands if operand.fed.rank == result.rank]
    return [axis for each in alike for axis in each.refolded if each.example.shape[axis] == result.shape[axis]]


def _types(graph: Graph, feeds: Feeds) -> dict[Value, TensorType]:
    """As far as the first node that does not fit. Sizes that depend on data stay open."""
    sized = {
        x: x if x.is_constant else Value(x.name, x.type.with_shape(array.shape))
        for x, array in zip(graph.inputs, feeds.values(), strict=True)
    }
    for node in graph.nodes:
        try:
            outputs = Node.create(node.op, [x and sized.get(x, x) for x in node.inputs], node.attrs).outputs
        except NodeError:
            break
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


def _has_weight_per_feature(node: Node) -> bool:
    return node.op in ("Dense", "MatMul") and node.operands[1].is_constant and not node.attrs.get("transpose_a")


def _span(sizes: Sizes, axis: int) -> tuple[int, int]:
    """The elements in one step along the axis, and in all of it. A view moves no element, so spans compare."""
    return math.prod(sizes[axis + 1 :]), math.prod(sizes[axis:])


def _share(axis: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether `other` can grow when `axis` does. An axis of size 1 belongs to both its neighbours."""
    if axis[0] == axis[1]:
        return other[0] <= axis[0] <= other[1]
    return max(axis[0], other[0]) < min(axis[1], other[1])
