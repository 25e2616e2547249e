"""Resizing: a table lookup for the nearest neighbour, and otherwise one interpolation for each axis."""

import math

from ...defs.resize import resize_taps
from ...ir.graph import Node
from ..kernels.resize import Blend, blend
from ..launch import Launch, floats, longs
from ..operands import WordView
from ..work import Work
from .copies import copy, take
from .registry import Accepted, answers


@answers("Resize")
def resize(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, y = work.operand(node.operands[0]), work.operand(node.output)
        taps = resize_taps(x.shape, node.operands[1].array, **node.attrs)
        if not taps:
            copy(work, x, y)
        elif node.attrs["sampling"].mode == "nearest":
            take(work, x, {axis: positions[:, 0] for axis, (positions, _) in taps.items()}, y)
        else:
            # The innermost axis is the slowest to do, so it goes while the data is still small.
            order = sorted(taps, reverse=y.size > x.size)
            for axis in order:
                positions, weights = taps[axis]
                shape = (*x.shape[:axis], len(positions), *x.shape[axis + 1 :])
                target = y if axis == order[-1] else work.temporary(*shape)
                rows, inner = math.prod(shape[: axis + 1]), math.prod(shape[axis + 1 :])
                per_task, tasks = work.split(rows, 6 + inner / 4)
                sizes = positions.shape[1], x.shape[axis], len(positions), inner
                params = Blend(x.data, target.data, longs(positions), floats(weights), *sizes, rows, per_task)
                work.add(Launch(blend, params, tasks))
                x = WordView.dense(target.data, shape)

    return Accepted(build)
