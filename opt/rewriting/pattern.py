"""Trees of ops to look for in a graph."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...ops.ir.graph import Node, Value
from .view import View


@dataclass(frozen=True)
class Found:
    """One way in which a pattern fits."""

    bindings: dict[str, Node | Value] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()
    """The matched nodes, with the root last."""
    consumed: tuple[Value, ...] = ()
    """The inner values, which a rewrite does away with."""

    def __add__(self, other: "Found") -> "Found":
        return Found(self.bindings | other.bindings, self.nodes + other.nodes, self.consumed + other.consumed)


class Operand(NamedTuple):
    """Any value that is present."""

    name: str = ""

    def at_value(self, value: Value, view: View) -> Iterator[Found]:
        yield Found({self.name: value} if self.name else {})


class Const(Operand):
    """A value that is the same in every run."""

    def at_value(self, value: Value, view: View) -> Iterator[Found]:
        if value.is_constant:
            yield from super().at_value(value, view)


class Match:
    """A node of one of `ops` (of any op, for None) whose first inputs fit `operands`.

    name: the argument through which the rule gets the node.
    commutative: the first two inputs may also fit the other way round. The one computed later is tried first.
    shared: the rewrite is worth it even if this inner node has to stay for other readers.
    """

    def __init__(
        self,
        ops: str | Collection[str] | None,
        *operands: "Match | Operand",
        name: str = "",
        commutative: bool = False,
        shared: bool = False,
    ) -> None:
        self.ops = None if ops is None else frozenset([ops] if isinstance(ops, str) else ops)
        self.operands, self.name, self.commutative, self.shared = operands, name, commutative, shared

    def admits(self, op: str) -> bool:
        return self.ops is None or op in self.ops

    def can_occur(self, ops: Collection[str]) -> bool:
        """Whether a graph made of `ops` could hold this pattern."""
        inner = (operand for operand in self.operands if isinstance(operand, Match))
        return any(map(self.admits, ops)) and all(match.can_occur(ops) for match in inner)

    def at_node(self, node: Node, view: View) -> Iterator[Found]:
        if self.admits(node.op) and len(node.inputs) >= len(self.operands):
            for inputs in self._input_orders(node, view):
                for found in _at_values(self.operands, inputs, view):
                    yield found + Found({self.name: node} if self.name else {}, (node,))

    def at_value(self, value: Value, view: View) -> Iterator[Found]:
        if node := view.producer(value):
            for found in self.at_node(node, view):
                yield found if self.shared else found + Found(consumed=(value,))

    def _input_orders(self, node: Node, view: View) -> list[tuple[Value | None, ...]]:
        if not self.commutative or node.inputs[0] is node.inputs[1]:
            return [node.inputs]
        orders = [node.inputs, (node.inputs[1], node.inputs[0], *node.inputs[2:])]
        return sorted(orders, key=lambda inputs: -view.position(view.producer(inputs[0])))


def _at_values(patterns: Sequence[Match | Operand], values: Sequence[Value | None], view: View) -> Iterator[Found]:
    if not patterns:
        yield Found()
    elif values[0] is not None:
        for first in patterns[0].at_value(values[0], view):
            for rest in _at_values(patterns[1:], values[1:], view):
                yield first + rest
