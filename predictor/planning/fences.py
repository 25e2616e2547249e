"""Find what each step must wait for, from the slots that steps read and write."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from ...ops.backend import Step
from ...ops.buffers import Buffer, Place
from ...ops.ir.graph import Value


def set_fences(steps: Sequence[Step], places: Mapping[Value, Place]) -> None:
    def cells(values: Iterable[Value], others: Iterable[Buffer] = ()) -> list[Hashable]:
        buffers = (*(places[x].buffer for x in values if x in places), *others)
        return [(buffer.memory, buffer.home, buffer.slot) for buffer in buffers]

    last_write: dict[Hashable, int] = {}
    last_touch: dict[Hashable, int] = {}
    for step in steps:
        read, written = cells(step.node.operands), cells(step.node.outputs, step.temporaries)
        step.read_fence = max((last_write.get(cell, -1) for cell in read), default=-1)
        step.reuse_fence = max((last_touch.get(cell, -1) for cell in written), default=-1)
        last_touch.update(dict.fromkeys((*read, *written), step.index))
        last_write.update(dict.fromkeys(written, step.index))
