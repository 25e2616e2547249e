"""Quantized ops other than products, and what those share with them."""

import math
from collections.abc import Sequence

from ...defs.movement import shuffle_sources
from ...defs.quantized import UINT8, Rounding, pooled_axes
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.types import BYTES, FLOAT32, Quantization
from ..jit.machine import LANES
from ..kernels import quantized
from ..kernels.depthwise import Slide
from ..kernels.quantized import ByteSource, ByteTarget
from ..launch import NOWHERE, Address, Launch, longs
from ..operands import WordView
from ..work import Work
from .copies import padded_axis
from .registry import Accepted, answers


def target(work: Work, y: Value, rounding: Rounding, scale: float = 1.0) -> ByteTarget:
    """`y` as the result of sums that count in steps of `scale`."""
    operand, zero = work.operand(y), rounding.to.zero_point
    return ByteTarget(
        operand.data, operand.pitch, float(rounding.factor(scale)), zero, rounding.lowest - zero, 255 - zero
    )


def with_margins(
    work: Work, x: WordView, down: Sequence[int], across: Sequence[int], fill: Address, shift: int = 0
) -> WordView:
    """A copy of dense images of bytes, with `fill` before and after each axis. Reads may overrun it by a vector."""
    images, _, width, channels = x.shape
    lines = padded_axis(x, 1, *down)
    shape, rows = (images, lines.count, width + sum(across), channels), images * lines.count
    padded = WordView.dense(work.temporary(math.prod(shape) // 4 + LANES).data, shape)
    per_task, tasks = work.split(rows, 20 + shape[2] * channels // 16)
    sizes = across[0] * channels, width * channels, shape[2] * channels, rows
    params = quantized.Margins(x.data, padded.data, fill, shift, lines, *sizes, per_task)
    work.add(Launch(quantized.add_margins, params, tasks))
    return padded


def _launch_conversion(
    work: Work, node: Node, floats: Address, first: ByteSource, second: ByteSource, y: ByteTarget
) -> None:
    size = node.output.type.size
    vectors, tasks = work.split(ceil_div(size, LANES), 4)
    params = quantized.Conversion(floats, first, second, y, size, vectors * LANES, node.op)
    work.add(Launch(quantized.convert, params, tasks))


_NO_SOURCE, _NO_TARGET = ByteSource(NOWHERE, 0, 0), ByteTarget(NOWHERE, 0, 0, 0, 0, 0)


@answers("Quantize", dtypes=(FLOAT32,))
def quantize(node: Node) -> Accepted:
    def build(work: Work) -> None:
        rounding, x = node.attrs["rounding"], work.operand(node.operands[0])
        divisor = _NO_SOURCE._replace(factor=rounding.to.scale)
        _launch_conversion(work, node, x.data, divisor, _NO_SOURCE, target(work, node.output, rounding))

    return Accepted(build)


@answers("Dequantize", dtypes=(UINT8,))
def dequantize(node: Node) -> Accepted:
    def build(work: Work) -> None:
        scale, zero_point = node.attrs["source"]
        x = ByteSource(work.operand(node.operands[0]).data, zero_point, scale)
        _launch_conversion(work, node, work.operand(node.output).data, x, _NO_SOURCE, _NO_TARGET)

    return Accepted(build)


@answers("QuantizedSum", dtypes=(UINT8,))
def quantized_sum(node: Node) -> Accepted | Declined:
    if len(node.operands) > 2:
        return Declined(f"there are {len(node.operands)} inputs; the kernel takes 1 or 2")
    rounding: Rounding = node.attrs["rounding"]

    def build(work: Work) -> None:
        first, *others = (
            ByteSource(work.operand(x).data, source.zero_point, float(rounding.factor(source.scale)))
            for x, source in zip(node.operands, node.attrs["sources"], strict=True)
        )
        second = others[0] if others else first._replace(factor=0.0)
        _launch_conversion(work, node, NOWHERE, first, second, target(work, node.output, rounding))

    return Accepted(build, in_place=node.operands)


@answers("QuantizedPool", dtypes=(UINT8,))
def quantized_pool(node: Node) -> Accepted:
    source: Quantization = node.attrs["source"]
    reduction = node.attrs["reduction"]

    def build(work: Work) -> None:
        x = work.operand(node.operands[0])
        down, across = (Slide(*axis) for axis in pooled_axes(x.shape, node.attrs["kernel"], node.attrs["window"]))
        cells, rows, channels = down.kernel * across.kernel, x.shape[0] * down.count, x.shape[3]
        y = target(work, node.output, node.attrs["rounding"], source.scale / (1 if reduction == "max" else cells))
        per_task, tasks = work.split(rows, across.count * (20 + channels * cells // 12))
        params = quantized.BytePooling(x.data, source.zero_point, y, channels, down, across, rows, per_task, reduction)
        work.add(Launch(quantized.pool_bytes, params, tasks))

    return Accepted(build, pitched=node.outputs)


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
