"""Forms of control flow. An ONNX subgraph reads what it captures by the outer name."""

from collections.abc import Sequence

import onnx
from onnx import helper

from ...ir.graph import Graph, Value
from ...ir.types import BOOL, TensorType
from .writer import Writer, form, value_info


def _subgraph(w: Writer, graph: Graph, captured: Sequence[Value], name: str) -> onnx.GraphProto:
    own = graph.inputs[: len(graph.inputs) - len(captured)]
    inputs, outputs = ([w.fresh(x.name or name, x.type.dtype) for x in values] for values in (own, graph.outputs))
    node = w.node
    nodes = w.write(graph, [*inputs, *map(w.name, captured)], outputs)
    w.node = node
    return helper.make_graph(
        nodes,
        name,
        [value_info(name, x.type) for name, x in zip(inputs, own, strict=True)],
        [value_info(name, y.type) for name, y in zip(outputs, graph.outputs, strict=True)],
    )


@form("If")
def if_(w: Writer, condition: Value, *captured: Value, then: Graph, otherwise: Graph) -> list[str]:
    first, second = _subgraph(w, then, captured, "then"), _subgraph(w, otherwise, captured, "else")
    proto = helper.make_node("If", [w.name(condition)], [], then_branch=first, else_branch=second)
    return w.append(proto, [y.type.dtype for y in w.node.outputs])


@form("Loop")
def loop(w: Writer, limit: Value, condition: Value, *inputs: Value, body: Graph, carried: int) -> list[str]:
    graph = _subgraph(w, body, inputs[carried:], "body")
    flag = TensorType(BOOL, ())
    graph.input.insert(1, value_info(w.fresh("condition", BOOL), flag))
    if body.outputs[0].type.rank:
        scalar = w.fresh("condition", BOOL)
        graph.node.append(helper.make_node("Squeeze", [graph.output[0].name], [scalar], scalar))
        graph.output[0].CopyFrom(value_info(scalar, flag))
    names = [w.name(x) for x in (w.scalar(limit), w.scalar(condition), *inputs[:carried])]
    return w.append(helper.make_node("Loop", names, [], body=graph), [y.type.dtype for y in w.node.outputs])
