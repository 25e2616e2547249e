"""Which of the model's operators the nodes of a rewrite stand for."""

from collections.abc import Sequence
from dataclasses import replace

from ...ops.ir.graph import Node

_ARRANGING = ("Expand", "Slice", "Split", "Transpose")


def credited(before: Sequence[Node], after: Sequence[Node], pass_name: str) -> list[Node]:
    """`after`, with origins that name the operators of `before` which have no node of their own any more.

    These go to the nodes that do the work. A node that only arranges data or sizes for them is marked as added.
    """
    old = {(node.op, node.origin) for node in before}
    serving = {node for node in after if _only_serves(node) and (node.op, node.origin) not in old}
    if len(serving) == len(after):
        serving.difference_update(after[-1:])
    working = [node for node in after if node not in serving]
    lost = frozenset().union(*(node.operators for node in before if not _holds_sizes(node)))
    lost = lost.difference(*(node.operators for node in working))
    heirs = [node for node in working if not _only_serves(node)] or working[-1:]

    def credit(node: Node) -> Node:
        if node.origin and node in serving:
            return replace(node, origin=node.origin.adding(pass_name))
        if node.origin and lost and node in heirs:
            return replace(node, origin=node.origin.absorbing(lost))
        return node

    return list(map(credit, after))


def _only_serves(node: Node) -> bool:
    return node.definition.kind == "view" or node.op in _ARRANGING or _holds_sizes(node)


def _holds_sizes(node: Node) -> bool:
    """Planning works these out, so they are no part of any step."""
    y = node.outputs[0].type
    return node.op == "Shape" or (y.dtype.kind == "i" and y.elements is not None and None not in y.elements)
