"""The back end that predictors get. It builds no step whose shaders have not agreed with the reference."""

import functools
from collections.abc import Sequence

import numpy as np

from ..backend import SPENT, Backend, FaultyDataError, Step, StepMemory, UnavailableError
from ..constants import ConstantCache
from ..ir.graph import Graph, Node
from ..ports import ArenaView, Ports
from .backend import VulkanBackend
from .driver import Device, Range, write
from .judging import fault_in
from .record import digest, record_of
from .recorded_segment import RecordedSegment
from .specimens import Specimen, at_present_sizes, covers, size_class, specimen_of
from .tensors import store
from .uploads import Uploads
from .work import Dispatch, Work

_digest_of_code = functools.lru_cache(256)(digest)


class SelfTestingBackend(VulkanBackend):
    def __init__(self, device: Device, precision: str = "float32", constants: ConstantCache | None = None) -> None:
        super().__init__(device, precision, constants)
        self.record = record_of(device.adapter)

    def offer(self, graph: Graph) -> Backend:
        self.record.require_sound()
        return self

    def prepare(self, node: Node, memory: StepMemory, dispatches: Sequence[Dispatch]) -> None:
        # A driver compiles each specialization apart, so none vouches for another.
        pipelines = sorted({(_digest_of_code(d.specialized.code), d.specialized.constants) for d in dispatches})
        name = digest(node.op, sorted(node.attrs.items()), size_class(node), pipelines)
        shaders = ", ".join(dict.fromkeys(dispatch.shader for dispatch in dispatches))
        what = f"{node.op} ({shaders})"
        if dispatches:
            self.record.once(name, lambda: self._test(what, node, memory, dispatches), risk=what)
        super().prepare(node, memory, dispatches)

    def _test(self, what: str, node: Node, memory: StepMemory, needed: Sequence[Dispatch]) -> None:
        adapter, uploads = self.device.adapter, Uploads(self.device)
        specimen = specimen_of(*at_present_sizes(node, memory), needed, adapter, self.floats, uploads)
        dispatches = specimen.dispatches(Work(specimen, adapter, uploads, self.floats))
        if not covers(dispatches, needed):
            raise UnavailableError(f"no self-test covers {what}")
        try:
            results = self._run(specimen, dispatches)
        except FaultyDataError:
            self.record.fail(f"{what} refused valid indices")
        inputs = [x and specimen.arrays.get(x, x.data) for x in specimen.node.inputs]
        if fault := fault_in(results, specimen.node, inputs, self.floats, adapter.keeps_nans):
            self.record.fail(f"{what} {fault}")

    def _run(self, specimen: Specimen, dispatches: Sequence[Dispatch]) -> list[np.ndarray]:
        node, arena = specimen.node, self.allocate(specimen.nbytes)
        # As floats these bytes are large numbers, so what a shader reads wrongly or leaves unwritten shows.
        image = np.full(specimen.nbytes, 0x7A, np.uint8)
        for x, array in specimen.arrays.items():
            if not x.is_constant and array.size:
                place = specimen.place(x)
                dtype, shape = place.buffer.dtype, x.type.sizes
                strides = [stride * dtype.itemsize for stride in place.strides(shape)]
                store(np.ndarray(shape, dtype, image, place.start, strides), array)
        write(self.device, Range(arena.allocation, 0, image.nbytes), image)
        segment = RecordedSegment([Step(node, self, SPENT, work=dispatches)], Ports({}))
        segment.load(ArenaView({self.memory: arena}, np.zeros(0, np.int64)))()
        return [arena.read(specimen.place(y), y.type) for y in node.outputs]
