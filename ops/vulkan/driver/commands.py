"""Commands that are recorded once and run many times."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .allocations import Range
from .api import VK, array, ffi, fields, struct, vk
from .device import BINDINGS, PUSH_BYTES, CompiledShader, Device, Submission

RECEIPT_BYTES = 4


class Commands:
    """Record up to `dispatches` dispatches, `finish`, then `run` from one thread at a time.

    They begin after all earlier work on the device, and keep alive whatever they refer to.
    Their last act is to mark the `receipt`, which is host memory: a wait may succeed although the device was lost.
    """

    def __init__(self, device: Device, receipt: Range, dispatches: int = 0, timed: bool = False) -> None:
        device.require_usable()
        self._device, self._receipt = device, receipt
        self._is_received = receipt.view(np.dtype(np.uint32))
        self._used: list[object] = []
        self._submissions: list[Submission] = []
        self._pool = device.create(self, "CommandPool", queueFamilyIndex=device.adapter.queue_family)
        self._sets = self._allocate_sets(dispatches) if dispatches else []
        self._clock = None
        self._begin()
        if timed and device.adapter.clock_bits:
            self._clock = device.create(self, "QueryPool", queryType=VK.QUERY_TYPE_TIMESTAMP, queryCount=2)
            vk.CmdResetQueryPool(self._buffer, self._clock, 0, 2)
            vk.CmdWriteTimestamp(self._buffer, VK.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._clock, 0)
        self.barrier()

    def dispatch(self, pipeline: CompiledShader, ranges: Sequence[Range], push: bytes, groups: int) -> None:
        self._used += [pipeline, *ranges]
        device, buffer, compute = self._device, self._buffer, VK.PIPELINE_BIND_POINT_COMPUTE
        descriptors = self._sets.pop()
        infos = array("VkDescriptorBufferInfo", [(r.allocation.handle, r.start, r.nbytes) for r in ranges])
        write = fields(
            "WriteDescriptorSet",
            dstSet=descriptors,
            descriptorCount=1,
            descriptorType=VK.DESCRIPTOR_TYPE_STORAGE_BUFFER,
        )
        writes = [write | {"dstBinding": index, "pBufferInfo": infos + index} for index in range(BINDINGS)]
        vk.UpdateDescriptorSets(device.handle, BINDINGS, array("VkWriteDescriptorSet", writes), 0, ffi.NULL)
        vk.CmdBindPipeline(buffer, compute, pipeline.handle)
        vk.CmdBindDescriptorSets(buffer, compute, device.pipeline_layout, 0, 1, [descriptors], 0, ffi.NULL)
        vk.CmdPushConstants(buffer, device.pipeline_layout, VK.SHADER_STAGE_COMPUTE_BIT, 0, PUSH_BYTES, push)
        vk.CmdDispatch(buffer, groups, 1, 1)

    def copy(self, source: Range, target: Range) -> None:
        self._used += [source, target]
        region = struct("BufferCopy", srcOffset=source.start, dstOffset=target.start, size=source.nbytes)
        vk.CmdCopyBuffer(self._buffer, source.allocation.handle, target.allocation.handle, 1, region)

    def barrier(self) -> None:
        """What follows begins when all before it has ended, and sees its writes."""
        reads = VK.ACCESS_SHADER_READ_BIT | VK.ACCESS_TRANSFER_READ_BIT
        self._barrier(_working_stages(), reads | _writes())

    def cut(self) -> None:
        """Go on in another submission. Drivers reset a device that spends a few seconds on one."""
        self._end()
        self._begin()

    def finish(self) -> None:
        if self._clock is not None:
            vk.CmdWriteTimestamp(self._buffer, VK.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._clock, 1)
        self.barrier()
        vk.CmdFillBuffer(self._buffer, self._receipt.allocation.handle, self._receipt.start, RECEIPT_BYTES, 1)
        self._barrier(VK.PIPELINE_STAGE_HOST_BIT, VK.ACCESS_HOST_READ_BIT)
        self._end()

    def run(self) -> float | None:
        """Returns the seconds that the device took by its own clock, if the commands are timed."""
        device = self._device
        self._is_received[0] = 0
        device.run(self._submissions)
        if not self._is_received[0]:
            device.check(VK.ERROR_DEVICE_LOST, "running a model")
        if self._clock is None:
            return None
        ticks, flags = ffi.new("uint64_t[2]"), VK.QUERY_RESULT_64_BIT | VK.QUERY_RESULT_WAIT_BIT
        device.check(vk.GetQueryPoolResults(device.handle, self._clock, 0, 2, 16, ticks, 8, flags), "reading its clock")
        return (ticks[1] - ticks[0]) % 2**device.adapter.clock_bits * device.adapter.clock_period

    def _barrier(self, stages: int, access: int) -> None:
        memory = struct("MemoryBarrier", srcAccessMask=_writes(), dstAccessMask=access)
        vk.CmdPipelineBarrier(self._buffer, _working_stages(), stages, 0, 1, memory, 0, ffi.NULL, 0, ffi.NULL)

    def _begin(self) -> None:
        device, buffers = self._device, ffi.new("VkCommandBuffer[1]")
        info = struct("CommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        device.check(vk.AllocateCommandBuffers(device.handle, info, buffers), "allocating commands")
        self._buffer = buffers[0]
        fence = array("VkFence", [device.create(self, "Fence")])
        self._submissions.append(Submission(struct("SubmitInfo", commandBufferCount=1, pCommandBuffers=buffers), fence))
        device.check(vk.BeginCommandBuffer(self._buffer, struct("CommandBufferBeginInfo")), "recording commands")

    def _end(self) -> None:
        self._device.check(vk.EndCommandBuffer(self._buffer), "recording commands")

    def _allocate_sets(self, count: int) -> list[Any]:
        device, sets = self._device, ffi.new("VkDescriptorSet[]", count)
        size = struct("DescriptorPoolSize", type=VK.DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptorCount=BINDINGS * count)
        info = struct(
            "DescriptorSetAllocateInfo",
            descriptorPool=device.create(self, "DescriptorPool", maxSets=count, poolSizeCount=1, pPoolSizes=size),
            descriptorSetCount=count,
            pSetLayouts=array("VkDescriptorSetLayout", [device.set_layout] * count),
        )
        device.check(vk.AllocateDescriptorSets(device.handle, info, sets), "allocating descriptors")
        return list(sets)


def _working_stages() -> int:
    return VK.PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK.PIPELINE_STAGE_TRANSFER_BIT


def _writes() -> int:
    return VK.ACCESS_SHADER_WRITE_BIT | VK.ACCESS_TRANSFER_WRITE_BIT
