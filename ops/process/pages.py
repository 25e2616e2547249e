"""Host memory, by cache lines and by small or huge pages."""

import contextlib
import mmap

import numpy as np

CACHE_LINE = 64
HUGE_PAGE = 2**21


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
