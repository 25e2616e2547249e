"""Random tensors, by the generator of `defs.random`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...defs.random import GAMMA, mixed
from ..jit.decorators import helper, intrinsic, kernel
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, Longs
from ..jit.values import I64, Int, emit
from .doubles import logarithm, on_circle, square_root
from .movement import copy_run

helper(mixed)
PAIRS = 256
"""How many are drawn at a stretch, into scratch."""
_ONE = np.float64(1).view(np.uint64)


class Position(NamedTuple):
    number: Longs


class Draw(NamedTuple):
    y: Floats
    size: int
    per_task: int
    """Even, since normal numbers come in pairs."""
    seed: Longs
    advances: int
    """Whether each task takes the seed for itself, and leaves another."""
    position: Sequence[Position]
    depth: int
    is_normal: Fixed[bool]
    is_double: Fixed[bool]


@intrinsic
def take_number(counter: Longs) -> int:
    return Int(emit().atomic_rmw("add", counter.llvm, I64(1), "monotonic"))  # type: ignore[return-value]


@helper
def fraction(key: np.uint64, counter: int, bits: int) -> float:
    """From 0 up to 1. The word's leading `bits` are put behind the point of the number 1."""
    word = mixed(key + np.uint64(counter + 1) * GAMMA)
    return np.uint64(word >> np.uint64(64 - bits) << np.uint64(52 - bits) | _ONE).view(np.float64) - 1


@helper
def put(p: Draw, y: Floats, at: int, number: float) -> None:
    if p.is_double:
        as_longs(y)[at] = np.float64(number).view(np.int64)
    else:
        y[at] = np.float32(number)


@kernel
def draw(p: Draw, task: int, scratch: Floats) -> int:
    key = mixed(np.uint64(take_number(p.seed) if p.advances else p.seed[0]) + GAMMA)
    for level in range(p.depth):
        key = mixed(key + np.uint64(p.position[level].number[0] + 1) * GAMMA)
    first, stop = task * p.per_task, min((task + 1) * p.per_task, p.size)
    if not p.is_normal:
        for at in range(first, stop):
            put(p, p.y, at, fraction(key, at, 52 if p.is_double else 24))
        return 0
    for start in range(first, stop, 2 * PAIRS):
        count = min(2 * PAIRS, stop - start)
        for pair in range((count + 1) // 2):
            radius = square_root(-2 * logarithm(1 - fraction(key, start + 2 * pair, 52)))
            cosine, sine = on_circle(fraction(key, start + 2 * pair + 1, 52))
            put(p, scratch, 2 * pair, radius * cosine)
            put(p, scratch, 2 * pair + 1, radius * sine)
        words = 2 if p.is_double else 1
        copy_run(scratch, p.y + start * words, count * words)
    return 0
