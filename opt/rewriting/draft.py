"""The nodes and constants that a pass makes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...ops.ir.builder import Builder
from ...ops.ir.graph import Node, Value


class Draft(Builder):
    """A builder that can rebuild a node of the old graph."""

    def rebuild(self, node: Node, *inputs: Value | None, **attrs: Any) -> Node:
        """A node with the op and origin of `node`, on other inputs and with some attributes changed."""
        self.nodes.append(Node.create(node.op, inputs, node.attrs | attrs, node.origin))
        return self.nodes[-1]

    def take_over(self, old: Sequence[Value], new: Sequence[Value]) -> dict[Value, Value]:
        """Let the drafted nodes write each `old` value in place of its `new` one, so that its name and readers stay.

        Returns the pairs that are left, since no drafted node computes their new value.
        """
        drafted = {value for node in self.nodes for value in node.outputs}
        taken = {after: before for before, after in zip(old, new, strict=True) if after in drafted}
        self.nodes = [
            replace(node.substitute(taken), outputs=tuple(taken.get(value, value) for value in node.outputs))
            for node in self.nodes
        ]
        pairs = ((before, taken.get(after, after)) for before, after in zip(old, new, strict=True))
        return {before: after for before, after in pairs if before is not after}
