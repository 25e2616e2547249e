"""Lay buffers out in one arena, so that those whose lifetimes do not meet share memory."""

import bisect
import heapq
from collections.abc import Iterable

from ...ops.buffers import Buffer

_ENDLESS = 2**200


def pack(buffers: Iterable[Buffer], alignment: int) -> int:
    """Give each buffer the lowest start that is free when it is born, and return the arena's size.

    Low addresses are reused soonest, and so are the likeliest to be in cache.
    """
    free = [(0, _ENDLESS)]  # stretches by address, no two of which touch
    live: list[tuple[int, int, int]] = []  # a heap of (last step, start, stop)
    size = 0
    for buffer in sorted(buffers, key=lambda buffer: (buffer.first, -buffer.nbytes)):
        while live and live[0][0] < buffer.first:
            _give_back(free, *heapq.heappop(live)[1:])
        room = buffer.nbytes + -buffer.nbytes % alignment
        index, (start, stop) = next((index, gap) for index, gap in enumerate(free) if gap[1] - gap[0] >= room)
        buffer.start, size = start, max(size, start + buffer.nbytes)
        if room:
            free[index : index + 1] = [(start + room, stop)] if start + room < stop else []
            heapq.heappush(live, (buffer.last, start, start + room))
    return size


def _give_back(free: list[tuple[int, int]], start: int, stop: int) -> None:
    index = bisect.bisect(free, (start, stop))
    if free[index][0] == stop:
        stop = free.pop(index)[1]
    if index and free[index - 1][1] == start:
        index -= 1
        start = free.pop(index)[0]
    free.insert(index, (start, stop))
