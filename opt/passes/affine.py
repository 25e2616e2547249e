"""Steps that scale and shift each channel by constants, however they are spelled."""

from typing import NamedTuple

import numpy as np

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Value, constant
from ..rewriting.context import Context
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .broadcasting import admits_stretching, aligned_shape

AFFINE_OPS = ("ChannelAffine", "Add", "Sub", "Mul", "Div")

MAX_MOVED_SHIFT = 1024.0
"""(x - m) * s is exact where x is near m, and x * s - m * s is not. A larger m * s would cost too many digits."""


def affine_step(x: Match | Operand, name: str) -> Match:
    """The pattern of a node that `Affine.of` may understand."""
    return Match(AFFINE_OPS, x, Const(), name=name, commutative=True)


class Affine(NamedTuple):
    """x * scale + shift, in float64: finite vectors along `axis`, or single numbers if that is None."""

    x: Value
    scale: np.ndarray
    shift: np.ndarray
    axis: int | None

    @classmethod
    def of(cls, node: Node, channels: int | None = None) -> "Affine | Declined":
        """What `node` computes. `channels` is taken for an unknown channel count; the caller vouches for it."""
        if node.output.type.dtype not in (np.float32, np.float64):
            return Declined(f"{node.output.type.dtype} arithmetic would round differently")
        affine = cls._of_channel_affine(node) if node.op == "ChannelAffine" else cls._of_binary(node, channels)
        if isinstance(affine, Affine) and not affine.is_finite:
            return Declined("a scale or shift is not finite")
        return affine

    @classmethod
    def _of_channel_affine(cls, node: Node) -> "Affine | Declined":
        x, scale, shift = node.operands
        if not (scale.is_constant and shift.is_constant):
            return Declined("the scale or the shift can change between runs")
        if scale.type.shape != shift.type.shape:
            return Declined(f"{scale!r} and {shift!r} differ in length")
        return cls(x, scale.array.astype(np.float64), shift.array.astype(np.float64), node.attrs["axis"] % x.type.rank)

    @classmethod
    def _of_binary(cls, node: Node, channels: int | None) -> "Affine | Declined":
        x, operand = node.operands if node.operands[1].is_constant else node.operands[::-1]
        is_reversed = x is not node.inputs[0]
        if node.op == "Div" and is_reversed:
            return Declined(f"{x!r} is the divisor")
        axes = [axis for axis, size in enumerate(aligned_shape(operand, x.type.rank)) if size != 1]
        if len(axes) > 1 or operand.type.rank > x.type.rank:
            return Declined(f"{operand!r} is not one value per channel")
        axis = axes[0] if axes else None
        fits = axis is None or operand.type.size == (channels if x.type.shape[axis] is None else x.type.shape[axis])
        if not (fits and admits_stretching(node, operand)):
            return Declined(f"{operand!r} may enlarge {x!r}, or not fit it")
        c = operand.array.astype(np.float64).reshape(-1)
        ones, zeros = np.ones_like(c), np.zeros_like(c)
        match node.op:
            case "Add":
                return cls(x, ones, c, axis)
            case "Sub":
                return cls(x, -ones, c, axis) if is_reversed else cls(x, ones, -c, axis)
            case "Mul":
                return cls(x, c, zeros, axis)
            case _:
                with np.errstate(all="ignore"):
                    return cls(x, 1 / c, zeros, axis)

    @property
    def is_finite(self) -> bool:
        """Whether the numbers are finite in the dtype of `x` too."""
        limit = np.finfo(self.x.type.dtype).max
        return bool(np.all(np.abs(self.scale) <= limit) and np.all(np.abs(self.shift) <= limit))

    def along(self, axis: int, channels: int | None) -> "Affine | Declined":
        """This step with one value for each of `channels` along `axis`."""
        if self.axis not in (None, axis):
            return Declined(f"the step varies along axis {self.axis}, but the channels are along axis {axis}")
        if channels is None or (self.axis is not None and len(self.scale) != channels):
            return Declined("the number of channels is unknown, or does not fit")
        return Affine(self.x, np.broadcast_to(self.scale, channels), np.broadcast_to(self.shift, channels), axis)


def merge_affine_steps(graph: Graph, context: Context) -> Graph:
    exact = _before_trees(graph)

    @rule(affine_step(affine_step(Operand(), "inner"), "outer"))
    def compose_affine_steps(site: Site, outer: Node, inner: Node) -> Outcome:
        if outer.output in exact:
            return Declined("a tree's threshold may be the very value, so the last bit counts")
        return _composed(site, outer, inner)

    return Rules(compose_affine_steps)(graph, context)


def _before_trees(graph: Graph) -> set[Value]:
    """What reaches a tree other than through a layer, whose rounding no model can rely on."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.op == "TreeEnsemble" or (node.definition.kind != "other" and not found.isdisjoint(node.outputs)):
            found.update(node.operands)
    return found


def _composed(site: Site, outer: Node, inner: Node) -> Outcome:
    """(x * a + b) * c + d == x * (a * c) + (b * c + d)."""
    first = Affine.of(inner)
    if isinstance(first, Declined):
        return first
    second = Affine.of(outer, None if first.axis is None else len(first.scale))
    if isinstance(second, Declined):
        return second
    leader = second if first.axis is None else first
    if leader.axis is None:
        return Declined("neither step has a channel axis")
    first, second = (step.along(leader.axis, len(leader.scale)) for step in (first, second))
    if isinstance(first, Declined):
        return first
    if isinstance(second, Declined):
        return second
    dtype = first.x.type.dtype
    with np.errstate(all="ignore"):
        moved = first.shift * second.scale
        merged = Affine(first.x, first.scale * second.scale, moved + second.shift, leader.axis)
        vanishes = (merged.scale.astype(dtype) == 0) & (first.scale != 0) & (second.scale != 0)
    if not merged.is_finite or vanishes.any():
        return Declined(f"the merged step is out of the range of {dtype}")
    if np.any(np.abs(moved) > MAX_MOVED_SHIFT):
        return Declined("moving so large a shift would lose precision")
    site.origin = inner.origin
    scale, shift = (constant(vector.astype(dtype)) for vector in (merged.scale, merged.shift))
    return site.add("ChannelAffine", merged.x, scale, shift, axis=merged.axis)
