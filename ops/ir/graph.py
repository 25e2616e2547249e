"""The single-assignment graph that front ends make, passes rewrite and back ends run.

Nothing here is modified once built, so graphs share nodes and values freely.
"""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar, final

import numpy as np

from ...proto.base.errors import RecaffeError
from ...proto.base.wording import listing
from ..constants import SMALL_BYTES, Constant, ConstantCache
from .elements import with_elements
from .schema import OPS, Op, OpError
from .sizes import Equation, noting_equations
from .tracing import is_traced, pinned, simplest
from .types import STRING, TensorType


@final
@dataclass(eq=False, slots=True)
class Value:
    """One tensor. Values are told apart by identity; a name is only for people."""

    name: str
    type: TensorType
    constant: Constant | None = None

    @property
    def is_constant(self) -> bool:
        return self.constant is not None

    @property
    def is_known(self) -> bool:
        """Whether it is a constant, or its type tells all its elements."""
        return self.is_constant or (self.type.content is not None and None not in self.type.content)

    @property
    def has_traced_elements(self) -> bool:
        """Such a constant is one only within a call. To read its `array` pins them, so read `type.elements`."""
        return any(map(is_traced, self.type.elements or ()))

    @property
    def array(self) -> np.ndarray:
        assert self.constant is not None
        return self.constant.array

    @property
    def data(self) -> np.ndarray | None:
        return None if self.constant is None else self.constant.array

    def __repr__(self) -> str:
        return f"'{self.name}' {self.type}" if self.name else str(self.type)


def constant(elements: np.ndarray | Constant, name: str = "") -> Value:
    held = elements if isinstance(elements, Constant) else Constant(elements)
    return Value(name, TensorType.of(held.array), held)


def known_elements(name: str, type_: TensorType) -> Value:
    """The constant that a type tells all elements of. They may be traced."""
    assert type_.elements is not None
    elements, shape = tuple(map(simplest, type_.elements)), type_.sizes

    def array() -> np.ndarray:
        return np.array(list(map(pinned, elements)), type_.dtype).reshape(shape)

    if any(map(is_traced, elements)):
        return Value(name, type_.with_elements(elements), Constant.deferred(array))
    return Value(name, type_.with_elements(TensorType.of(array()).elements), Constant(array()))


def empty(name: str, type_: TensorType) -> Value:
    """A constant without elements. Its other sizes may be traced, and are pinned only if its array is read."""
    type_ = type_.with_elements(() if type_.rank == 1 and type_.dtype != STRING else None)
    return Value(name, type_, Constant.deferred(lambda: np.empty(tuple(map(pinned, type_.sizes)), type_.dtype)))


def constants_of(values: Iterable[Value | None]) -> list[Constant]:
    return [value.constant for value in values if value and value.constant]


def derived(
    recipe: str, sources: Sequence[Value], type_: TensorType, make: Callable[[], np.ndarray], cache: ConstantCache
) -> Value:
    """A constant that follows from `recipe`, its type and constant `sources`. A large one is made when it is read."""
    if type_.nbytes <= SMALL_BYTES:
        return constant(make(), sources[0].name)
    return Value(sources[0].name, type_, Constant.folded(f"{recipe} as {type_}", constants_of(sources), make, cache))


class Origin(NamedTuple):
    """The operator of the user's model that a node comes from."""

    operator: str
    output: str
    position: int
    net: str
    fused: frozenset["Origin"] = frozenset()
    """The further operators whose work the node has taken over."""
    added_by: str = ""
    """The pass that has added the node, if it only serves the operator, as a Transpose serves a Conv."""

    def __str__(self) -> str:
        net = f" of net '{self.net}'" if self.net else ""
        return f"{self.operator} '{self.output}' (op {self.position}{net})"

    @property
    def alone(self) -> "Origin":
        """The operator as the file has it."""
        return Origin(self.operator, self.output, self.position, self.net)

    def absorbing(self, others: Set["Origin"]) -> "Origin":
        return self._replace(fused=self.fused | others if self.added_by else (self.fused | others) - {self.alone})

    def adding(self, pass_name: str) -> "Origin":
        return self.alone._replace(added_by=pass_name)

    def in_full(self) -> str:
        """The place of a fault, which may lie with any of the operators."""
        others = [str(other) for other in sorted(self.fused, key=lambda other: other.position)]
        return f"{self}, fused with {listing(others)}" if others else str(self)


Fault = TypeVar("Fault", bound=RecaffeError)


class NodeError(Exception):
    """An OpError with its place, and its operands in the model's own names."""

    def __init__(self, cause: OpError, origin: Origin | None, inputs: Iterable[Value | None]) -> None:
        self.cause, self.origin = cause, origin
        self.inputs = [value for value in inputs if value is not None]
        self.operands = [self._value_of(operand) for operand in cause.operands]
        shown = {f"{{{index}}}": repr(operand) for index, operand in enumerate(self.operands)}
        self.fact = re.sub(r"\{\d+\}", lambda slot: shown.get(slot[0], slot[0]), cause.fact)
        super().__init__(f"{origin.in_full()}: {self.fact}" if origin else self.fact)

    def blamed_on(self, kind: type[Fault]) -> Fault:
        """The error for the user, once it is known whose fault it is."""
        blobs = [value.name for value in self.operands or self.inputs if value.name]
        return kind(self.fact, place=self.origin.in_full() if self.origin else (), blobs=blobs)

    def _value_of(self, operand: TensorType) -> Value:
        return next((value for value in self.inputs if value.type is operand), Value("", operand))


