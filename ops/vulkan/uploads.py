"""Weights and tables on the device. Each is uploaded once, and lives as long as a plan uses it."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..constants import ConstantCache
from ..ir.graph import Value, constants_of
from ..ir.rounding import round_up
from .driver import Allocation, Device, Range, write

SMALLEST_BLOCK = 2**16
LARGEST_BLOCK = 2**25
"""A device may allow only 4,096 allocations, so constants share blocks, each twice the size of the last."""


@dataclass(eq=False)
class Upload:
    range: Range


class Uploads:
    def __init__(self, device: Device, cache: ConstantCache | None = None) -> None:
        self._device, self._cache = device, cache or ConstantCache()
        self._block: Callable[[], Allocation | None] = lambda: None
        self._used = 0

    def get(self, sources: Sequence[Value], recipe: Hashable, make: Callable[[], np.ndarray]) -> Upload:
        """`make()` on the device, shared by all who ask for the same recipe of the same constants."""
        return self._cache.derive((self._device, recipe), constants_of(sources), lambda: Upload(self._uploaded(make())))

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
