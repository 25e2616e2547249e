"""The model as it runs: a box for each step, and for each node that the layout of memory makes free."""

from collections import defaultdict, deque
from collections.abc import Sequence

from ....ops.backend import Step
from ....ops.ir.graph import Node, Value
from ...planning import Course, Plan
from ..profiling import Profile
from ..step_details import details
from .diagram import Box, Diagram


class PlannedModel:
    """The branches that are taken, and each loop's round once. No arrow leads back to the start of a round."""

    def __init__(self, stages: Sequence[Plan], course: Course, output_names: Sequence[str], times: Profile) -> None:
        self.diagram = Diagram()
        self.nodes: dict[int, Node] = {}
        """By box."""
        self._box_of: dict[Value | str, int] = {}  # also by name, since each stage has values of its own
        self._timed: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        for entry in times.steps:
            self._timed[entry.op, entry.name].append(entry.index)
        held = list(course.registers)
        for stage in stages:
            steps = {step.node: step for step in stage.steps}
            for node in stage.nodes:
                self._add(node, steps.get(node))
            # A branch's result, or what a loop carries, goes on under another name.
            writings = stage.executable.wiring.writings if stage.executable else ()
            handed = [(held[at.register], y) for at, y in zip(writings, stage.outputs, strict=True)]
            self._box_of.update({key: self.box_of(y) for x, y in handed if not y.is_constant for key in (x, x.name)})
        for name, y in zip(output_names, course.outputs, strict=False):
            source = self._box_of.get(y, self._box_of.get(y.name))
            self.diagram.add(Box("end", "output", name), [source])

    def box_of(self, x: Value) -> int:
        """Where a value comes from. One that no node has written is an input."""
        if x not in self._box_of and x.name not in self._box_of:
            self._box_of[x] = self._box_of[x.name] = self.diagram.add(Box("end", "input", x.name, str(x.type)))
        return self._box_of[x if x in self._box_of else x.name]

    def _add(self, node: Node, step: Step | None) -> None:
        y, origin = node.outputs[0], node.origin
        box = Box("free", node.op, y.name, str(y.type), details(node))
        if step:
            turns = self._timed[step.op, y.name]
            box.kind, box.op = "fused" if len(node.operators) > 1 else "step", step.op
            box.step = turns.popleft() if turns else None
            box.facts |= {f"not on {device}": reason for device, reason in step.declined.items()}
        if origin is None or origin.added_by:
            box.facts["added"] = f"by {origin.added_by}, for {origin}" if origin else "to prepare what other steps read"
        index = self.diagram.add(box, [self.box_of(x) for x in node.operands if not x.is_constant])
        self.nodes[index] = node
        self._box_of.update((key, index) for y in node.outputs for key in (y, y.name))
