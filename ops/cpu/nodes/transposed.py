"""Transposed convolution. Outputs that are a stride apart use the same taps, so each such phase is a plain product."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ...defs.convolution import transposed_axes
from ...defs.window import Axis
from ...ir.graph import Node
from ...ir.strided import element_strides
from ..kernels.epilogue import Output
from ..launch import Launch
from ..operands import WordView, grid, outer_offsets
from ..work import Work
from .copies import keep_take_ready
from .layers import layer
from .panels import FloatMatrices, packed, tile_for
from .products import FloatRows, group_table, product
from .registry import Accepted, answers
from .windows import Image, runs


@answers("ConvTranspose")
def conv_transpose(node: Node) -> Accepted:
    return layer(node, _launch_phases)


def _launch_phases(work: Work, node: Node, x: WordView, out: Output) -> None:
    kernel = node.operands[1].type.sizes[2:]
    axes = transposed_axes(node.attrs["window"], x.shape[1:-1], kernel, node.attrs["output_padding"])
    # Output o reads input (o + head - tap * dilation) / stride, where that is whole.
    heads = [max((axis.span - 1 - axis.head) // axis.stride, 0) for axis in axes]
    tails = [max((axis.count - 1 + axis.head) // axis.stride - axis.size + 1, 0) for axis in axes]
    keep_take_ready(work)
    x = Image(x).padded(work, list(zip(heads, tails, strict=True)))
    phases = itertools.product(*(range(min(axis.stride, axis.count)) for axis in axes))
    launches = [_phase(work, node, x, axes, heads, phase, out) for phase in phases]
    for index, launch in enumerate(launches):
        work.add(launch._replace(follows=index == 0))


def _phase(
    work: Work, node: Node, x: WordView, axes: Sequence[Axis], heads: Sequence[int], phase: Sequence[int], out: Output
) -> Launch:
    """The outputs from position `phase` on. `x` has `heads` zeros before each spatial axis."""
    weights, groups = node.operands[1], node.attrs["group"]
    depth, columns = weights.type.sizes[0] // groups, weights.type.sizes[1]
    taps, reads, counts = [], [], [x.shape[0]]
    for axis, first, head in zip(axes, phase, heads, strict=True):
        used = [t for t in reversed(range(axis.kernel)) if (first + axis.head - t * axis.dilation) % axis.stride == 0]
        taps.append(np.array(used, np.int64))
        reads.append(head + (first + axis.head - taps[-1] * axis.dilation) // axis.stride)
        counts.append(len(range(first, axis.count, axis.stride)))

    def locate() -> FloatMatrices:
        w = work.strided(weights)
        offsets = outer_offsets(*map(np.multiply, taps, w.strides[2:]), np.arange(depth) * w.strides[0])
        return FloatMatrices(w.data, np.arange(groups) * depth * w.strides[0], offsets, w.strides[1])

    recipe = "transposed", *(tuple(used.tolist()) for used in taps)
    shape = groups, depth * math.prod(map(len, taps)), columns
    panels = packed(work, weights, recipe, shape, locate, tile_for(work, weights, columns))
    pixel_strides = element_strides((x.shape[0], *(axis.count for axis in axes)))
    steps = [axis.stride * stride for axis, stride in zip(axes, pixel_strides[1:], strict=True)]
    pixels = grid(counts, (pixel_strides[0], *steps)) + np.dot(phase, pixel_strides[1:])
    rows = FloatRows(x.data, grid(counts, x.strides[:-1]), *runs(x, reads, depth), pixels)
    return product(work, rows, panels, out, group_table(groups, depth, 0, panels))
