"""Quantizing, dequantizing and arithmetic on bytes. They are chains, with a link for each rounding of the reference."""

import functools

import numpy as np

from ...backend import everything
from ...defs.quantization import bounds_of
from ...defs.quantized import Rounding
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import BYTES, FLOAT32, INT32, INT64, UINT8
from ..tensors import AS_WORDS, Tensor
from ..work import Work
from .chains import Expression, Link, evaluate, scalar
from .copies import copy
from .indexing import gather_rows
from .lines import MAX, MIN, reduce_lines
from .registry import Accepted, Target, answers


def centred(x: Tensor, zero_point: int, factor: float = 1.0) -> Link:
    return Link("Centre", [x], (float(zero_point), float(factor)))


def as_bytes(steps: Expression, rounding: Rounding) -> Link:
    return Link("Quantize", [steps, scalar(rounding.zero_point)], (float(rounding.low), float(rounding.high)))


def _scale_and_zero(work: Work, node: Node) -> list[Tensor]:
    """So that they broadcast against the data."""
    return [work.operand(x, FLOAT32).along(node.attrs["axis"], node.output.type.rank) for x in node.operands[1:]]


@answers("Quantize", attrs="axis bounds label")
def quantize(node: Node, target: Target) -> Accepted | Declined:
    to = node.output.type.dtype
    if to.itemsize > 2:
        return Declined(f"the result is {to}; the shader quantizes to at most 16 bits")
    low, high = map(float, node.attrs["bounds"] or bounds_of(to))

    def build(work: Work) -> None:
        x, (scale, zero) = work.operand(node.operands[0]), _scale_and_zero(work, node)
        evaluate(work, Link("Quantize", [Link("Div", [x, scale]), zero], (low, high)), work.operand(node.output))

    return Accepted(build, pitched=[node.output])


@answers("Dequantize", attrs="axis", dtypes=[dtype for dtype in AS_WORDS if dtype != INT64])
def dequantize(node: Node, target: Target) -> Accepted | Declined:
    if (dtype := node.operands[2].type.dtype) not in AS_WORDS or dtype == INT64:
        return Declined(f"the shader takes no zero point of {dtype}")

    def build(work: Work) -> None:
        x, (scale, zero) = work.operand(node.operands[0]), _scale_and_zero(work, node)
        evaluate(work, Link("Mul", [Link("Sub", [x, zero]), scale]), work.operand(node.output))

    return Accepted(build, pitched=[node.output])


@answers("DynamicQuantize")
def dynamic_quantize(node: Node, target: Target) -> Accepted:
    def build(work: Work) -> None:
        x, y, stored_scale, zero = map(work.operand, everything(node))
        ends = work.temporary((1, 1)), work.temporary((1, 1))
        for end, op in zip(ends, (MIN, MAX), strict=True):
            reduce_lines(work, x.reshape(1, x.size, 1), end, op)
        low, high = (Link(op, [end[0, 0], scalar(0)]) for end, op in zip(ends, ("Min", "Max"), strict=True))
        scale = stored_scale if stored_scale.dtype == FLOAT32 else work.temporary(())
        step = Link("Div", [Link("Sub", [high, low]), scalar(255)])
        evaluate(work, Link("Where", [Link("Equal", [low, high]), scalar(1), step]), scale)
        evaluate(work, as_bytes(Link("Div", [Link("Neg", [low]), scale]), Rounding(0)), zero)
        evaluate(work, Link("Quantize", [Link("Div", [x, scale]), zero], (0.0, 255.0)), y)
        if scale is not stored_scale:
            copy(work, scale, stored_scale)

    return Accepted(build)


@answers(
    "QuantizedSum", "QuantizedProduct", attrs="zero_points factors factor rounding offset broadcasts", dtypes=[UINT8]
)
def combine(node: Node, target: Target) -> Accepted:
    attrs = node.attrs

    def build(work: Work) -> None:
        xs = map(work.operand, node.operands)
        if node.op == "QuantizedSum":
            terms = map(centred, xs, attrs["zero_points"], attrs["factors"])
            steps = functools.reduce(lambda total, term: Link("Add", [total, term]), terms)
        else:
            steps = Link("Mul", [Link("Mul", list(map(centred, xs, attrs["zero_points"]))), scalar(attrs["factor"])])
        y = work.operand(node.output)
        evaluate(work, as_bytes(Link("Add", [steps, scalar(attrs["offset"])]), attrs["rounding"]), y)

    return Accepted(build, in_place=node.operands, pitched=everything(node))


@answers("Lookup", attrs="table to label", dtypes=BYTES)
def lookup(node: Node, target: Target) -> Accepted:
    """A negative byte counts from the end of the table, which is where its bits point."""

    def build(work: Work) -> None:
        table = work.table(np.frombuffer(node.attrs["table"], node.attrs["to"]), INT32).reshape(1, 256, 1)
        x, y = map(work.operand, everything(node))
        gather_rows(work, table, table.shape, x, y, wrap=True)

    return Accepted(build)
