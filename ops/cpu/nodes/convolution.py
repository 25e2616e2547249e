"""Choose a kernel for each convolution: depthwise, Winograd, dot products, or the general product."""

import math
from collections.abc import Sequence

from ...defs.window import Axis
from ...ir.graph import Node
from ..kernels.depthwise import Depthwise, convolve_depthwise
from ..kernels.epilogue import Output
from ..kernels.tile import Tile
from ..launch import Launch
from ..operands import ONE, WordView, count_of, grid, line, outer_offsets
from ..work import Work
from . import winograd
from .copies import keep_take_ready
from .layers import layer
from .panels import FloatMatrices, filter_matrices, packed, tile_for
from .products import FloatRows, dot_products, keep_product_ready, layer_groups, product, suits_dots
from .registry import Accepted, answers
from .windows import Image, runs, slides

MAX_DEPTHWISE_WIDTH = 33
"""The depthwise kernel is unrolled across the filter."""


@answers("Conv")
def conv(node: Node) -> Accepted:
    return layer(node, lambda work, node, x, out: work.add(convolution(work, node, Image(x), out)))


def is_depthwise(node: Node) -> bool:
    channels, depth, *kernel = node.operands[1].type.sizes
    return node.attrs["group"] == channels and depth == 1 and len(kernel) <= 2 and kernel[-1] <= MAX_DEPTHWISE_WIDTH


def is_pointwise(node: Node) -> bool:
    window = node.attrs["window"]
    return set(node.operands[1].type.sizes[2:] + window.strides) == {1} and not any(window.pads)


def is_narrow(node: Node) -> bool:
    channels, depth, *kernel = node.operands[1].type.sizes
    return node.attrs["group"] == 1 and suits_dots(channels, depth * kernel[-1])


def convolution(work: Work, node: Node, image: Image, out: Output) -> Launch:
    """The launch that computes the result. Any that prepare for it are added to `work`."""
    weights = node.operands[1]
    channels, _, *kernel = weights.type.sizes
    axes = node.attrs["window"].axes(image.sizes, kernel)
    if is_depthwise(node):
        return _depthwise(work, node, image.x, axes, out)
    if math.prod(kernel) > 1:
        keep_take_ready(work)
    if winograd.applies(node):
        tile = tile_for(work, weights, channels // node.attrs["group"])
        keep_product_ready(work, out, tile)
        if launch := winograd.if_faster(work, node, image, axes, out, tile):
            return launch
    return _direct(work, node, image, axes, out)


def _depthwise(work: Work, node: Node, x: WordView, axes: Sequence[Axis], out: Output) -> Launch:
    weights, (down, across) = node.operands[1], slides(axes)
    channels, taps = x.shape[-1], down.kernel * across.kernel

    def locate() -> FloatMatrices:
        w = work.strided(weights)
        return FloatMatrices(w.data, ONE, grid(w.shape[2:], w.strides[2:]), w.strides[0])

    filters = packed(work, weights, "depthwise", (1, taps, channels), locate, Tile.of(1)).data
    rows = x.shape[0] * down.count
    per_task, tasks = work.split(rows, across.count * channels * (taps + 6) // 24)
    fixed = int(across.kernel), across.stride, across.dilation
    params = Depthwise(x.data, x.pitch, channels, filters, out, down, across, rows, per_task, -1, -1, *fixed)
    return Launch(convolve_depthwise, params, tasks)


def _direct(work: Work, node: Node, image: Image, axes: Sequence[Axis], out: Output) -> Launch:
    weights, groups = node.operands[1], node.attrs["group"]
    channels, depth, *kernel = weights.type.sizes

    x = image.padded(work, node.attrs["window"].margins(axes))
    steps = [axis.stride * stride for axis, stride in zip(axes, x.strides[1:], strict=False)]
    starts = grid((x.shape[0], *(axis.count for axis in axes)), (x.strides[0], *steps))
    taps = [axis.taps for axis in axes]
    rows = FloatRows(x.data, starts, *runs(x.strides, taps, depth), line(count_of(starts)), image.before)
    if is_narrow(node):
        return dot_products(work, rows, weights, out)

    shape, tile = (groups, depth * math.prod(kernel), channels // groups), tile_for(work, weights, channels // groups)
    panels = packed(work, weights, "conv", shape, lambda: filter_matrices(work, weights, groups), tile)
    if image.channel_order is None:
        return product(work, rows, panels, out, layer_groups(groups, depth, 0, panels))
    cells = outer_offsets(*([tap * stride for tap in own] for own, stride in zip(taps, x.strides[1:], strict=False)))
    elements = [
        at for order in image.channel_order.reshape(groups, depth) for at in outer_offsets(cells, order.tolist())
    ]
    rows = rows._replace(runs=elements, length=1, is_scattered=True, run_lists=groups)
    return product(work, rows, panels, out, layer_groups(groups, 0, rows.depth, panels))
