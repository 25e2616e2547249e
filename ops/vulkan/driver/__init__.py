"""Python objects over the Vulkan API. No cffi type leaves this package, and importing it loads no driver."""

from .adapters import Adapter, Instance, Limits
from .commands import RECEIPT_BYTES, Commands
from .device import BINDINGS, PUSH_BYTES, Device, Pipeline
from .memory import Allocation, Range
from .shared import shared_device, shared_instance
from .transfers import read, write

__all__ = [
    "BINDINGS",
    "PUSH_BYTES",
    "RECEIPT_BYTES",
    "Adapter",
    "Allocation",
    "Commands",
    "Device",
    "Instance",
    "Limits",
    "Pipeline",
    "Range",
    "read",
    "shared_device",
    "shared_instance",
    "write",
]
