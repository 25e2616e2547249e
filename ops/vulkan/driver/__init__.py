"""Python objects over the Vulkan API. No cffi type leaves this package, and importing it loads no driver."""

from .adapters import Adapter, Instance, Limits
from .allocations import Allocation, Range
from .commands import RECEIPT_BYTES, Commands
from .device import BINDINGS, PUSH_BYTES, CompiledShader, Device
from .shared import shared_device, shared_instance
from .transfers import read, write

__all__ = [
    "BINDINGS",
    "PUSH_BYTES",
    "RECEIPT_BYTES",
    "Adapter",
    "Allocation",
    "Commands",
    "CompiledShader",
    "Device",
    "Instance",
    "Limits",
    "Range",
    "read",
    "shared_device",
    "shared_instance",
    "write",
]
