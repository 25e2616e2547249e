"""What a node's kernel is built with: its operands' addresses, temporaries, prepared weights and task sizes."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import numpy as np

from ..backend import StepMemory
from ..constants import ConstantCache
from ..ir.graph import Value
from ..ir.rounding import ceil_div
from ..ir.tracing import least, most, surely
from ..ir.types import INT64
from ..process.pages import Allocator
from .jit.library import KernelName
from .jit.records import Signature
from .launch import Address, Launch, longs
from .launch_table import NativeSegment, StepLaunches
from .operands import WordView

MIN_TASK_CYCLES = 10_000
"""Less work than this is not worth handing to another core."""
TASKS_PER_THREAD = 4
"""Enough for threads to even out their differences."""


class Work:
    """The launches of one step."""

    def __init__(
        self, memory: StepMemory, threads: int, precision: str, constants: ConstantCache, allocator: Allocator
    ) -> None:
        self.launches: list[Launch] = []
        self.spare_kernels: list[KernelName] = []
        """Those that it would use at other sizes."""
        self._runs = 1
        self.threads, self.precision = threads, precision
        self._memory, self._constants, self._allocator = memory, constants, allocator

    def add(self, launch: Launch) -> None:
        self.launches.append(launch._replace(tasks=launch.tasks * self._runs, scratch=launch.scratch * self._runs))

    @contextmanager
    def only_if(self, condition: bool) -> Iterator[None]:
        """What is added within the block has tasks and temporaries only at sizes for which `condition` holds.

        That chooses between kernels without a guard, and so without another plan.
        """
        self._runs, first = condition, len(self.launches)
        yield
        self._runs = 1
        if surely(condition == 0):  # compiled all the same, so that a new size compiles nothing
            for launch in self.launches[first:]:
                self.keep_ready(*KernelName.of(launch.kernel, launch.params))
            del self.launches[first:]

    def keep_ready(self, kernel: Callable[..., int], signature: Signature) -> None:
        """Have a kernel compiled along with this step's own, so that no later call has to."""
        self.spare_kernels.append(KernelName(kernel, signature))

    def split(self, items: int, cycles_each: int) -> tuple[int, int]:
        """(items per task, tasks)."""
        if self.threads == 1:
            return items, 1
        wanted = least(items * cycles_each // MIN_TASK_CYCLES, self.threads * TASKS_PER_THREAD)
        per_task = ceil_div(items, most(wanted // self.threads * self.threads, least(wanted, self.threads), 1))
        per_task = most(per_task, 1)
        return per_task, ceil_div(items, per_task)

    def operand(self, value: Value) -> WordView:
        """A value in C order, apart from its pitch. Strides count elements."""
        shape = value.type.sizes
        if not value.is_constant:
            place = self._memory.place(value)
            return WordView(Address(place.buffer, place.offset), shape, place.strides(shape))
        if value.has_traced_elements and value.type.dtype == INT64:
            return WordView.dense(longs(value.type.elements or ()), shape)
        array = value.array
        if array.flags.c_contiguous and array.flags.aligned:
            return WordView.dense(Address(self._allocator.hold(array)), shape)
        return WordView.dense(self.derived(value, "contiguous", array.copy), shape)

    def strided(self, value: Value) -> WordView:
        """Like `operand`, but a constant keeps whatever strides it has."""
        array = None if value.has_traced_elements else value.data
        if array is None or not array.flags.aligned:
            return self.operand(value)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return WordView(Address(self._allocator.hold(array)), array.shape, strides)

    def temporary(self, *shape: int) -> WordView:
        return WordView.dense(Address(self._memory.temporary(4 * math.prod(shape) * self._runs).buffer), shape)

    def derived(self, source: Value, recipe: Hashable, make: Callable[[], np.ndarray]) -> Address:
        return Address(self.derived_array(source, recipe, make))

    def derived_array(self, source: Value, recipe: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
        """`make()`, shared by all plans that ask for the same recipe of the same constant."""
        assert source.constant is not None
        packed = source.constant.packed
        if recipe not in packed:
            packed[recipe] = self._constants.derive(recipe, [source.constant], lambda: self._allocator.hold(make()))
        return packed[recipe]

    def prepared(self, value: Value, recipe: Hashable, size: int, fill: Callable[[Address], Launch]) -> Address:
        """`size` floats that a launch makes from `value`: now if it is constant, and otherwise on every run."""
        if value.is_constant:
            return self.derived(value, recipe, lambda: self.made_now(size, fill))
        target = self.temporary(size).data
        self.add(fill(target))
        return target

    def made_now(self, size: int, fill: Callable[[Address], Launch]) -> np.ndarray:
        target = self._allocator.allocate(4 * size)
        launch = fill(Address(target))
        scratch = Address(np.empty(launch.scratch * self.threads, np.float32))
        NativeSegment([StepLaunches([launch])], self.threads, 0, scratch, launch.scratch).load()()
        return target
