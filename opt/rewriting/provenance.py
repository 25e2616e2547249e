"""Which of the model's operators the nodes of a rewrite stand for."""

from collections.abc import Sequence
from dataclasses import replace

from ...ops.ir.graph import Node

_ARRANGING = ("Expand", "Slice", "Split", "Transpose")
_MEASURES, _ARRANGES, _MAPS, _COMPUTES = range(4)


def credited(before: Sequence[Node], after: Sequence[Node], pass_name: str) -> list[Node]:
    """`after`, where the nodes that do the main work name the operators of `before` that they take over.

    A new node that only prepares their operands or arranges their results is marked as added.
    """
    if not after:
        return []
    old = {(node.op, node.origin) for node in before}
    rebuilt = {node for node in after if (node.op, node.origin) in old}
    lost = {origin for node in before if not _holds_sizes(node) for origin in node.operators}
    lost.difference_update(*(node.operators for node in rebuilt))
    weight = max(map(_importance, after))
    last = next(node for node in reversed(after) if _importance(node) == weight)
    main = {node for node in after if _importance(node) == weight} if weight > _ARRANGES else {last}
    preparing = {node for node in after[: after.index(last)] if node.origin == last.origin}

    def credit(node: Node) -> Node:
        if node.origin and node in main:
            return replace(node, origin=node.origin.absorbing(lost)) if lost - node.operators else node
        if node.origin and node not in rebuilt and (node in preparing or _importance(node) <= _ARRANGES):
            return replace(node, origin=node.origin.adding(pass_name))
        return node

    return list(map(credit, after))


def _importance(node: Node) -> int:
    if _holds_sizes(node):
        return _MEASURES
    if node.definition.kind == "view" or node.op in _ARRANGING:
        return _ARRANGES
    return _COMPUTES if node.definition.kind == "other" else _MAPS


def _holds_sizes(node: Node) -> bool:
    """Planning works these out, so they are no part of any step."""
    y = node.outputs[0].type
    return node.op == "Shape" or (y.dtype.kind == "i" and y.elements is not None and None not in y.elements)
