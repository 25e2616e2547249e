"""What has become of each operator of a model, and which steps to look for it in."""

from collections import defaultdict

from ....ops.ir.graph import Node
from ...planning import Course
from .planned import PlannedModel
from .written import WrittenModel

_COSTLIEST_FIRST = ("fused", "step", "free")


def connect(written: WrittenModel, planned: PlannedModel, course: Course) -> None:
    """Settle the kind of each operator's box, and list it in the boxes of the plan that stand for it."""
    operators, steps = written.diagram.boxes, planned.diagram.boxes
    homes: dict[int, set[int]] = defaultdict(set)
    for step, node in planned.nodes.items():
        for index in _boxes_of(node, written):
            homes[index].add(step)
    for index, own in homes.items():
        operators[index].kind = min((steps[step].kind for step in own), key=_COSTLIEST_FIRST.index)
    running = set(homes)
    _mark_unplanned(written, course, running)

    # An operator without a node belongs to the steps that read it. A removed one lies between two, and belongs to both.
    sources, readers = written.diagram.neighbours()
    for index, box in enumerate(operators):
        if box.kind == "removed":
            homes[index].update(*(homes[source] for source in sources[index]))
    for index, box in reversed(list(enumerate(operators))):
        if index not in running and box.kind not in ("end", "idle"):
            homes[index].update(*(homes[reader] for reader in readers[index]))
    for index in sorted(homes):
        for step in homes[index]:
            steps[step].operators.append(index)


def _boxes_of(node: Node, written: WrittenModel) -> list[int]:
    return [written.box_of[origin] for origin in node.operators if origin in written.box_of]


def _mark_unplanned(written: WrittenModel, course: Course, running: set[int]) -> None:
    """Those that the optimizer has kept, but for which the plan of these inputs has no node."""
    boxes = written.diagram.boxes
    for node in course.items:
        if isinstance(node, Node):
            for box in (boxes[index] for index in _boxes_of(node, written)):
                if box.kind == "removed":
                    box.kind = "idle" if course.sizing.isdisjoint(node.outputs) else "sizes"
    for bodies in written.alternatives:
        passed_over = [body for body in bodies if running.isdisjoint(body)]
        for index in (index for body in passed_over if len(passed_over) < len(bodies) for index in body):
            boxes[index].kind = "idle"
