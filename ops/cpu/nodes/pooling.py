"""Max and average pooling."""

from ...defs.epilogue import channel_axis
from ...defs.pooling import counted_cells
from ...ir.declined import Declined
from ...ir.graph import Node
from ..kernels.pooling import Pooling, pool
from ..launch import NOWHERE, Launch, floats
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


def pooling(work: Work, node: Node, x: WordView, y: WordView) -> Launch:
    window = node.attrs["window"]
    axes = window.axes(x.shape[1:-1], node.attrs["kernel"])
    down, across = slides(axes)
    cells, combiner = (NOWHERE, NOWHERE), "max"
    if node.op == "AveragePool":
        counts = counted_cells(axes, window, node.attrs["divisor"])
        cells, combiner = (floats(counts[0] if len(axes) == 2 else 1), floats(counts[-1])), "sum"
    rows, channels = x.shape[0] * down.count, x.shape[-1]
    per_task, tasks = work.split(rows, across.count * (20 + channels * down.kernel * across.kernel / 12))
    params = Pooling(x.data, x.pitch, y.data, y.pitch, channels, down, across, *cells, rows, per_task, -1, combiner)
    return Launch(pool, params, tasks)
