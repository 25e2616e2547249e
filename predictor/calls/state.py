"""What a session keeps from one call to the next."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...ops.constants import Constant
from ..specializing import Weights


class _Held(NamedTuple):
    array: np.ndarray
    initial: Constant | None
    """The workspace's blob that it began as. A memory may have none."""


class State:
    """Each blob is the result of an earlier call. A large one was handed over, and the next call reads it in place."""

    def __init__(self, names: Sequence[str], held: Mapping[str, _Held] | None = None) -> None:
        self._names, self._held = names, held or {}

    @property
    def nbytes(self) -> int:
        return sum(held.array.nbytes for held in self._held.values())

    def arrays(self, weights: Weights) -> dict[str, np.ndarray]:
        """The blobs that have a value. One that was assigned in the workspace starts again from there."""
        arrays, all_held = {}, self._held
        for name in self._names:
            held, initial = all_held.get(name), weights.get(name)
            if held and held.initial is initial:
                arrays[name] = held.array
            elif initial:
                arrays[name] = initial.array
        return arrays

    def commit(self, results: list[np.ndarray], updated: Collection[str], weights: Weights) -> list[np.ndarray]:
        """Keep the new state, which follows the outputs among a call's results, and return those."""
        count = len(results) - len(self._names)
        pairs = zip(self._names, results[count:], strict=True)
        # One assignment, whenever Ctrl-C strikes. No array is ever written, so copies of a State may share them.
        self._held = {**self._held, **{name: _Held(y, weights.get(name)) for name, y in pairs if name in updated}}
        return results[:count]
