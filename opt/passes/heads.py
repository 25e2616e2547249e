"""An Attention reads its heads where they lie, and each shared one once."""

from typing import NamedTuple

import numpy as np

from ...ops.ir.fragments import HEADS_FIRST, parted
from ...ops.ir.graph import Node, Value
from ...ops.ir.sizes import Size, is_positive, product, stretching
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Site, rule
from ..rewriting.view import View
from .formulas import made_by


class _Repeat(NamedTuple):
    """Each of the `heads` along `axis` is given several times in a row."""

    spread: Node
    axis: int
    heads: int
    merge: Node | None = None
    """Where the copies got an axis of their own, this joins it with that of the heads."""


@rule(Match("Attention", Operand(), Operand("k"), Operand("v"), name="attention"))
def share_repeated_heads(site: Site, attention: Node, k: Value, v: Value) -> Outcome:
    keys, values = (_repeat(site.view, x, attention.attrs["kv_heads"]) for x in (k, v))
    if keys is None or values is None or keys.heads != values.heads:
        return None
    inputs = attention.inputs[0], _once(site, keys), _once(site, values), *attention.inputs[3:]
    return site.rebuild(attention, *inputs, kv_heads=keys.heads).output


def _repeat(view: View, value: Value, count: int | None) -> _Repeat | None:
    node, axis = view.producer(value), 1
    if value.type.rank == 3:
        if node is None or node.op != "MergeAxes" or (node.attrs["start"], node.attrs["stop"]) != (2, 4):
            return None
        value, axis = node.operands[0], 2
        node = view.producer(value)
    if node is None or not count or value.type.rank != 4 or value.type.shape[axis] != count:
        return None
    merge = node if node.op in ("Reshape", "MergeAxes") else None
    spread = made_by(view, merge.operands[0], "Expand", "Tile") if merge else node
    if spread is None or spread.op not in ("Expand", "Tile", "Gather"):
        return None
    before, after = spread.operands[0].type, spread.output.type
    if not before.rank == after.rank == (5 if merge else 4):
        return None
    heads, copies = before.shape[axis], axis + 1 if merge else axis
    if not heads or heads >= count or count % heads or before.shape[-1] != value.type.shape[-1] or not before.shape[-1]:
        return None
    if spread.op == "Gather":
        indices = spread.operands[1].data
        is_in_runs = indices is not None and np.array_equal(indices, np.arange(count) // (count // heads))
        return _Repeat(spread, axis, heads) if is_in_runs and spread.attrs["axis"] % 4 == axis else None
    if before.shape[copies] != 1 or after.shape[copies] != count // heads or (merge and after.shape[axis] != heads):
        return None
    rows = (0, 3 if merge else 2) if axis == 1 else (0, 1)
    if spread.op == "Tile" and any(before.dims[row] != after.dims[row] for row in rows):
        return None
    # The merge must leave batch and positions as they are, or fail. It does if it asks for sizes that were broadcast.
    for whole, size in zip(
        (after.dims[row] for row in rows), (value.type.dims[0], value.type.dims[3 - axis]), strict=True
    ):
        if whole != size and not (isinstance(whole, Size) and size in stretching(whole) and is_positive(size)):
            return None
    return _Repeat(spread, axis, heads, merge)


def _once(site: Site, repeat: _Repeat) -> Value:
    """The heads without their copies. Open sizes that the repeating might have broadcast still are."""
    spread, axis, heads, merge = repeat
    x = spread.operands[0]
    if spread.op == "Expand":
        copies = axis + 1 if merge else axis
        if (
            *x.type.dims[:copies],
            spread.output.type.dims[copies],
            *x.type.dims[copies + 1 :],
        ) != spread.output.type.dims:
            x = site.add("Expand", x, _with_size(site, spread.operands[1], copies - x.type.rank, 1))
    if merge:
        x = site.add("Squeeze", x, axes=(axis + 1,))
        if product(spread.output.type.dims) != product(merge.output.type.dims):
            x = site.rebuild(merge, x, _with_size(site, merge.operands[1], axis, heads)).output
    return x if axis == 1 else site.add("MergeAxes", x, start=2, stop=4)


def _with_size(site: Site, shape: Value, axis: int, size: int) -> Value:
    is_replaced = np.zeros(shape.type.sizes, bool)
    is_replaced[axis] = True
    return site.add("Where", site.constant(is_replaced), site.constant(size, shape.type.dtype), shape)


@rule(Match("Attention", name="attention"))
def read_heads_in_place(site: Site, attention: Node) -> Outcome:
    """A Transpose that only puts the heads first is not needed, since Attention takes either layout."""
    heads, inputs = attention.attrs["heads"], list(attention.inputs)
    width = attention.output.type.shape[-1]
    for at, count in enumerate((heads, *[attention.attrs["kv_heads"]] * 2)):
        swap = made_by(site.view, attention.operands[at], "Transpose")
        if swap and tuple(swap.attrs["perm"]) == HEADS_FIRST and count and swap.output.type.shape[1] == count and width:
            inputs[at] = site.add("MergeAxes", swap.operands[0], start=2, stop=4)
    if not site.nodes:
        return None
    y = site.rebuild(attention, *inputs).output
    return y if y.type.rank == attention.output.type.rank else parted(site, y, heads, width or 1)


_PARTED = Match("Reshape", Match("Attention", name="attention", shared=True), name="inner")


@rule(Match("Reshape", _PARTED, Operand("shape"), name="outer"))
def skip_parted_heads(site: Site, outer: Node, inner: Node, attention: Node, shape: Value) -> Outcome:
    """A Reshape to [batch, position, features] reads the same elements, and copies the same sizes, from either."""
    y, between = attention.output.type.dims, inner.output.type.dims
    if not len(y) == outer.output.type.rank == 3 or y[:2] != between[:2] or product(y) != product(between):
        return None
    return site.rebuild(outer, attention.output, shape).output if (shape.type.content or [0])[-1] else None
