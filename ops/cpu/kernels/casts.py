"""Conversions between float16 and float32."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.halves import store_float16
from ..jit.integers import load_halves
from ..jit.records import Fixed, Floats
from ..jit.vector import lanes


class FloatCast(NamedTuple):
    x: Floats
    y: Floats
    size: int
    per_task: int
    """Even, since pointers count words of two halves."""
    narrows: Fixed[bool]


@intrinsic
def convert_run(p: FloatCast, start: int, stop: int) -> None:
    for part in lanes(stop, start):
        if p.narrows:
            store_float16(p.y + part.start // 2, part.load(p.x), part.count)
        else:
            part.store(p.y, load_halves(p.x + part.start // 2, part.count))


@kernel
def convert_floats(p: FloatCast, task: int, scratch: Floats) -> int:
    convert_run(p, task * p.per_task, min((task + 1) * p.per_task, p.size))
    return 0
