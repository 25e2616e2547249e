"""A launch is one kernel, its parameters, and the number of tasks to run it for."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..buffers import Buffer
from ..ir.tracing import is_traced
from .jit.values import Pointer


class Address(Pointer):
    """A position in a buffer, in an array, or in records that lie among the parameters. A run makes it a number."""

    __slots__ = ("base", "offset", "unit")

    def __init__(self, base: Buffer | np.ndarray | list[Any], offset: int = 0, unit: int = 4) -> None:
        self.base, self.offset = base, offset
        self.unit = unit
        """The bytes that adding one moves it by."""

    def __add__(self, units: int) -> "Address":
        return Address(self.base, self.offset + self.unit * units, self.unit)


def floats(values: ArrayLike) -> Address:
    return Address(np.ascontiguousarray(values, np.float32))


class _Long(NamedTuple):
    value: int


def longs(values: Sequence[int] | np.ndarray) -> Any:
    """For a `Longs` field, or a `Sequence` of records that hold only integers. Those of a list may be traced."""
    if not isinstance(values, np.ndarray) and any(map(is_traced, values)):
        return Address(list(map(_Long, values)))
    return Address(np.ascontiguousarray(values, np.int64))


NOWHERE = floats([0])
"""For a pointer that the kernel will not follow."""


class Launch(NamedTuple):
    kernel: Callable[..., int]
    params: Any
    tasks: int
    scratch: int = 0
    """Floats that each task needs."""
    follows: bool = True
    """Whether it must wait for the step's previous launch."""
