"""Images flow through the graph with their channels last, where kernels vectorize over them.

A switched node computes the channels-last *twin* of its output, and a Transpose turns that back into the original.
Readers that can switch take the twin instead, so the Transpose survives only where the original is really needed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...ops.defs.epilogue import RESIDUAL
from ...ops.ir.graph import Graph, Node, Value
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from .broadcasting import aligned_shape, with_rank
from .transposes import merge_transposes

_ALONG_ONE_AXIS = {"ChannelAffine", "ChannelShuffle", "Concat", "Gather", "LRN", "LRNScale", "Softmax", "Split"}
_ALONG_AXES = {"Resize", "Slice"}
_REDUCTIONS = {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"}
_SEARCHES = {"ArgMax", "ArgMin"}
_WITH_NUMBERS_PER_AXIS = {"ExpectShape", "Pad", "Tile"}
_INDIFFERENT = {"CheckFinite", "Expect", "Identity", "Shape"}
_QUANTIZERS = {"DynamicQuantize", "Quantize"}
_FOLLOWERS = _ALONG_ONE_AXIS | _ALONG_AXES | _REDUCTIONS | _SEARCHES | _WITH_NUMBERS_PER_AXIS | _INDIFFERENT


def use_channels_last(graph: Graph, context: Context) -> Graph:
    if not any(map(_prefers_channels_last, graph.nodes)):
        return graph
    relayout = _Relayout(graph, context)
    nodes = tuple(new for node in graph.nodes for new in relayout.translate(node))
    return merge_transposes(replace(graph, nodes=nodes).pruned(), context)


def _to_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def _to_first(rank: int) -> tuple[int, ...]:
    """Also the place of each original axis in the twin."""
    return (0, rank - 1, *range(1, rank - 1))


def _prefers_channels_last(node: Node) -> bool:
    return not node.attrs.get("channels_last", True) and node.output.type.rank == node.operands[0].type.rank


def _can_follow(node: Node) -> bool:
    """Whether the node works in either layout."""
    if node.op == "Gather":
        return node.operands[1].type.rank == 1
    if node.op in _QUANTIZERS or node.op == "Dequantize":
        return not node.attrs.get("block_size")
    return node.op in _FOLLOWERS or node.definition.kind == "elementwise"


def _image_positions(node: Node) -> Sequence[int]:
    """Which inputs change their layout with the node."""
    if node.op == "Concat" or node.definition.kind == "elementwise":
        return range(len(node.inputs))
    return (0, RESIDUAL) if node.input(RESIDUAL) else (0,)


def _images(node: Node) -> list[Value]:
    return [image for position in _image_positions(node) if (image := node.input(position))]


def _switched_attrs(node: Node, rank: int) -> dict[str, object]:
    places = _to_first(rank)
    if "channels_last" in node.attrs:
        return {"channels_last": True}
    if node.op in _ALONG_ONE_AXIS or node.op in _SEARCHES:
        return {"axis": places[node.attrs["axis"]]}
    if node.op in ("Quantize", "Dequantize"):
        return {"axis": places[node.attrs["axis"] % rank]}
    if node.op in _ALONG_AXES:
        return {"axes": tuple(places[axis] for axis in node.attrs["axes"])}
    if node.op in _REDUCTIONS:
        return {"axes": tuple(sorted(places[axis] for axis in node.attrs["axes"]))}
    return {}


def _result_places(node: Node, rank: int) -> tuple[int, ...]:
    """Where each axis of the original result is in the switched one, which may have lost some."""
    places = _to_first(rank)
    if node.attrs.get("keepdims", True):
        return places
    dropped = {places[axis] for axis in ([node.attrs["axis"]] if node.op in _SEARCHES else node.attrs["axes"])}
    left = [place for place in places if place not in dropped]
    return tuple(sorted(left).index(place) for place in left)


def _is_costly_to_transpose(value: Value, rank: int) -> bool:
    _, channels, *sizes = aligned_shape(value, rank)
    return not value.is_constant and channels != 1 and any(size != 1 for size in sizes)


def _bound_for_layers(graph: Graph) -> set[Value]:
    """The values that reach a node which prefers channels last, through nodes that can follow."""
    bound: set[Value] = set()
    for node in reversed(graph.nodes):
        if _prefers_channels_last(node) or (_can_follow(node) and not bound.isdisjoint(node.outputs)):
            bound.update(_images(node))
    return bound


class _Relayout:
    def __init__(self, graph: Graph, context: Context) -> None:
        self.context = context
        self.bound_for_layers = _bound_for_layers(graph)
        self.twins: dict[tuple[Value, int], Value] = {}
        """By original and rank, since a value of fewer axes may broadcast against images."""
        self.copies: set[Value] = set()
        """The originals that exist only as a transposed copy of their twin."""

    def translate(self, node: Node) -> Sequence[Node]:
        """The nodes that compute the outputs of `node`."""
        if node.op == "Transpose" and node.output in self.bound_for_layers:
            self._note_twin(node)
        if not (_prefers_channels_last(node) or self._quantizes_for_layers(node) or self._gains_by_following(node)):
            if any(value in self.copies for value in node.operands) and node.op != "Transpose":
                self.context.declined([node], f"this {node.op} needs its input with the channels first")
            return [node]
        draft = Draft(node.origin, self.context.constants)
        draft.take_over(node.outputs, self._switch(node, draft))
        for new in draft.nodes:
            if new.op == "Transpose" and new.output in node.outputs:
                self._note_twin(new)
        return self.context.rewrote([node], draft.nodes)

    def _note_twin(self, transpose: Node) -> None:
        original, rank = transpose.output, transpose.output.type.rank
        if rank >= 3 and tuple(transpose.attrs["perm"]) == _to_first(rank):
            self.twins[original, rank] = transpose.operands[0]
            self.copies.add(original)

    def _quantizes_for_layers(self, node: Node) -> bool:
        """Floats are transposed faster than bytes."""
        y = node.outputs[0]
        return node.op in _QUANTIZERS and _can_follow(node) and y.type.rank >= 3 and y in self.bound_for_layers

    def _gains_by_following(self, node: Node) -> bool:
        if not _can_follow(node) or self.copies.isdisjoint(images := _images(node)):
            return False
        rank = max(image.type.rank for image in images)
        ready = [image for image in images if image in self.copies and image.type.rank == rank]
        costly = [image for image in images if _is_costly_to_transpose(image, rank)]
        return bool(ready) and (not costly or not set(costly).isdisjoint(ready))

    def _twin(self, value: Value, rank: int, draft: Draft) -> Value:
        if all(size == 1 for size in value.type.shape):
            return value
        if (value, rank) not in self.twins:
            self.twins[value, rank] = draft.fold("Transpose", with_rank(draft, value, rank), perm=_to_last(rank))
        return self.twins[value, rank]

    def _switch(self, node: Node, draft: Draft) -> list[Value]:
        """Values equal to the outputs of `node`, computed from the twins of its inputs."""
        rank = max(image.type.rank for image in _images(node))
        positions, places = _image_positions(node), _result_places(node, rank)
        inputs = [x and (self._twin(x, rank, draft) if i in positions else x) for i, x in enumerate(node.inputs)]
        if node.op in _WITH_NUMBERS_PER_AXIS:
            order = [side * rank + axis for side in range(2 if node.op == "Pad" else 1) for axis in _to_last(rank)]
            inputs[1] = draft.fold("Gather", node.operands[1], draft.constant(order, np.int64))
        switched = draft.rebuild(node, *inputs, **_switched_attrs(node, rank))
        for twin, original in zip(switched.outputs, node.outputs, strict=True):
            twin.name = original.name
        if node.op == "Shape":
            return [draft.add("Gather", switched.output, draft.constant(places, np.int64))]
        if node.op == "DynamicQuantize":
            return [draft.add("Transpose", switched.outputs[0], perm=places), *switched.outputs[1:]]
        return [draft.add("Transpose", twin, perm=places) for twin in switched.outputs]
