"""The device memory of one call."""

import weakref
from typing import Any

import numpy as np

from ..buffers import Place
from ..ir.types import TensorType
from .driver import Allocation, Device, Range, read


class DeviceArena:
    def __init__(self, device: Device, nbytes: int) -> None:
        self.device = device
        self.allocation = Allocation(device, max(nbytes, 1), "device")
        self.recordings: weakref.WeakKeyDictionary[object, dict[bytes, Any]] = weakref.WeakKeyDictionary()
        """By who runs them and by sizes, the least recently used first. They bind this memory, and go with it."""
        self._staging: Allocation | None = None

    def staging(self, nbytes: int) -> Allocation:
        """Host memory for copies to and from this arena. Its recordings take turns, so they can share it."""
        if self._staging is None or self._staging.nbytes < nbytes:
            headroom = nbytes // 2 if self._staging else 0  # earlier recordings keep the old memory
            self._staging = Allocation(self.device, nbytes + headroom, "staging")
        return self._staging

    def range(self, place: Place, type_: TensorType) -> Range:
        return Range(self.allocation, place.start, place.extent(type_))

    def read(self, place: Place, type_: TensorType) -> np.ndarray:
        """A copy of a value, in its own dtype."""
        if type_.size == 0:
            return np.empty(type_.sizes, type_.dtype)
        stored = read(self.device, self.range(place, type_), place.buffer.dtype)
        strides = [stride * stored.itemsize for stride in place.strides(type_.sizes)]
        return np.lib.stride_tricks.as_strided(stored, type_.sizes, strides).astype(type_.dtype)
