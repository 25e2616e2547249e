"""Answer nodes with shaders, and encode steps for recording."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from ..backend import Backend, Kernel, Segment, Step, StepMemory
from ..constants import ConstantCache
from ..ir.declined import Declined
from ..ir.graph import Node, Value
from ..ir.types import FLOAT16, FLOAT32
from ..ports import Ports
from .arena import DeviceArena
from .driver import Device
from .nodes import Target, answer
from .recorded_segment import RecordedSegment
from .tensors import stored_dtype
from .uploads import Uploads
from .work import Dispatch, Work


class VulkanBackend(Backend):
    id = "vulkan"
    takes_any_size = True

    def __init__(self, device: Device, precision: str = "float32", constants: ConstantCache | None = None) -> None:
        self.device = device
        self.memory = f"vulkan:{device.adapter.index}"
        self.alignment = device.adapter.limits.alignment
        self.floats = FLOAT16 if precision == "float16" and device.adapter.has_float16 else FLOAT32
        self._uploads = Uploads(device, constants)
        self._wanted: set[Value] | None = None

    @property
    def is_lost(self) -> bool:
        return self.device.is_lost

    def limited_to(self, nodes: Iterable[Node]) -> "VulkanBackend":
        """An optional back end with the same weights, which declines all other nodes."""
        limited = copy.copy(self)
        limited.is_optional, limited._wanted = True, {node.outputs[0] for node in nodes}
        return limited

    def answer(self, node: Node) -> Kernel | Declined:
        if node.op in ("Upload", "Download"):
            source, target = node.operands[0], node.output
            on_host, on_device = (source, target) if node.op == "Upload" else (target, source)
            return Kernel(lambda memory: memory.place(on_device), pitched=[on_host])
        accepted = answer(node, Target(self.device.adapter.limits, self.floats))
        if isinstance(accepted, Declined):
            return accepted
        if self._wanted is not None and node.outputs[0] not in self._wanted:
            return Declined("the copies would take longer than the GPU saves")

        def build(memory: StepMemory) -> list[Dispatch]:
            self.device.require_usable()
            work = Work(memory, self.device.adapter, self._uploads, self.floats)
            accepted.build(work)
            self.prepare(node, memory, work.dispatches)
            return work.dispatches

        return Kernel(build, accepted.in_place, accepted.pitched)

    def prepare(self, node: Node, memory: StepMemory, dispatches: Sequence[Dispatch]) -> None:
        """Compile a step's shaders now, so that its first run need not."""
        for dispatch in dispatches:
            self.device.pipeline(*dispatch.specialized)

    def encode(self, steps: Sequence[Step], ports: Ports) -> Segment:
        return RecordedSegment(steps, ports)

    def allocate(self, nbytes: int) -> DeviceArena:
        return DeviceArena(self.device, nbytes)

    def stored_dtype(self, dtype: np.dtype) -> np.dtype:
        return stored_dtype(dtype, self.floats)
