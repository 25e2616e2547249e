"""Find what each step must wait for, from the slots that steps read and write."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ...ops.backend import Step
from ...ops.buffers import HOST, Buffer, Place
from ...ops.ir.graph import Value
from ...ops.ir.tracing import surely

MAX_PASSED = 32
"""How many earlier touches of a slot a step is compared with, so that planning stays linear."""


class _Touch(NamedTuple):
    step: int
    buffer: Buffer
    start: int = 0
    stop: int | None = None
    """None for all of the buffer."""

    @property
    def slot(self) -> Hashable:
        return self.buffer.memory, self.buffer.home, self.buffer.slot

    def misses(self, other: "_Touch") -> bool:
        """Whether the two are apart at every size, as the parts of a Concat may be."""
        if self.buffer is not other.buffer or self.stop is None or other.stop is None:
            return False
        return surely(self.stop <= other.start) or surely(other.stop <= self.start)


def set_fences(steps: Sequence[Step], places: Mapping[Value, Place], alignments: Mapping[str, int]) -> None:
    divided = {place.buffer for place in places.values() if not surely(place.offset == 0)}

    def touches(step: Step, values: Iterable[Value]) -> list[_Touch]:
        found = []
        for x in filter(places.__contains__, values):
            buffer, offset, _ = place = places[x]
            if buffer not in divided:
                found.append(_Touch(step.index, buffer))
                continue
            # A device binds memory from an aligned start, and counts all that is bound as touched.
            slack = 0 if buffer.memory == HOST else offset % alignments[buffer.memory]
            found.append(_Touch(step.index, buffer, offset - slack, offset + place.extent(x.type)))
        return found

    writes: dict[Hashable, list[_Touch]] = defaultdict(list)
    everything: dict[Hashable, list[_Touch]] = defaultdict(list)
    for step in steps:
        read = touches(step, step.node.operands)
        written = touches(step, step.node.outputs) + [_Touch(step.index, buffer) for buffer in step.temporaries]
        step.read_fence = max((_last_to_meet(touch, writes[touch.slot]) for touch in read), default=-1)
        step.reuse_fence = max((_last_to_meet(touch, everything[touch.slot]) for touch in written), default=-1)
        for touch in written:
            writes[touch.slot].append(touch)
        for touch in (*read, *written):
            everything[touch.slot].append(touch)


def _last_to_meet(touch: _Touch, earlier: Sequence[_Touch]) -> int:
    for passed, other in enumerate(reversed(earlier)):
        if passed == MAX_PASSED or not touch.misses(other):
            return other.step
    return -1
