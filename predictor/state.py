"""What a session keeps from one call to the next."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..ops.constants import Constant
from .specializing import Weights

_HEADROOM = 1.5
"""A buffer that had to grow will grow again, as a key-value cache does."""


class _Buffers(NamedTuple):
    array: np.ndarray
    spare: np.ndarray | None
    """The array from the call before, whose buffer takes the next value."""
    initial: Constant | None
    """The workspace's blob that it began as. A memory may have none."""


class State:
    """Each blob takes turns in two buffers. A call reads one and fills the other, and only success swaps them."""

    def __init__(self, names: Sequence[str], slots: Mapping[str, _Buffers] | None = None) -> None:
        self._names, self._slots = names, slots or {}
        self._drafts: dict[str, np.ndarray] = {}

    def arrays(self, weights: Weights) -> dict[str, np.ndarray]:
        """The blobs that have a value. One that was assigned in the workspace starts again from there."""
        arrays, slots = {}, self._slots
        for name in self._names:
            slot, initial = slots.get(name), weights.get(name)
            if slot and slot.initial is initial:
                arrays[name] = slot.array
            elif initial:
                arrays[name] = initial.array
        return arrays

    def collect(self, results: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Copies of a call's outputs. The results after those are the new state, which waits for `commit`."""
        count, slots = len(results) - len(self._names), self._slots
        for position, name in enumerate(self._names, count):
            slot = slots.get(name)
            self._drafts[name] = _stored(results[position], slot.spare if slot else None)
        return [y.copy() for y in results[:count]]

    def commit(self, names: Collection[str], weights: Weights) -> None:
        slots = dict(self._slots)
        for name in names:
            old = slots.get(name)
            slots[name] = _Buffers(self._drafts[name], old.array if old else None, weights.get(name))
        self._slots = slots  # all at once, whenever Ctrl-C strikes

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy has buffers of its own. It is made without waiting for a call, which may be a paused one."""
        while True:
            slots = self._slots
            copied = {name: _Buffers(slot.array.copy(), None, slot.initial) for name, slot in slots.items()}
            if slots is self._slots:  # an array is overwritten only after the call that replaced it
                return State, (self._names, copied)


def _stored(result: np.ndarray, spare: np.ndarray | None) -> np.ndarray:
    """A copy of `result`, in the buffer of `spare` if that suits."""
    if type(result) is not np.ndarray or type(spare) is not np.ndarray or spare.dtype != result.dtype:
        return result.copy()
    if spare.shape != result.shape:
        buffer = (spare if spare.base is None else spare.base).reshape(-1)
        if not result.size <= buffer.size <= 4 * result.size:
            buffer = np.empty(int(result.size * _HEADROOM), result.dtype)
        spare = buffer[: result.size].reshape(result.shape)
    spare[...] = result
    return spare
