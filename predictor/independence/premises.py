"""What a proof takes for granted about the data, and each batch must therefore show."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...ops.defs.quantized_layers import QUANTIZED_LAYERS
from ...ops.ir.graph import Graph, Node, NodeError, Value, ancestry
from ...proto.base.errors import InputError
from ..converting.arrays import converted
from .doubt import Doubt, UnprovedError
from .strides import owners

_LAYERS = (*QUANTIZED_LAYERS, *QUANTIZED_LAYERS.values(), "BlockDense")
_TOO_SLOW = {*_LAYERS, "Attention", "MatMul", "MatMulInteger", "Recurrence"}
"""To run in numpy for a check. Scoring single rows is faster."""


class Premise(NamedTuple):
    node: Node
    value: Value
    holds: Callable[[np.ndarray], bool]


def own_entries(node: Node, count: int) -> Premise:
    """The lengths of a SegmentReduce add up, in each row, to the entries of that row."""
    entries = (node.input(2) or node.operands[0]).type.sizes[0] // count
    return Premise(node, node.operands[1], lambda x: bool((x.reshape(count, len(x) // count).sum(1) == entries).all()))


def own_places(node: Node, stride: int, run: int, count: int) -> Premise:
    """The indices of a Gather, whose rows lie at `stride`, each point into the `run` places of their own row."""
    return Premise(node, node.operands[1], lambda x: np.array_equal(x.ravel() // run, owners(x.size, stride, count)))


class Premises:
    def __init__(self, premises: Sequence[Premise], batch: Graph) -> None:
        self._premises, self._inputs = premises, batch.inputs
        self._nodes, self._read = ancestry(batch.nodes, [premise.value for premise in premises])
        if slow := [node for node in self._nodes if node.op in _TOO_SLOW]:
            raise UnprovedError(slow[-1], "computes indices that may reach into other rows")

    def doubt(self, feeds: Sequence[np.ndarray]) -> Doubt | None:
        pairs = zip(self._inputs, feeds, strict=False)  # the state follows, as constants
        try:
            arrays = {x: converted(x.name, array, x.type.dtype) for x, array in pairs if x in self._read}
            for node in self._nodes:
                results = node.evaluate([x and arrays.get(x, x.data) for x in node.inputs])
                arrays.update(zip(node.outputs, results, strict=True))
        except (InputError, NodeError) as error:
            return Doubt(str(error), is_about_values=True)
        for node, x, holds in self._premises:
            if not holds(x.array if x.is_constant else arrays[x]):
                return Doubt(f"{node.origin or node.op} reaches into other rows", is_about_values=True)
        return None
