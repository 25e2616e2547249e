"""What a model's graph tells about its inputs: how their sizes hang together, and which values make sense."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...ops.defs.attention import sizes_by_head
from ...ops.ir.graph import Graph, Node, Value, equations_of
from ...ops.ir.sizes import Dim, Equation, Symbol, evaluate, symbols_in
from ..specializing.first_values import inner_nodes, outcomes_of
from ..specializing.specialize import Axis, open_axes

_SIZES_SOUGHT = range(1, 2**20)


@dataclass
class Demands:
    axes: dict[Symbol, Axis] = field(default_factory=dict)
    equations: list[Equation] = field(default_factory=list)
    """Among those axes alone, the strict ones first."""
    caches: set[Axis] = field(default_factory=set)
    """The axes to which a call appends what another input brings."""
    rows: dict[str, Dim] = field(default_factory=dict)
    """For an input of indices, the length of the shortest table that it looks into."""
    values: dict[str, Dim] = field(default_factory=dict)
    """For an input that is a length or a switch, the value to give it."""

    @classmethod
    def of(cls, graph: Graph) -> "Demands":
        found = cls(open_axes(graph, [x.name for x in graph.inputs]))
        nodes = [*graph.nodes, *inner_nodes(graph.nodes)]
        uncast = {node.output: node.operands[0] for node in nodes if node.op == "Cast"}
        extensions = [found._extension(node, uncast) for node in nodes if node.op == "ExtendCache"]
        equations = dict.fromkeys([*equations_of(nodes), *filter(None, extensions)])
        found.equations = [each for each in equations if found._knows(each.left) and found._knows(each.right)]
        found.equations.sort(key=lambda equation: not equation.is_strict)
        found._find_caches(graph)
        found._find_values(graph, {x: x.name for x in graph.inputs if x.type.dtype.kind in "biu"})
        return found

    def value(self, size: Dim, sizes: Mapping[Axis, int]) -> int:
        return evaluate(size, {symbol: sizes[self.axes[symbol]] for symbol in symbols_in(size)})

    def solved(self, sizes: Mapping[Axis, int], free: Iterable[Sequence[Axis]]) -> dict[Axis, int]:
        """`sizes`, changed to meet the equations. Each group of `free` axes changes at most once, early ones first."""
        sizes, free = dict(sizes), list(free)
        while change := next(self._mendings(sizes, free), None):
            group, size = change
            sizes |= dict.fromkeys(group, size)
            free.remove(group)
        return sizes

    def _mendings(self, sizes: dict[Axis, int], free: list[Sequence[Axis]]) -> Iterator[tuple[Sequence[Axis], int]]:
        for left, right, is_strict in self.equations:
            a, b = self.value(left, sizes), self.value(right, sizes)
            may_stretch = not is_strict and ((a == 1 and isinstance(right, int)) or (b == 1 and isinstance(left, int)))
            if a != b and not may_stretch:
                involved = {self.axes[symbol] for symbol in symbols_in(left - right)}
                for group in free:
                    if not involved.isdisjoint(group) and (size := self._root(left - right, group, sizes)):
                        yield group, size

    def _root(self, difference: Dim, group: Sequence[Axis], sizes: dict[Axis, int]) -> int | None:
        """The largest size that makes `difference` zero, since a strided layer then drops nothing."""

        def at(size: int) -> int:
            return self.value(difference, sizes | dict.fromkeys(group, size))

        sign = 1 if at(_SIZES_SOUGHT[-1]) > at(_SIZES_SOUGHT[0]) else -1
        size = bisect_left(_SIZES_SOUGHT, True, key=lambda size: sign * at(size) > 0)
        return size if size < len(_SIZES_SOUGHT) and at(size) == 0 else None

    def _knows(self, size: Dim) -> bool:
        return all(symbol in self.axes for symbol in symbols_in(size))

    def _extension(self, node: Node, uncast: Mapping[Value, Value]) -> Equation | None:
        """Such a cache may have room to spare, so no shape rule asks that the total be its length and what is new."""
        past, new, total = node.operands[0].type, node.operands[1].type, node.operands[3]
        while total in uncast:
            total = uncast[total]
        stored, (length,) = past.dims[2], total.type.elements or (None,)
        self.caches.update(self.axes[symbol] for symbol in symbols_in(stored) if symbol in self.axes)
        return None if length is None else Equation(length, stored + sizes_by_head(new, past.shape[1])[2], False)

    def _find_caches(self, graph: Graph) -> None:
        """Two inputs of one rank that are joined are equals, and neither is a cache."""
        ranks = {x.name: x.type.rank for x in graph.inputs}
        for y in graph.outputs:
            for at, size in enumerate(y.type.dims):
                for outcome in filter(self._knows, outcomes_of([size])):
                    for symbol in symbols_in(outcome):
                        name, axis = self.axes[symbol]
                        added = [self.axes[other][0] for other in symbols_in(outcome - symbol.size)]
                        is_same_axis = (ranks[name], axis) == (y.type.rank, at)
                        if is_same_axis and added and all(ranks[other] < ranks[name] for other in added):
                            self.caches.add((name, axis))

    def _find_values(self, graph: Graph, sources: dict[Value, str]) -> None:
        """`sources` has the input that each value is, but for its shape and dtype."""
        counts: dict[Value, Dim] = {}
        for node in graph.nodes:
            if not node.operands:
                continue
            first, last = node.operands[0], node.operands[-1]
            if node.op == "Range":
                counts[node.output] = node.output.type.dims[0]
            elif node.definition.kind == "view" or node.op == "Cast":
                sources |= {node.output: sources[first]} if first in sources else {}
                counts |= {node.output: counts[first]} if first in counts else {}
            elif node.op in ("Gather", "BlockGather") and node.operands[1] in sources:
                self._note_table(sources[node.operands[1]], first.type.dims[node.attrs.get("axis", 0)])
            elif node.op in ("Less", "Greater"):
                position, length = (first, last) if node.op == "Less" else (last, first)
                if position in counts and length in sources and self._knows(counts[position]):
                    self.values.setdefault(sources[length], counts[position])
            elif node.op == "Equal":
                for x, other in (first, last), (last, first):
                    if x in sources and set(x.type.shape) <= {1} and other.is_constant and other.type.size == 1:
                        self.values.setdefault(sources[x], int(other.array.item()))
            elif node.op == "If":
                self._find_in_branches(node, sources)

    def _find_in_branches(self, node: Node, sources: dict[Value, str]) -> None:
        condition, *captured = node.operands
        if condition in sources:  # a flag usually turns on what needs an earlier call
            self.values.setdefault(sources[condition], 0)
        for branch in node.subgraphs.values():
            pairs = zip(branch.inputs, captured, strict=True)
            self._find_values(branch, {own: sources[x] for own, x in pairs if x in sources})

    def _note_table(self, name: str, rows: Dim) -> None:
        known = self.rows.get(name)
        if self._knows(rows) and (known is None or (isinstance(rows, int) and isinstance(known, int) and rows < known)):
            self.rows[name] = rows
