"""The seed that the kernels of all unseeded random nodes take and count on, atomically."""

import os
from typing import SupportsIndex

import numpy as np


class _OfThisProcess(np.ndarray):
    def __reduce_ex__(self, protocol: SupportsIndex) -> str:
        """An executable that runs in another process takes the seed of that one."""
        return "unused_seed"


unused_seed = np.zeros(1, np.uint64).view(_OfThisProcess)


def _choose_unused_seed() -> None:
    unused_seed[:] = np.frombuffer(os.urandom(8), np.uint64)


_choose_unused_seed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_choose_unused_seed)
