"""From a traced stage to its plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from ...ops.backend import SPENT, Backend, Step
from ...ops.buffers import ARENA, HOST, Buffer, Place
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.rounding import round_up
from ...ops.ir.tracing import most, pinned, word
from ...ops.ir.twins import Twins
from ...ops.ir.types import STRING
from ...ops.ports import Port, Ports, Spot
from ...ops.process.pages import CACHE_LINE
from ...proto.base.limits import require_arena
from ..runtime import Executable
from .fences import set_fences
from .layout import Layout
from .placement import place, stores_of
from .plan import Plan
from .slots import pack
from .stages import Stage

Pack = Callable[[Sequence[Buffer], int, int], int]


@np.errstate(all="ignore")  # as in the reference, weights and attributes may be infinite
def make_plan(stage: Stage, backends: Sequence[Backend], pack: Pack = pack) -> Plan:
    graph, stand_ins, offered = stage.graph, dict[Value, Value](), _offered(backends, stage.graph)
    is_general = all(backend.takes_any_size for backend in offered)
    if not is_general:
        graph, stand_ins = _for_these_sizes(graph)
        offered = _offered(backends, graph)
    placement = place(offered[0].fuse(graph), offered)
    ends = list(enumerate((*graph.inputs, *placement.outputs), ARENA + 1))
    read = {*placement.outputs, *(x for node in graph.nodes for x in node.operands)}
    inputs = [x for x in (*graph.inputs, *stand_ins) if x in read]
    stores = stores_of(graph.nodes)
    homes = [(home, x) for home, x in ends if is_general or x in stores]
    layout, scratch = Layout(inputs, placement, homes), Buffer(0, HOST, 0, 0)
    for step in layout.steps:
        # A kernel's closures are many objects, and cached plans would keep them for the garbage collector to walk.
        step.work, step.kernel = step.kernel.build(_StepMemory(step, layout, scratch)), SPENT

    alignments = {HOST: CACHE_LINE} | {step.backend.memory: step.backend.alignment for step in layout.steps}
    sizes = _packed(layout, alignments, pack)
    with_scratch = sizes | {HOST: pack([scratch], CACHE_LINE, round_up(sizes[HOST], CACHE_LINE))}
    require_arena(sum(sizes.values()) + sum(y.type.nbytes for y in placement.outputs))
    require_arena(scratch.nbytes, "scratch memory of the threads takes")
    set_fences(layout.steps, layout.places, alignments)

    ports = Ports(layout.places)
    outside = [(x, Port.of(x.type, Spot(home))) for home, x in ends]
    given, results = outside[: len(graph.inputs)], outside[len(graph.inputs) :]
    copies_in = [
        (port, ports(x)) for x, port in given if x in read and not (x.is_constant or _lies_at(x, port, layout))
    ]
    executable = Executable(
        wiring=stage.wiring,
        arena_sizes={memory: word(nbytes) for memory, nbytes in with_scratch.items()},
        results=[(port, word(0 if y.type.dtype == STRING else y.type.nbytes)) for y, port in results],
        copies_in=copies_in + [(ports(source), ports(x)) for x, source in stand_ins.items()],
        segments=[backend.encode(list(own), ports) for backend, own in groupby(layout.steps, attrgetter("backend"))],
        copies_out=[(ports(y), port) for y, port in results if not _lies_at(y, port, layout)],
        allocators={step.backend.memory: step.backend.allocate for step in layout.steps if step.backend.memory != HOST},
        is_general=is_general,
        sizes=stage.trace.program(),  # last, when all words have been asked for
    )
    stage.trace.finish()
    nodes = [item.node if isinstance(item, Step) else item for item in placement.schedule]
    return Plan(layout.steps, sizes, executable, inputs, placement.outputs, ports, nodes, (), stage.trace, stage.loop)


def _offered(backends: Sequence[Backend], graph: Graph) -> list[Backend]:
    return [offered for backend in backends if (offered := backend.offer(graph))]


def _for_these_sizes(graph: Graph) -> tuple[Graph, dict[Value, Value]]:
    """The graph with its sizes pinned, and for each further input that it has the constant to fill it from.

    Elements such as a loop's counter stay traced where they decide no size, or each round would need a plan.
    """
    twins, stand_ins = Twins(pinned), dict[Value, Value]()

    def sized(node: Node) -> Node:
        inputs = list(node.inputs)
        for at, x in enumerate(inputs):
            if x and x.has_traced_elements and at not in node.definition.shape_inputs:
                inputs[at] = stand_ins.setdefault(x, Value(x.name, x.type.with_elements(None)))
        return twins.node(replace(node, inputs=tuple(inputs)))

    inputs, outputs = (
        tuple(x if x.is_constant else twins.value(x) for x in values) for values in (graph.inputs, graph.outputs)
    )
    return Graph(inputs, outputs, tuple(map(sized, graph.nodes))), {x: source for source, x in stand_ins.items()}


def _packed(layout: Layout, alignments: Mapping[str, int], pack: Pack) -> dict[str, int]:
    """Give every buffer its start, and return the size of each memory's arena."""
    buffers = dict.fromkeys(place.buffer for place in layout.places.values())
    buffers.update(dict.fromkeys(buffer for step in layout.steps for buffer in step.temporaries))
    for buffer in buffers:
        buffer.start = 0
    return {
        memory: pack([buffer for buffer in buffers if (buffer.memory, buffer.home) == (memory, ARENA)], alignment, 0)
        for memory, alignment in alignments.items()
    }


def _lies_at(value: Value, port: Port, layout: Layout) -> bool:
    assert isinstance(port.where, Spot)
    return value in layout.places and layout.places[value].buffer.home == port.where.home


@dataclass
class _StepMemory:
    step: Step
    layout: Layout
    shared: Buffer

    def place(self, value: Value) -> Place:
        return self.layout.places[value]

    def temporary(self, nbytes: int) -> Place:
        buffer = Buffer(most(nbytes, 1), self.step.backend.memory, self.step.index, self.step.index)
        self.step.temporaries.append(buffer)
        return Place(buffer)

    def scratch(self, nbytes: int) -> Buffer:
        self.shared.nbytes = most(self.shared.nbytes, nbytes)
        return self.shared
