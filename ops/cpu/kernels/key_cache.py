"""Append keys and values to a cache, as the panels that attention reads."""

from typing import NamedTuple

from ..jit.decorators import kernel
from ..jit.records import Floats
from ..jit.vector import ceil_div
from .attention import KeyRows
from .grids import offset_at


class Appending(NamedTuple):
    new_keys: KeyRows
    new_values: KeyRows
    """These two lie in place."""
    keys: KeyRows
    values: KeyRows
    block_keys: int
    width: int
    """Of a panel."""
    depth: int
    features: int
    start: int
    count: int  # type: ignore[assignment]
    items: int
    """For each key head and new position."""
    items_per_task: int


@kernel
def append_to_cache(p: Appending, task: int, scratch: Floats) -> int:
    for item in range(task * p.items_per_task, min((task + 1) * p.items_per_task, p.items)):
        head, position = divmod(item, p.count)
        block, within = divmod(p.start + position, p.block_keys)
        key = p.new_keys.data + offset_at(p.new_keys.key_heads, head) + position * p.new_keys.stride
        value = p.new_values.data + offset_at(p.new_values.key_heads, head) + position * p.new_values.stride
        keys = p.keys.data + offset_at(p.keys.key_heads, head) + block * p.keys.stride
        values = p.values.data + offset_at(p.values.key_heads, head) + block * p.values.stride
        lane = within % p.width
        column = keys + (within - lane) * p.depth + lane
        for at in range(p.depth):
            column[at * p.width] = key[at]
        for panel in range(ceil_div(p.features, p.width)):
            left = panel * p.width
            row = values + left * p.block_keys + within * p.width
            for at in range(min(p.width, p.features - left)):
                row[at] = value[left + at]
    return 0
