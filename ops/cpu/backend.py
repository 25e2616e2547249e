"""Answer nodes with numba kernels, and encode steps for one native call."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..backend import Backend, Kernel, PlannedMemory, Segment, Step, works_on_empty
from ..buffers import Buffer
from ..constants import ConstantCache
from ..ir.costs import flops, traffic
from ..ir.declined import Declined
from ..ir.graph import Graph, Node
from ..ir.rounding import round_up
from ..ir.tracing import most
from ..ports import Ports
from ..process.pages import Allocator
from .jit.library import KernelName, prepare
from .jit.machine import LINE
from .jit.records import Signature
from .kernels.movement import Copy, copy_strided
from .launch import Address, Launch
from .launch_table import NativeSegment, StepLaunches
from .nodes import ANSWERS
from .nodes.fusion import fuse
from .nodes.pipelines import keep_pipeline_ready
from .stages import RUNTIME_KERNELS
from .work import Work

FLOPS_PER_BYTE = 10


class Launches(NamedTuple):
    """The work of one step."""

    launches: Sequence[Launch]
    scratch: Buffer
    spare_kernels: Sequence[KernelName]

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(launch.kernel.__name__ for launch in self.launches)


@dataclass(eq=False)
class CpuBackend(Backend):
    id = "cpu"
    takes_any_size = True

    threads: int
    precision: str = "float32"
    fusions: Collection[str] = ()
    """Keys of FUSIONS."""
    constants: ConstantCache = field(default_factory=ConstantCache)
    allocator: Allocator = field(default_factory=Allocator)

    def fuse(self, graph: Graph) -> Graph:
        return fuse(graph, self.fusions) if self.fusions else graph

    def answer(self, node: Node) -> Kernel | Declined:
        if node.op not in ANSWERS:
            return Declined(f"there is no numba kernel for {node.op}")
        if works_on_empty(node):
            return Declined("it works on an empty tensor")
        answer = ANSWERS[node.op](node)
        if isinstance(answer, Declined):
            return answer

        def build(memory: PlannedMemory) -> Launches:
            work = Work(memory, self.threads, self.precision, self.constants, self.allocator)
            # What is a view at one size may be a copy at the next.
            work.keep_ready(copy_strided, Signature(Copy))
            if "pipeline_rows" in self.fusions and node.op == "Conv":
                keep_pipeline_ready(work)
            answer.build(work)
            launches = self.adjusted(work.launches)
            floats = round_up(most(0, *(launch.scratch for launch in launches)), LINE)
            return Launches(launches, memory.scratch(4 * floats * self.threads), work.spare_kernels)

        return Kernel(build, answer.in_place, answer.pitched)

    def adjusted(self, launches: Sequence[Launch]) -> Sequence[Launch]:
        """Where a subclass may change the launches of a step."""
        return launches

    def encode(self, steps: Sequence[Step], ports: Ports) -> Segment:
        first, scratch = steps[0].index, steps[0].work.scratch
        launches = [
            StepLaunches(step.work.launches, step.fence - first, flops(step.node) + FLOPS_PER_BYTE * traffic(step.node))
            for step in steps
        ]
        own = [KernelName.of(launch.kernel, launch.params) for step in launches for launch in step.launches]
        prepare([*RUNTIME_KERNELS, *own, *(name for step in steps for name in step.work.spare_kernels)], self.threads)
        return NativeSegment(launches, self.threads, first, Address(scratch), scratch.nbytes // (4 * self.threads))
