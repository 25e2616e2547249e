"""A plan: the steps that compute a graph for one set of input shapes, and where their values lie."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...ops.backend import SPENT, Backend, Step
from ...ops.graph import Graph, Node, Value
from ...ops.memory import CACHE_LINE, HOST, Buffer, Place
from ...proto.errors import DeviceError
from ...proto.limits import ARENA_BYTES
from .arena import pack
from .fences import set_fences
from .layout import Layout
from .placement import place


@dataclass(eq=False)
class Plan:
    steps: list[Step]
    arena_sizes: dict[str, int]
    """Bytes, by memory."""
    inputs: Sequence[Value] = ()
    outputs: Sequence[Value] = ()
    places: dict[Value, Place] = field(default_factory=dict)
    graph: Graph | None = None
    """What it computes, if it uses a device and so may have to be made again without that."""
    successor: "Plan | None" = None
    """What runs in its place, since its device has become unavailable."""
    nodes: Sequence[Node] = ()
    """Those of the steps, and between them the ones that the layout of memory makes free."""
    stages: "Sequence[Plan]" = ()
    """The plans that it consists of, where sizes depend on data."""

    @property
    def arena_bytes(self) -> int:
        """The memory that a run needs, apart from weights and per-thread scratch."""
        return sum(self.arena_sizes.values())


@np.errstate(all="ignore")  # as in the reference, weights and attributes may be infinite
def make_plan(graph: Graph, backends: Sequence[Backend]) -> Plan:
    """Plan a graph whose sizes are all known."""
    backends = [offered for backend in backends if (offered := backend.offer(graph))]
    placement = place(backends[0].fuse(graph), backends)
    layout = Layout(graph.inputs, placement)
    for step in layout.steps:
        # A kernel's closures are many objects, and cached plans would keep them for the garbage collector to walk.
        step.work, step.kernel = step.kernel.build(_StepMemory(step, layout)), SPENT

    buffers = dict.fromkeys(place.buffer for place in layout.places.values())
    buffers.update(dict.fromkeys(buffer for step in layout.steps for buffer in step.temporaries))
    alignments = {HOST: CACHE_LINE} | {step.backend.memory: step.backend.alignment for step in layout.steps}
    sizes = {
        memory: pack((buffer for buffer in buffers if buffer.memory == memory), alignment)
        for memory, alignment in alignments.items()
    }
    if refusal := ARENA_BYTES.refusal(sum(sizes.values())):
        raise DeviceError(f"for inputs of these sizes, the model's tensors together take {refusal}.")
    set_fences(layout.steps, layout.places, alignments)
    kept_graph = graph if placement.owners else None
    nodes = [item.node if isinstance(item, Step) else item for item in placement.schedule]
    return Plan(layout.steps, sizes, graph.inputs, placement.outputs, layout.places, kept_graph, nodes=nodes)


@dataclass
class _StepMemory:
    step: Step
    layout: Layout

    def place(self, value: Value) -> Place:
        return self.layout.places[value]

    def temporary(self, nbytes: int) -> Place:
        buffer = Buffer(max(nbytes, 1), self.step.backend.memory, self.step.index, self.step.index)
        self.step.temporaries.append(buffer)
        return Place(buffer)
