"""Where the tensors of a plan lie, in words alone, and the memory that these words refer to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .buffers import ARENA, HOST, Place
from .ir.graph import Value
from .ir.size_program import Number, Word
from .ir.strided import element_strides
from .ir.tracing import word
from .ir.types import STRING, Quantization, TensorType


class Spot(NamedTuple):
    """A `Place` in host memory."""

    home: int
    start: Word = 0
    pitch: Word | None = None


@dataclass(eq=False, slots=True)
class Port:
    dtype: np.dtype
    shape: tuple[Word, ...]
    where: Spot | Place | np.ndarray | list[Word] | int
    """In host memory, on a device, a constant, elements that follow from sizes, or the number of some strings."""
    quantization: Quantization | None = None

    @classmethod
    def of(cls, type_: TensorType, where: Spot | Place | np.ndarray | list[Word] | int) -> "Port":
        return cls(type_.dtype, tuple(map(word, type_.sizes)), where, type_.quantization)


class Ports:
    """Gives the port of each value of one plan."""

    def __init__(self, places: Mapping[Value, Place], strings: dict[Value, int] | None = None) -> None:
        self.places, self.strings = places, strings or {}

    def __call__(self, value: Value) -> Port:
        type_ = value.type
        if value.has_traced_elements:
            return Port.of(type_, [n if isinstance(n, float) else word(n) for n in type_.elements or ()])  # type: ignore
        if value.is_constant:
            return Port.of(type_, value.array)
        if type_.dtype == STRING:  # references to objects cannot lie in an arena
            return Port.of(type_, self.strings.setdefault(value, len(self.strings)))
        place = self.places[value]
        if place.buffer.memory != HOST:
            return Port.of(type_, place)
        return Port.of(
            type_, Spot(place.buffer.home, word(place.start), None if place.pitch is None else word(place.pitch))
        )


class Patches(NamedTuple):
    """Words of a loaded block that depend on a run: each is a home's address, plus a number, plus an addend."""

    block: np.ndarray
    positions: np.ndarray
    homes: np.ndarray
    numbers: np.ndarray
    addends: np.ndarray


class ArenaView:
    """The memory of a run, as one executable sees it."""

    def __init__(self, by_memory: Mapping[str, Any], numbers: np.ndarray) -> None:
        self.by_memory, self.numbers = by_memory, numbers
        self.homes: Sequence[Any] = ()
        """An array for each while a run lasts: of bytes, or of strings."""
        self.patches: list[Patches] = []
        self._views: dict[Port, np.ndarray] = {}
        self._strings: dict[int, np.ndarray] = {}

    def forget(self) -> None:
        """After the numbers have changed, or the arena has moved."""
        self._views.clear()
        self._strings.clear()

    def value(self, word: Any) -> Any:
        return self.numbers.item(word.at) if type(word) is Number else word

    def shape(self, port: Port) -> tuple[int, ...]:
        return tuple(map(self.value, port.shape))

    def array(self, port: Port) -> np.ndarray:
        """A constant, a view of host memory, or a copy of what lies on a device."""
        where = port.where
        if isinstance(where, np.ndarray):
            return where
        if port in self._views:
            return self._views[port]
        shape = self.shape(port)
        if isinstance(where, int):
            return self._strings.setdefault(where, np.empty(shape, STRING))
        if isinstance(where, list):
            return np.array(list(map(self.value, where)), port.dtype).reshape(shape)
        if isinstance(where, Place):
            return self.by_memory[where.buffer.memory].read(where, TensorType(port.dtype, shape))
        if port.dtype == STRING:
            return self.homes[where.home]
        strides = [stride * port.dtype.itemsize for stride in element_strides(shape, self.value(where.pitch))]
        start = 0 if 0 in shape else self.value(where.start)  # a part of an empty tensor may begin past its end
        view = np.ndarray(shape, port.dtype, self.homes[where.home], start, strides)
        if where.home == ARENA and len(self._views) < _VIEWS_KEPT:
            self._views[port] = view
        return view


_VIEWS_KEPT = 2**14
"""An observer makes new ports in every call."""


class PortStorage(NamedTuple):
    """The `Storage` in which those who know the plan's values find them."""

    ports: Ports
    memory: ArenaView

    def arena(self, memory: str) -> Any:
        return self.memory.by_memory[memory]

    def array(self, value: Value) -> np.ndarray:
        return self.memory.array(self.ports(value))
