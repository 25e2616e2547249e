"""Answer nodes with numba kernels, and link steps into one native call."""

import functools
import weakref
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..backend import Backend, Kernel, Step, StepMemory, Storage
from ..declined import Declined
from ..graph import Graph, Node
from ..memory import HOST, aligned_bytes
from .encoding import Program
from .jit.records import Signature
from .kernels.movement import Copy, copy_strided
from .nodes import ANSWERS
from .nodes.fusion import fuse
from .nodes.pipelines import keep_pipeline_ready
from .table import LaunchTable
from .work import PreparedCache, Work


class CpuBackend(Backend):
    id = "cpu"

    def __init__(self, threads: int, precision: str = "float32", fusions: Collection[str] = ()) -> None:
        """`fusions` are keys of FUSIONS."""
        self.threads, self.precision, self._fusions = threads, precision, fusions
        self._prepared = PreparedCache()
        self._scratch: weakref.WeakValueDictionary[tuple[int, int], np.ndarray] = weakref.WeakValueDictionary()

    def fuse(self, graph: Graph) -> Graph:
        return fuse(graph, self._fusions) if self._fusions else graph

    def answer(self, node: Node) -> Kernel | Declined:
        if node.op not in ANSWERS:
            return Declined(f"there is no numba kernel for {node.op}")
        data = node.inputs[node.definition.data_inputs]
        if any(x.type.size == 0 for x in data if x) or not any(y.type.size for y in node.outputs):
            return Declined("it works on an empty tensor")
        answer = ANSWERS[node.op](node)
        if isinstance(answer, Declined):
            return answer

        def build(memory: StepMemory) -> Program:
            work = Work(memory, self.threads, self.precision, self._prepared)
            # What is a view at one size may be a copy at the next.
            work.keep_ready(copy_strided, Signature(Copy))
            if "pipeline_rows" in self._fusions and node.op == "Conv":
                keep_pipeline_ready(work)
            answer.build(work)
            return work.finished()

        return Kernel(build, answer.in_place, answer.pitched)

    def link(self, steps: Sequence[Step], storage: Storage) -> Callable[[], None]:
        fences = [step.fence - steps[0].index for step in steps]  # negative for earlier segments, which have ended
        arena = storage.arena(HOST).ctypes.data
        scratch = functools.partial(self._scratch_for, arena)
        table = LaunchTable([step.work for step in steps], fences, self.threads, arena, scratch)

        def run() -> None:
            if (faulty := table.run()) is not None:
                step = steps[faulty]
                # The reference meets the same fault, and can describe it.
                step.node.evaluate([x and storage.array(x) for x in step.node.inputs])
                raise AssertionError(f"the kernel of {step} refuses data that the reference accepts")

        return run

    def _scratch_for(self, arena: int, nbytes: int) -> np.ndarray:
        """Plans take turns in an arena, so those that need about as much scratch share it."""
        bits = nbytes.bit_length()
        scratch = self._scratch.get((arena, bits))
        if scratch is None:
            scratch = self._scratch[arena, bits] = aligned_bytes(1 << bits)
        return scratch
