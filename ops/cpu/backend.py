"""Answer nodes with numba kernels, and encode steps for one native call."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..backend import Backend, Kernel, Segment, Step, StepMemory
from ..buffers import Allocator
from ..constants import ConstantCache
from ..ir.declined import Declined
from ..ir.graph import Graph, Node
from ..ports import Ports
from .encoding import Launches
from .jit.records import Signature
from .kernels.movement import Copy, copy_strided
from .launch import Launch
from .launch_table import NativeSegment
from .nodes import ANSWERS
from .nodes.fusion import fuse
from .nodes.pipelines import keep_pipeline_ready
from .work import Work


@dataclass(eq=False)
class CpuBackend(Backend):
    id = "cpu"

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
        data = node.inputs[node.definition.data_inputs]
        if any(x.type.size == 0 for x in data if x) or not any(y.type.size for y in node.outputs):
            return Declined("it works on an empty tensor")
        answer = ANSWERS[node.op](node)
        if isinstance(answer, Declined):
            return answer

        def build(memory: StepMemory) -> Launches:
            work = Work(memory, self.threads, self.precision, self.constants, self.allocator)
            # What is a view at one size may be a copy at the next.
            work.keep_ready(copy_strided, Signature(Copy))
            if "pipeline_rows" in self.fusions and node.op == "Conv":
                keep_pipeline_ready(work)
            answer.build(work)
            return self.compile(work.launches)

        return Kernel(build, answer.in_place, answer.pitched)

    def compile(self, launches: Sequence[Launch]) -> Launches:
        """The work of one step."""
        encoded = Launches.of(launches)
        for symbol in encoded.symbols:
            Work.keep_ready(*symbol)
        return encoded

    def encode(self, steps: Sequence[Step], ports: Ports) -> Segment:
        first = steps[0].index
        return NativeSegment([step.work for step in steps], [step.fence - first for step in steps], first, self.threads)
