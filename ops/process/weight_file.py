"""Keep arrays out of memory without losing them.

Kernels run on packed copies, but another input size or a read of the workspace still needs the originals. These go to
a file that has no name, and come back page by page when something touches them. The model's own files are never
mapped, since they may be overwritten.
"""

import contextlib
import errno
import mmap
import os
import shutil
import weakref
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...proto.base.cache import cache_root, make_private
from ...proto.base.drafts import nameless_file
from ...proto.base.errors import DeviceError
from .locks import Lock

Keep = Callable[[np.ndarray], np.ndarray]
"""Puts a weight that has just been read where it is to stay: `in_memory`, `on_disk` or `on_disk_if_possible`."""

MIN_BYTES = 2**16
MAX_VOLUME_BYTES = 2**28
"""Each volume is twice the size of the last, up to this, so that few files are open and little room lies idle."""
SPARE_BYTES = 2**30
"""What stays free on the disk."""


class Volume(mmap.mmap):
    """A mapped file that recaffe wrote, so that its pages can be given back and had again."""


class _Scratch(Volume):
    """A file that is written once, from start to end, and goes with the last array in it."""

    descriptor: int
    used: int
    writer: int
    """The process that may write, since a forked child shares the file."""

    @classmethod
    def create(cls, nbytes: int) -> "_Scratch":
        folder = cache_root()  # the usual temporary folder may itself be memory
        if folder is None:
            raise OSError(errno.ENOENT, "there is no home folder")
        make_private(folder)
        if shutil.disk_usage(folder).free < nbytes + SPARE_BYTES:
            raise OSError(errno.ENOSPC, "the disk is nearly full", str(folder))
        with contextlib.ExitStack() as closing:
            file = closing.enter_context(nameless_file(folder))
            file.truncate(nbytes)
            volume = cls(file.fileno(), nbytes, access=mmap.ACCESS_READ)
            volume.descriptor, volume.used, volume.writer = file.fileno(), 0, os.getpid()
            weakref.finalize(volume, closing.pop_all().close)
        return volume

    def has_room(self, nbytes: int) -> bool:
        return self.writer == os.getpid() and self.used + nbytes <= len(self)

    def append(self, array: np.ndarray) -> np.ndarray:
        start, self.used = self.used, self.used + array.nbytes + -array.nbytes % mmap.PAGESIZE
        left = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        os.lseek(self.descriptor, start, os.SEEK_SET)
        while left:  # unbuffered, or a forked child would write the rest once more
            left = left[os.write(self.descriptor, left) :]
        os.close(os.dup(self.descriptor))  # a network file system reports a full quota only on closing
        return np.ndarray(array.shape, array.dtype, self, start)


_writing = Lock()
_latest: list[Callable[[], _Scratch | None]] = [lambda: None]


def in_memory(array: np.ndarray) -> np.ndarray:
    return array


def on_disk(array: np.ndarray) -> np.ndarray:
    """A read-only equal of `array` that takes no memory, unless it is small or holds more than numbers."""
    if array.nbytes < MIN_BYTES or type(array) is not np.ndarray or array.dtype.hasobject or is_on_disk(array):
        return array
    try:
        with _writing:
            volume = _latest[0]()
            if volume is None or not volume.has_room(array.nbytes):
                volume = _Scratch.create(max(array.nbytes, min(2 * len(volume or b""), MAX_VOLUME_BYTES)))
                _latest[0] = weakref.ref(volume)
            return volume.append(array)
    except OSError as error:
        raise DeviceError(
            f"release_weights needs room in the cache folder: {error}", "Set RECAFFE_CACHE_DIR."
        ) from None


def on_disk_if_possible(array: np.ndarray) -> np.ndarray:
    try:
        return on_disk(array)
    except DeviceError:
        return array


def is_on_disk(array: np.ndarray) -> bool:
    return _volume_of(array) is not None


def release_pages(array: np.ndarray) -> None:
    """Give back the memory that reading an array on disk has taken. Windows does that by itself when it runs short."""
    volume = _volume_of(array)
    if volume is not None and array.size and hasattr(mmap, "MADV_DONTNEED"):
        first = np.frombuffer(volume, np.uint8, 1).ctypes.data
        start, stop = (address - first for address in byte_bounds(array))
        start -= start % mmap.PAGESIZE
        with contextlib.suppress(OSError):  # the process may have locked its memory
            volume.madvise(mmap.MADV_DONTNEED, start, stop - start)


def _volume_of(array: np.ndarray) -> Volume | None:
    base = array.base
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, Volume) else None
