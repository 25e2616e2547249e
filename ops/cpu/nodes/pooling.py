"""Max and average pooling."""

import math

from ...backend import everything
from ...defs.epilogue import channel_axis
from ...defs.window import Axis, spatial
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import BYTES, UINT8
from ..kernels.byte_pooling import MAX_CELLS, ByteAverages, ByteMaxima, Windows, average_pool_bytes, max_pool_bytes
from ..kernels.byte_results import ByteRounding
from ..kernels.pooling import Pooling, pool
from ..kernels.slides import Slide
from ..launch import Launch
from ..operands import WordView
from ..work import Work
from .copies import with_axis_last, words, writing_axis_last
from .registry import Accepted, answers
from .windows import slides


@answers("MaxPool", "AveragePool")
@answers("MaxPool", dtypes=BYTES)
@answers("QuantizedAveragePool", dtypes=(UINT8,))
def max_or_average_pool(node: Node) -> Accepted | Declined:
    if (rank := len(node.attrs["kernel"])) > 2:
        return Declined(f"the window has {rank} axes; the kernel takes 1 or 2")
    if node.op == "QuantizedAveragePool":
        sides = node.attrs["kernel"] or spatial(node.operands[0].type.sizes, node.attrs["channels_last"])
        if math.prod(sides) > MAX_CELLS:
            return Declined(f"the window has more than {MAX_CELLS} cells, whose sum could overflow the kernel's int32")
    launch = _byte_pooling if node.output.type.dtype in BYTES else pooling

    def build(work: Work) -> None:
        axis = channel_axis(node.output.type.rank, node.attrs["channels_last"])
        x = with_axis_last(work, words(work, node.operands[0]), axis)
        with writing_axis_last(work, words(work, node.output), axis) as y:
            work.add(launch(work, node, x, y))

    return Accepted(build, pitched=everything(node))


def _counted(axis: Axis, index: int, node: Node) -> Axis:
    """With the input that an average counts the cells of; see `defs.pooling.counted_cells`."""
    window, divisor = node.attrs["window"], node.attrs.get("divisor", "input")
    if divisor == "input":
        return axis
    is_bounded = divisor == "padded" and window.padding == "ceil"
    tail = window.pads[len(window.strides) + index] if is_bounded else axis.tail
    return axis._replace(head=0, size=axis.head + axis.size + tail)


def _slides(node: Node, x: WordView) -> list[Slide]:
    """Down and across, and then the same as an average counts them. No kernel means one window for the image."""
    if not node.attrs["kernel"]:
        area = math.prod(x.shape[1:-1])
        return slides([Axis(area, 1, area, 1, 1, 0)]) * 2
    axes = node.attrs["window"].axes(x.shape[1:-1], node.attrs["kernel"])
    return slides(axes) + slides([_counted(axis, at, node) for at, axis in enumerate(axes)])


def _byte_pooling(work: Work, node: Node, x: WordView, y: WordView) -> Launch:
    down, across, counted_down, counted_across = _slides(node, x)
    rows, channels, per_cycle = x.shape[0] * down.count, x.shape[-1], 32 if node.op == "MaxPool" else 8
    per_task, tasks = work.split(rows, across.count * (20 + channels * down.kernel * across.kernel // per_cycle))
    windows = Windows(x.data, x.pitch, y.data, y.pitch, channels, down, across, rows, per_task)
    if node.op == "MaxPool":
        return Launch(max_pool_bytes, ByteMaxima(windows, node.output.type.dtype.name), tasks)
    rounding, (x_scale, y_scale) = ByteRounding.of(node.attrs["rounding"]), node.attrs["scales"]
    params = ByteAverages(windows, counted_down, counted_across, node.attrs["zero_point"], x_scale, y_scale, rounding)
    return Launch(average_pool_bytes, params, tasks)


def pooling(work: Work, node: Node, x: WordView, y: WordView) -> Launch:
    down, across, counted_down, counted_across = _slides(node, x)
    combiner = "sum" if node.op == "AveragePool" else "max"
    rows, channels = x.shape[0] * down.count, x.shape[-1]
    per_task, tasks = work.split(rows, across.count * (20 + channels * down.kernel * across.kernel // 12))
    params = Pooling(
        x.data,
        x.pitch,
        y.data,
        y.pitch,
        channels,
        down,
        across,
        counted_down,
        counted_across,
        rows,
        per_task,
        -1,
        combiner,
    )
    return Launch(pool, params, tasks)
