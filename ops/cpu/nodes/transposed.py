"""Transposed convolution. Outputs that are a stride apart use the same taps, so each such phase is a plain product."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...defs.convolution import transposed_axes
from ...defs.window import Axis
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.strided import element_strides
from ...ir.tracing import most
from ..kernels.epilogue import Output
from ..kernels.grids import Grid
from ..launch import Launch
from ..operands import WordView, grid, line
from ..work import Work
from .copies import keep_take_ready
from .layers import layer
from .panels import FloatMatrices, packed, tile_for
from .products import FloatRows, layer_groups, product
from .registry import Accepted, answers
from .windows import Image, runs


@answers("ConvTranspose")
def conv_transpose(node: Node) -> Accepted:
    return layer(node, _launch_phases)


def _launch_phases(work: Work, node: Node, x: WordView, out: Output) -> None:
    kernel = node.operands[1].type.sizes[2:]
    axes = transposed_axes(node.attrs["window"], x.shape[1:-1], kernel, node.attrs["output_padding"])
    margins = transposed_margins(axes)
    keep_take_ready(work)
    x, heads = Image(x).padded(work, margins), [head for head, _ in margins]
    launches = [_phase(work, node, x, axes, heads, phases, out) for phases in transposed_phases(axes)]
    for index, launch in enumerate(launches):
        work.add(launch._replace(follows=index == 0))


def transposed_margins(axes: Sequence[Axis]) -> list[tuple[int, int]]:
    """Output o reads input (o + head - tap * dilation) / stride, where that is whole."""
    heads = [most((axis.span - 1 - axis.head) // axis.stride, 0) for axis in axes]
    tails = [most((axis.count - 1 + axis.head) // axis.stride - axis.size + 1, 0) for axis in axes]
    return list(zip(heads, tails, strict=True))


def _phase(
    work: Work,
    node: Node,
    x: WordView,
    axes: Sequence[Axis],
    heads: Sequence[int],
    phases: Sequence["Phase"],
    out: Output,
) -> Launch:
    """The outputs of one phase along each axis. `x` has `heads` zeros before each spatial axis."""
    weights, groups = node.operands[1], node.attrs["group"]
    depth, columns = weights.type.sizes[0] // groups, weights.type.sizes[1]
    taps = [own.taps for own in phases]

    def locate() -> FloatMatrices:
        w = work.strided(weights)
        by_axis = list(zip(taps, w.strides[2:], strict=True))
        strides = [own.step * stride for own, stride in by_axis]
        offsets = grid((*map(len, taps), depth), (*strides, w.strides[0]), sum(own.start * n for own, n in by_axis))
        return FloatMatrices(w.data, line(groups, depth * w.strides[0]), offsets, w.strides[1])

    shape = groups, depth * math.prod(map(len, taps)), columns
    panels = packed(work, weights, ("transposed", *map(tuple, taps)), shape, locate, tile_for(work, weights, columns))
    counts = x.shape[0], *(own.outputs for own in phases)
    reads = [[head + read for read in own.reads] for own, head in zip(phases, heads, strict=True)]
    pixels = phase_pixels(x.shape[0], axes, phases)
    rows = FloatRows(x.data, grid(counts, x.strides[:-1]), *runs(x.strides, reads, depth), pixels)
    return product(work, rows, panels, out, layer_groups(groups, depth, 0, panels))


class Phase(NamedTuple):
    """Along one axis."""

    first: int
    outputs: int
    taps: range
    reads: list[int]
    """The position that each tap reads for the first output."""


def transposed_phases(axes: Sequence[Axis]) -> Iterator[tuple[Phase, ...]]:
    """Each combination of a phase along every axis. `min` leaves a guard only on whether an axis has all of them."""
    return itertools.product(*([_along(axis, first) for first in range(min(axis.stride, axis.count))] for axis in axes))


def _along(axis: Axis, first: int) -> Phase:
    shifted = first + int(axis.head)
    used = [tap for tap in range(axis.kernel) if (shifted - tap * axis.dilation) % axis.stride == 0]
    taps = range(used[-1], -1, -(axis.stride // math.gcd(axis.stride, axis.dilation))) if used else range(0)
    reads = [(shifted - tap * axis.dilation) // axis.stride for tap in taps]
    return Phase(first, ceil_div(axis.count - first, axis.stride), taps, reads)


def phase_pixels(images: int, axes: Sequence[Axis], phases: Sequence[Phase]) -> Grid:
    image, *strides = element_strides((images, *(axis.count for axis in axes)))
    steps = [axis.stride * stride for axis, stride in zip(axes, strides, strict=True)]
    first = sum(own.first * stride for own, stride in zip(phases, strides, strict=True))
    return grid((images, *(own.outputs for own in phases)), (image, *steps), first)
