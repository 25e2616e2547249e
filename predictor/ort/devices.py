"""Providers, devices and kinds of memory. There is one of each: the CPU."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from .enums import OrtAllocatorType, OrtDeviceMemoryType, OrtHardwareDeviceType, OrtMemoryInfoDeviceType, OrtMemType
from .environment import version
from .errors import refusal

__all__ = [
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtHardwareDevice",
    "OrtMemoryInfo",
    "get_all_providers",
    "get_available_providers",
    "get_ep_devices",
]

CPU_PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
_OTHER_PROVIDERS = """Tensorrt CUDA MIGraphX OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML Dml Rknpu WebNN WebGpu
Xnnpack CANN Azure"""


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """Libraries check spellings against these."""
    return [*(f"{name}ExecutionProvider" for name in _OTHER_PROVIDERS.split()), CPU_PROVIDER]


def warn_of_absent(providers: Providers | None) -> None:
    """As in ONNX Runtime, no choice of providers is an error, since the CPU remains."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple | list) and provider else provider
        if name not in (CPU_PROVIDER, "AzureExecutionProvider"):  # that one computes nothing, and every build has it
            message = f"Specified provider '{name}' is not in available provider names, so recaffe runs on the CPU."
            warnings.warn(message, stacklevel=3)


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise refusal(f"memory on the device '{device_type}'", 'Use "cpu".')


class OrtDevice:
    """It also serves for the native class of this name. Every number that describes the host is 0."""

    def __init__(self, device_type: int = 0, *memory_and_ids: int) -> None:
        if device_type:
            raise refusal(f"memory on a device of type {device_type}")

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        require_host(ort_device_name)
        return cls()

    @staticmethod
    def cpu() -> int:
        return 0

    default_memory = cpu

    def device_id(self) -> int:
        return 0

    device_type = device_vendor_id = device_mem_type = device_id


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_ARENA_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> Self:
        require_host(device_type.name)
        return cls(name, allocator_type, device_id, OrtMemType.DEFAULT, device_mem_type, vendor_id)


@dataclass
class OrtArenaCfg:
    """A hint. Its fields may also come as one dict."""

    max_mem: Any = 0
    arena_extend_strategy: int = -1
    initial_chunk_size_bytes: int = -1
    max_dead_bytes_per_chunk: int = -1
    initial_growth_chunk_size_bytes: int = -1
    max_power_of_two_extend_bytes: int = -1

    def __post_init__(self) -> None:
        if isinstance(self.max_mem, dict):
            vars(self).update({"max_mem": 0} | self.max_mem)


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str = CPU_PROVIDER
    ep_vendor: str = "recaffe"
    ep_metadata: dict[str, str] = field(default_factory=lambda: {"version": version})
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType, /) -> OrtMemoryInfo:
        return OrtMemoryInfo()

    def create_sync_stream(self) -> NoReturn:
        raise refusal("OrtSyncStream")


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]
