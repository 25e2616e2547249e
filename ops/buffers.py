"""Where tensors lie. The planner decides it, and back ends read it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .ir.sizes import are_same
from .ir.strided import element_strides
from .ir.types import TensorType

HOST = "host"
ARENA = 1
"""The *home* of most buffers. Homes are what a run gives addresses to: 0 is none, and from 2 on come a plan's inputs
and then its results, each of which lies in memory of its own."""
_BYTE = np.dtype(np.uint8)


@dataclass(eq=False, slots=True)
class Buffer:
    """A stretch of memory that is in use from step `first` to step `last`. Its size and start may be traced."""

    nbytes: int
    memory: str
    first: int
    last: int
    dtype: np.dtype = _BYTE
    """What its elements are stored as. On a device, that may differ from its values' dtype."""
    start: int = -1
    """Its offset in the arena. This is settled after kernels are built and before they are linked."""
    home: int = ARENA
    slot: int = -1
    """Buffers of one memory and home overlap only if they have the same."""


class Place(NamedTuple):
    """A tensor's position, `offset` bytes into a buffer, in C order.

    With a `pitch`, the rows along its last axis begin that many elements apart. That is how a tensor
    lies inside its concatenation with others.
    """

    buffer: Buffer
    offset: int = 0
    pitch: int | None = None

    @property
    def start(self) -> int:
        return self.buffer.start + self.offset

    def is_same(self, other: "Place | None") -> bool:
        """In every call. Unlike `==`, it leaves no guard."""
        if other is None or self.buffer is not other.buffer or (self.pitch is None) != (other.pitch is None):
            return False
        return are_same((self.offset, self.pitch or 0), (other.offset, other.pitch or 0))

    def strides(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return element_strides(shape, self.pitch)

    def extent(self, type_: TensorType) -> int:
        """Bytes from the first element to the end of the last."""
        if self.pitch is None or type_.size == 0:
            return type_.size * self.buffer.dtype.itemsize
        width = type_.sizes[-1]
        return ((type_.size // width - 1) * self.pitch + width) * self.buffer.dtype.itemsize
