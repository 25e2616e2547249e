"""Rotary position embedding. The result may take the place of the input."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats
from ..jit.vector import either, lanes, loop, permute


class HeadRows(NamedTuple):
    """Rows of features, by sequence, head and position."""

    data: Floats
    batch_stride: int
    head_stride: int
    position_stride: int


class Rotation(NamedTuple):
    x: HeadRows
    cosines: HeadRows
    sines: HeadRows
    y: HeadRows
    heads: int
    positions: int
    features: int
    width: int
    interleaved: int
    items: int
    """For each sequence and position."""
    items_per_task: int


@intrinsic
def turn_heads(p: Rotation, sequence: int, position: int) -> None:
    xs, cosines, sines, ys = (
        rows.data + (sequence * rows.batch_stride + position * rows.position_stride)
        for rows in (p.x, p.cosines, p.sines, p.y)
    )
    half = p.width // 2
    for head in loop(p.heads):
        x, y = xs + head * p.x.head_stride, ys + head * p.y.head_stride
        for is_interleaved in either(p.interleaved != 0):
            if is_interleaved:
                for part in lanes(p.width):
                    own = part.load(x)
                    turned = permute(own, -own, [lane - 1 if lane % 2 else LANES + lane + 1 for lane in range(LANES)])
                    part.store(y, own * part.load(cosines) + turned * part.load(sines))
            else:
                for part in lanes(half):
                    a, b = part.load(x), part.load(x + half)
                    part.store(y, a * part.load(cosines) - b * part.load(sines))
                    part.store(y + half, b * part.load(cosines + half) + a * part.load(sines + half))
        for part in lanes(p.features, p.width):
            part.store(y, part.load(x))


@kernel
def rotate(p: Rotation, task: int, scratch: Floats) -> int:
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        turn_heads(p, item // p.positions, item % p.positions)
    return 0
