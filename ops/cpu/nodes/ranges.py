"""Range, and OneHot, which compares with one."""

import numpy as np

from ...backend import everything
from ...ir.graph import Node
from ...ir.types import BOOL, FLOAT32, FLOAT64, INDICES, INT64, INTEGERS
from ..kernels.ranges import Bound, Progression, fill_range
from ..launch import Launch
from ..operands import WordView
from ..work import Work
from .copies import launch_map
from .registry import Accepted, answers


def _launch_range(work: Work, start: float, delta: float, y: WordView, dtype: np.dtype) -> None:
    first, step = (
        Bound(0, np.float64(n).view(INT64).item()) if isinstance(n, float) else Bound(n, 0) for n in (start, delta)
    )
    per_task, tasks = work.split(y.size, 1)
    work.add(Launch(fill_range, Progression(y.data, first, step, y.size, per_task, dtype.name), tasks))


@answers("Range", dtypes=(FLOAT32, FLOAT64, *(dtype for dtype in INTEGERS if np.can_cast(dtype, INT64))))
def range_(node: Node) -> Accepted:
    start, _, delta = (n for bound in node.operands for n in bound.type.elements or ())
    return Accepted(lambda work: _launch_range(work, start, delta, work.operand(node.output), node.output.type.dtype))


@answers("OneHot", dtypes=INDICES)
def one_hot(node: Node) -> Accepted:
    indices, depth = node.operands[0], node.output.type.sizes[-1]
    dtype = indices.type.dtype

    def build(work: Work) -> None:
        classes = WordView.dense(work.temporary(depth, dtype.itemsize // 4).data, (depth,))
        _launch_range(work, 0, 1, classes, dtype)
        operands = work.operand(indices).with_unit_axis(), classes
        launch_map(work, "Equal", operands, work.operand(node.output), [dtype, dtype, BOOL])

    return Accepted(build, pitched=everything(node))
