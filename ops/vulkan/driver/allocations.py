"""Buffers and their memory."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from ...backend import UnavailableError
from .adapters import Adapter
from .api import VK, ffi, struct, vk
from .device import Device

Use = Literal["device", "weights", "staging"]
"""The host need not touch the first, writes the second once if that is as fast, and reads and writes the third."""


class Allocation:
    """One buffer in memory of its own, which is returned when this object is dropped."""

    def __init__(self, device: Device, nbytes: int, use: Use) -> None:
        device.require_usable()
        limits = device.adapter.limits
        self.nbytes = nbytes = nbytes + -nbytes % limits.alignment
        if nbytes > limits.allocation_bytes or device.live["Memory"] >= limits.allocations:
            raise _shortage(device, nbytes)
        usage = VK.BUFFER_USAGE_STORAGE_BUFFER_BIT | VK.BUFFER_USAGE_TRANSFER_SRC_BIT | VK.BUFFER_USAGE_TRANSFER_DST_BIT
        self.handle = device.create(self, "Buffer", size=nbytes, usage=usage)
        memory, is_mappable = self._allocate(device, use)
        device.check(vk.BindBufferMemory(device.handle, self.handle, memory, 0), "binding memory")
        self.mapped = _mapped(device, memory, nbytes) if is_mappable else None
        """Its bytes, if the host can reach them. A view of these must not outlive the allocation."""

    def _allocate(self, device: Device, use: Use) -> tuple[Any, bool]:
        """Memory of the best type that has room, and whether to map it."""
        vk.GetBufferMemoryRequirements(device.handle, self.handle, needs := struct("MemoryRequirements"))
        for index, is_mappable in memory_types(device.adapter, needs, use):
            info = struct("MemoryAllocateInfo", allocationSize=needs.size, memoryTypeIndex=index)
            result = vk.AllocateMemory(device.handle, info, ffi.NULL, memory := ffi.new("VkDeviceMemory*"))
            if result not in (VK.ERROR_OUT_OF_DEVICE_MEMORY, VK.ERROR_OUT_OF_HOST_MEMORY):
                device.check(result, "allocating memory")
                return device.own(self, "Memory", vk.FreeMemory, memory[0]), is_mappable
        raise _shortage(device, self.nbytes)


class Range(NamedTuple):
    allocation: Allocation
    start: int
    nbytes: int

    def view(self, dtype: np.dtype) -> np.ndarray:
        assert self.allocation.mapped is not None
        return self.allocation.mapped[self.start : self.start + self.nbytes].view(dtype)


def _shortage(device: Device, nbytes: int) -> UnavailableError:
    return UnavailableError(
        f"{device.adapter.name} has too little memory", f"{nbytes / 2**20:,.1f} MiB more are needed"
    )


def memory_types(adapter: Adapter, needs: Any, use: Use) -> Iterator[tuple[int, bool]]:
    """The best first: each one's index, and whether to map it."""
    local = VK.MEMORY_PROPERTY_DEVICE_LOCAL_BIT
    mappable = VK.MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK.MEMORY_PROPERTY_HOST_COHERENT_BIT
    if use == "staging":  # the host reads uncached memory very slowly
        wishes = [mappable | VK.MEMORY_PROPERTY_HOST_CACHED_BIT, mappable]
    elif adapter.kind in ("integrated", "software"):  # its own heap may be a small part of the memory that it shares
        wishes = [local | mappable, local, mappable] if use == "weights" else [local, mappable]
    else:  # across a bus, the CPU would be faster
        wishes = [local]
    vk.GetPhysicalDeviceMemoryProperties(adapter.handle, memory := struct("PhysicalDeviceMemoryProperties"))
    for wish in wishes:
        for index, offer in enumerate(memory.memoryTypes[0 : memory.memoryTypeCount]):
            fits = needs.memoryTypeBits >> index & 1 and needs.size <= memory.memoryHeaps[offer.heapIndex].size
            if fits and offer.propertyFlags & wish == wish:
                yield index, wish & mappable != 0
                break  # the plainest type is listed first, and others may need features


def _mapped(device: Device, memory: Any, nbytes: int) -> np.ndarray:
    device.check(vk.MapMemory(device.handle, memory, 0, nbytes, 0, address := ffi.new("void**")), "mapping memory")
    return np.frombuffer(ffi.buffer(address[0], nbytes), np.uint8)
