"""Depthwise convolution of bytes. The input has its padding already, and a vector's worth of room after its end."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import IntVec, load_codes, load_ints, multiply_add
from ..jit.machine import LANES
from ..jit.records import Bytes, Fixed, Floats, Ints
from ..jit.vector import Lanes, Register, loop
from .depthwise import PIXELS
from .grids import Grid, offset_at
from .integer_epilogue import IntegerOutput, finish_sums, first_sum


class IntegerDepthwise(NamedTuple):
    x: Bytes
    x_rows: Grid
    """Where the first window of each output row begins."""
    line_step: int
    """From one row of a window to the next."""
    channels: int
    filters: Ints
    """[channel vector, kernel row, kernel column, LANES], less their zero points."""
    filter_sums: Ints
    y: IntegerOutput
    height: int
    columns: int
    rows: int
    rows_per_task: int
    width: Fixed[int]
    stride: Fixed[int]
    dilation: Fixed[int]


def _convolve_pixels(p: IntegerDepthwise, row: int, left: int, pixels: int) -> None:
    """Outputs along a row, which share their loads."""
    taps = {(i, t): i * p.stride + t * p.dilation for i in range(pixels) for t in range(p.width)}
    corner = p.x + (offset_at(p.x_rows, row) + left * p.stride * p.channels)
    for channel in loop(p.channels, 0, LANES):
        part = Lanes(channel, p.channels - channel)
        start = first_sum(p.y, part, load_ints(p.filter_sums + channel)).as_bits()
        sums = [Register(start) for _ in range(pixels)]
        for line in loop(p.height):
            filters = p.filters + (channel * p.height + line * LANES) * p.width
            weights = [load_ints(filters + t * LANES) for t in range(p.width)]
            for column in sorted(set(taps.values())):
                cell = load_codes(corner + (line * p.line_step + column * p.channels + channel))
                for i, t in (key for key, read in taps.items() if read == column):
                    sums[i].value = multiply_add(IntVec.bits_of(sums[i].value), cell, weights[t]).as_bits()
        finish_sums(p.y, [row * p.columns + left + i for i in range(pixels)], [part], [[total] for total in sums])


@intrinsic
def convolve_byte_row(p: IntegerDepthwise, row: int) -> None:
    done = 0
    for pixels in PIXELS, 3, 1:
        stop = p.columns - (p.columns - done) % pixels
        for left in loop(stop, done, pixels):
            _convolve_pixels(p, row, left, pixels)
        done = stop


@kernel
def convolve_bytes_depthwise(p: IntegerDepthwise, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        convolve_byte_row(p, row)
    return 0
