"""Quantized dense layers and convolutions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...defs.convolution import transposed_axes
from ...defs.quantized import UINT8
from ...defs.window import Axis
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.tracing import surely
from ..jit.integers import QUAD
from ..jit.machine import LANES
from ..jit.records import Signature
from ..kernels.grids import Grid
from ..kernels.integer_depthwise import IntegerDepthwise, convolve_bytes_depthwise
from ..kernels.quantized import ByteTarget, Margins, add_margins
from ..launch import Address, Launch
from ..operands import WordView, count_of, grid, line
from ..work import Work
from .integer_products import ByteMatrices, ByteRows, aligned, launch_product, matrix_rows, padded_to
from .quantized import target, with_margins
from .registry import Accepted, answers
from .transposed import Phase, phase_pixels, transposed_phases
from .windows import runs

MAX_DEPTHWISE_WIDTH = 15
"""The depthwise kernel is unrolled across the filter."""


class ByteLayer(NamedTuple):
    x: Value
    x_zero: int
    w: Value
    w_zero: int
    bias: np.ndarray
    y: ByteTarget

    @property
    def zero_byte(self) -> Address:
        return Address(np.array([self.x_zero], UINT8))


def _answer(node: Node, launch: Callable[[Work, Node, ByteLayer], None]) -> Accepted | Declined:
    x, w, *bias = node.operands
    if not all(value.is_constant for value in (w, *bias)):
        return Declined("the weights or the bias can change between runs")
    (x_scale, x_zero), (w_scale, w_zero) = node.attrs["sources"]

    def build(work: Work) -> None:
        y = target(work, node.output, node.attrs["rounding"], x_scale * w_scale)
        offsets = np.asarray(bias[0].array) if bias else np.zeros(node.output.type.sizes[-1], np.int32)
        launch(work, node, ByteLayer(x, x_zero, w, w_zero, offsets, y))

    return Accepted(build, pitched=node.outputs)


@answers("QuantizedDense", dtypes=(UINT8,))
def dense(node: Node) -> Accepted | Declined:
    return _answer(node, _launch_dense)


@answers("QuantizedConv", dtypes=(UINT8,))
def conv(node: Node) -> Accepted | Declined:
    return _answer(node, _launch_conv)


@answers("QuantizedConvTranspose", dtypes=(UINT8,))
def conv_transpose(node: Node) -> Accepted | Declined:
    return _answer(node, _launch_transposed)


def _launch_dense(work: Work, node: Node, layer: ByteLayer) -> None:
    columns, depth = layer.w.type.sizes
    matrix = ByteMatrices(layer.w, layer.w_zero, (1, columns, 1, depth), "dense", lambda w: w[None, :, None])
    launch_product(work, matrix_rows(work, layer.x, layer.zero_byte), matrix, layer.bias, layer.y)


def _launch_conv(work: Work, node: Node, layer: ByteLayer) -> None:
    x, groups = work.operand(layer.x), node.attrs["group"]
    channels, depth, *kernel = layer.w.type.sizes
    axes = node.attrs["window"].axes(x.shape[1:3], kernel)
    down, across = node.attrs["window"].margins(axes)
    if not surely(sum((*down, *across)) == 0) or depth % QUAD:
        x = with_margins(work, x, down, across, layer.zero_byte)
    elif kernel != [1, 1] or any(node.attrs["window"].pads):  # whether a window overhangs depends on the image's size
        work.keep_ready(add_margins, Signature(Margins))
    taps = [axis.taps for axis in axes]
    steps = x.strides[0], *(axis.stride * stride for axis, stride in zip(axes, x.strides[1:], strict=False))
    if groups == channels and depth == 1 and kernel[1] <= MAX_DEPTHWISE_WIDTH:
        first = taps[0][0] * x.strides[1] + taps[1][0] * x.strides[2]
        _launch_depthwise(work, layer, x, axes, grid((x.shape[0], axes[0].count), steps[:2], first))
        return

    def arrange(w: np.ndarray) -> np.ndarray:
        return w.reshape(groups, channels // groups, *w.shape[1:]).transpose(0, 1, 3, 4, 2)

    starts = grid((x.shape[0], axes[0].count, axes[1].count), steps)
    _launch_windows(work, layer, x, _Windows(starts, line(count_of(starts)), taps), "conv", arrange)


class _Windows(NamedTuple):
    starts: Grid
    pixels: Grid
    taps: Sequence[Sequence[int]]
    """The positions that are read along each axis, from a window's start."""


