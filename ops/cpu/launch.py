"""A launch is one kernel, its parameters, and the number of tasks to run it for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..buffers import Buffer
from .jit.records import Signature
from .jit.values import Pointer


class Address(Pointer):
    """A position in a buffer of the arena or in an array, which becomes a number when an executable is loaded."""

    __slots__ = ("base", "offset")

    def __init__(self, base: Buffer | np.ndarray, offset: int = 0) -> None:
        self.base, self.offset = base, offset

    def __add__(self, words: int) -> "Address":
        """In 32-bit words."""
        return Address(self.base, self.offset + 4 * words)


def floats(values: ArrayLike) -> Address:
    return Address(np.ascontiguousarray(values, np.float32))


def longs(values: ArrayLike) -> Any:
    """For a `Longs` field, or a `Sequence` of records that hold only integers."""
    return Address(np.ascontiguousarray(values, np.int64))


NOWHERE = floats([0])
"""For a pointer that the kernel will not follow."""


class Symbol(NamedTuple):
    """Names one compiled variant of a kernel, in any process."""

    kernel: Callable[..., int]
    signature: Signature

    @classmethod
    def of(cls, kernel: Callable[..., int], params: Any) -> "Symbol":
        return cls(kernel, Signature.of(params))


class Launch(NamedTuple):
    kernel: Callable[..., int]
    params: Any
    tasks: int
    scratch: int = 0
    """Floats that each task needs."""
    follows: bool = True
    """Whether it must wait for the step's previous launch."""
