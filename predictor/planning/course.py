"""A graph as one list of nodes, branches and jumps, in which If and Loop have no subgraphs left."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import xxhash

from ...ops.ir.elements import is_followed
from ...ops.ir.graph import Graph, Node, Origin, Value, constant
from ...ops.ir.types import BOOL, FLOAT32, INT64, TensorType
from ..runtime import RegisterMap
from .counting import counted
from .labels import without_labels
from .placement import stores_of


@dataclass
class Jump:
    """Go on at `target`, or only do so unless there is a `condition` that holds."""

    condition: Value | None = None
    target: int = -1


class Move(NamedTuple):
    """Give several values at once the contents of others."""

    targets: Sequence[Value]
    sources: Sequence[Value]


class Append(NamedTuple):
    """Add rows at the end of a loop's stacked outputs, and of the carried values that a round only extends."""

    targets: Sequence[Value]
    sources: Sequence[Value]
    origin: Origin | None


class RoundBegins(NamedTuple):
    """Nothing that is known about one round of a loop holds for the next, so a stage ends here."""


Item: TypeAlias = Node | Jump | Move | Append | RoundBegins


class Course:
    """The graph's own values keep their identity. Those of subgraphs get a new one each time that they are inlined."""

    def __init__(self, graph: Graph) -> None:
        self.items: list[Item] = []
        graph, labels = without_labels(graph)
        self.outputs = graph.outputs
        self._loops: list[range] = []
        self._inline(graph, None)
        self._first_write = dict.fromkeys(graph.inputs, -1)
        self._last_read: dict[Value, int] = {}
        self._survey()
        self.registers = {x: number for number, x in enumerate(self._first_write)}
        """Where each value waits if it outlives a stage."""
        self.sizing = self._sizing()
        """The values from whose elements sizes and branches follow."""
        self.scales = self._scales()
        """The float32 values that are read only as the scales of a Resize."""
        self.needed = self._reaching(set(graph.outputs))
        """The values that the outputs come from, other than through their sizes."""
        self.register_map = RegisterMap(
            [None if x.is_constant else self.registers[x] for x in graph.inputs],
            [y.array if y.is_constant else self.registers[y] for y in graph.outputs],
            [(x.type.dtype, x.type.quantization) for x in self.registers],
            len(self.items),
            {self.registers[x] for x in stores_of(item for item in self.items if isinstance(item, Node))},
            labels,
        )

    def is_live(self, value: Value, position: int) -> bool:
        return self._first_write[value] < position <= self._last_read.get(value, -1)

    def digest(self) -> str:
        """Tells apart the graphs that one net and one call could give, were a pass to depend on the order of a set."""

        def told(x: Value) -> object:
            return self.registers.get(x), x.name, x.type.dtype, x.type.shape

        items = [
            (
                (item.op, item.attrs) if isinstance(item, Node) else type(item).__name__,
                item.target if isinstance(item, Jump) else None,
                [*map(told, _reads(item))],
                [*map(told, _writes(item))],
            )
            for item in self.items
        ]
        return xxhash.xxh3_128_hexdigest(ascii((items, [*map(told, self.outputs)])).encode())

    def _inline(self, graph: Graph, inputs: Sequence[Value] | None) -> list[Value]:
        own = dict(zip(graph.inputs, inputs, strict=True)) if inputs is not None else {}
        for node in graph.nodes:
            if inputs is not None:
                outputs = tuple(Value(y.name, y.type) for y in node.outputs)
                inlined = replace(node.substitute(own), outputs=outputs)
                own.update(zip(node.outputs, outputs, strict=True))
                node = inlined
            {"If": self._add_if, "Loop": self._add_loop}.get(node.op, self._add_counted)(node)
        return [own.get(y, y) for y in graph.outputs]

    def _add(self, origin: Origin | None, op: str, *inputs: Value, **attrs: object) -> Value:
        self.items.append(node := Node.create(op, inputs, attrs, origin))
        return node.output

    def _add_counted(self, node: Node) -> None:
        self.items += counted(node)

    def _add_jump(self, condition: Value | None = None, target: int = -1) -> Jump:
        self.items.append(jump := Jump(condition, target))
        return jump

    def _add_if(self, node: Node) -> None:
        condition, *captured = node.operands
        to_otherwise = self._add_jump(self._add(node.origin, "Single", condition, what="condition"))
        self.items.append(Move(node.outputs, self._inline(node.attrs["then"], captured)))
        to_end = self._add_jump()
        to_otherwise.target = len(self.items)
        self.items.append(Move(node.outputs, self._inline(node.attrs["otherwise"], captured)))
        to_end.target = len(self.items)

    def _add_loop(self, node: Node) -> None:
        (limit, condition, *inputs), count, origin = node.operands, node.attrs["carried"], node.origin
        carried, stacks = node.outputs[:count], node.outputs[count:]
        iteration, goes_on = Value("iteration", TensorType(INT64, ())), Value("condition", TensorType(BOOL, ()))
        limit = self._add(origin, "Single", limit, what="trip count")
        firsts = constant(np.array(0, INT64)), self._add(origin, "Single", condition, what="condition")
        empty = [constant(np.empty([size or 0 for size in y.type.shape], y.type.dtype)) for y in stacks]
        self.items.append(Move((iteration, goes_on, *node.outputs), (*firsts, *inputs[:count], *empty)))

        start = len(self.items)
        self.items.append(RoundBegins())
        both = self._add(origin, "And", self._add(origin, "Less", iteration, limit), goes_on)
        to_end = self._add_jump(both)
        body = node.attrs["body"]
        condition, *results = self._inline(body, [iteration, *carried, *inputs[count:]])
        rows = {
            stack: self._add(origin, "Unsqueeze", y, axes=(0,))
            for stack, y in zip(stacks, results[count:], strict=True)
        }
        replaced = dict(zip(carried, results, strict=False))
        for x in [carried[at] for at in _only_extended(body, count)]:
            y = replaced.pop(x)
            concat = next(item for item in self.items[start:] if y in _writes(item))
            _, added, *more = _reads(concat)
            rows[x] = self._add(origin, "Concat", added, *more, axis=0) if more else added
        following = self._add(origin, "Add", iteration, constant(np.array(1, INT64)))
        condition = self._add(origin, "Single", condition, what="the body's condition")
        self.items.append(Append(list(rows), list(rows.values()), origin))
        self.items.append(Move((iteration, goes_on, *replaced), (following, condition, *replaced.values())))
        self._add_jump(target=start)
        to_end.target = len(self.items)
        self._loops.append(range(start, len(self.items)))

    def _survey(self) -> None:
        for position, item in enumerate(self.items):
            self._last_read.update(dict.fromkeys(_reads(item), position))
            for y in _writes(item):
                self._first_write.setdefault(y, position)
        self._last_read.update(dict.fromkeys(self.outputs, len(self.items)))
        for loop in self._loops:  # the innermost first
            for x in {x for position in loop for x in _reads(self.items[position])}:
                if self._first_write.get(x, loop.start) < loop.start:
                    self._last_read[x] = max(self._last_read[x], loop.stop - 1)

    def _sizing(self) -> set[Value]:
        """A plan is made for one length of each, so only shapes themselves may have an open length."""
        found: set[Value] = set()
        for item in self.items:
            if isinstance(item, Node):
                found.update(x for index in item.definition.shape_inputs if (x := item.input(index)))
            elif isinstance(item, Jump):
                found.update(_reads(item))
        count = 0
        while count != len(found):
            count = len(found)
            for item in reversed(self.items):
                if isinstance(item, Move):
                    found.update(x for y, x in zip(*item, strict=True) if y in found and _holds_few_integers(x))
                elif isinstance(item, Node) and not found.isdisjoint(item.outputs) and is_followed(item.definition):
                    found.update(item.operands if all(map(_holds_few_integers, item.operands)) else ())
        return found

    def _scales(self) -> set[Value]:
        found = {x for x in self.sizing if x.type.dtype == FLOAT32}
        for item in self.items:
            found.difference_update(_reads(item)[: 1 if isinstance(item, Node) and item.op == "Resize" else None])
        return found

    def _reaching(self, found: set[Value]) -> set[Value]:
        count = 0
        while count != len(found):
            count = len(found)
            for item in reversed(self.items):
                is_shape = isinstance(item, Node) and item.op == "Shape"
                if not is_shape and not found.isdisjoint(_writes(item)):
                    found.update(_reads(item))
        return found


