"""A plan: the steps that compute a graph for one set of input shapes, and where their values lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...ops.backend import SPENT, Backend, FaultyDataError, Step
from ...ops.buffers import CACHE_LINE, HOST, Buffer, Place
from ...ops.ir.graph import Graph, Node, NodeError, Value
from ...ops.ports import ArenaView, Ports
from ...proto.base.errors import DeviceError
from ...proto.base.limits import ARENA_BYTES
from ..runtime import Executable
from .addresses import pack
from .fences import set_fences
from .layout import Layout
from .placement import place
from .segments import segments_of


@dataclass(eq=False)
class Plan:
    """The executable does the work. The rest says what that means, to observers, tools and error messages."""

    steps: list[Step]
    arena_sizes: dict[str, int]
    """Bytes, by memory."""
    executable: Executable | None = None
    inputs: Sequence[Value] = ()
    outputs: Sequence[Value] = ()
    ports: Ports = field(default_factory=lambda: Ports({}))
    graph: Graph | None = None
    """What it computes, if it uses a device and so may have to be made again without that."""
    successor: "Plan | None" = None
    """What runs in its place, since its device has become unavailable."""
    nodes: Sequence[Node] = ()
    """Those of the steps, and between them the ones that the layout of memory makes free."""
    stages: "Sequence[Plan]" = ()
    """The plans that it consists of, where sizes depend on data."""

    @property
    def places(self) -> Mapping[Value, Place]:
        return self.ports.places

    @property
    def arena_bytes(self) -> int:
        """The memory that a run needs, apart from weights and per-thread scratch."""
        return sum(self.arena_sizes.values())

    def explained(self, fault: FaultyDataError, memory: ArenaView) -> NodeError:
        """In the model's names. A kernel only says that there is a fault, and its reference meets the same."""
        step = self.steps[fault.step]
        if fault.cause:
            return NodeError(fault.cause, step.node.origin, step.node.inputs)
        try:
            step.node.evaluate([x and memory.array(self.ports(x)) for x in step.node.inputs])
        except NodeError as error:
            return error
        raise AssertionError(f"the kernel of {step} refuses data that the reference accepts")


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
    ports = Ports(layout.places)
    executable = Executable(
        sizes,
        [None if x.is_constant else ports(x) for x in graph.inputs],
        [ports(y) for y in placement.outputs],
        segments_of(layout.steps, ports),
        {step.backend.memory: step.backend.allocate for step in layout.steps if step.backend.memory != HOST},
    )
    kept_graph = graph if placement.owners else None
    nodes = [item.node if isinstance(item, Step) else item for item in placement.schedule]
    return Plan(layout.steps, sizes, executable, graph.inputs, placement.outputs, ports, kept_graph, nodes=nodes)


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
