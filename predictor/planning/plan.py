"""A plan: the steps that compute a stage, and where their values lie."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...ops.backend import FaultyDataError, Step
from ...ops.buffers import Buffer, Place
from ...ops.ir.graph import Node, NodeError, Origin, Value
from ...ops.ir.tracing import Trace
from ...ops.ir.twins import Twins
from ...ops.ports import ArenaView, Ports
from ..runtime import Executable, RefusedDataError


@dataclass(eq=False)
class Plan:
    """The executable does the work. The rest says what that means, to observers, tools and error messages."""

    steps: list[Step]
    arena_sizes: dict[str, int]
    """Bytes, by memory."""
    executable: Executable | None = None
    inputs: Sequence[Value] = ()
    outputs: Sequence[Value] = ()
    ports: Ports = field(default_factory=lambda: Ports({}))
    nodes: Sequence[Node] = ()
    """Those of the steps, and between them the ones that the layout of memory makes free."""
    stages: "Sequence[Plan]" = ()
    """The plans that it consists of, where sizes or branches depend on data."""
    trace: Trace | None = None
    """That of its sizes. Users see only plans whose sizes are plain numbers."""
    loop: Origin | None = None
    _latest: "tuple[Sequence[int], Plan] | None" = None

    @property
    def places(self) -> Mapping[Value, Place]:
        return self.ports.places

    @property
    def arena_bytes(self) -> int:
        """The memory that a run needs, apart from weights and per-thread scratch."""
        outside = {place.buffer for place in self.places.values() if place.buffer.slot < 0}
        return sum(self.arena_sizes.values()) + sum(buffer.nbytes for buffer in outside)

    def at(self, symbols: Sequence[int]) -> "Plan":
        """With the numbers of one call in place of its traced sizes."""
        if self.trace is None:
            return self
        latest = self._latest
        if latest is None or latest[0] != symbols:
            latest = self._latest = symbols, self._sized(self.trace, symbols)
        return latest[1]

    def _sized(self, trace: Trace, symbols: Sequence[int]) -> "Plan":
        number = trace.evaluated(symbols)
        twins = Twins(number)

        @functools.cache
        def sized(buffer: Buffer) -> Buffer:
            return replace(buffer, nbytes=number(buffer.nbytes), start=number(buffer.start))

        places = {
            twins.value(x): Place(sized(at.buffer), number(at.offset), number(at.pitch))
            for x, at in self.places.items()
        }
        return Plan(
            [replace(x, node=twins.node(x.node), temporaries=list(map(sized, x.temporaries))) for x in self.steps],
            {memory: number(nbytes) for memory, nbytes in self.arena_sizes.items()},
            self.executable,
            list(map(twins.value, self.inputs)),
            list(map(twins.value, self.outputs)),
            Ports(places, {twins.value(x): index for x, index in self.ports.strings.items()}),
            list(map(twins.node, self.nodes)),
        )

    def explained(self, fault: FaultyDataError, memory: ArenaView) -> NodeError:
        """In the model's names. A kernel only says that there is a fault, and its reference meets the same."""
        step = self.steps[fault.step]
        if fault.cause:
            return RefusedDataError(fault.cause, step.node.origin, step.node.inputs)
        try:
            step.node.evaluate([x and memory.array(self.ports(x)) for x in step.node.inputs])
        except NodeError as error:
            return RefusedDataError(error.cause, step.node.origin, step.node.inputs)
        raise AssertionError(f"the kernel of {step} refuses data that the reference accepts")
