"""Single copies between the host and a device, outside any plan's recording."""

import numpy as np

from .allocations import Allocation, Range
from .commands import RECEIPT_BYTES, Commands
from .device import Device


def write(device: Device, target: Range, array: np.ndarray) -> None:
    if target.allocation.mapped is not None:
        target.view(array.dtype)[:] = array.ravel()
        return
    staged, receipt = _staging(device, target.nbytes)
    staged.view(array.dtype)[:] = array.ravel()
    _copy(device, staged, target, receipt)


def read(device: Device, source: Range, dtype: np.dtype) -> np.ndarray:
    staged, receipt = _staging(device, source.nbytes)
    _copy(device, source, staged, receipt)
    return staged.view(dtype).copy()


def _staging(device: Device, nbytes: int) -> tuple[Range, Range]:
    """Host memory for the data, and for the receipt."""
    start = device.adapter.limits.alignment
    memory = Allocation(device, start + nbytes, "staging")
    return Range(memory, start, nbytes), Range(memory, 0, RECEIPT_BYTES)


def _copy(device: Device, source: Range, target: Range, receipt: Range) -> None:
    commands = Commands(device, receipt)
    commands.copy(source, target)
    commands.finish()
    commands.run()
