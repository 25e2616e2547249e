"""Dispatch shaders that work along one axis of a dense tensor, several threads to a line."""

import math
from collections.abc import Sequence
from typing import Any

from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least, most
from ..tensors import Tensor, quads
from ..work import MAX_ITERATIONS, THREADS, Work

SUM, MAX, MIN = range(3)
"""As in lanes.glsl."""
QUADS_PER_LANE = 4
"""Fewer are not worth the barriers at which lanes combine their results."""
LONGEST_LINE = MAX_ITERATIONS * THREADS
LANE_COUNTS = 1, 8, 32, THREADS
"""Few, since each needs a plan of its own."""
PART_QUADS = 1024
"""A longer line is reduced in parts, which keeps the device busy and the sums accurate."""


def around(x: Tensor, axis: int) -> Tensor:
    """The dense `x` as [outer, extent, inner]."""
    axis %= len(x.shape)
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))


def lane_count(work: Work, lines: int, items: int, are_rows: bool, fewest: int = 1) -> int:
    """How many threads share a line. Neighbouring threads should read neighbouring memory."""
    wanted = ceil_div(work.adapter.parallel_threads, lines)
    if work.adapter.kind != "software":
        wanted = most(wanted, 32) if are_rows else least(wanted, THREADS // least(lines, 8))
    lanes = most(least(wanted, items // QUADS_PER_LANE), ceil_div(items, PART_QUADS), fewest)
    return next((count for count in LANE_COUNTS[:-1] if lanes <= count), THREADS)


def dispatch_lines(
    work: Work, shader: str, tensors: Sequence[Tensor | None], part_extent: int | None = None, **parameters: Any
) -> None:
    """The first tensor is [outer, extent, inner]. The result is that too, or [outer * parts, inner]."""
    assert tensors[0] is not None
    outer, extent, inner = tensors[0].shape
    part_extent, are_rows = extent if part_extent is None else part_extent, bool(inner == 1)
    lines = outer * ceil_div(extent, part_extent) * quads(inner)
    items = quads(part_extent) if are_rows else part_extent
    lanes = lane_count(work, lines, items, are_rows)
    work.dispatch(
        shader,
        [x[:, :, 0] if x and are_rows and len(x.shape) == 3 else x for x in tensors],
        lines * lanes,
        turns=4 * ceil_div(items, lanes),
        LANES=lanes,
        LINES_ARE_ROWS=are_rows,
        outer=outer,
        extent=extent,
        inner=inner,
        part_extent=part_extent,
        **parameters,
    )


def reduce_lines(work: Work, x: Tensor, y: Tensor, op: int, divisor: int = 1, means: Tensor | None = None) -> None:
    """y[outer, inner] = `op` over x[outer, extent, inner], or over its squared deviations from `means`, / `divisor`."""
    outer, extent, inner = x.shape
    longest = PART_QUADS * (4 if inner == 1 else 1)
    part_extent = round_up(ceil_div(extent, ceil_div(extent, longest)), 4)
    parts = ceil_div(extent, part_extent)
    target = y if parts == 1 else work.temporary((outer * parts, inner))
    dispatch_lines(
        work,
        "reduce",
        [x, means, None, target],
        part_extent,
        OPERATION=op,
        OF_SQUARED_DEVIATIONS=means is not None,
        divisor=divisor if parts == 1 else 1,
    )
    if parts > 1:
        reduce_lines(work, target.reshape(outer, parts, inner), y, op, divisor)
