"""Gathers and scatters."""

import math

from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.strided import collapsed, element_strides
from ...ir.tracing import least
from ...ir.types import BOOL, FLOAT16
from ..kernels import indexing
from ..kernels.grids import GridAxis
from ..launch import NOWHERE, Launch
from ..operands import WordView, grid
from ..work import Work
from .registry import ALL_BUT_STRINGS, Accepted, answers

_ON_BOOLS = {"add": "max", "mul": "min"}


def indices_of(work: Work, value: Value | None) -> indexing.Indices:
    if value is None:
        return indexing.Indices(NOWHERE, is_wide=True)
    return indexing.Indices(work.operand(value).data, value.type.dtype.itemsize == 8)


def _runs(work: Work, node: Node) -> indexing.Runs:
    """The parts of the first operand that the second addresses."""
    x, indices = (value.type for value in node.operands[:2])
    strides = [x.dtype.itemsize * stride for stride in element_strides(x.sizes)]
    is_by_rows = node.op.endswith("ND")
    axis = node.attrs.get("batch_axes", 0) if is_by_rows else node.attrs["axis"] % x.rank
    depth = int(indices.sizes[-1]) if is_by_rows else 1
    if node.op.endswith("Elements"):
        shape, steps, nbytes = indices.sizes, (*strides[:axis], 0, *strides[axis + 1 :]), x.dtype.itemsize
    else:
        own_axes = indices.sizes[0 if node.op == "Gather" else axis : -1 if is_by_rows else None]
        shape, steps = (math.prod(x.sizes[:axis]), math.prod(own_axes)), (x.sizes[axis] * strides[axis], 0)
        nbytes = strides[axis + depth - 1]
    if node.op != "Gather":  # whose lines must stay as long as its indices
        [merged] = collapsed(WordView(NOWHERE, shape, steps), least_rank=1)
        shape, steps = merged.shape, merged.strides
    return indexing.Runs(
        lines=grid(shape[:-1], steps[:-1]),
        per_line=shape[-1],
        step=steps[-1],
        total=math.prod(shape),
        nbytes=nbytes,
        indices=indices_of(work, node.operands[1]),
        rows_per_line=0 if node.op == "Gather" else shape[-1],
        axes=[GridAxis(x.sizes[at], strides[at]) for at in range(axis, axis + depth)],
        depth=depth,
        wraps=int(node.attrs.get("wrap", True)),
    )


@answers("Gather", "GatherPaired", "GatherElements", "GatherND", dtypes=ALL_BUT_STRINGS)
def gather(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, y, runs = work.operand(node.operands[0]), work.operand(node.output), _runs(work, node)
        per_task, tasks = work.split(runs.total, 3 + runs.nbytes // 8)
        work.add(Launch(indexing.gather, indexing.Gather(x.data, y.data, runs, per_task), tasks))

    return Accepted(build)


@answers("ScatterElements", "ScatterND", dtypes=ALL_BUT_STRINGS)
def scatter(node: Node) -> Accepted | Declined:
    result, reduction = node.output.type, node.attrs["reduction"]
    if reduction == "mean" or (reduction != "none" and result.dtype == FLOAT16):
        return Declined(f"the kernel has no reduction {reduction} for {result.dtype}")
    if reduction == "none":
        arithmetic = reduction, "u", 1
    elif result.dtype == BOOL:
        arithmetic = _ON_BOOLS.get(reduction, reduction), "u", 1
    else:
        arithmetic = reduction, result.dtype.kind, result.dtype.itemsize

    def build(work: Work) -> None:
        x, updates, y = (work.operand(value).data for value in (*node.operands[::2], node.output))
        lines = ceil_div(result.nbytes, 64)
        # Each task reads all indices, so no thread should get two.
        per_task = 64 * ceil_div(lines, least(work.split(lines, 4)[1], work.threads))
        params = indexing.Scatter(x, updates, y, result.nbytes, per_task, _runs(work, node), *arithmetic)
        work.add(Launch(indexing.scatter, params, ceil_div(result.nbytes, per_task)))

    return Accepted(build)
