"""Where tensors lie. The planner decides it, and back ends read it."""

import contextlib
import mmap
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
CACHE_LINE = 64
HUGE_PAGE = 2**21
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


def aligned_bytes(nbytes: int) -> np.ndarray:
    """Zeroed host memory that begins on a cache line."""
    if nbytes >= HUGE_PAGE // 2 and hasattr(mmap, "MADV_HUGEPAGE"):
        return _in_huge_pages(nbytes)
    room = np.zeros(nbytes + CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % CACHE_LINE :][:nbytes]


def spare_bytes(nbytes: int) -> int:
    """Room for a large buffer to grow where it is.

    Untouched pages cost nothing, while touching fresh ones can take a virtual machine milliseconds for each megabyte.
    """
    return min(3 * nbytes, 2**28) if nbytes >= 2 * HUGE_PAGE else 0


class Allocator:
    """Places what kernels use besides an arena. A subclass may put guard pages around it."""

    def allocate(self, nbytes: int) -> np.ndarray:
        """For a kernel to write."""
        return aligned_bytes(nbytes)

    def hold(self, array: np.ndarray) -> np.ndarray:
        """For kernels to read: a constant, or an equal one with the same strides."""
        return array


def in_small_pages(nbytes: int) -> np.ndarray:
    """For memory that is streamed through, and of which only a part may ever be touched."""
    return np.frombuffer(_mapped(nbytes), np.uint8)


def _in_huge_pages(nbytes: int) -> np.ndarray:
    """Scattered small pages collide in the caches, and the heap of a long-lived process holds little else."""
    mapping = _mapped(nbytes + -nbytes % HUGE_PAGE + HUGE_PAGE)
    with contextlib.suppress(OSError):  # the system may have none
        mapping.madvise(mmap.MADV_HUGEPAGE)
    room = np.frombuffer(mapping, np.uint8)
    return room[-room.ctypes.data % HUGE_PAGE :][:nbytes]


def _mapped(nbytes: int) -> mmap.mmap:
    """Private, so that a forked child gets its own."""
    try:
        return mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        raise MemoryError(f"cannot allocate {nbytes:,} bytes") from None
