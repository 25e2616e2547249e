"""Max and average pooling."""

from ...defs.epilogue import channel_axis
from ...defs.window import Axis
from ...ir.declined import Declined
from ...ir.graph import Node
from ..kernels.pooling import Pooling, pool
from ..launch import Launch
from ..operands import WordView
from ..work import Work
from .copies import with_axis_last, writing_axis_last
from .registry import Accepted, answers, everything
from .windows import slides


@answers("MaxPool", "AveragePool")
def max_or_average_pool(node: Node) -> Accepted | Declined:
    if (rank := len(node.attrs["kernel"])) > 2:
        return Declined(f"the window has {rank} axes; the kernel takes 1 or 2")

    def build(work: Work) -> None:
        axis = channel_axis(node.output.type.rank, node.attrs["channels_last"])
        x = with_axis_last(work, work.operand(node.operands[0]), axis)
        with writing_axis_last(work, work.operand(node.output), axis) as y:
            work.add(pooling(work, node, x, y))

    return Accepted(build, pitched=everything(node))


def _counted(axis: Axis, index: int, node: Node) -> Axis:
    """With the input that an average counts the cells of; see `defs.pooling.counted_cells`."""
    window, divisor = node.attrs["window"], node.attrs.get("divisor", "input")
    if divisor == "input":
        return axis
    is_bounded = divisor == "padded" and window.padding == "ceil"
    tail = window.pads[len(window.strides) + index] if is_bounded else axis.tail
    return axis._replace(head=0, size=axis.head + axis.size + tail)


def pooling(work: Work, node: Node, x: WordView, y: WordView) -> Launch:
    window = node.attrs["window"]
    axes = window.axes(x.shape[1:-1], node.attrs["kernel"])
    down, across = slides(axes)
    counted_down, counted_across = slides([_counted(axis, at, node) for at, axis in enumerate(axes)])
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
