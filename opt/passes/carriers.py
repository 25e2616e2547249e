"""Ops that only pick elements, and so commute with a function of each: f(carry(x)) == carry(f(x))."""

from collections.abc import Sequence
from typing import Any

from ...ops.defs.window import spatial
from ...ops.ir.graph import Node, Value
from ..rewriting.draft import Draft
from .noops import VIEWS

REORDERING = frozenset({*VIEWS, "Transpose", "ChannelShuffle"})
SHRINKING = frozenset({"Slice", "Split"})
ENLARGING = frozenset({"Concat", "Expand", "Pad", "Resize", "Tile"})
MAXIMA = frozenset({"MaxPool", "ReduceMax"})
"""These commute only with a function that never falls."""
CARRIERS = REORDERING | SHRINKING | ENLARGING | MAXIMA | {"Gather"}


def carried(node: Node) -> list[Value]:
    """The inputs whose elements make up the results. There are none if the node mixes them."""
    if node.op == "Resize" and node.attrs["sampling"].mode != "nearest":
        return []
    return node.operands if node.op == "Concat" else node.operands[:1]


def fills(node: Node) -> bool:
    """Whether it adds elements of its own, which are its attribute `value`."""
    return node.op == "Pad" and node.attrs["mode"] == "constant"


def may_be_maximum_of_nothing(node: Node) -> bool:
    """That is the lowest number of the dtype, whatever the function makes of it."""
    x = node.operands[0].type
    if node.op == "ReduceMax":
        return not all(x.shape[axis] for axis in node.attrs["axes"])
    if node.op != "MaxPool":
        return False
    window, kernel = node.attrs["window"], node.attrs["kernel"]
    for axis, size in enumerate(spatial(x.shape, node.attrs["channels_last"])):
        head, tail = window.pads[axis :: len(kernel)]
        overshoots = window.padding == "caffe" and window.strides[axis] > kernel[axis]
        fits_in_padding = head + tail >= kernel[axis] or (head and window.padding in ("ceil", "caffe"))
        if (
            window.dilations[axis] > 1
            or max(head, tail) >= kernel[axis]
            or overshoots
            or (fits_in_padding and not size)
        ):
            return True
    return False


def carry(draft: Draft, node: Node, parts: Sequence[Value], **attrs: Any) -> Sequence[Value]:
    """The results of `node` with `parts` in place of what it carried."""
    results = draft.rebuild(node, *parts, *node.inputs[len(parts) :], **attrs).outputs
    for new, old in zip(results, node.outputs, strict=True):
        new.name = f"{old.name}/bytes"  # no blob of the model holds this
    return results
