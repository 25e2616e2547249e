"""Max and average pooling, on channels-last images of bytes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...ir.types import INT32, UINT8
from ..jit.byte_vectors import RUN_WIDTHS, covering, load_some
from ..jit.decorators import intrinsic, kernel
from ..jit.integers import IntVec, splat_int
from ..jit.machine import LANES
from ..jit.records import Bytes, Fixed, Floats
from ..jit.typed import Elements, Typed, select
from ..jit.vector import Register, lane_groups, least, loop, pick, splat, when
from .byte_results import ByteRounding, store_steps
from .rows import GROUP
from .slides import Slide, first_tap, tap_stop

MAX_CELLS = 2**31 // 255
"""The sum of so many bytes fits 32 bits."""


class Windows(NamedTuple):
    x: Bytes
    x_pitch: int
    y: Bytes
    y_pitch: int
    channels: int
    down: Slide
    across: Slide
    rows: int
    rows_per_task: int


class _Window(NamedTuple):
    row: int
    column: int
    corner: Bytes
    """The first of its cells that fall on the input, of which there are `height` by `width`."""
    height: int
    width: int
    y: Bytes


def _taps_inside(slide: Slide, position: int) -> tuple[int, int]:
    """The first and their number. Only windows at the border pay for a division."""
    first, count, start = Register(0), Register(slide.kernel), position * slide.stride - slide.head
    with when((start < 0) | (start + (slide.kernel - 1) * slide.dilation >= slide.size)):
        first.value = first_tap(slide, position)
        inside = tap_stop(slide, position) - first.value
        count.value = pick(inside > 0, inside, 0)
    return first.value, count.value


def _windows(p: Windows, task: int) -> Iterator[_Window]:
    down, across = p.down, p.across
    for index in loop(least((task + 1) * p.rows_per_task, p.rows), task * p.rows_per_task):
        image, row = index // down.count, index % down.count
        top, height = _taps_inside(down, row)
        line = image * down.size + row * down.stride - down.head + top * down.dilation
        for column in loop(across.count):
            left, width = _taps_inside(across, column)
            pixel = line * across.size + column * across.stride - across.head + left * across.dilation
            y = p.y + (index * across.count + column) * p.y_pitch
            yield _Window(row, column, p.x + pixel * p.x_pitch, height, width, y)


def _cells(p: Windows, window: _Window, dtype: np.dtype) -> Iterator[Elements]:
    for i in loop(window.height):
        line = Elements(window.corner, dtype) + i * (p.down.dilation * p.across.size * p.x_pitch)
        for j in loop(window.width):
            yield line + j * (p.across.dilation * p.x_pitch)


class ByteMaxima(NamedTuple):
    windows: Windows
    dtype: Fixed[str]


@intrinsic
def pool_maxima(p: ByteMaxima, task: int) -> None:
    dtype = np.dtype(p.dtype)
    for window in _windows(p.windows, task):
        for start, width in covering(p.windows.channels, (2 * RUN_WIDTHS[0], *RUN_WIDTHS)):
            peak = Register(Typed.full(np.iinfo(dtype).min, dtype, width))
            for cell in _cells(p.windows, window, dtype):
                x = (cell + start).load(width)
                peak.value = select(x > peak.value, x, peak.value)
            (Elements(window.y, dtype) + start).store(peak.value)


@kernel
def max_pool_bytes(p: ByteMaxima, task: int, scratch: Floats) -> int:
    pool_maxima(p, task)
    return 0


class ByteAverages(NamedTuple):
    windows: Windows
    counted_down: Slide
    counted_across: Slide
    """As in `Pooling`."""
    zero_point: int
    x_scale: float
    y_scale: float
    rounding: ByteRounding


@intrinsic
def pool_averages(p: ByteAverages, task: int) -> None:
    for window in _windows(p.windows, task):
        counted = _taps_inside(p.counted_down, window.row)[1] * _taps_inside(p.counted_across, window.column)[1]
        factor = p.x_scale / (splat(counted) * p.y_scale)
        for group in lane_groups(p.windows.channels, GROUP):
            sums = [Register(splat_int(0 - window.height * window.width * p.zero_point)) for _ in group]
            for cell in _cells(p.windows, window, UINT8):
                for part, total in zip(group, sums, strict=True):
                    total.value += IntVec(load_some(cell + part.start, LANES, part.count).to(INT32).llvm)
            steps = [total.value.to_floats() * factor for total in sums]
            store_steps(window.y + group[0].start, p.rounding, steps, group[0].count)


@kernel
def average_pool_bytes(p: ByteAverages, task: int, scratch: Floats) -> int:
    pool_averages(p, task)
    return 0
