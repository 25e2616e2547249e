"""Cut a plan's steps into the stretches that one back end runs in one go."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ...ops.backend import Segment, Step
from ...ops.buffers import HOST
from ...ops.ir.costs import flops, traffic
from ...ops.ports import Ports

SEGMENT_FLOPS = 2 * 10**10
"""A few tenths of a second on one core, beside which the cost of another native call vanishes."""
FLOPS_PER_BYTE = 10


def segments_of(steps: Sequence[Step], ports: Ports) -> list[Segment]:
    runs = itertools.groupby(steps, key=lambda step: step.backend)
    return [backend.encode(part, ports) for backend, own in runs for part in _interruptible(own)]


def _interruptible(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """Python sees Ctrl-C only between native calls, so a long run of steps is cut into several."""
    part: list[Step] = []
    work = 0
    for step in steps:
        if work > SEGMENT_FLOPS:
            yield part
            part, work = [], 0
        part.append(step)
        if step.backend.memory == HOST:
            work += flops(step.node) + FLOPS_PER_BYTE * traffic(step.node)
    yield part
