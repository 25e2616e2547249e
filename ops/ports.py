"""Where the tensors of a plan lie, in numbers alone, and the memory that these numbers refer to."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .buffers import HOST, Place, aligned_bytes
from .ir.graph import Value
from .ir.types import STRING, TensorType


class Port(NamedTuple):
    type: TensorType
    home: Place | np.ndarray | int
    """Its place in an arena, a constant's elements, or the number of an array of strings."""


class Ports:
    """Gives the port of each value of one plan."""

    def __init__(self, places: Mapping[Value, Place]) -> None:
        self.places = places
        self._strings: dict[Value, int] = {}

    def __call__(self, value: Value) -> Port:
        if value.is_constant:
            return Port(value.type, value.array)
        if value.type.dtype == STRING:  # references to objects cannot lie in an arena
            return Port(value.type, self._strings.setdefault(value, len(self._strings)))
        return Port(value.type, self.places[value])


class Scratch:
    """Memory for the threads of kernels. Those who need about as much share it."""

    def __init__(self) -> None:
        self._by_bits: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    def __call__(self, nbytes: int) -> np.ndarray:
        bits = nbytes.bit_length()
        scratch = self._by_bits.get(bits)
        if scratch is None:
            scratch = self._by_bits[bits] = aligned_bytes(1 << bits)
        return scratch


class Arena:
    """The memory of one call, on the host and on devices. Executables take turns in it."""

    def __init__(self) -> None:
        self.by_memory: dict[str, Any] = {}
        self.scratch: Callable[[int], np.ndarray] = Scratch()


class ArenaView:
    """An arena as one executable sees it."""

    def __init__(self, arena: Arena) -> None:
        self.by_memory, self.scratch = dict(arena.by_memory), arena.scratch
        self._strings: dict[int, np.ndarray] = {}

    def array(self, port: Port) -> np.ndarray:
        """A constant, a view of host memory, or a copy of what lies on a device."""
        type_, home = port
        if isinstance(home, np.ndarray):
            return home
        if isinstance(home, int):
            return self._strings.setdefault(home, np.empty(type_.sizes, STRING))
        held = self.by_memory[home.buffer.memory]
        return home.view(held, type_) if home.buffer.memory == HOST else held.read(home, type_)


class PortStorage(NamedTuple):
    """The `Storage` in which those who know the plan's values find them."""

    ports: Ports
    memory: ArenaView

    def arena(self, memory: str) -> Any:
        return self.memory.by_memory[memory]

    def array(self, value: Value) -> np.ndarray:
        return self.memory.array(self.ports(value))
