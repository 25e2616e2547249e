"""What a node's kernel is built with: its operands' addresses, temporaries, prepared weights and task sizes."""

import math
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from ..backend import StepMemory
from ..graph import Value
from ..memory import aligned_bytes
from .encoding import Program
from .jit.library import address_of
from .jit.records import Signature
from .jit.vector import ceil_div
from .launch import Address, Launch
from .operands import Operand
from .table import LaunchTable

MIN_TASK_CYCLES = 10_000
"""Less work than this is not worth handing to another core."""
TASKS_PER_THREAD = 4
"""Enough for threads to even out their differences."""


@dataclass
class _Derived:
    data: np.ndarray
    source: np.ndarray
    """Held, because its address is the key under which `data` is found."""


PreparedCache = weakref.WeakValueDictionary[Hashable, _Derived]


class Work:
    """The launches of one step."""

    def __init__(self, memory: StepMemory, threads: int, precision: str, cache: PreparedCache) -> None:
        self._launches: list[Launch] = []
        self.threads, self.precision = threads, precision
        self._memory, self._cache = memory, cache
        self._prepared: list[_Derived] = []

    def add(self, launch: Launch) -> None:
        self._launches.append(launch)

    def finished(self) -> Program:
        return Program.of(self._launches, keep=self._prepared)

    @staticmethod
    def keep_ready(kernel: Callable[..., int], signature: Signature) -> None:
        """Compile a kernel that this step would use at other sizes, so that no later call has to."""
        address_of(kernel, signature)

    def split(self, items: int, cycles_each: float) -> tuple[int, int]:
        """(items per task, tasks)."""
        wanted = min(items * cycles_each // MIN_TASK_CYCLES, self.threads * TASKS_PER_THREAD)
        if self.threads == 1 or wanted < 2:
            return items, 1
        if wanted > self.threads:
            wanted -= wanted % self.threads
        per_task = ceil_div(items, int(wanted))
        return per_task, ceil_div(items, per_task)

    def operand(self, value: Value) -> Operand:
        """A value in C order, apart from its pitch. Strides count elements."""
        shape = value.type.sizes
        if value.data is None:
            place = self._memory.place(value)
            return Operand(Address(place.buffer, place.offset), shape, place.strides(shape))
        if value.data.flags.c_contiguous and value.data.flags.aligned:
            return Operand.dense(Address(value.data), shape)
        return Operand.dense(self.derived(value.data, "contiguous", value.data.copy), shape)

    def strided(self, value: Value) -> Operand:
        """Like `operand`, but a constant keeps whatever strides it has."""
        array = value.data
        if array is None or not array.flags.aligned:
            return self.operand(value)
        return Operand(Address(array), array.shape, tuple(stride // array.itemsize for stride in array.strides))

    def temporary(self, *shape: int) -> Operand:
        return Operand.dense(Address(self._memory.temporary(4 * math.prod(shape)).buffer), shape)

    def derived(self, source: np.ndarray, recipe: Hashable, make: Callable[[], np.ndarray]) -> Address:
        """`make()`, shared by all plans that ask for the same recipe of the same constant."""
        key = source.ctypes.data, source.shape, source.strides, source.dtype, recipe
        box = self._cache.get(key)
        if box is None:
            box = self._cache[key] = _Derived(make(), source)
        self._prepared.append(box)
        return Address(box.data)

    def prepared(self, value: Value, recipe: Hashable, size: int, fill: Callable[[Address], Launch]) -> Address:
        """`size` floats that a launch makes from `value`: now if it is constant, and otherwise on every run."""
        if value.data is not None:
            return self.derived(value.data, recipe, lambda: self.made_now(size, fill))
        target = self.temporary(size).data
        self.add(fill(target))
        return target

    def made_now(self, size: int, fill: Callable[[Address], Launch]) -> np.ndarray:
        target = aligned_bytes(4 * size)
        LaunchTable([Program.of([fill(Address(target))])], [-1], self.threads).run()
        return target
