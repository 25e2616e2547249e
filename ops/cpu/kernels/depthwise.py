"""Depthwise convolution, on channels-last images. Neighbouring outputs share their loads in registers."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Fixed, Floats
from ..jit.vector import Register, either, fma, lanes, load, loop, pick, when
from .epilogue import Output, finish
from .slides import Slide, first_tap, tap_stop

PIXELS = 7
"""Outputs along a row that are computed together: enough to hide latency, and it divides the usual sizes."""


class Depthwise(NamedTuple):
    x: Floats
    pitch: int
    channels: int
    filters: Floats
    """[channel vector, kernel row, kernel column, LANES]"""
    out: Output
    down: Slide
    across: Slide
    rows: int
    rows_per_task: int
    x_ring: int
    y_ring: int
    """Masks for row numbers: -1 for a whole image, or one less than the rows of a ring buffer."""
    kernel: Fixed[int]
    stride: Fixed[int]
    dilation: Fixed[int]
    """These three are those of `across`."""


@intrinsic
def convolve_row(p: Depthwise, image: int, row: int) -> None:
    down, across = p.down, p.across
    taps = {(i, t): i * p.stride + t * p.dilation for i in range(PIXELS) for t in range(p.kernel)}
    reach = max(taps.values())
    first, stop = first_tap(down, row), tap_stop(down, row)
    for left in loop(across.count, 0, PIXELS):
        start = left * p.stride - across.head
        for is_inside in either((start >= 0) & (start + reach < across.size) & (left + PIXELS <= across.count)):
            for part in lanes(p.channels):
                sums = [Register(part.load(p.out.bias)) for _ in range(PIXELS)]
                for tap in loop(stop, first):
                    line = image * down.size + row * down.stride - down.head + tap * down.dilation
                    x = p.x + ((line & p.x_ring) * across.size + start) * p.pitch + part.start
                    filters = p.filters + (part.start * down.kernel + tap * LANES) * p.kernel
                    weights = [load(filters + t * LANES) for t in range(p.kernel)]
                    for column in sorted(set(taps.values())):
                        count = part.count
                        if not is_inside:
                            is_real = (start + column >= 0) & (start + column < across.size)
                            count = pick(is_real, LANES if count is None else count, 0)
                        cell = load(x + column * p.pitch, count)
                        for i, t in (key for key, read in taps.items() if read == column):
                            sums[i].value = fma(cell, weights[t], sums[i].value)
                pixel = ((image * down.count + row) & p.y_ring) * across.count + left
                for is_whole in [True] if is_inside else either(left + PIXELS <= across.count):
                    if is_whole:
                        finish(p.out, [pixel + i for i in range(PIXELS)], [part], [[total] for total in sums])
                        continue
                    for i, total in enumerate(sums[:-1]):
                        with when(left + i < across.count):
                            finish(p.out, [pixel + i], [part], [[total]])


@kernel
def convolve_depthwise(p: Depthwise, task: int, scratch: Floats) -> int:
    for index in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, row = divmod(index, p.down.count)
        convolve_row(p, image, row)
    return 0