def _only_extended(body: Graph, count: int) -> list[int]:
    """The positions of the carried values that a round joins with more rows, and whose join it does not read.

    These grow in place, so a loop takes linear time. The Concat stays to check the shapes, but nothing needs it to run.
    """
    concats = {node.output: node for node in body.nodes if node.op == "Concat" and len(node.operands) > 1}
    readers = Counter([*body.outputs, *(x for node in body.nodes if node.op != "Shape" for x in node.operands)])
    return [
        at
        for at, (x, y) in enumerate(zip(body.inputs[1 : 1 + count], body.outputs[1:], strict=False))
        if y in concats
        and readers[y] == 1
        and concats[y].operands[0] is x
        and concats[y].attrs["axis"] % x.type.rank == 0
    ]


def _holds_few_integers(x: Value) -> bool:
    return x.type.dtype.kind in "ib" and x.type.is_sized and x.type.rank <= 2


def _reads(item: Item) -> Sequence[Value]:
    if isinstance(item, Jump):
        return [item.condition] if item.condition else []
    if isinstance(item, Append):
        return [*item.targets, *item.sources]
    return item.operands if isinstance(item, Node) else item.sources if isinstance(item, Move) else []


def _writes(item: Item) -> Sequence[Value]:
    return item.outputs if isinstance(item, Node) else item.targets if isinstance(item, Move | Append) else []
