"""Lay buffers out in one arena, in an order that holds for every size."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...ops.buffers import Buffer
from ...ops.ir.rounding import round_up
from ...ops.ir.tracing import magnitude, most, simplest


@dataclass
class _Slot:
    """Buffers whose lifetimes do not meet take turns in it, so it is as large as the largest."""

    busy: int = 0
    """A bit for each step."""
    tenants: list[Buffer] = field(default_factory=list)
    sizes: dict[tuple[int, int], int] = field(default_factory=dict)


def pack(buffers: Sequence[Buffer], alignment: int, start: int = 0) -> int:
    """Give each buffer a slot and a start, and return where the last slot ends.

    The largest choose first. A buffer prefers a slot that has a tenant of its own size, where it costs nothing at any.
    """
    slots: list[_Slot] = []
    for buffer in sorted(buffers, key=lambda buffer: magnitude(simplest(buffer.nbytes)), reverse=True):
        life = (1 << max(buffer.last - buffer.first + 1, 0)) - 1 << min(buffer.first, buffer.last) + 1
        size = magnitude(simplest(buffer.nbytes))
        free = [slot for slot in slots if not slot.busy & life]
        slot = next((slot for slot in free if size in slot.sizes), free[0] if free else None)
        if slot is None:
            slots.append(slot := _Slot())
        slot.busy |= life
        slot.tenants.append(buffer)
        slot.sizes[size] = buffer.nbytes
    end = start
    for number, slot in enumerate(slots):
        for buffer in slot.tenants:
            buffer.slot, buffer.start = number, start
        nbytes = most(*slot.sizes.values())
        start, end = start + round_up(nbytes, alignment), start + nbytes
    return end
