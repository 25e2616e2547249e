"""What only other drivers would bring out: their memory, their lists, and the paths that they take."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from recaffe.ops.backend import UnavailableError
from recaffe.ops.vulkan.driver import Allocation, Device, Limits, Range, allocations, read, write
from recaffe.ops.vulkan.driver.api import VK, listed, vk

LOCAL, VISIBLE, CACHED = 1, 6, 8
"""Flags of a memory type. The second is coherent as well."""


@pytest.mark.parametrize(
    ("kind", "use", "mebibytes", "expected"),
    [
        ("discrete", "weights", 1, [(0, False)]),
        ("discrete", "staging", 1, [(3, True), (1, True)]),
        ("integrated", "weights", 1, [(2, True), (0, False), (1, True)]),
        ("integrated", "weights", 300, [(0, False), (1, True)]),
        ("integrated", "device", 600, [(1, True)]),
    ],
)
def test_memory_types_are_tried_best_first_and_only_if_their_heap_is_large_enough(
    adapter, monkeypatch, kind, use, mebibytes, expected
):
    def describe(handle, properties):
        properties.memoryTypeCount, properties.memoryHeapCount = 4, 3
        properties.memoryTypes[0:4] = [(LOCAL, 0), (VISIBLE, 1), (LOCAL | VISIBLE, 2), (VISIBLE | CACHED, 1)]
        properties.memoryHeaps[0:3] = [(512 << 20, 1), (8 << 30, 0), (256 << 20, 1)]

    monkeypatch.setattr(vk, "GetPhysicalDeviceMemoryProperties", describe)
    needs = SimpleNamespace(size=mebibytes << 20, memoryTypeBits=0b1111)
    assert list(allocations.memory_types(replace(adapter, kind=kind), needs, use)) == expected


def test_when_a_heap_is_full_the_next_is_tried(adapter, monkeypatch):
    allocate, refusals = vk.AllocateMemory, [VK.ERROR_OUT_OF_DEVICE_MEMORY]
    monkeypatch.setattr(vk, "AllocateMemory", lambda *xs: refusals.pop() if refusals else allocate(*xs))
    device, numbers = Device(replace(adapter, kind="integrated")), np.arange(5)
    write(device, target := Range(Allocation(device, numbers.nbytes, "weights"), 0, numbers.nbytes), numbers)
    np.testing.assert_array_equal(read(device, target, numbers.dtype), numbers)


def test_the_number_of_allocations_stays_within_the_limit(adapter):
    device = Device(replace(adapter, limits=Limits(allocations=2)))
    held = [Allocation(device, 4, "device") for _ in range(2)]
    with pytest.raises(UnavailableError, match="too little memory"):
        Allocation(device, 4, "device")
    held.pop()
    Allocation(device, 4, "device")


def test_the_binding_has_a_number_for_every_constant_that_is_used(adapter):
    source = "".join(path.read_text("utf-8") for path in Path(allocations.__file__).parent.glob("*.py"))
    names = set(re.findall(r"\bVK\.(\w+)", source))
    assert "SUCCESS" in names
    assert [name for name in names if not isinstance(getattr(VK, name), int)] == []


def test_a_list_may_be_shorter_than_was_announced(adapter):
    def enumerate_devices(count, items):
        count[0] = 1 if items else 2

    assert len(listed(enumerate_devices, "PhysicalDevice")) == 1
