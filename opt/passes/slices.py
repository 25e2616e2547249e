"""Rows that a Slice throws away are not computed."""

from dataclasses import replace

from ...ops.defs.epilogue import RESIDUAL
from ...ops.defs.quantized_layers import Operands
from ...ops.ir.graph import Graph, Node, Value
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from ..rewriting.view import View
from .broadcasting import broadcasts_freely

_LAYERS = ("Dense", "BlockDense", "QuantizedDense")


def slice_early(graph: Graph, context: Context) -> Graph:
    """slice(f(x)) == f(slice(x)), along an axis that f treats row by row. It is done where that spares a layer."""
    cuts = [node for node in graph.nodes if node.op == "Slice" and len(node.attrs["axes"]) == 1]
    if not any(node.op in _LAYERS for node in graph.nodes) or not cuts:
        return graph
    view, replacements = View(graph), dict[Node, list[Node]]()
    for cut in reversed(cuts):
        axis = cut.attrs["axes"][0] % cut.output.type.rank - cut.output.type.rank
        region = _region(view, cut, axis)
        if any(node.op in _LAYERS for node in region):
            replacements.update({node: [] for node in region})
            replacements[cut] = context.rewrote([*region, cut], _cut_first(region, cut, axis, context))
    return replace(graph, nodes=tuple(new for node in graph.nodes for new in replacements.get(node, [node])))


def _by_row(node: Node, axis: int) -> list[Value] | None:
    """The operands that have a row for each of the result's along `axis`, or None if rows are not kept apart."""
    if node.op == "QuantizedDense" and Operands.of(node).x_scale:  # it is one step with its DynamicQuantize
        return None
    if node.op in (*_LAYERS, "LayerNorm") and axis < -1:
        data = [x for x in (node.inputs[0], node.input(RESIDUAL)) if x]
        if node.input(1) in data:  # as the weights, it is needed whole
            return None
    elif node.definition.kind == "elementwise" and broadcasts_freely(node):
        data = node.operands
    else:
        return None
    rows = [x for x in data if x.type.rank >= -axis and x.type.dims[axis] != 1]
    is_even = rows and all(x.type.dims[axis] == node.output.type.dims[axis] for x in rows)
    return rows if is_even and not any(x.is_constant for x in rows) else None


def _region(view: View, cut: Node, axis: int) -> list[Node]:
    """In running order, the nodes of whose results only the rows that `cut` takes are needed."""
    needs, pending = {cut: cut.operands[:1]}, {cut.operands[0]}
    while pending:
        x = max(pending, key=lambda value: view.position(view.producer(value)))  # after all of its readers
        pending.remove(x)
        node = view.producer(x)
        if node is None or view.is_output(x):
            continue
        if all(x in needs.get(reader, ()) for reader in view.readers(x)) and (rows := _by_row(node, axis)):
            needs[node] = rows
            pending.update(rows)
    return list(needs)[:0:-1]


def _cut_first(region: list[Node], cut: Node, axis: int, context: Context) -> list[Node]:
    draft, parts = Draft(cut.origin, context.constants), dict[Value, Value]()
    for node in region:
        rows = _by_row(node, axis) or []
        for x in rows:
            if x not in parts:
                parts[x] = draft.rebuild(cut, x, *cut.inputs[1:], axes=(x.type.rank + axis,)).output
        parts[node.output] = draft.rebuild(node, *(parts[x] if x in rows else x for x in node.inputs)).output
    draft.take_over(cut.outputs, [parts[cut.operands[0]]])
    return draft.nodes
