"""Weights and tables on the device. Each is uploaded once, and lives as long as a plan uses it."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from .driver import Allocation, Device, Range, write
from .tensors import round_up

SMALLEST_BLOCK = 2**16
LARGEST_BLOCK = 2**25
"""A device may allow only 4,096 allocations, so constants share blocks, each twice the size of the last."""


@dataclass(eq=False)
class Constant:
    range: Range
    sources: Sequence[np.ndarray]
    """Held, because their addresses are in the key under which this is found."""


class Constants:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._known: weakref.WeakValueDictionary[Hashable, Constant] = weakref.WeakValueDictionary()
        self._block: Callable[[], Allocation | None] = lambda: None
        self._used = 0

    def get(self, sources: Sequence[np.ndarray], recipe: Hashable, make: Callable[[], np.ndarray]) -> Constant:
        """`make()` on the device, shared by all who ask for the same recipe of the same arrays."""
        key = recipe, *[(x.ctypes.data, x.shape, x.strides, x.dtype) for x in sources]
        constant = self._known.get(key)
        if constant is None:
            constant = self._known[key] = Constant(self._uploaded(make()), sources)
        return constant

    def _uploaded(self, array: np.ndarray) -> Range:
        write(self._device, target := self._reserve(array.nbytes), array)
        return target

    def _reserve(self, nbytes: int) -> Range:
        block = self._block()
        if block is None or self._used + nbytes > block.nbytes:
            size = min(2 * block.nbytes, LARGEST_BLOCK) if block else SMALLEST_BLOCK
            if nbytes > LARGEST_BLOCK // 8:
                return Range(Allocation(self._device, nbytes, "weights"), 0, nbytes)
            block = Allocation(self._device, max(size, nbytes), "weights")
            self._block, self._used = weakref.ref(block), 0
        start, self._used = self._used, round_up(self._used + nbytes, self._device.adapter.limits.alignment)
        return Range(block, start, nbytes)
