"""Gather what the report shows."""

import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib import resources
from string import Template

import numpy as np

from ....ops.buffers import ARENA, Buffer
from ....ops.ir.graph import Graph, Node, Origin, Value
from ....ops.ir.types import TensorType
from ....opt import Event
from ...planning import Course, Plan
from ...predictor import Predictor
from ..graphs import absorbed, as_written
from ..profiling import Profile, profile
from ..step_details import details, parts_of, stand_in
from .diagram import Box, Diagram


@dataclass(frozen=True)
class BufferSpan:
    """A buffer's bytes, and the steps from which and to which it is in use."""

    name: str
    start: int
    nbytes: int
    first: int
    last: int


@dataclass(frozen=True)
class ArenaMap:
    memory: str
    nbytes: int
    blocks: list[BufferSpan]


@dataclass(frozen=True)
class Report:
    title: str
    before: Diagram
    after: Diagram
    profile: Profile
    arenas: list[ArenaMap]

    def dot(self) -> str:
        """The optimized graph, for Graphviz."""
        return self.after.dot()

    def html(self) -> str:
        """A page that needs no other file. Its script writes the model's names into it, as text."""
        data = asdict(self) | {"before": self.before.laid_out(), "after": self.after.laid_out()}
        page, style, script = (
            resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
        )
        return Template(page).substitute(style=style, script=script, data=json.dumps(data).replace("<", "\\u003c"))


def report(predictor: Predictor, inputs: Mapping[str, np.ndarray], *, title: str = "model", runs: int = 10) -> Report:
    predictor, names = stand_in(predictor), predictor.config.net.interface.outputs
    graph, types = as_written(predictor.config, inputs)
    events: list[Event] = []
    course = Course(predictor.graph(inputs, events.append))
    plan, times = predictor.plan(inputs), profile(predictor, inputs, runs=runs, new_sizes=False)
    stages = plan.stages or [plan]
    after = _planned(stages, course, names, absorbed(events), times)
    return Report(title, _written(graph, types, names), after, times, _arenas(stages))


def _end(name: str, type_: TensorType) -> Box:
    return Box("end", [name, str(type_)], {"blob": name, "type": str(type_)})


def _written(graph: Graph, types: Mapping[Value, TensorType], output_names: Sequence[str]) -> Diagram:
    """A box for each operator of the model, however many nodes it is lowered to."""
    diagram = Diagram()
    box_of = {x: diagram.add(_end(x.name, types[x])) for x in graph.inputs}
    operators: dict[Origin | None, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        operators[node.origin].append(node)
    for origin, nodes in operators.items():
        y = nodes[-1].outputs[0]
        weights = ", ".join(repr(x) for node in nodes for x in node.operands if x.is_constant and x.name)
        facts = {"operator": str(origin), "result": f"{y.name} {types[y]}", "weights": weights}
        heading = f"{origin.operator if origin else nodes[-1].op} {details(nodes[-1])}"
        sources = [box_of.get(x) for node in nodes for x in node.operands]
        index = diagram.add(Box("operator", [heading, y.name, str(types[y])], facts), sources)
        box_of.update((y, index) for node in nodes for y in node.outputs)
    for name, y in zip(output_names, graph.outputs, strict=False):
        diagram.add(_end(name, types.get(y, y.type)), [box_of.get(y)])
    return diagram


def _planned(
    stages: Sequence[Plan],
    course: Course,
    output_names: Sequence[str],
    groups: Mapping[Origin, set[Origin]],
    times: Profile,
) -> Diagram:
    """The branches that are taken, and each loop's round once. No arrow leads back to the start of a round."""
    diagram = Diagram()
    steps = {step.node: step for stage in stages for step in stage.steps}
    surviving = {part.origin for stage in stages for node in stage.nodes for part in parts_of(node)}
    timed: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for entry in times.steps:
        timed[entry.op, entry.name].append(entry.index)
    box_of: dict[Value | str, int] = {}  # also by name, since each stage has values of its own

    def source(x: Value) -> int:
        if x not in box_of and x.name not in box_of:
            box_of[x] = box_of[x.name] = diagram.add(_end(x.name, x.type))
        return box_of[x if x in box_of else x.name]

    def add(node: Node) -> None:
        y, own = node.outputs[0], {part.origin for part in parts_of(node) if part.origin}
        members = sorted(
            own.union(*(groups.get(origin, set()) - surviving for origin in own)), key=lambda o: o.position
        )
        facts = {"result": f"{y.name} {y.type}", "operators": "\n".join(map(str, members))}
        if step := steps.get(node):
            facts |= {f"not on {device}": reason for device, reason in step.declined.items()}
            turns = timed[step.op, y.name]
            lines = [f"{step.op} {details(node)}", y.name, f"{y.type} on {step.device}"]
            box = Box("step", lines, facts, turns.popleft() if turns else None, len(members) > 1)
        else:
            box = Box("free", [node.op], facts | {"cost": "none: the layout of memory does it"})
        index = diagram.add(box, [source(x) for x in node.operands if not x.is_constant])
        box_of.update((key, index) for y in node.outputs for key in (y, y.name))

    held = list(course.registers)
    for stage in stages:
        for node in stage.nodes:
            add(node)
        # A branch's result, or what a loop carries, goes on under another name.
        writings = stage.executable.wiring.writings if stage.executable else ()
        handed = [(held[at.register], y) for at, y in zip(writings, stage.outputs, strict=True) if not y.is_constant]
        box_of.update({key: source(y) for x, y in handed for key in (x, x.name)})
    for name, y in zip(output_names, course.outputs, strict=False):
        diagram.add(Box("end", [name], {"blob": name}), [box_of.get(y, box_of.get(y.name))])
    return diagram


def _arenas(stages: Sequence[Plan]) -> list[ArenaMap]:
    """Stages take turns in the same memory, so each memory is shown for the stage that needs most of it."""
    arenas = []
    for memory in dict.fromkeys(memory for stage in stages for memory in stage.arena_sizes):
        stage = max(stages, key=lambda stage: stage.arena_sizes.get(memory, -1))
        names: dict[Buffer, str] = {place.buffer: value.name for value, place in stage.places.items()}
        names |= {buffer: f"temporary of {step.op}" for step in stage.steps for buffer in step.temporaries}
        blocks = [
            BufferSpan(name, buffer.start, buffer.nbytes, max(buffer.first, 0), max(buffer.last, buffer.first, 0))
            for buffer, name in names.items()
            if (buffer.memory, buffer.home) == (memory, ARENA) and buffer.first <= len(stage.steps)
        ]
        arenas.append(ArenaMap(memory, stage.arena_sizes[memory], blocks))
    return arenas
