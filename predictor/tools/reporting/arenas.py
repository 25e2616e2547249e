"""Which buffer lies where in each memory, and when."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....ops.buffers import ARENA, Buffer
from ....ops.ir.graph import Value
from ...planning import Plan
from .planned import PlannedModel


@dataclass(frozen=True)
class BufferSpan:
    """A buffer's bytes, and the steps from which and to which it is in use."""

    name: str
    others: list[str]
    """The further values that lie in it: its parts, its views, and the results that overwrite it."""
    box: int
    """That of the node which owns it."""
    start: int
    nbytes: int
    first: int
    last: int


@dataclass(frozen=True)
class ArenaMap:
    memory: str
    nbytes: int
    blocks: list[BufferSpan]


def arena_maps(stages: Sequence[Plan], planned: PlannedModel) -> list[ArenaMap]:
    """Stages take turns in the same memory, so they stand side by side."""
    blocks, earlier = defaultdict(list), 0
    for stage in stages:
        for buffer, (owner, *others), box in _tenants(stage, planned) if stage.steps else ():
            if buffer.home == ARENA and buffer.nbytes and buffer.first <= len(stage.steps):
                first, last = (earlier + min(max(at, 0), len(stage.steps) - 1) for at in (buffer.first, buffer.last))
                blocks[buffer.memory].append(BufferSpan(owner, others, box, buffer.start, buffer.nbytes, first, last))
        earlier += len(stage.steps)
    return [
        ArenaMap(memory, max(stage.arena_sizes.get(memory, 0) for stage in stages), blocks[memory])
        for memory in dict.fromkeys(memory for stage in stages for memory in stage.arena_sizes)
    ]


def _tenants(stage: Plan, planned: PlannedModel) -> Iterator[tuple[Buffer, list[str], int]]:
    """A buffer's owner is the first value that fills it."""
    values: dict[Buffer, list[Value]] = defaultdict(list)
    for x in (*stage.inputs, *(y for node in stage.nodes for y in node.outputs)):
        if x in stage.places:
            values[stage.places[x].buffer].append(x)
    for buffer, held in values.items():
        owner = max(held, key=lambda x: x.type.nbytes)
        yield buffer, list(dict.fromkeys(x.name for x in (owner, *held))), planned.box_of(owner)
    for step in stage.steps:
        for buffer in step.temporaries:
            yield buffer, [f"temporary of {step.op}"], planned.box_of(step.node.outputs[0])
