"""Give each node to the first back end that accepts it, and copy values between their memories."""

from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from typing import NamedTuple, TypeVar

from ...ops.backend import Backend, Step
from ...ops.buffers import HOST
from ...ops.defs.key_cache import STORE_OPS
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import STRING
from ...proto.base.errors import UnsupportedError, warn_once
from ...proto.base.remedies import AddCpu

Answer = TypeVar("Answer")


class Placement(NamedTuple):
    schedule: list[Step | Node]
    """In running order. A bare node is a view, which takes no step."""
    outputs: list[Value]
    """The graph's outputs, in host memory."""
    owners: dict[Value, Backend]
    """For each value that is not in host memory, the back end in whose memory it is."""


def stores_of(nodes: Iterable[Node]) -> set[Value]:
    """The inputs in which the nodes keep caches."""
    return {node.operands[-2] for node in nodes if node.op in STORE_OPS}


def first_to_accept(
    node: Node, backends: Sequence[Backend], ask: Callable[[Backend], Answer | Declined]
) -> tuple[Backend, Answer, dict[str, str]]:
    """The back end, its answer, and the reasons of those that declined before it."""
    accepted, reasons = _ask_in_turn(node, backends, ask)
    if accepted is None:
        raise _unplaced([(node, reasons)])
    return *accepted, reasons


def _ask_in_turn(
    node: Node, backends: Sequence[Backend], ask: Callable[[Backend], Answer | Declined]
) -> tuple[tuple[Backend, Answer] | None, dict[str, str]]:
    reasons: dict[str, str] = {}
    for backend in backends:
        needs_a_copy = node.op in STORE_OPS and (backend.memory != HOST or not backend.takes_any_size)
        answer = Declined("the cache is written where it lies, in host memory") if needs_a_copy else ask(backend)
        if isinstance(answer, Declined):
            reasons[backend.id] = answer.reason
            continue
        first = backends[0]
        if first.memory != HOST and not first.is_optional and backend.memory == HOST:
            reason = f"{first.id} declines {node.op}: {reasons[first.id]}"
            warn_once(reason, f"{node.origin or node.op} runs on the CPU, because {reason}.")
        return (backend, answer), reasons
    return None, reasons


def _unplaced(refused: Iterable[tuple[Node, dict[str, str]]]) -> UnsupportedError:
    """Of the nodes that are refused on the same grounds, the first speaks for all."""
    facts: dict[tuple[str, str], str] = {}
    for node, reasons in refused:
        lines = "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())
        facts.setdefault((node.op, lines), f"no requested back end runs {node.origin or node.op}.{lines}")
    return UnsupportedError("\n".join(facts.values()), AddCpu("this op"))


def place(graph: Graph, backends: Sequence[Backend]) -> Placement:
    schedule = _Schedule()
    for item in _answers(graph, backends):
        if isinstance(item, Node):
            schedule.add(item, schedule.owners.get(item.operands[0]))
            continue
        device = None if item.backend.memory == HOST else item.backend
        node = item.node
        shaping = {node.input(at) for at in node.definition.shape_inputs}
        moved = node.substitute({x: schedule.within(x, device, x not in shaping) for x in node.operands})
        if moved is not item.node:  # the kernel must speak of the copies
            item.node, item.kernel = moved, _step(moved, [item.backend]).kernel
        schedule.add(item, device)
    return Placement(schedule.items, [schedule.within(y, None) for y in graph.outputs], schedule.owners)


class _Schedule:
    """A `device` is a back end with memory of its own, or None for the host."""

    def __init__(self) -> None:
        self.items: list[Step | Node] = []
        self.owners: dict[Value, Backend] = {}
        self._copies: dict[tuple[Value, Backend | None], Value] = {}

    def add(self, item: Step | Node, device: Backend | None) -> None:
        self.items.append(item)
        if device:
            self.owners.update(dict.fromkeys((item.node if isinstance(item, Step) else item).outputs, device))

    def within(self, value: Value, device: Backend | None, is_data: bool = False) -> Value:
        """`value`, or a copy of it, in the memory of `device`.

        Back ends see to constants themselves, but data that follows from sizes is uploaded in each call.
        """
        owner = self.owners.get(value)
        if (value.is_constant and not (is_data and value.has_traced_elements)) or owner is device:
            return value
        if owner and device:
            return self.within(self.within(value, None), device)
        if (value, device) not in self._copies:
            copy = self._copies[value, device] = Value(value.name, value.type.with_elements(None))
            transfer = Node("Upload" if device else "Download", (value,), (copy,), {})
            self.add(_step(transfer, [device or self.owners[value]]), device)
        return self._copies[value, device]


def _answers(graph: Graph, backends: Sequence[Backend]) -> list[Step | Node]:
    """A step for each node that is no view, or one error for all that no back end runs."""
    items: list[Step | Node] = []
    refused = []
    for node in graph.nodes:
        if node.definition.kind == "view" and node.output.type.dtype != STRING:
            items.append(node)
            continue
        accepted, reasons = _ask_in_turn(node, backends, methodcaller("answer", node))
        if accepted:
            items.append(Step(node, *accepted, reasons))
        else:
            refused.append((node, reasons))
    if refused:
        raise _unplaced(refused)
    return items


def _step(node: Node, backends: Sequence[Backend]) -> Step:
    return Step(node, *first_to_accept(node, backends, methodcaller("answer", node)))
