"""Copies of values and nodes with other numbers in place of their traced sizes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .graph import Graph, Node, Value, empty, known_elements
from .tracing import is_traced


class Twins:
    """What holds nothing traced is its own twin."""

    def __init__(self, number: Callable[[Any], Any]) -> None:
        self._number = number
        self.values: dict[Value, Value] = {}
        self._nodes: dict[Node, Node] = {}

    def value(self, x: Value) -> Value:
        if x not in self.values:
            type_ = x.type
            if x.has_traced_elements:
                self.values[x] = known_elements(
                    x.name, type_.with_elements(tuple(map(self._number, type_.elements or ())))
                )
            elif any(map(is_traced, type_.dims)):
                sized = type_.with_shape(map(self._number, type_.dims))
                self.values[x] = empty(x.name, sized) if x.is_constant else Value(x.name, sized)
            else:
                return x
        return self.values[x]

    def node(self, node: Node) -> Node:
        if node not in self._nodes:
            inputs, outputs = tuple(x and self.value(x) for x in node.inputs), tuple(map(self.value, node.outputs))
            attrs = node.attrs
            if node.op == "Fused":
                attrs = attrs | {"parts": tuple(map(self.node, node.parts)), "inputs": inputs}
            is_same = (inputs, outputs) == (node.inputs, node.outputs)
            self._nodes[node] = node if is_same else replace(node, inputs=inputs, outputs=outputs, attrs=attrs)
        return self._nodes[node]

    def graph(self, graph: Graph) -> Graph:
        inputs, outputs = (tuple(map(self.value, values)) for values in (graph.inputs, graph.outputs))
        return Graph(inputs, outputs, tuple(map(self.node, graph.nodes)))
