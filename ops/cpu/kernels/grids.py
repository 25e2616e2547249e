"""Offsets by arithmetic, where a table would need an entry for each row or pixel, and so depend on sizes."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.decorators import helper, intrinsic
from ..jit.records import Longs
from ..jit.vector import Register, loop


class GridAxis(NamedTuple):
    size: int
    stride: int


class Grid(NamedTuple):
    """The offset of each element of a strided view, in C order."""

    first: int
    axes: Sequence[GridAxis]
    """At least one, the innermost first."""
    rank: int


@intrinsic
def offset_at(grid: Grid, index: int) -> int:
    offset, rest = Register(grid.first), Register(index)
    for at in loop(grid.rank - 1):
        offset.value += rest.value % grid.axes[at].size * grid.axes[at].stride
        rest.value //= grid.axes[at].size
    return offset.value + rest.value * grid.axes[grid.rank - 1].stride


@helper
def list_offsets(grid: Grid, first: int, count: int, offsets: Longs) -> None:
    """Those of `count` elements from `first` on."""
    size, stride, done = grid.axes[0].size, grid.axes[0].stride, 0
    while done < count:
        start, run = offset_at(grid, first + done), min(size - (first + done) % size, count - done)
        for i in range(run):
            offsets[done + i] = start + i * stride
        done += run


ZEROS, EDGE, WRAP, REFLECT, LISTED = range(5)


class AxisMap(NamedTuple):
    """Which position of an axis each position of a longer or rearranged one copies.

    The `size` positions are padded in some `mode` to `padded`, `head` of them in front. Around that lie zeros, `margin`
    of them in front, which makes `count` in all. In the mode LISTED, `sources` says it all.
    """

    size: int
    stride: int
    head: int
    padded: int
    margin: int
    count: int  # type: ignore[assignment]
    mode: int
    sources: Longs


@helper
def source_offset(axis: AxisMap, position: int) -> int:
    """-1 for the fill value."""
    if axis.mode == LISTED:
        return axis.sources[position] * axis.stride
    position -= axis.margin
    if not 0 <= position < axis.padded:
        return -1
    position -= axis.head
    if 0 <= position < axis.size:
        return position * axis.stride
    if axis.mode == ZEROS:
        return -1
    last = axis.size - 1
    if axis.mode == EDGE or last == 0:
        return (0 if position < 0 else last) * axis.stride
    return (position % axis.size if axis.mode == WRAP else last - abs(position % (2 * last) - last)) * axis.stride