@dataclass(eq=False, slots=True)
class Node:
    """One application of an op. An absent optional input is None.

    An attribute may be a Graph. What such a subgraph reads from outside is among the node's inputs.
    """

    op: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    attrs: dict[str, Any]
    origin: Origin | None = None

    @classmethod
    def create(
        cls, op: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any], origin: Origin | None = None
    ) -> "Node":
        """A node with fresh outputs, typed by the op's shape rule and named after the origin."""
        attrs = {**OPS[op].defaults, **attrs}
        input_types = [None if value is None else value.type for value in inputs]
        try:
            types = OPS[op].infer(input_types, attrs)
            if OPS[op].is_deterministic and op != "Shape" and Graph not in map(type, attrs.values()):
                types = with_elements(OPS[op], input_types, attrs, types)
        except OpError as error:
            raise NodeError(error, origin, inputs) from None
        name = origin.output if origin else ""
        return cls(op, tuple(inputs), tuple(Value(name, type_) for type_ in types), attrs, origin)

    @property
    def definition(self) -> Op:
        return OPS[self.op]

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def operands(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    @property
    def subgraphs(self) -> dict[str, "Graph"]:
        return {name: attr for name, attr in self.attrs.items() if isinstance(attr, Graph)}

    @property
    def parts(self) -> Sequence["Node"]:
        """The nodes that a Fused one joins. Any other is its own only part."""
        return self.attrs["parts"] if self.op == "Fused" else [self]

    @property
    def operators(self) -> frozenset[Origin]:
        """Those of the model whose work it does, whole or in part."""
        if self.origin is None:
            return frozenset()
        return self.origin.fused if self.origin.added_by else self.origin.fused | {self.origin.alone}

    @property
    def is_foldable(self) -> bool:
        """Whether the outputs can be computed now, once and for all."""
        fixed = all(value is None or value.constant is not None for value in self.inputs)
        return fixed and self.definition.is_deterministic and not self.subgraphs

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def evaluate(self, arrays: Sequence[np.ndarray | None] | None = None) -> list[np.ndarray]:
        """Run the numpy reference on `arrays`, by default the constant inputs."""
        if arrays is None:
            arrays = [None if value is None else value.array for value in self.inputs]
        try:
            return self.definition.evaluate(arrays, self.attrs)
        except OpError as error:
            raise NodeError(error, self.origin, self.inputs) from None

    def folded(self, cache: ConstantCache) -> list[Value]:
        """The outputs of a foldable node, as constants. A large one is computed only when it is read."""
        types = [y.type for y in self.outputs]
        if not all(type_.is_sized and type_.nbytes > SMALL_BYTES for type_ in types):
            return [constant(array, y.name) for array, y in zip(self.evaluate(), self.outputs, strict=True)]
        results = []
        for index, y in enumerate(self.outputs):
            recipe = repr((self.op, self.attrs, index, [x is None for x in self.inputs]))
            held = Constant.folded(recipe, constants_of(self.inputs), functools.partial(self._result, index), cache)
            results.append(constant(held, y.name) if self._may_fail else Value(y.name, y.type, held))
        return results

    def _result(self, index: int) -> np.ndarray:
        return self.evaluate()[index]

    @property
    def _may_fail(self) -> bool:
        """Whether some elements, such as indices or integer divisors, may be refused. That must show at once."""
        has_integers = any(x.type.dtype.kind in "iu" for x in self.operands[1:])
        return self.definition.kind == "other" or (has_integers and self.definition.kind != "view")

    def substitute(self, replacements: Mapping[Value, Value]) -> "Node":
        """This node with the same outputs, reading equal values in place of some inputs."""
        inputs = tuple(value and replacements.get(value, value) for value in self.inputs)
        return self if inputs == self.inputs else replace(self, inputs=inputs)


@dataclass(eq=False, frozen=True)
class Graph:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    """In an order in which they can run."""

    def pruned(self) -> "Graph":
        """Without the nodes that no output needs."""
        return replace(self, nodes=tuple(ancestry(self.nodes, self.outputs)[0]))


def ancestry(nodes: Sequence[Node], values: Iterable[Value]) -> tuple[list[Node], set[Value]]:
    """The nodes that compute `values`, in order, and every value on the way."""
    needed, kept = set(values), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.operands)
            kept.append(node)
    return kept[::-1], needed


def equations_of(nodes: Iterable[Node]) -> list[Equation]:
    """What the nodes' shape rules need of the sizes that are still open. Subgraphs are not looked into."""
    with noting_equations() as equations:
        for node in nodes:
            if not all(x.type.is_sized and x.type.elements == x.type.content for x in node.operands):
                node.definition.infer([x and x.type for x in node.inputs], node.attrs)
    return equations
