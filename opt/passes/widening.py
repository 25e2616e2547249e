"""A float16 model is computed in float32 throughout, at every level.

Rounding after each operator would overflow where no result does, as in the squares of a spelled-out layer norm. So only
the graph's inputs and outputs, and the results of the model's own Casts, are ever float16.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import FLOAT16, FLOAT32
from ..rewriting.draft import Draft

_TAKE_EITHER = ("Cast", "Shape", "Gather", "SegmentReduce")
"""Their first input need not be widened, which spares an embedding table a copy of twice its size."""


def widen_float16(graph: Graph, constants: ConstantCache | None = None) -> Graph:
    """A graph with the same inputs and types of outputs. Those made with one cache share their widened weights."""
    widener = _Widener(graph.nodes, {}, constants or ConstantCache())
    outputs = tuple(widener.as_dtype(y, y.type.dtype) for y in graph.outputs)
    return replace(graph, outputs=outputs, nodes=tuple(widener.nodes)).pruned()


def _wide(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if dtype == FLOAT16 else dtype


class _Widener(Draft):
    def __init__(self, nodes: Sequence[Node], inputs: dict[Value, Value], constants: ConstantCache) -> None:
        super().__init__(constants=constants)
        self._twins = inputs
        """For values of the old graph, those of the new one as they are made: wide if computed, else narrow."""
        self._casts: dict[Value, Value] = {}
        for node in nodes:
            self.origin = node.origin
            self._copy(node)

    def as_dtype(self, old: Value, dtype: np.dtype) -> Value:
        twin = self._twins.get(old, old)
        if twin.type.dtype == dtype:
            return twin
        if twin not in self._casts:
            draft = Draft(self.origin and self.origin.adding("widen_float16"), self.constants)
            self._casts[twin] = draft.fold("Cast", twin, to=dtype)
            self.nodes += draft.nodes
        return self._casts[twin]

    def _copy(self, node: Node) -> None:
        inputs = tuple(x and self._input(node, position, x) for position, x in enumerate(node.inputs))
        if node.op == "AsFloat16":
            twin = self.node("Cast", *inputs, to=FLOAT32)
        elif inputs != node.inputs or node.subgraphs:
            twin = self.rebuild(node, *inputs, **{name: self._body(graph) for name, graph in node.subgraphs.items()})
        else:
            self.nodes.append(node)
            return
        for old, new in zip(node.outputs, twin.outputs, strict=True):
            self._twins[old], new.name = new, old.name

    def _input(self, node: Node, position: int, x: Value) -> Value:
        if node.op in _TAKE_EITHER and position == 0:
            return self._twins.get(x, x)
        return self.as_dtype(x, x.type.dtype if node.definition.keeps_dtypes else _wide(x.type.dtype))

    def _body(self, graph: Graph) -> Graph:
        """A subgraph takes and gives float32, so that a loop does not round in every turn."""
        wide = {x: Value(x.name, x.type.with_dtype(FLOAT32)) for x in graph.inputs if x.type.dtype == FLOAT16}
        inputs = tuple(wide.get(x, x) for x in graph.inputs)
        widener = _Widener(graph.nodes, wide, self.constants)
        outputs = tuple(widener.as_dtype(y, _wide(y.type.dtype)) for y in graph.outputs)
        return Graph(inputs, outputs, tuple(widener.nodes))
