"""Find the chains of sized nodes that the CPU runs better as one step."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...backend import everything
from ...defs.fused import fused
from ...ir.graph import Graph, Node, Value
from ...ir.types import FLOAT32
from . import inlets, integer_fusions, pipelines
from .registry import ANSWERS, Accepted

FUSIONS = {
    "fuse_into_conv_input": inlets.with_inlet,
    "pipeline_rows": pipelines.pipeline,
    "fuse_quantized_sums": integer_fusions.with_sum,
    "fuse_dynamic_quantizing": integer_fusions.with_quantizing,
}


def answer_fused(node: Node) -> Accepted:
    return FUSIONS[node.attrs["fusion"]](node)


ANSWERS["Fused"] = answer_fused


def fuse(graph: Graph, enabled: Collection[str]) -> Graph:
    uses = Counter([*graph.outputs, *(x for node in graph.nodes for x in node.operands)])
    free = {node.outputs[0]: node for node in graph.nodes if _is_fusable(node)}
    readers = {node.operands[0]: node for node in free.values()}
    replacements: dict[Node, Node | None] = {}

    def before(node: Node) -> Node | None:
        return free.get(node.operands[0]) if uses[node.operands[0]] == 1 else None

    def after(value: Value) -> Node | None:
        return free.get(readers[value].output) if uses[value] == 1 and value in readers else None

    def join(fusion: str, parts: list[Node], main: Node) -> None:
        for part in parts:
            replacements[free.pop(part.output)] = None
        replacements[parts[-1]] = fused(fusion, parts, main)

    if "fuse_into_conv_input" in enabled:
        for node in list(free.values()):
            if (inlet := before(node)) and inlets.can_absorb(inlet, node):
                join("fuse_into_conv_input", [inlet, node], node)
    if "pipeline_rows" in enabled:
        for node in filter(pipelines.slides_over_rows, list(free.values())):
            lead, follower = before(node), after(node.output)
            parts = [lead] if lead and pipelines.can_lead(lead) else []
            parts += [node, follower] if follower and pipelines.can_follow(node, follower) else [node]
            if len(parts) > 1:
                join("pipeline_rows", parts, node)
    for fusion, first, second in _integer_pairs(graph, uses):
        if fusion in enabled and first not in replacements and second not in replacements:
            layer = first if second.op == "QuantizedSum" else second
            replacements |= {first: None, second: fused(fusion, [first, second], layer)}
    kept = (replacements.get(node, node) for node in graph.nodes)
    return replace(graph, nodes=tuple(node for node in kept if node))


def _is_fusable(node: Node) -> bool:
    ops = "Conv", "MaxPool", "AveragePool", "Pad", "ChannelShuffle", "Elementwise"
    return node.op in ops and node.output.type.dtype == FLOAT32 and all(x.type.size for x in everything(node))


def _integer_pairs(graph: Graph, uses: Counter[Value]) -> Iterator[tuple[str, Node, Node]]:
    """Nodes that could be joined, of which the second is the only reader of the first."""
    producers = {node.outputs[0]: node for node in graph.nodes if all(uses[y] == 1 for y in node.outputs)}
    for node in graph.nodes:
        for first in filter(None, map(producers.get, node.operands)):
            if integer_fusions.can_add(first, node):
                yield "fuse_quantized_sums", first, node
            elif integer_fusions.can_quantize(first, node):
                yield "fuse_dynamic_quantizing", first, node
