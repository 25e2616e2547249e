"""The model as it is written: a box for each operator, those of branches and loop bodies included."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, MutableMapping, Sequence

from ....ops.ir.graph import Graph, Node, Origin, Value
from ....ops.ir.types import TensorType
from ....ops.model import Net, Written
from ..graphs import at_every_depth
from ..step_details import details
from .diagram import Box, Diagram


class WrittenModel:
    """Each operator's box is "folded" if it follows from weights alone, "sizes" if it needs only sizes besides, and
    otherwise "removed", until a step is found for it."""

    def __init__(self, net: Net, graph: Graph, types: Mapping[Value, TensorType]) -> None:
        """graph: the net, lowered but not optimized."""
        self.diagram = Diagram()
        self.box_of: dict[Origin, int] = {}
        self.alternatives: list[list[range]] = []
        """For each operator with subgraphs, the boxes of each of these."""
        self._types, self._nodes = types, defaultdict[Origin, list[Node]](list)
        for node in at_every_depth(graph):
            for origin in node.operators:
                self._nodes[origin].append(node)
        self._weights = set(net.interface.defaults)
        writers = {x.name: self.diagram.add(Box("end", "input", x.name, str(types[x]))) for x in graph.inputs}
        for name, adapter in net.interface.input_adapters.items():
            writers[name] = writers[adapter.tensors(name)[0]]
        self._add_all(net.operators(), writers, (), is_repeated=False)
        whole = {
            part: name for name, adapter in net.interface.output_adapters.items() for part in adapter.tensors(name)
        }
        for name, y in zip(net.interface.outputs, graph.outputs, strict=False):
            self.diagram.add(
                Box("end", "output", name, str(types.get(y, y.type))), [writers.get(whole.get(name, name))]
            )

    def _add_all(
        self,
        operators: Sequence[Written],
        writers: MutableMapping[str, int],
        within: tuple[str, ...],
        is_repeated: bool,
    ) -> None:
        for operator in operators:
            origin, start, first_arrow = operator.origin, len(self.diagram.boxes), len(self.diagram.arrows)
            bodies = []
            for name, body in operator.bodies.items():
                first, title = len(self.diagram.boxes), f"{origin.operator} {name}\n{origin.output}"
                self._add_all(body, ChainMap({}, writers), (*within, title), is_repeated or origin.operator != "If")
                bodies.append(range(first, len(self.diagram.boxes)))
            self.alternatives += [bodies] if bodies else []
            read_inside = {source for source, _ in self.diagram.arrows[first_arrow:]}
            sources = [writers.get(name) for name in operator.reads]
            results = [index for index in range(start, len(self.diagram.boxes)) if index not in read_inside]
            box = self._box(operator, within)
            inflow = {self.diagram.boxes[source].kind for source in sources if source is not None}
            # A name that nothing writes is a weight, unless a loop may feed it to its body.
            is_fed = is_repeated and any(name not in writers and name not in self._weights for name in operator.reads)
            if inflow <= {"folded"} and not is_fed:
                box.kind = "folded"
            elif origin.operator in ("Shape", "Size") or (inflow <= {"folded", "sizes"} and not is_fed):
                box.kind = "sizes"
            index = self.diagram.add(box, [*sources[:1], *(x for x in sources if x not in read_inside), *results])
            self.box_of.setdefault(origin, index)
            writers.update(dict.fromkeys(operator.writes, index))

    def _box(self, operator: Written, within: tuple[str, ...]) -> Box:
        origin, nodes = operator.origin, self._nodes.get(operator.origin, [])
        box = Box("removed", origin.operator, origin.output, facts={"operator": str(origin)}, within=within)
        if nodes:
            results = [y for node in nodes for y in node.outputs]
            y = next((y for y in reversed(results) if y.name == origin.output), results[-1])
            weights = (x for node in nodes for x in node.operands if x.is_constant and x.name in self._weights)
            box.type, box.facts["weights"] = (
                str(self._types.get(y, y.type)),
                "\n".join(dict.fromkeys(map(repr, weights))),
            )
            box.details = next(filter(None, map(details, nodes)), "")
        return box
