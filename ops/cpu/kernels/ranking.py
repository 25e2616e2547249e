"""The largest elements along the middle axis of [outer, length, inner].

Scratch holds a heap of the best so far, as pairs of a key and a position, with the worst of them at its root.
"""

from typing import NamedTuple

from ...ir.types import BOOL
from ..jit.decorators import helper, intrinsic, kernel
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, Longs
from ..jit.typed import WIDTH, Elements, Typed, order_key, select


class TopK(NamedTuple):
    x: Floats
    values: Floats
    indices: Longs
    length: int
    inner: int
    k: int
    rows: int
    rows_per_task: int
    dtype: Fixed[str]


@intrinsic
def key_at(p: TopK, offset: int) -> int:
    return order_key((Elements(p.x, p.dtype) + offset).load(1)).as_int()


@intrinsic
def vector_exceeds(p: TopK, offset: int, key: int) -> bool:
    return (order_key((Elements(p.x, p.dtype) + offset).load(WIDTH)) > key).any()


@intrinsic
def put_value(p: TopK, source: int, target: int, is_kept: int) -> None:
    value = (Elements(p.x, p.dtype) + source).load(1)
    (Elements(p.values, p.dtype) + target).store(select(Typed.full(is_kept, BOOL, 1), value, value.like(0)))


@helper
def is_worse(key: int, position: int, other_key: int, other_position: int) -> bool:
    return (key < other_key) | ((key == other_key) & (position > other_position))


@helper
def sink(heap: Longs, size: int, at: int, key: int, position: int) -> None:
    """Put a pair in place of the one `at` some node, or further down."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += is_worse(heap[2 * child + 2], heap[2 * child + 3], heap[2 * child], heap[2 * child + 1])
        if is_worse(key, position, heap[2 * child], heap[2 * child + 1]):
            break
        heap[2 * at], heap[2 * at + 1], at = heap[2 * child], heap[2 * child + 1], child
    heap[2 * at], heap[2 * at + 1] = key, position


@kernel
def top_k(p: TopK, task: int, scratch: Floats) -> int:
    heap, size = as_longs(scratch), min(p.k, p.length)
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        outer, column = divmod(row, p.inner)
        source, target = outer * p.length * p.inner + column, outer * p.k * p.inner + column
        for at in range(size - 1, -1, -1):
            sink(heap, size, at, key_at(p, source + at * p.inner), at)
        for start in range(size, p.length, WIDTH):
            if p.inner == 1 and start + WIDTH <= p.length and not vector_exceeds(p, source + start, heap[0]):
                continue
            for at in range(start, min(start + WIDTH, p.length)):
                key = key_at(p, source + at * p.inner)
                if key > heap[0]:
                    sink(heap, size, 0, key, at)
        for place in range(p.k - 1, -1, -1):
            position = -1
            if place < size:
                position = heap[1]
                sink(heap, place, 0, heap[2 * place], heap[2 * place + 1])
            p.indices[target + place * p.inner] = position
            put_value(p, source + max(position, 0) * p.inner, target + place * p.inner, position + 1)
    return 0
