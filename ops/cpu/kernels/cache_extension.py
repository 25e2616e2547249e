"""Copy a cache that the caller holds, with new positions and zeros after them, in one pass."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.records import Floats, Longs
from ..jit.vector import lane_groups, lanes, splat
from .rotary import HeadRows

STRETCH = 64
"""The positions of one item."""


class Extension(NamedTuple):
    past: Floats
    new: HeadRows
    starts: Longs
    y: Floats
    heads: int
    features: int
    past_positions: int
    new_positions: int
    positions: int
    stretches: int
    items: int
    """For each sequence, head and stretch."""
    items_per_task: int


@intrinsic
def copy_floats(x: Floats, y: Floats, count: int) -> None:
    for group in lane_groups(count, 4):
        for part, floats in [(part, part.load(x)) for part in group]:
            part.store(y, floats)


@intrinsic
def clear_floats(y: Floats, count: int) -> None:
    for part in lanes(count):
        part.store(y, splat(0))


@kernel
def extend_cache(p: Extension, task: int, scratch: Floats) -> int:
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        matrix, stretch = divmod(item, p.stretches)
        sequence, head = divmod(matrix, p.heads)
        start = p.starts[sequence]
        if not 0 <= start <= min(p.past_positions, p.positions - p.new_positions):
            return 1
        low, high = stretch * STRETCH, min((stretch + 1) * STRETCH, p.positions)
        first_new, first_zero = min(max(start, low), high), min(max(start + p.new_positions, low), high)
        past, y = p.past + matrix * p.past_positions * p.features, p.y + matrix * p.positions * p.features
        new = p.new.data + sequence * p.new.batch_stride + head * p.new.head_stride
        copy_floats(past + low * p.features, y + low * p.features, (first_new - low) * p.features)
        for position in range(first_new, first_zero):
            copy_floats(new + (position - start) * p.new.position_stride, y + position * p.features, p.features)
        clear_floats(y + first_zero * p.features, (high - first_zero) * p.features)
    return 0
