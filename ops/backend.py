"""What the planner asks of a back end.

For each node the planner calls `Backend.answer`, lays out memory from what the kernels allow, calls
each `Kernel.build`, and finally has `Backend.encode` turn runs of steps into segments, which the engine loads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..proto.base.errors import DeviceError
from .buffers import HOST, Buffer, Place
from .ir.declined import Declined
from .ir.graph import Graph, Node, Value
from .ir.schema import OpError
from .ports import ArenaView, Ports, PortStorage
from .process.pages import CACHE_LINE, aligned_bytes

Run = Callable[[], float | None]
"""Runs steps to their end. Linked from one step, it returns that step's seconds on a device with a clock of its own."""


class UnavailableError(DeviceError):
    """A device cannot take work: it is missing, full, or was lost earlier. Another back end may take it instead."""

    def __init__(self, cause: str, details: str = "") -> None:
        """`details`, such as sizes, may differ from plan to plan, while one `cause` is warned of only once."""
        super().__init__(f"{cause}: {details}" if details else cause)
        self.cause = cause


class FaultyDataError(Exception):
    """A step has met data that it refuses, such as an index out of range. Only the plan knows the step's names."""

    def __init__(self, step: int, cause: OpError | None = None) -> None:
        super().__init__(step, cause)
        self.step, self.cause = step, cause


class Segment(Protocol):
    """Consecutive steps of one back end, as an executable holds them."""

    def load(self, memory: ArenaView) -> Run: ...

    def load_steps(self, memory: ArenaView) -> Sequence[Run]:
        """A function for each step, for observers."""


class StepMemory(Protocol):
    """What a kernel may ask about memory while it is built."""

    def place(self, value: Value) -> Place:
        """Where an operand that is not constant lies."""

    def temporary(self, nbytes: int) -> Place:
        """Memory that lives as long as this step."""


class PlannedMemory(StepMemory, Protocol):
    def scratch(self, nbytes: int) -> Buffer:
        """Host memory that all steps share. It grows to the most that any asks for."""


@dataclass(frozen=True)
class Kernel:
    """A back end's promise to run one node."""

    build: Callable[[PlannedMemory], Any]
    """Does the costly part, such as compiling and packing, and returns the step's `work`."""
    in_place: Collection[Value] = ()
    """The inputs that the first output may overwrite, if they have its shape and dtype."""
    pitched: Collection[Value] = ()
    """The operands that may have a pitch."""


SPENT = Kernel(lambda memory: None)
"""The kernel of a step that has nothing left to build."""


@dataclass(eq=False)
class Step:
    """One node on one back end, however many kernel calls that takes."""

    node: Node
    backend: "Backend"
    kernel: Kernel
    declined: Mapping[str, str] = field(default_factory=dict)
    """Why each back end before this one did not take the node."""
    work: Any = None
    temporaries: list[Buffer] = field(default_factory=list)
    index: int = 0
    read_fence: int = -1
    """The last step that writes what this one reads."""
    reuse_fence: int = -1
    """The last step that touches memory which this one writes."""
    identity: object = field(default_factory=object)
    """The same for the steps that an observer sees of one planned step at different sizes."""

    @property
    def op(self) -> str:
        return "+".join(part.op for part in self.node.parts)

    @property
    def device(self) -> str:
        return self.backend.id

    @property
    def fence(self) -> int:
        """This step may start once all steps up to that index have ended."""
        return max(self.read_fence, self.reuse_fence)

    def __repr__(self) -> str:
        return f"<{self.op} {self.node.outputs[0]!r} on {self.device}>"


class Storage(Protocol):
    """The memory of one run."""

    def arena(self, memory: str) -> Any:
        """What the back end that owns `memory` allocated."""

    def array(self, value: Value) -> np.ndarray:
        """A constant, a view of a value in host memory, or a copy of one that lies on a device."""


class Backend(ABC):
    """Runs nodes. Its options are its constructor's arguments."""

    id: str
    memory: str = HOST
    """Back ends that name the same memory share an arena. Between others, the planner inserts copies."""
    alignment: int = CACHE_LINE
    is_optional: bool = False
    """Whether the user left its use to us, so that nothing is said where it is not used."""
    takes_any_size: bool = False
    """Whether it works with traced sizes (`ir/tracing.py`), and finds its operands anew in each run.

    If not, it sees plain numbers and an arena that stays in place, and each size gets a plan of its own.
    """

    @property
    def is_lost(self) -> bool:
        """Whether its device has failed for good, so that a new predictor must open it again."""
        return False

    def offer(self, graph: Graph) -> "Backend | None":
        """The back end to plan this graph with: itself, a stand-in that takes only some of the nodes, or none.

        The graph's sizes may be traced.
        """
        return self

    def stored_dtype(self, dtype: np.dtype) -> np.dtype:
        """What the elements of a value are in its memory."""
        return dtype

    @abstractmethod
    def answer(self, node: Node) -> Kernel | Declined:
        """A kernel for a node whose sizes are known, or the reason why not. Compiles and allocates nothing."""

    def encode(self, steps: Sequence[Step], ports: Ports) -> Segment:
        """Consecutive built steps as part of an executable. By default that keeps them, and links them on loading."""
        return _LinkedSegment(self, steps, ports)

    def link(self, steps: Sequence[Step], storage: Storage) -> Run:
        """A function that runs consecutive built steps to their end. Faults in the data raise NodeError."""
        raise NotImplementedError(f"the back end {self.id!r} must define link or encode")

    def fuse(self, graph: Graph) -> Graph:
        """Join sized nodes into Fused ones, which it must then accept. Only the first back end is asked."""
        return graph

    def allocate(self, nbytes: int) -> Any:
        """An arena. One that is not in host memory has a method `read(place, type)`, which returns an array."""
        return aligned_bytes(nbytes)

    def answer_unsized(self, node: Node) -> Callable[[Sequence[np.ndarray | None]], list[np.ndarray]] | Declined:
        """A function from input arrays to new output arrays, for a node whose output sizes depend on its data."""
        return Declined("the sizes of its results depend on the data")


class _LinkedSegment(NamedTuple):
    backend: Backend
    steps: Sequence[Step]
    ports: Ports

    def load(self, memory: ArenaView) -> Run:
        return self.backend.link(self.steps, PortStorage(self.ports, memory))

    def load_steps(self, memory: ArenaView) -> list[Run]:
        return [self._replace(steps=[step]).load(memory) for step in self.steps]


def everything(node: Node) -> list[Value]:
    return [*node.operands, *node.outputs]


def works_on_empty(node: Node) -> bool:
    """Which kernels leave to the reference. A cache starts out empty, so that does not count."""
    data = node.inputs[node.definition.data_inputs][node.op == "ExtendCache" :]
    return any(x.type.size == 0 for x in data if x) or not any(y.type.size for y in node.outputs)
