"""Convolutions of bytes, as products of windows, by Winograd's method or depthwise."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...defs.convolution import transposed_axes
from ...defs.window import Axis
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.types import INT32
from ..jit.machine import LANES
from ..kernels.grids import Grid
from ..kernels.integer_depthwise import IntegerDepthwise, convolve_bytes_depthwise
from ..kernels.integer_epilogue import IntegerOutput
from ..kernels.product import Groups
from ..launch import Address, Launch
from ..operands import WordView, count_of, grid, line
from ..work import Work
from . import integer_winograd
from .byte_panels import ByteMatrices, aligned, packed_bytes, padded_to
from .convolution import MAX_DEPTHWISE_WIDTH
from .integer_products import ByteInput, ByteRows, integer_product
from .transposed import Phase, phase_pixels, transposed_margins, transposed_phases
from .windows import runs


class _Filters(NamedTuple):
    w: Value
    zeros: np.ndarray
    """[group, column]"""
    depth: int
    """The input channels of a group."""
    recipe: Hashable
    arrange: Callable[[np.ndarray], np.ndarray]
    """Turns `w` into [group, column, *taps, channel]."""


def _product(
    work: Work, x: WordView, starts: Grid, taps: Sequence[Sequence[int]], pixels: Grid, w: _Filters, y: IntegerOutput
) -> Launch:
    """`taps` are the positions that are read along each axis, from a window's start."""
    (groups, columns), (offsets, length) = w.zeros.shape, runs(x.strides, taps, w.depth)
    b = packed_bytes(work, ByteMatrices(w.w, w.zeros, (groups, columns, len(offsets), length), w.recipe, w.arrange))
    apart = Groups(line(groups, w.depth), line(groups, ceil_div(columns, b.tile.width)), 0, 0, columns)
    return integer_product(work, ByteRows(x.data, starts, offsets, length, pixels), b, columns, y, apart)


def launch_convolution(work: Work, node: Node, zeros: np.ndarray, source: ByteInput, y: IntegerOutput) -> None:
    w, window = node.operands[1], node.attrs["window"]
    if integer_winograd.applies(node):
        work.add(integer_winograd.launch(work, node, zeros, source, y))
        return
    _, depth, *kernel = map(int, w.type.sizes)
    axes = window.axes(source.x.shape[1:-1], kernel)
    x = source.readable(work, depth, window.margins(axes))
    counts = x.shape[0], *(axis.count for axis in axes)
    steps = x.strides[0], *(axis.stride * stride for axis, stride in zip(axes, x.strides[1:], strict=False))
    taps = [axis.taps for axis in axes]
    if zeros.shape[1] == depth == 1 and len(kernel) <= 2 and kernel[-1] <= MAX_DEPTHWISE_WIDTH:
        first = sum(own[0] * stride for own, stride in zip(taps, x.strides[1:], strict=False))
        work.add(_depthwise(work, w, zeros, x, axes, grid(counts[:-1], steps[:-1], first), y))
        return
    filters = _Filters(w, zeros, depth, "conv", lambda w: np.moveaxis(w.reshape(*zeros.shape, *w.shape[1:]), 2, -1))
    starts = grid(counts, steps)
    work.add(_product(work, x, starts, taps, line(count_of(starts)), filters, y))


def _depthwise(
    work: Work, w: Value, zeros: np.ndarray, x: WordView, axes: Sequence[Axis], row_starts: Grid, y: IntegerOutput
) -> Launch:
    channels, across, down = len(zeros), axes[-1], axes[0] if len(axes) == 2 else Axis(1, 1, 1, 1, 1, 0)
    taps, rows = down.kernel * across.kernel, count_of(row_starts)

    def make_filters() -> np.ndarray:
        centred = np.asarray(w.array, INT32).reshape(channels, taps) - zeros
        return aligned(padded_to(centred, 0, LANES).reshape(-1, LANES, taps).mT)

    filters = work.derived_array(w, ("depthwise", zeros.tobytes()), make_filters)
    per_task, tasks = work.split(rows, across.count * channels * (taps + 8) // 24)
    params = IntegerDepthwise(
        x=x.data,
        x_rows=row_starts,
        line_step=down.dilation * x.strides[1],
        channels=channels,
        filters=Address(filters),
        filter_sums=Address(filters.sum(1, INT32)),
        y=y,
        height=down.kernel,
        columns=across.count,
        rows=rows,
        rows_per_task=per_task,
        width=across.kernel,
        stride=across.stride,
        dilation=across.dilation,
    )
    return Launch(convolve_bytes_depthwise, params, tasks)


def launch_transposed(work: Work, node: Node, zeros: np.ndarray, source: ByteInput, y: IntegerOutput) -> None:
    """Outputs that are a stride apart use the same taps, so each such phase is a plain convolution."""
    w = node.operands[1]
    depth = int(w.type.sizes[0]) // len(zeros)
    axes = transposed_axes(node.attrs["window"], source.x.shape[1:-1], w.type.sizes[2:], node.attrs["output_padding"])
    margins = transposed_margins(axes)
    x = source.readable(work, depth, margins)
    for index, phases in enumerate(transposed_phases(axes)):

        def arrange(w: np.ndarray, phases: Sequence[Phase] = phases) -> np.ndarray:
            for axis, own in enumerate(phases, 2):
                w = w.take(np.array(own.taps, int), axis)
            return np.moveaxis(w.reshape(len(zeros), depth, *w.shape[1:]), 1, -1)

        filters = _Filters(w, zeros, depth, ("transposed", *(tuple(own.taps) for own in phases)), arrange)
        starts = grid((x.shape[0], *(own.outputs for own in phases)), x.strides[:-1])
        reads = [[head + read for read in own.reads] for own, (head, _) in zip(phases, margins, strict=True)]
        launch = _product(work, x, starts, reads, phase_pixels(x.shape[0], axes, phases), filters, y)
        work.add(launch._replace(follows=index == 0))
