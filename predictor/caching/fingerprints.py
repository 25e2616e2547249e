"""Know files by their content, and read them for that only when they may have changed."""

import os
import stat
import sys
import time
from pathlib import Path
from typing import NamedTuple

import xxhash

from ...proto.base.sightings import WHOLE, Sighting

ABSENT = "absent"
SETTLED_NANOSECONDS = 10**8
"""Well over a tick of the clock that dates files. A second change within one tick would leave no trace."""
_COARSEST_TICK = 10**7
_CHUNK_BYTES = 2**18

Stamp = tuple[int, ...]


class Fingerprint(NamedTuple):
    digest: str
    stamp: Stamp | None = None
    """What the file system says of the file, if that is sure to change along with it."""


def fingerprint(sighting: Sighting, known: Fingerprint | None = None, is_ours: bool = False) -> Fingerprint:
    """Raises OSError for what cannot be read, or only once, such as a pipe.

    is_ours: it lies in the cache, where nobody puts a time of modification back.
    """
    path = Path(sighting.path)
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return Fingerprint(ABSENT)
    if stat.S_ISDIR(status.st_mode):
        names = sorted((each.name, each.is_file()) for each in os.scandir(path) if not each.name.startswith("."))
        return Fingerprint(xxhash.xxh3_128_hexdigest(ascii(names).encode()))
    if not stat.S_ISREG(status.st_mode) or not status.st_nlink:  # one without a name is as private as bytes are
        raise OSError(f"{path} is no ordinary file")
    stamp = stamp_of(status) if is_ours or _is_telling(status) else None
    if known and stamp and known.stamp == stamp:
        return known
    return Fingerprint(_digest(path, status.st_size if sighting.nbytes == WHOLE else sighting.nbytes), stamp)


def stamp_of(status: os.stat_result) -> Stamp:
    """It lasts until the system starts again, since a crash may lose what was written."""
    started = int(time.time() - time.monotonic()) // 16
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, started


def _is_telling(status: os.stat_result) -> bool:
    """No program can put the time of the last change back. But Windows and the likes of FAT do not give it."""
    has_change_time = sys.platform != "win32" and status.st_ctime_ns % _COARSEST_TICK != 0
    return has_change_time and time.time_ns() - status.st_ctime_ns > SETTLED_NANOSECONDS


def _digest(path: Path, nbytes: int) -> str:
    digest, chunk = xxhash.xxh3_128(), memoryview(bytearray(min(nbytes, _CHUNK_BYTES)))
    with path.open("rb", buffering=0) as file:
        start = file.tell()
        while count := file.readinto(chunk[:nbytes]):
            digest.update(chunk[:count])
            nbytes -= count
        file.seek(start)  # on macOS, all who open /dev/stdin share one position
    return digest.hexdigest()
