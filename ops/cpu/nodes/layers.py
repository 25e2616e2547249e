"""What the layers with an epilogue share: channels-last operands, and the description of their output."""

import math
from collections.abc import Callable
from dataclasses import replace

from ...defs.elementwise import Instruction
from ...defs.epilogue import RESIDUAL, Activation, channel_axis
from ...ir.graph import Node, Value
from ...ir.tracing import surely
from ..jit.machine import LANES
from ..kernels.epilogue import Output
from ..launch import NOWHERE, Address, floats
from ..operands import WordView
from ..own_arrays import shared_zeros
from ..work import Work
from .copies import with_axis_last, writing_axis_last
from .elementwise import attr_values, launch_chain
from .registry import Accepted

_COSTLY = "Sigmoid", "Tanh", "Silu", "Gelu", "GeluTanh"
LayerBuilder = Callable[[Work, Node, WordView, Output], None]
"""Launches a layer, given its channels-last input and its output."""


def layer(node: Node, launch: LayerBuilder, overwrites_input: bool = False) -> Accepted:
    source = node.operands[0]

    def build(work: Work) -> None:
        axis = channel_axis(source.type.rank, node.attrs.get("channels_last", True))
        x = with_axis_last(work, work.operand(source), axis)
        with writing_axis_last(work, work.operand(node.output), axis) as y:
            activation = node.attrs["activation"]
            if activation and activation.op in _COSTLY and surely(y.shape[-1] <= LANES // 4):  # most lanes would idle
                launch(work, node, x, layer_output(work, replace(node, attrs=node.attrs | {"activation": None}), y))
                launch_chain(work, [Instruction(activation.op, (0,), activation.attrs)], [y], y)
            else:
                launch(work, node, x, layer_output(work, node, y))

    in_place, pitched = layer_rights(node, source)
    return Accepted(build, [*in_place, source] if overwrites_input else in_place, pitched)


def layer_rights(node: Node, source: Value) -> tuple[list[Value], list[Value]]:
    """What a layer that reads `source` may overwrite, and which operands may have a pitch."""
    residuals = [x for x in [node.input(RESIDUAL)] if x]
    return residuals, [x for x in (source, *residuals, node.output) if x not in node.inputs[1:RESIDUAL]]


def layer_output(work: Work, node: Node, y: WordView) -> Output:
    """A layer's epilogue into the channels-last `y`."""
    bias, residual = node.input(2), node.input(RESIDUAL)
    axis = channel_axis(len(y.shape), node.attrs.get("channels_last", True))
    added = residual and with_axis_last(work, work.operand(residual), axis)
    return output(y, bias and work.operand(bias).data, added, node.attrs["activation"])


def output(
    y: WordView, bias: Address | None = None, residual: WordView | None = None, activation: Activation | None = None
) -> Output:
    channels = y.shape[-1]
    name, attrs, slopes = "Clip", [math.inf, -math.inf], NOWHERE
    match activation:
        case Activation("Relu"):
            attrs = [math.inf, 0.0]
        case Activation("PRelu"):
            name, attrs, slopes = "PRelu", [], floats(activation.slopes)
        case Activation():
            name, attrs = activation.op, attr_values(activation.attrs)
    first, second = (*attrs, 0.0, 0.0)[:2]
    added, added_pitch = (residual.data, residual.pitch) if residual else (NOWHERE, 0)
    return Output(y.data, y.pitch, bias or zeros(channels), added, added_pitch, slopes, first, second, name, len(attrs))


def zeros(count: int) -> Address:
    """In a few sizes, so that a traced count needs few guards."""
    bits = 16
    while count > 1 << bits:
        bits += 4
    return Address(shared_zeros(1 << bits))
