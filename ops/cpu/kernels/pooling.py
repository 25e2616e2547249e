"""Max and average pooling, on channels-last images."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.records import Fixed, Floats
from ..jit.vector import Register, lane_groups, loop, pick, splat
from .reduction import CHAINS, COMBINERS
from .slides import Slide, first_tap, tap_stop


class Pooling(NamedTuple):
    x: Floats
    x_pitch: int
    y: Floats
    y_pitch: int
    channels: int
    down: Slide
    across: Slide
    counted_down: Slide
    counted_across: Slide
    """A sum is divided by the number of its window's cells that fall on an input of this size."""
    rows: int
    rows_per_task: int
    x_ring: int
    """As in `Depthwise`."""
    combiner: Fixed[str]


def cells_inside(slide: Slide, position: int) -> int:
    count = tap_stop(slide, position) - first_tap(slide, position)
    return pick(count > 0, count, 0)


@intrinsic
def pool_row(p: Pooling, image: int, row: int) -> None:
    down, across = p.down, p.across
    combine, neutral = COMBINERS[p.combiner]
    top, bottom = first_tap(down, row), tap_stop(down, row)
    for column in loop(across.count):
        left, right = first_tap(across, column), tap_stop(across, column)
        start = column * across.stride - across.head
        y = p.y + ((image * down.count + row) * across.count + column) * p.y_pitch
        cells = splat(cells_inside(p.counted_down, row) * cells_inside(p.counted_across, column))
        for group in lane_groups(p.channels, CHAINS):
            results = [Register(splat(neutral)) for _ in group]
            for i in loop(bottom, top):
                line = (image * down.size + row * down.stride - down.head + i * down.dilation) & p.x_ring
                for j in loop(right, left):
                    cell = p.x + (line * across.size + start + j * across.dilation) * p.x_pitch
                    for part, result in zip(group, results, strict=True):
                        result.value = combine(part.load(cell), result.value)
            for part, result in zip(group, results, strict=True):
                is_average = p.combiner == "sum"
                part.store(y, result.value / cells if is_average else result.value)


@kernel
def pool(p: Pooling, task: int, scratch: Floats) -> int:
    for index in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, row = divmod(index, p.down.count)
        pool_row(p, image, row)
    return 0
