"""Let a convolution do the work of the node before it as it reads its input, which then is never written out."""

import math

import numpy as np

from ...defs.movement import shuffle_sources
from ...ir.graph import Node, Value
from ...ir.sizes import are_same
from ...ir.tracing import surely
from ..kernels.product import Preactivation
from ..launch import floats
from ..work import Work
from . import winograd
from .convolution import convolution, is_depthwise, is_narrow, is_pointwise
from .layers import layer_output, layer_rights
from .movement import padded_axes
from .registry import Accepted
from .windows import Image


def can_absorb(inlet: Node, conv: Node) -> bool:
    if conv.op != "Conv" or not conv.attrs["channels_last"] or is_depthwise(conv):
        return False
    last = conv.output.type.rank - 1
    if inlet.op == "Pad":
        pads = inlet.operands[1].type.elements or ()
        is_spatial = all(surely(pads[at] == 0) for at in (0, last, last + 1, -1))
        return is_spatial and (inlet.attrs["mode"] != "constant" or inlet.attrs["value"] == 0)
    if is_narrow(conv) or winograd.applies(conv):
        return False
    if inlet.op == "ChannelShuffle":
        return inlet.attrs["axis"] % (last + 1) == last
    return is_pointwise(conv) and conv.attrs["group"] == 1 and _preactivation(inlet) is not None


def with_inlet(node: Node) -> Accepted:
    inlet, conv = node.parts
    source = _source(inlet)

    def build(work: Work) -> None:
        image = Image(work.operand(source))
        if inlet.op == "Pad":
            image = Image(*padded_axes(inlet, image.x))
        elif inlet.op == "ChannelShuffle":
            image = image._replace(channel_order=shuffle_sources(int(image.x.shape[-1]), inlet.attrs["groups"]))
        elif before := _preactivation(inlet):
            image = image._replace(before=before)
        work.add(convolution(work, conv, image, layer_output(work, conv, work.operand(conv.output))))

    return Accepted(build, *layer_rights(conv, source))


def _source(inlet: Node) -> Value:
    return next((x for x in inlet.operands if not x.is_constant), inlet.operands[0])


def _preactivation(node: Node) -> Preactivation | None:
    """A chain of the form clamp(x * scale + shift) with constants per channel, as batch norm and ReLU give."""
    program, source = node.attrs.get("program", ()), _source(node)
    ops = [link.op for link in program]
    if (
        ops[:2] != ["Mul", "Add"]
        or ops[2:] not in ([], ["Relu"], ["Clip"])
        or not are_same(source.type.dims, node.output.type.dims)
    ):
        return None
    channels, running, vectors = int(source.type.sizes[-1]), node.operands.index(source), []
    for index, link in enumerate(program):
        others = [operand for operand in link.operands if operand != running]
        if len(others) != len(link.operands) - 1 or any(operand >= len(node.inputs) for operand in others):
            return None
        vectors += [node.operands[operand] for operand in others]
        running = len(node.inputs) + index
    if not all(x.is_constant and x.type.size == math.prod(x.type.sizes[-1:]) for x in vectors):
        return None
    scale, shift = (floats(np.broadcast_to(x.array.reshape(-1), channels)) for x in vectors)
    bounds = {"low": 0.0 if ops[-1] == "Relu" else -math.inf, "high": math.inf} | dict(program[-1].attrs)
    return Preactivation(scale, shift, bounds["low"], bounds["high"], is_on=True)
