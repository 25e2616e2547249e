"""Keep the cache within its size, list it and clear it."""

import contextlib
import errno
import os
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from ...ops.process.weight_file import SPARE_BYTES
from ...proto.base.limits import Limit
from .entry import SOURCES, SUFFIX

MOST_BYTES = 20 * 2**30
SHARE_OF_DISK = 10
SWEEP_SECONDS = 60
_SWEPT = ".swept"
_OURS = re.compile(rf"models/[0-9a-f]{{32}}{re.escape(SUFFIX)}|kernels/[0-9a-f]{{16}}")
"""The cache folder may be one that the user keeps other things in."""


class Holding(NamedTuple):
    """A model's entry, or the kernels for one kind of CPU."""

    folder: Path
    nbytes: int
    last_use: float
    sources: tuple[str, ...]
    """A model's paths."""

    def remove(self) -> None:
        """Processes that use it go on unharmed. On Windows, their files stay until they have ended."""
        shutil.rmtree(self.folder, ignore_errors=True)


def holdings(root: Path) -> list[Holding]:
    """The least recently used first."""
    found = []
    for folder in [*root.glob("models/*"), *root.glob("kernels/*")]:
        with contextlib.suppress(OSError):  # another process may be removing it
            if _OURS.fullmatch(folder.relative_to(root).as_posix()):
                nbytes = sum(file.stat().st_size for file in os.scandir(folder))
                listed = (folder / SOURCES).read_bytes().split(b"\n") if (folder / SOURCES).exists() else []
                found.append(Holding(folder, nbytes, folder.stat().st_mtime, tuple(map(os.fsdecode, listed))))
    return sorted(found, key=lambda holding: holding.last_use)


def size_limit(root: Path) -> int:
    default = min(shutil.disk_usage(root).total // SHARE_OF_DISK, MOST_BYTES)
    return Limit("RECAFFE_MAX_CACHE_BYTES", default, "bytes").value


def make_room(nbytes: int, entry: Path) -> None:
    """For so many more bytes in a model's entry, or raise OSError. Models whose files are gone go too."""
    root, marker = entry.parents[1], entry.with_name(_SWEPT)
    limit, disk = size_limit(root), shutil.disk_usage(root)
    free = disk.free - min(SPARE_BYTES, disk.total // SHARE_OF_DISK)
    # Looking at every entry would take a small model longer than loading it.
    is_recent = marker.exists() and abs(time.time() - marker.stat().st_mtime) < SWEEP_SECONDS
    if is_recent and nbytes < min(limit // 1000, free):
        return
    marker.touch(0o600)
    held = holdings(root)
    others = [holding for holding in held if holding.folder != entry]
    excess = nbytes - min(limit - sum(holding.nbytes for holding in held), free)
    if excess > sum(holding.nbytes for holding in others):
        raise OSError(errno.ENOSPC, "the cache has no room for it")
    for holding in sorted(others, key=_has_sources):
        if excess > 0 or not _has_sources(holding):
            holding.remove()
            excess -= holding.nbytes


def _has_sources(holding: Holding) -> bool:
    return all(map(os.path.exists, holding.sources))
