"""Gathers."""

import math

from ...ir.graph import Node, Value
from ..kernels import indexing
from ..launch import NOWHERE, Launch
from ..work import Work
from .copies import words
from .registry import Accepted, answers


def indices_of(work: Work, value: Value | None) -> indexing.Indices:
    if value is None:
        return indexing.Indices(NOWHERE, is_wide=True)
    return indexing.Indices(work.operand(value).data, value.type.dtype.itemsize == 8)


@answers("Gather", moves_words=True)
def gather(node: Node) -> Accepted:
    table, indices = node.operands
    axis = node.attrs["axis"] % table.type.rank

    def build(work: Work) -> None:
        x, count = words(work, table), indices.type.size
        size, inner, rows = x.shape[axis], math.prod(x.shape[axis + 1 :]), math.prod(x.shape[:axis]) * count
        per_task, tasks = work.split(rows, 3 + inner // 2)
        lowest = -size if node.attrs["wrap"] else 0
        y = work.operand(node.output).data
        params = indexing.Gather(x.data, y, indices_of(work, indices), count, size, lowest, inner, rows, per_task)
        work.add(Launch(indexing.gather, params, tasks))

    return Accepted(build)
