"""Gathers and embedding sums. Their shaders check the indices, and report a bad one."""

import math

import numpy as np

from ...defs.indexing import check_indices
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.schema import require
from ...ir.tracing import most
from ...ir.types import INT32
from ..tensors import quads
from ..work import MAX_ITERATIONS, REPORT, THREADS, OfSizes, Work
from .lines import LONGEST_LINE, MAX, SUM, around, lane_count
from .registry import MOVABLE, Accepted, Target, answers

_BAD_INDEX, _BAD_LENGTH = 1, 2


def _words(indices: Value | None) -> int:
    return indices.type.dtype.itemsize // 4 if indices else 0


@answers("Gather", "GatherPaired", attrs="axis wrap", dtypes=MOVABLE)
def gather(node: Node, target: Target) -> Accepted:
    table, indices = node.operands
    axis, wrap, is_paired = node.attrs["axis"] % table.type.rank, node.attrs["wrap"], node.op == "GatherPaired"

    def build(work: Work) -> None:
        x = around(work.operand(table).words(), axis)
        outer, size, inner = x.shape
        count = indices.type.size // outer if is_paired else indices.type.size
        work.dispatch(
            "gather",
            [x, work.operand(indices).words(), REPORT, work.operand(node.output).words().reshape(outer, count, inner)],
            outer * count * quads(inner),
            explain=OfSizes(lambda size, _, index: check_indices(np.array([index]), size, wrap), [size]),
            INDEX_WORDS=_words(indices),
            outer=outer,
            count=count,
            inner=inner,
            size=size,
            lowest=-size if wrap else 0,
            indices_stride=count if is_paired else 0,
        )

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
