"""What front ends and rewrite rules build nodes with."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...proto.base.limits import OPERATOR_COUNT
from .. import defs  # noqa: F401  (registers the ops)
from ..constants import ConstantCache
from .graph import Graph, Node, NodeError, Origin, Value, constant
from .schema import OpError, UndeterminedError
from .types import FLOAT32, INT64

_FIRST_CALL = constant(np.zeros((), INT64))


class Builder:
    """Appends typed nodes, each marked with the current `origin`."""

    def __init__(self, origin: Origin | None = None, constants: ConstantCache | None = None) -> None:
        self.nodes: list[Node] = []
        self.origin, self.constants = origin, constants or ConstantCache()
        self.position: tuple[Value, ...] = (_FIRST_CALL,)
        """The number of earlier calls, and the round of each loop that is being built. Seeded draws follow it."""
        self.repeated: set[Origin | None] = set()
        """The operators that are lowered once for each rank that the run may give. No pass can fuse these."""
        self.unchecked: list[NodeError] = []
        """Errors of some runs that no node would report, since they spoil only a value without tensors."""
        self._made = 0

    def node(self, op: str, *inputs: Value | None, **attrs: Any) -> Node:
        self.nodes.append(self._create(op, inputs, attrs))
        return self.nodes[-1]

    def add(self, op: str, *inputs: Value | None, **attrs: Any) -> Value:
        """The output of a new single-output node."""
        return self.node(op, *inputs, **attrs).output

    def fold(self, op: str, *inputs: Value | None, **attrs: Any) -> Value:
        """Like `add`, but constant inputs give a constant. For putting weights into the form that an op takes."""
        node = self._create(op, inputs, attrs)
        node.output.name = next((value.name for value in node.operands if value.name), node.output.name)
        if node.is_foldable:
            return node.folded(self.constants)[0]
        self.nodes.append(node)
        return node.output

    def draw(self, op: str, shape: Value, seed: float | None, dtype: np.dtype = FLOAT32) -> Value:
        """The output of a random op."""
        return self.add(op, shape, *(() if seed is None else self.position), dtype=dtype, seed=seed)

    @contextmanager
    def in_round(self, number: Value) -> Iterator[None]:
        """The nodes that are added meanwhile belong to this round of a loop."""
        outer, self.position = self.position, (*self.position, number)
        try:
            yield
        finally:
            self.position = outer

    @staticmethod
    def constant(elements: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        try:
            return constant(np.asarray(elements, dtype))
        except OverflowError:
            raise OpError(f"{elements!r:.80} does not fit {np.dtype(dtype)}") from None

    def size(self, value: Value, axis: int) -> int:
        """A size that lowering cannot do without. If it is unknown, lowering starts again with the inputs' sizes."""
        size = value.type.shape[axis]
        if size is None:
            raise self._undetermined("the sizes of {0} must be known before the model runs", value)
        return size

    def known(self, value: Value) -> np.ndarray:
        """Elements that lowering cannot do without. If they are unknown, it starts again with short inputs fixed."""
        needed, nodes = {value} if not value.is_known else set(), []
        for node in reversed(self.nodes):  # nothing is computed unless all of it can be
            if not needed:
                break
            if not needed.isdisjoint(node.outputs) and node.definition.is_deterministic and not node.subgraphs:
                needed.difference_update(node.outputs)
                needed.update(x for x in node.operands if not x.is_known)
                nodes.append(node)
        if needed:
            raise self._undetermined("the elements of {0} must be known before the model runs", value)
        arrays: dict[Value, np.ndarray] = {}

        def lookup(x: Value) -> np.ndarray:
            if x.is_constant or x in arrays:
                return x.array if x.is_constant else arrays[x]
            return np.array(x.type.content, x.type.dtype).reshape(x.type.sizes)

        for node in reversed(nodes):
            # Made again, because the shape rule has not seen these sizes and elements.
            twin = Node.create(node.op, [x and constant(lookup(x)) for x in node.inputs], node.attrs, node.origin)
            arrays.update(zip(node.outputs, twin.evaluate(), strict=True))
        return lookup(value)

    def graph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        return Graph(tuple(inputs), tuple(outputs), tuple(self.nodes)).pruned()

    def _create(self, op: str, inputs: Sequence[Value | None], attrs: dict[str, Any]) -> Node:
        """Discarded nodes count too, since nested control flow is lowered many times over."""
        self._made += 1
        OPERATOR_COUNT.check(self._made, "the model expands to at least")
        return Node.create(op, inputs, attrs, self.origin)

    def _undetermined(self, fact: str, value: Value) -> NodeError:
        return NodeError(UndeterminedError(fact, value.type), self.origin, [value])
