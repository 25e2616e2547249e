"""Look numbers up among sorted keys."""

from typing import NamedTuple

from ...ir.types import INT64
from ..jit.decorators import intrinsic, kernel
from ..jit.records import Fixed, Floats, Longs
from ..jit.typed import Elements, order_key
from ..jit.vector import ceil_div


class Search(NamedTuple):
    needles: Floats
    y: Longs
    count: int  # type: ignore[assignment]
    per_task: int
    keys: Longs
    """Rising, and at least one."""
    positions: Longs
    key_count: int
    dtype: Fixed[str]


@intrinsic
def key_of_needle(p: Search, at: int) -> int:
    return order_key((Elements(p.needles, p.dtype) + at).load(1)).to(INT64).as_int()


@kernel
def find(p: Search, task: int, scratch: Floats) -> int:
    for at in range(task * p.per_task, min((task + 1) * p.per_task, p.count)):
        needle, last, span = key_of_needle(p, at), 0, p.key_count
        while span > 1:  # ends at the last key that is not above the needle
            last += span // 2 * (p.keys[last + span // 2] <= needle)
            span = ceil_div(span, 2)
        p.y[at] = p.positions[last] if p.keys[last] == needle else -1
    return 0
