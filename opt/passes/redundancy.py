"""Work that nothing needs, and work that is done twice."""

from collections.abc import Hashable
from dataclasses import replace

from ...ops.ir.graph import Graph, Node, Value
from ..rewriting.context import Context


def remove_dead_nodes(graph: Graph, context: Context) -> Graph:
    pruned = graph.pruned()
    live = set(pruned.nodes)
    for node in graph.nodes:
        if node not in live:
            context.rewrote([node])
    return pruned


def share_common_subexpressions(graph: Graph, context: Context) -> Graph:
    """Nodes that apply one op to the same inputs give the same outputs, so the first serves for all."""

    def identify(value: Value | None) -> Hashable:
        if value is None or value.constant is None:
            return value
        return value.constant.key, value.type.quantization

    firsts: dict[Hashable, Node] = {}
    replacements: dict[Value, Value] = {}
    for node in graph.nodes:
        key: Hashable = node
        node = node.substitute(replacements)
        if node.definition.is_deterministic and not node.subgraphs:
            # repr tells 0.0 from -0.0, which == does not.
            key = node.op, repr(sorted(node.attrs.items())), *map(identify, node.inputs)
        if (first := firsts.setdefault(key, node)) is not node:
            replacements.update(zip(node.outputs, first.outputs, strict=True))
            (firsts[key],) = context.rewrote([first, node], [first])
    outputs = tuple(replacements.get(value, value) for value in graph.outputs)
    return replace(graph, outputs=outputs, nodes=tuple(firsts.values()))
