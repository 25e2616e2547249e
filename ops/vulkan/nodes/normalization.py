"""Softmax and the normalizations."""

import numpy as np

from ...defs.epilogue import RESIDUAL
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.tracing import least
from ...ir.types import FLOAT32
from ..shaders.maps import attr_pair
from ..tensors import Tensor
from ..work import MAX_ITERATIONS, Work
from .chains import Link, evaluate, scalar
from .lines import LONGEST_LINE, SUM, around, dispatch_lines, reduce_lines
from .registry import Accepted, Target, answers

_TOO_LONG = Declined(f"the shader takes an axis of at most {LONGEST_LINE:,} elements")


@answers("Softmax", attrs="axis")
def softmax(node: Node, target: Target) -> Accepted | Declined:
    axis = node.attrs["axis"]

    def build(work: Work) -> None:
        x, y = (around(work.operand(value), axis) for value in (node.operands[0], node.output))
        dispatch_lines(work, "softmax", [x, None, None, y])

    return _TOO_LONG if node.output.type.sizes[axis] > LONGEST_LINE else Accepted(build, in_place=node.operands)


@answers("LayerNorm", attrs="epsilon centered")
def layer_norm(node: Node, target: Target) -> Accepted | Declined:
    def build(work: Work) -> None:
        x, y = (around(work.operand(value), -1) for value in (node.operands[0], node.output))
        scale, bias = (value and work.operand(value) for value in (node.input(1), node.input(2)))
        dispatch_lines(
            work,
            "layer_norm",
            [x, scale, bias, y],
            IS_CENTERED=bool(node.attrs["centered"]),
            HAS_SCALE=scale is not None,
            HAS_BIAS=bias is not None,
            epsilon=float(node.attrs["epsilon"]),
        )

    return _TOO_LONG if node.output.type.sizes[-1] > LONGEST_LINE else Accepted(build, in_place=node.operands[:1])


@answers("InstanceNorm", attrs="epsilon channels_last activation exact_residual")
def instance_norm(node: Node, target: Target) -> Accepted:
    shape, channels_last = node.output.type.sizes, node.attrs["channels_last"]
    images, channels = shape[0], shape[-1 if channels_last else 1]
    pixels = node.output.type.size // (images * channels)
    outer, inner = (images, channels) if channels_last else (images * channels, 1)

    def by_channel(x: Tensor) -> Tensor:
        """[channels] or [images, channels], broadcast against the data."""
        ones = [1] * (len(shape) - 2)
        return x.reshape(x.size // channels, *((*ones, channels) if channels_last else (channels, *ones)))

    def build(work: Work) -> None:
        x, scale = map(work.operand, node.operands[:2])
        mean, gain = work.temporary((outer, inner)), work.temporary((outer, inner))
        reduce_lines(work, x.reshape(outer, pixels, inner), mean, SUM, pixels)
        reduce_lines(work, x.reshape(outer, pixels, inner), gain, SUM, pixels, means=mean)
        mean, gain = by_channel(mean), by_channel(gain)
        deviation = Link("Sqrt", [Link("Add", [gain, scalar(node.attrs["epsilon"])])])
        evaluate(work, Link("Div", [by_channel(scale), deviation]), gain)

        y = Link("Mul", [Link("Sub", [x, mean]), gain])
        if bias := node.input(2):
            y = Link("Add", [y, by_channel(work.operand(bias))])
        if residual := node.input(RESIDUAL):
            y = Link("Add", [y, work.operand(residual)])
        if activation := node.attrs["activation"]:
            slopes = [by_channel(work.table(np.array(activation.slopes), FLOAT32))] if activation.slopes else []
            y = Link(activation.op, [y, *slopes], attr_pair(activation.attrs))
        evaluate(work, y, work.operand(node.output))

    return Accepted(build, in_place=node.operands[:1])


@answers("LRN", "LRNScale", attrs="size alpha beta bias axis")
def lrn(node: Node, target: Target) -> Accepted | Declined:
    size = node.attrs["size"]
    if size > MAX_ITERATIONS:
        return Declined(f"the shader takes at most {MAX_ITERATIONS:,} neighbours")

    def build(work: Work) -> None:
        x, y = around(work.operand(node.operands[0]), node.attrs["axis"]), work.operand(node.output)
        work.dispatch(
            "lrn",
            [x, None, None, y],
            x.size,
            turns=least(size, x.shape[1]),
            SCALE_ONLY=node.op == "LRNScale",
            count=x.size,
            channels=x.shape[1],
            inner=x.shape[2],
            before=(size - 1) // 2,
            after=size // 2,
            gain=float(node.attrs["alpha"] / size),
            bias=float(node.attrs["bias"]),
            beta=float(node.attrs.get("beta", 0)),
        )

    return Accepted(build)
