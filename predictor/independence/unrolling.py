"""What a graph does to inputs of given sizes, as a straight line of nodes.

Whatever follows from sizes and weights alone becomes a constant, and so do the choices of If and Loop.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...ops.constants import Constant
from ...ops.defs.key_cache import STORE_OPS
from ...ops.ir.graph import Graph, Node, NodeError, Value, constant
from ...ops.ir.schema import OpError
from ...ops.ir.types import INT64
from .doubt import UnprovedError

MAX_ROUNDS = 10_000


def unrolled(graph: Graph, inputs: Sequence[Value]) -> Graph:
    """`inputs` are sized or constant. So is each value of the result, whose nodes all depend on data.

    A node of which only the sizes are needed stays, since it may still refuse a row.
    """
    line = _Line()
    outputs = line.inline(graph, inputs)
    return Graph(tuple(inputs), tuple(outputs), tuple(line.nodes))


def known_if_empty(x: Value) -> Value:
    return x if x.type.size else replace(x, constant=Constant(np.empty(x.type.sizes, x.type.dtype)))


class _Line:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def inline(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        values = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            values.update(zip(node.outputs, self._add(node.substitute(values)), strict=True))
        return [values.get(y, y) for y in graph.outputs]

    def _add(self, node: Node) -> Sequence[Value]:
        match node.op:
            case "Shape":
                return [constant(np.array(node.operands[0].type.sizes, INT64))]
            case "AnyRank":
                return node.operands
            case "If":
                condition, *captured = node.operands
                return self.inline(node.attrs["then" if _choice(node, condition) else "otherwise"], captured)
            case "Loop":
                return self._loop(node)
        if node.op in STORE_OPS:
            raise UnprovedError(node, "uses a cache that all rows would share")
        if not node.definition.is_deterministic:
            raise UnprovedError(node, "draws random numbers")
        if any(not x.is_constant for index in node.definition.shape_inputs if (x := node.input(index))):
            raise UnprovedError(node, "takes sizes from the data")
        try:
            types = node.definition.infer([x and x.type for x in node.inputs], node.attrs)
        except OpError as error:
            raise NodeError(error, node.origin, node.inputs) from None
        if node.is_foldable:
            return [constant(y) for y in node.evaluate()]
        if not all(type_.is_sized for type_ in types):
            raise UnprovedError(node, "gives sizes that depend on the data")
        outputs = tuple(Value("", type_.with_shape(type_.shape)) for type_ in types)
        self.nodes.append(Node(node.op, node.inputs, outputs, node.attrs, node.origin))
        return [known_if_empty(y) for y in outputs]

    def _loop(self, node: Node) -> list[Value]:
        def add(op: str, *inputs: Value, **attrs: object) -> Value:
            return self._add(Node.create(op, inputs, attrs, node.origin))[0]

        (limit, condition, *inputs), count = node.operands, node.attrs["carried"]
        carried, captured = inputs[:count], inputs[count:]
        stacks: list[list[Value]] = [[] for _ in node.outputs[count:]]
        for iteration in range(_choice(node, limit)):
            if not _choice(node, condition):
                break
            if iteration == MAX_ROUNDS:
                raise UnprovedError(node, f"has more than {MAX_ROUNDS:,} rounds")
            index = constant(np.array(iteration, INT64))
            condition, *results = self.inline(node.attrs["body"], [index, *carried, *captured])
            carried = results[:count]
            for stack, y in zip(stacks, results[count:], strict=True):
                stack.append(add("Unsqueeze", y, axes=(0,)))
        if not all(stacks):
            raise UnprovedError(node, "stacks the results of no rounds")
        return [*carried, *(add("Concat", *stack, axis=0) for stack in stacks)]


def _choice(node: Node, x: Value) -> int:
    if not x.is_constant:
        raise UnprovedError(node, "decides for the whole batch by its data")
    return int(x.array.item())