def _launch_windows(
    work: Work,
    layer: ByteLayer,
    x: WordView,
    windows: _Windows,
    recipe: object,
    arrange: Callable[[np.ndarray], np.ndarray],
) -> None:
    """`arrange` turns the weights into [group, column, tap down, tap across, channel]."""
    groups, columns, _, _, depth = arrange(layer.w.array).shape
    offsets, length = runs(x.strides, windows.taps, depth)
    shape = groups, columns, len(offsets), length
    matrices = ByteMatrices(layer.w, layer.w_zero, shape, recipe, lambda w: arrange(w).reshape(shape))
    rows = ByteRows(x.data, layer.zero_byte, windows.starts, offsets, windows.pixels, group_depth=depth)
    launch_product(work, rows, matrices, layer.bias, layer.y)


def _launch_depthwise(work: Work, layer: ByteLayer, x: WordView, axes: Sequence[Axis], row_starts: Grid) -> None:
    (down, across), channels = axes, layer.w.type.sizes[0]
    taps = down.kernel * across.kernel

    def centred() -> np.ndarray:
        return np.asarray(layer.w.array, np.int32).reshape(channels, taps) - layer.w_zero

    def make_filters() -> np.ndarray:
        return aligned(padded_to(centred(), 0, LANES).reshape(-1, LANES, taps).swapaxes(1, 2))

    def make_bias() -> np.ndarray:
        return padded_to(layer.bias - layer.x_zero * centred().sum(1, np.int32), 0, LANES)

    per_task, tasks = work.split(count_of(row_starts), across.count * channels * (taps + 8) // 24)
    params = IntegerDepthwise(
        x=x.data,
        x_rows=row_starts,
        line_step=down.dilation * x.strides[1],
        channels=channels,
        filters=work.derived(layer.w, ("depthwise", layer.w_zero), make_filters),
        bias=work.derived(layer.w, (layer.w_zero, layer.x_zero, layer.bias.tobytes()), make_bias),
        y=layer.y,
        height=down.kernel,
        columns=across.count,
        rows=count_of(row_starts),
        rows_per_task=per_task,
        width=across.kernel,
        stride=across.stride,
        dilation=across.dilation,
    )
    work.add(Launch(convolve_bytes_depthwise, params, tasks))


def _launch_transposed(work: Work, node: Node, layer: ByteLayer) -> None:
    """Outputs that are a stride apart use the same taps, so each such phase is a plain convolution."""
    x, groups = work.operand(layer.x), node.attrs["group"]
    axes = transposed_axes(node.attrs["window"], x.shape[1:3], layer.w.type.sizes[2:], node.attrs["output_padding"])
    down, across = [(axis.span // axis.stride, axis.span // axis.stride + 2) for axis in axes]
    x = with_margins(work, x, down, across, layer.zero_byte)
    for phases in transposed_phases(axes):
        rows, columns = phases

        def arrange(w: np.ndarray, rows: Phase = rows, columns: Phase = columns) -> np.ndarray:
            by_group = w.reshape(groups, len(w) // groups, *w.shape[1:])
            return (
                by_group.take(np.array(rows.taps, int), 3).take(np.array(columns.taps, int), 4).transpose(0, 2, 3, 4, 1)
            )

        starts = grid((x.shape[0], rows.outputs, columns.outputs), x.strides[:3])
        reads = [[margins[0] + read for read in own.reads] for own, margins in zip(phases, (down, across), strict=True)]
        windows = _Windows(starts, phase_pixels(x.shape[0], axes, phases), reads)
        _launch_windows(work, layer, x, windows, ("transposed", tuple(rows.taps), tuple(columns.taps)), arrange)
