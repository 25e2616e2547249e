"""What a front end tells the predictor about a model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from .adapters import Adapter
from .ir.graph import Origin, Value
from .ir.types import INT64, STRING

if TYPE_CHECKING:
    from .ir.builder import Builder

CALL_COUNT = "number of calls (private)"
"""The state of a net with seeded operators: an int64 scalar from 0 on, which says where in their sequences they are."""


class Declared(NamedTuple):
    """What a model's file says about an input or output. None is whatever it leaves open."""

    dtype: np.dtype | None = None
    shape: tuple[int | str | None, ...] | None = None
    """An open size may have a name, such as "batch". Sizes of one name are not held to be equal."""

    @property
    def sizes(self) -> tuple[int | None, ...] | None:
        return None if self.shape is None else tuple(size if isinstance(size, int) else None for size in self.shape)

    @property
    def shape_text(self) -> str:
        return f"[{', '.join('?' if size is None else str(size) for size in self.shape or ())}]"

    @property
    def containers(self) -> tuple[str, ...]:
        """What lies around the tensors, as ONNX writes it up to them: "optional(", "seq(" or "map(int64,"."""
        return ()

    @property
    def text(self) -> str:
        """For people, as in "float32[batch, 3]". It is empty if nothing is declared."""
        if self.containers:
            return self.type_text
        dtype = "" if self.dtype is None else "string" if self.dtype == STRING else self.dtype.name
        return dtype + ("" if self.shape is None else self.shape_text)

    @property
    def type_text(self) -> str:
        """As ONNX writes it, such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""
        return f"{''.join(self.containers)}tensor({element_name(self.dtype)}){')' * len(self.containers)}"


class DeclaredContainer(Declared):
    """A sequence, a map or an optional, with the dtype and shape of the tensors in it."""

    containers: tuple[str, ...] = ()

    @classmethod
    def of(cls, inner: Declared, containers: tuple[str, ...]) -> Self:
        declared = cls(*inner)
        declared.containers = containers
        return declared


def element_name(dtype: np.dtype | None) -> str:
    """ONNX's name for a dtype."""
    name = "undefined" if dtype is None else dtype.name
    return {"float32": "float", "float64": "double", "object": "string"}.get(name, name.replace("_", ""))


def full_name(name: str, names: Collection[str]) -> str:
    """The one of `names` that `name` stands for, as "input" does for "input:0"; otherwise `name` itself."""
    if name in names:
        return name
    fitting = {full for full in names if full.rpartition(":")[0] == name != "" and full.rpartition(":")[2].isdigit()}
    return fitting.pop() if len(fitting) == 1 else name


class Heading(NamedTuple):
    """What an ONNX file says about itself beyond its types, exactly as it says it."""

    producer: str
    domain: str
    version: int | None
    description: str
    graph_name: str
    graph_description: str
    own_keys: Mapping[str, str]
    outputs: tuple[str, ...]
    """With any that it lists twice."""
    overridable: tuple[str, ...]
    """The weights that it offers as inputs."""
    empty_axes: Mapping[str, tuple[int, ...]]
    """Those of its inputs and outputs whose size it gives as 0, and which `Declared` takes to be open."""


@dataclass(frozen=True)
class Interface:
    """The blobs through which a net meets its caller and its workspace. All of them are tensors."""

    inputs: tuple[str, ...]
    """What every call must feed, in positional order."""
    outputs: tuple[str, ...]
    defaults: tuple[str, ...]
    """What the net reads from the workspace, unless a call feeds it."""
    state: tuple[str, ...] = ()
    """What the net writes after reading it: some defaults, the memories, and CALL_COUNT."""
    unused: tuple[str, ...] = ()
    """Inputs of the whole model that the chosen outputs do not need. A call may still feed them."""
    declared: Mapping[str, Declared] = field(default_factory=dict)
    memories: Mapping[str, str] = field(default_factory=dict)
    """The state that is an input of the model, each with the output that replaces it. It needs no default."""
    examples: Mapping[str, tuple[int | None, ...]] = field(default_factory=dict)
    """Shapes that the model was saved with, and that a call is not held to: a dummy's, or a replaced declaration."""
    redeclared: tuple[str, ...] = ()
    """The inputs whose declared shapes are the caller's."""
    counts: tuple[str, ...] = ()
    """The int64 scalars among the inputs that hold a size. Shape rules compute with them as with an open axis."""
    input_adapters: Mapping[str, Adapter] = field(default_factory=dict)
    """The model's inputs that are no tensors. `inputs` has their tensors in their place."""
    output_adapters: Mapping[str, Adapter] = field(default_factory=dict)
    heading: Heading | None = None

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """As the caller knows them."""
        return _with_containers(self.inputs, self.input_adapters)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return _with_containers(self.outputs, self.output_adapters)

    def fixes(self, name: str) -> bool:
        """Whether the model itself leaves the caller no choice of an input's type."""
        dtype, shape = self.declared.get(name, Declared())
        is_closed = shape is not None and all(isinstance(size, int) for size in shape)
        return is_closed and dtype is not None and name not in self.redeclared

    @property
    def own_state(self) -> tuple[str, ...]:
        """The state that the model has names for."""
        return tuple(name for name in self.state if name != CALL_COUNT)


