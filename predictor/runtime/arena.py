"""The memory that executables take turns in."""

import weakref
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ...ops.buffers import HOST
from ...ops.cpu.kernels.stages import DATA, ROOM
from ...ops.process.pages import aligned_bytes, spare_bytes
from ...proto.base.errors import DeviceError


class Tenant(Protocol):
    def unload(self) -> None:
        """Let go of the arena's memory."""


class Arena:
    """Large enough for every executable that has run in it. Nothing in it outlives a stage."""

    def __init__(self) -> None:
        self.by_memory: dict[str, Any] = {}
        self.tenants: weakref.WeakSet[Tenant] = weakref.WeakSet()
        self.words = np.zeros(2, np.int64)
        """The host memory's address and size, as in a register."""
        self._sizes: dict[str, int] = {}

    def reserve(self, memory: str, nbytes: int, allocate: Callable[[int], Any] = aligned_bytes) -> None:
        if nbytes <= self._sizes.get(memory, -1):
            return
        room = nbytes
        if memory == HOST:  # sizes that have grown will grow again
            room += max(spare_bytes(nbytes), nbytes // 4 if self._sizes.get(HOST) else 0)
        self.release(memory)
        try:
            self.by_memory[memory] = held = allocate(room)
        except MemoryError:
            raise DeviceError(
                f"this call needs {nbytes / 2**30:,.1f} GiB of {memory} memory, which is not available",
                "Use a smaller batch or smaller inputs.",
            ) from None
        if memory == HOST:
            self.words[DATA], self.words[ROOM] = held.ctypes.data, room
        self._sizes[memory] = room

    def release(self, memory: str) -> None:
        if memory == HOST:
            self.words[ROOM] = -1
        self._sizes.pop(memory, None)
        for tenant in list(self.tenants):
            tenant.unload()
        self.by_memory.pop(memory, None)
