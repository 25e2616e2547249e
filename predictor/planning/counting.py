"""Split an op whose result's size depends on data: first a count, then an op that takes it as a shape input.

A stage ends between the two, and native code goes on to the next. Graphs keep the whole op, as export needs it.
"""

from dataclasses import replace

from ...ops.ir.graph import Node, Value


def counted(node: Node) -> list[Node]:
    """Nodes with the same outputs."""
    if node.op == "NonZero":
        count = _before(node, "CountNonZero", *node.operands)
        return [count, replace(node, inputs=(*node.operands, count.output))]
    if node.op == "NonMaxSuppression":
        chosen = _before(node, "ChooseBoxes", *node.operands, **node.attrs)
        count = _before(node, "CountNonZero", chosen.output)
        return [chosen, count, Node("ListBoxes", (chosen.output, count.output), node.outputs, {}, node.origin)]
    return [node]


def _before(node: Node, op: str, *inputs: Value, **attrs: object) -> Node:
    step = Node.create(op, inputs, attrs, node.origin)
    step.output.name = ""  # or observers would take it for the model's own value
    return step
