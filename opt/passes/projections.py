"""The layers that make an attention's queries, keys and values from one input become one layer."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import INT64
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from .layers import Layer


def merge_projections(graph: Graph, context: Context) -> Graph:
    """dense(x, a), dense(x, b) == split(dense(x, concat(a, b))), which reads x once and makes fewer, larger tasks."""
    merged: dict[Node, list[Node]] = {}
    for layers in _projections(graph).values():
        if len(layers) > 1:
            nodes = [layer.node for layer in layers]
            merged.update({node: [] for node in nodes})
            merged[nodes[0]] = _merged(layers, context)
            context.rewrote(nodes, merged[nodes[0]])
    return replace(graph, nodes=tuple(new for node in graph.nodes for new in merged.get(node, [node])))


def _projections(graph: Graph) -> dict[Value, list[Layer]]:
    """By their input, and in running order: the plain layers that reach an Attention through no other product."""
    wanted: set[Value] = set()
    layers: dict[Value, list[Layer]] = defaultdict(list)
    for node in reversed(graph.nodes):
        if node.op == "Attention":
            wanted.update(node.operands[:3])
        elif wanted.isdisjoint(node.outputs):
            continue
        elif node.op == "Dense":
            layer = Layer.of(node)
            if not layer.has_epilogue and all(x.is_constant for x in node.operands[1:]):
                layers[layer.x].insert(0, layer)
        elif node.definition.kind != "other":
            wanted.update(node.operands)
    return layers


def _merged(layers: list[Layer], context: Context) -> list[Node]:
    first = layers[0]
    draft = Draft(first.node.origin, context.constants)
    widths = [layer.weights.type.sizes[0] for layer in layers]
    biases = [
        layer.bias or draft.constant(np.zeros(n), first.x.type.dtype) for layer, n in zip(layers, widths, strict=True)
    ]
    weights = draft.fold("Concat", *(layer.weights for layer in layers), axis=0)
    whole = first._replace(weights=weights, bias=draft.fold("Concat", *biases, axis=0)).build(draft)
    whole.name = "+".join(layer.node.output.name for layer in layers)  # no blob of the model holds this
    parts = draft.node("Split", whole, draft.constant(widths, INT64), axis=-1, count=len(layers))
    draft.take_over([layer.node.output for layer in layers], parts.outputs)
    return draft.nodes
