"""Arrays that kernels are given, and that each process has of its own. An executable is pickled with their names."""

import functools
import os
from typing import Any, SupportsIndex

import numpy as np


class _UnusedSeed(np.ndarray):
    def __reduce_ex__(self, protocol: SupportsIndex) -> str:
        return "unused_seed"


class _Zeros(np.ndarray):
    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return shared_zeros, (self.size,)


unused_seed = np.zeros(1, np.uint64).view(_UnusedSeed)
"""The kernels of all unseeded random nodes take it and count it on, atomically."""


def _choose_unused_seed() -> None:
    unused_seed[:] = np.frombuffer(os.urandom(8), np.uint64)


_choose_unused_seed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_choose_unused_seed)


@functools.cache
def shared_zeros(count: int) -> np.ndarray:
    """Pages that are only read take no memory."""
    return np.zeros(count, np.float32).view(_Zeros)
