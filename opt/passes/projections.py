"""The layers that make an attention's queries, keys and values from one input become one layer."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from ...ops.defs.blocks import BlockMatrix
from ...ops.defs.epilogue import RESIDUAL
from ...ops.defs.quantized_layers import Operands
from ...ops.ir.graph import Graph, Node, Value, constant
from ...ops.ir.types import FLOAT32, INT64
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
            merged[nodes[0]] = context.rewrote(nodes, _merged(layers, context))
    return replace(graph, nodes=tuple(new for node in graph.nodes for new in merged.get(node, [node])))


def _projections(graph: Graph) -> dict[Hashable, list[Layer]]:
    """By their input, and in running order: the plain layers that reach an Attention through no other product."""
    wanted: set[Value] = set()
    layers: dict[Hashable, list[Layer]] = defaultdict(list)
    for node in reversed(graph.nodes):
        if node.op in ("Attention", "CachedAttention"):
            wanted.update(node.operands[:3])
        elif wanted.isdisjoint(node.outputs):
            continue
        elif node.op in ("BlockDense", "Dense"):
            layer = Layer.of(node)
            if not layer.has_epilogue and all(x.is_constant for x in node.operands[1:]):
                layers[layer.x, _packing(node)].insert(0, layer)
        elif node.op == "QuantizedDense":
            if key := _quantized_input(node):
                layers[key].insert(0, Layer.of(node))
        elif node.op == "LayerNorm" and node.output.type.rank == 4:  # of each head
            wanted.add(node.operands[0])
        elif node.definition.kind != "other" or node.op in ("Rotary", "ExtendCache"):
            wanted.update(node.operands)
    return layers


def _packing(node: Node) -> Hashable:
    """What layers with packed weights must have in common to be joined."""
    if node.op != "BlockDense":
        return None
    matrix = BlockMatrix.of(node)
    return *matrix.attrs.values(), matrix.codes.type.shape[1], matrix.zeros is None, node.attrs["rounds_input"]


def _quantized_input(node: Node) -> Hashable | None:
    """What integer layers must have in common to be joined, or None for one that cannot be."""
    x, w, bias, _, x_zero, w_zeros, factors, x_scale = Operands.of(node)
    is_fixed = all(y.is_constant for y in (w, bias, w_zeros, factors) if y)
    if node.output.type.dtype != FLOAT32 or Layer.of(node).has_epilogue or not is_fixed:
        return None
    zero = x_zero.type.content if x_zero.is_constant else x_zero
    return x, zero, x_scale, w.type.dtype, bias.type.dtype if bias else FLOAT32


def _merged(layers: list[Layer], context: Context) -> list[Node]:
    first = layers[0]
    draft = Draft(first.node.origin, context.constants)
    widths = [layer.weights.type.sizes[0] for layer in layers]
    dtype = first.node.output.type.dtype
    biases = [layer.bias or draft.constant(np.zeros(n), dtype) for layer, n in zip(layers, widths, strict=True)]
    if first.node.op == "QuantizedDense":
        first = first._replace(node=replace(first.node, inputs=_with_joined_scaling(layers, widths)))
    elif first.node.op == "BlockDense":
        floats = zip(*(BlockMatrix.of(layer.node).operands[1:] for layer in layers), strict=True)
        inputs = *first.node.inputs[: RESIDUAL + 1], *(draft.fold("Concat", *each, axis=0) for each in floats)
        first = first._replace(node=replace(first.node, inputs=inputs))
    weights = draft.fold("Concat", *(layer.weights for layer in layers), axis=0)
    whole = first._replace(weights=weights, bias=draft.fold("Concat", *biases, axis=0)).build(draft)
    whole.name = _joined([layer.node.output.name for layer in layers])  # no blob of the model holds this
    parts = draft.node("Split", whole, draft.constant(widths, INT64), axis=-1, count=len(layers))
    draft.take_over([layer.node.output for layer in layers], parts.outputs)
    return draft.nodes


def _joined(names: list[str]) -> str:
    """As in "layer.0/query+key+value/Add": the scopes that they begin and end with are said once."""
    paths = [name.split("/") for name in names]
    head = _shared_start([path[:-1] for path in paths])
    tail = _shared_start([path[: len(head) : -1] for path in paths])[::-1]
    own = (".".join(path[len(head) : len(path) - len(tail)]) for path in paths)
    return "/".join([*head, "+".join(own), *tail])


def _shared_start(paths: list[list[str]]) -> list[str]:
    return [scopes[0] for scopes in takewhile(lambda scopes: len(set(scopes)) == 1, zip(*paths, strict=False))]


def _with_joined_scaling(layers: list[Layer], widths: list[int]) -> tuple[Value | None, ...]:
    """The first layer's inputs, with the zero points and factors of all."""
    operands = [Operands.of(layer.node) for layer in layers]

    def joined(parts: list[Any]) -> Value:
        return constant(np.concatenate([np.broadcast_to(x.array, n) for x, n in zip(parts, widths, strict=True)]))

    zeros, factors = joined([x.w_zeros for x in operands]), joined([x.factors for x in operands])
    return operands[0]._replace(w_zeros=zeros, factors=factors)