def _with_containers(tensors: Sequence[str], adapters: Mapping[str, Adapter]) -> tuple[str, ...]:
    owners = {x: name for name, adapter in adapters.items() for x in adapter.tensors(name)}
    return tuple(dict.fromkeys(owners.get(x, x) for x in tensors)) if owners else tuple(tensors)


def with_examples(interface: Interface, shapes: Mapping[str, tuple[int | None, ...] | None]) -> Interface:
    """A shape of fewer than three axes is no picture's or sequence's, and most placeholders have one."""
    telling = {name: shape for name, shape in shapes.items() if shape and len(shape) >= 3}
    return replace(interface, examples={**telling, **interface.examples})


def count_call(builder: "Builder", blobs: Mapping[str, Value]) -> dict[str, Value]:
    """If CALL_COUNT is among the blobs, make the builder's draws follow it, and give its next value."""
    if CALL_COUNT not in blobs:
        return {}
    builder.position = (blobs[CALL_COUNT],)
    return {CALL_COUNT: builder.add("Add", blobs[CALL_COUNT], builder.constant(1, INT64))}


class Written(NamedTuple):
    """An operator as its file has it."""

    origin: Origin
    reads: Sequence[str]
    writes: Sequence[str]
    bodies: Mapping[str, Sequence["Written"]] = {}
    """The operators that control flow runs, by the name of the attribute that holds them."""


class Net(ABC):
    """A net cut down to its chosen outputs, with its links and operator names checked."""

    interface: Interface
    may_optimize: bool = True
    metadata: Mapping[str, str] = {}
    identity: tuple[object, ...] | None = None
    """Nets with the same one and the same interface lower alike, in any process. Only their plans are kept."""

    @abstractmethod
    def lower(self, builder: "Builder", blobs: Mapping[str, Value]) -> Mapping[str, Value]:
        """Add the net's nodes, given a value for each input and default, and return each output and state blob.

        Inconsistent types raise NodeError.
        """

    def operators(self) -> Sequence[Written]:
        """Those of the model that the outputs need, in running order."""
        return ()


class Outline(NamedTuple):
    """What a model's file says, whether or not the model can run. Nothing in it has been checked."""

    format: str
    operators: Sequence[Written]
    inputs: Sequence[str]
    """Weights may be among them."""
    outputs: Sequence[str]
    declared: Mapping[str, Declared] = {}
    notes: Sequence[str] = ()
    """Where the front end departs from what the file asks for, or fills in what it leaves out."""
    embedded: Sequence[tuple[str, np.ndarray]] = ()
    """The weights that lie in operators and subgraphs, and so in no workspace."""
    packed: Mapping[str, int] = {}
    """How many numbers each element holds, for the weights where that is more than one."""


class Model(ABC):
    """A saved model: nets that make the weights, and a net that predicts."""

    @abstractmethod
    def outline(self) -> Outline:
        """The predict net as it was saved."""

    @abstractmethod
    def init_count(self) -> int:
        """How many init nets there are."""

    @abstractmethod
    def init_net(self, index: int, blobs: Mapping[str, np.ndarray]) -> Net:
        """An init net, given the blobs so far. It has no inputs, and its outputs go into the workspace."""

    @abstractmethod
    def predict_net(
        self,
        blobs: Mapping[str, np.ndarray],
        initialized: Collection[str],
        outputs: Sequence[str] | None,
        extra_outputs: Sequence[str],
    ) -> Net:
        """The predict net, given the workspace and which of its blobs the init nets made.

        It keeps no reference to the init nets, and it pickles.
        """
