"""Gathers and embedding sums. Their shaders check the indices, and report a bad one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...defs.indexing import check_indices
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.schema import require
from ...ir.tracing import most
from ...ir.types import BYTES, INT8, INT32
from ..tensors import Tensor, quads
from ..work import MAX_ITERATIONS, REPORT, THREADS, OfSizes, Work
from .lines import LONGEST_LINE, MAX, SUM, around, lane_count
from .registry import MOVABLE, Accepted, Target, answers

_BAD_INDEX, _BAD_LENGTH = 1, 2


def _words(indices: Value | None) -> int:
    return indices.type.dtype.itemsize // 4 if indices else 0


def index_parameters(indices: Tensor, size: int, wrap: bool) -> dict[str, Any]:
    """How a shader reads and checks positions along an axis of that size."""
    return {
        "explain": OfSizes(lambda size, _, index: check_indices(np.array([index]), size, wrap), [size]),
        "INDEX_WORDS": indices.dtype.itemsize // 4,
        "size": size,
        "lowest": -size if wrap else 0,
    }


def gather_rows(
    work: Work,
    x: Tensor,
    shape: Sequence[int],
    indices: Tensor,
    y: Tensor,
    wrap: bool,
    is_paired: bool = False,
    **packing: Any,
) -> None:
    """Along the middle axis of `x`, whose elements have the `shape` [outer, size, inner]."""
    outer, size, inner = shape
    count = indices.size // outer if is_paired else indices.size
    work.dispatch(
        "gather",
        [x, indices.words(), REPORT, y.reshape(outer, count, inner)],
        outer * count * quads(inner),
        outer=outer,
        count=count,
        inner=inner,
        indices_stride=count if is_paired else 0,
        **index_parameters(indices, size, wrap) | packing,
    )


@answers("Gather", "GatherPaired", attrs="axis wrap", dtypes=MOVABLE)
def gather(node: Node, target: Target) -> Accepted | Declined:
    table, indices = node.operands
    axis, wrap, is_paired = node.attrs["axis"] % table.type.rank, node.attrs["wrap"], node.op == "GatherPaired"

    def build(work: Work) -> None:
        x = around(work.operand(table).words(), axis)
        gather_rows(work, x, x.shape, work.operand(indices), work.operand(node.output).words(), wrap, is_paired)

    def build_packed(work: Work) -> None:
        def fill(words: np.ndarray) -> None:
            words.view(table.type.dtype)[: table.array.size] = table.array.ravel()

        x, sizes = work.constant([table], "packed", [quads(table.array.size)], INT32, fill), table.array.shape
        shape = math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])
        packing = {"IS_PACKED": True, "IS_SIGNED": table.type.dtype == INT8}
        gather_rows(work, x, shape, work.operand(indices), work.operand(node.output), wrap, is_paired, **packing)

    if table.is_constant and table.type.dtype in BYTES:
        if table.type.size >= 2**31:
            return Declined("the table has more bytes than 32 bits count")
        return target.too_large("its table", table.type.nbytes) or Accepted(build_packed, cut_up=[table])
    return Accepted(build)


@answers("SegmentReduce", attrs="reduction")
def segment_reduce(node: Node, target: Target) -> Accepted | Declined:
    table, lengths = node.operands[:2]
    indices, weights, reduction = node.input(2), node.input(3), node.attrs["reduction"]
    rows, width = table.type.sizes[0], math.prod(table.type.sizes[1:])
    entries, segments = (indices or table).type.sizes[0], lengths.type.size
    if reduction not in ("sum", "mean", "max"):
        return Declined(f"the shader has no reduction '{reduction}'")
    if most(entries, segments) > LONGEST_LINE:
        return Declined(f"the shader takes at most {LONGEST_LINE:,} entries")

    def explain(rows: int, entries: int, code: int, number: int) -> None:
        if code == _BAD_INDEX:
            check_indices(np.array([number]), rows, wrap=False)
        require(number >= 0, "lengths must not be negative")
        covered = f"at least {number}" if code == _BAD_LENGTH else number
        require(False, f"the lengths add up to {covered}, but there are {entries} entries")

    def build(work: Work) -> None:
        bounds = work.temporary((segments + 1 + entries,), INT32)
        picks, scales = (work.operand(x).words() if x and entries else None for x in (indices, weights))
        work.dispatch(
            "segment_bounds",
            [work.operand(lengths).words(), picks, REPORT, bounds],
            THREADS + entries,
            explain=OfSizes(explain, [rows, entries]),
            LENGTH_WORDS=_words(lengths),
            INDEX_WORDS=_words(indices),
            segments=segments,
            entries=entries,
            table_rows=rows,
        )
        y, lines = work.operand(node.output).reshape(segments, width), segments * quads(width)
        # One segment may hold all the entries.
        fewest_lanes = ceil_div(entries + 1, MAX_ITERATIONS + 1)
        lanes = lane_count(work, lines, ceil_div(entries + 1, segments), are_rows=False, fewest=fewest_lanes)
        work.dispatch(
            "segment_reduce",
            [work.operand(table).reshape(rows, width), bounds, scales, y],
            lines * lanes,
            turns=2 * ceil_div(entries + 1, segments * lanes),
            LANES=lanes,
            LINES_ARE_ROWS=False,
            OPERATION=MAX if reduction == "max" else SUM,
            IS_MEAN=reduction == "mean",
            IS_WEIGHTED=weights is not None,
            segments=segments,
            width=width,
            y_pitch=y.steps[0],
        )

    return Accepted(build, pitched=node.outputs if table.type.rank == 2 else ())
