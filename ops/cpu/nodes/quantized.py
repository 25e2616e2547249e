"""Quantized ops other than layers."""

import math

from ...defs.movement import shuffle_sources
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import BYTES
from ..kernels import quantized
from ..launch import Launch, longs
from ..work import Work
from .registry import Accepted, answers


@answers("ChannelShuffle", dtypes=BYTES)
def shuffle_bytes(node: Node) -> Accepted | Declined:
    shape = node.output.type.sizes
    if node.attrs["axis"] % len(shape) != len(shape) - 1:
        return Declined("the kernel shuffles bytes along their last axis only")

    def build(work: Work) -> None:
        x, y, rows = work.operand(node.operands[0]), work.operand(node.output), math.prod(shape[:-1])
        per_task, tasks = work.split(rows, shape[-1])
        sources = longs(shuffle_sources(int(shape[-1]), node.attrs["groups"]))
        params = quantized.Shuffle(x.data, y.data, sources, shape[-1], rows, per_task)
        work.add(Launch(quantized.shuffle_bytes, params, tasks))

    return Accepted(build)
