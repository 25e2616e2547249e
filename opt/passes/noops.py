"""Nodes that give back their input."""

import numpy as np

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .broadcasting import admits_stretching, keeps_shape

VIEWS = ("Reshape", "MergeAxes", "Squeeze", "Unsqueeze")
_NEUTRAL_ELEMENTS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}


def _does_nothing(node: Node) -> bool:
    match node.op:
        case "Identity" | "Concat":
            return len(node.inputs) == 1
        case "Split":
            return len(node.outputs) == len(node.operands) == 1
        case "Cast":
            return node.output.type.dtype == node.operands[0].type.dtype
        case "Pad":
            return set(node.operands[1].type.content or [None]) == {0}
        case "MergeAxes":
            return node.attrs["stop"] - node.attrs["start"] == 1
        case _:
            return not node.attrs["axes"]


@rule(Match(("Identity", "Concat", "Split", "Cast", "Pad", "MergeAxes", "Squeeze", "Unsqueeze"), name="node"))
def drop_trivial_node(site: Site, node: Node) -> Outcome:
    return node.operands[0] if _does_nothing(node) else None


@rule(Match("Squeeze", Match("Unsqueeze", Operand("x"), name="inner", shared=True), name="outer"))
def cancel_unsqueeze(site: Site, outer: Node, inner: Node, x: Value) -> Outcome:
    """Removing the axes that were just added gives x."""
    removed, added = ({axis % inner.output.type.rank for axis in node.attrs["axes"]} for node in (outer, inner))
    return x if removed == added else None


@rule(Match("Reshape", Match(VIEWS, Operand("x"), name="inner", shared=True), Operand("shape"), name="outer"))
def skip_inner_view(site: Site, outer: Node, inner: Node, x: Value, shape: Value) -> Outcome:
    """reshape(view(x), shape) == reshape(x, shape), because views keep the order of the elements."""
    if outer.attrs["zero_copies"] and not all(shape.type.content or [None]):
        return Declined("the new shape may copy sizes from the inner view")
    if inner.op in ("Reshape", "Squeeze") and not (x.type.is_sized and inner.output.type.is_sized):
        return Declined(f"the inner {inner.op} checks sizes that are not known yet")
    return site.rebuild(outer, x, shape).output


@rule(Match(_NEUTRAL_ELEMENTS, Operand("x"), Const("neutral"), name="node", commutative=True))
def drop_neutral_operand(site: Site, node: Node, x: Value, neutral: Value) -> Outcome:
    """x + 0 == x - 0 == x * 1 == x / 1 == x ** 1 == x."""
    in_order = node.op in ("Add", "Mul") or neutral is node.inputs[1]
    if not (in_order and np.all(neutral.array == _NEUTRAL_ELEMENTS[node.op])):
        return None
    if not (keeps_shape(x, neutral) and admits_stretching(node, neutral)):
        return Declined(f"{neutral!r} may enlarge {x!r}, or not fit it")
    return x


remove_no_ops = Rules(drop_trivial_node, cancel_unsqueeze, skip_inner_view, drop_neutral_operand)
