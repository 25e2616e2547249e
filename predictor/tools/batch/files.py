"""The files of a data set, and whether they still hold what they held when the job began."""

import functools
import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ....proto.base.errors import InputError
from .names import SKIPPED, SUCCESS, UNFINISHED

# What file managers, Spark, Dask and we put beside the data. Not all of "_*": cameras name photographs "_DSC0001".
_NO_DATA = ("Thumbs.db", "desktop.ini", "_metadata", "_common_metadata", "_temporary", SUCCESS, SKIPPED)
_READERS, _FILES_AT_ONCE = 8, 1024


class File(NamedTuple):
    path: Path
    name: str
    """From the data set's folder."""
    stamp: tuple[int, int] = (0, 0)
    digest: str = ""
    fault: str = ""
    """Why it cannot be read, in which case it has no digest."""

    def require_unchanged(self) -> None:
        """A copy on another node, or a file that was only touched, has another stamp and the same content."""
        try:
            stamp = _stamp(self.path.stat())
            if stamp == self.stamp or _digest_at(self.path, stamp) == self.digest:
                return
        except OSError as error:
            raise InputError(f"{self.path} could be read when the job began, but now: {error.strerror}") from None
        raise InputError(f"{self.path} has changed since the job began", "Restore it, or score into a new output.")


def find_files(data: Path, without: Collection[Path]) -> list[File]:
    """without: real paths that are no data though they may lie in its folder, as the job's own results do."""
    if data.exists() and not data.is_dir():
        return [_described(data, data.parent)]
    paths, files = list(_walk(data, without)), list[File]()
    with ThreadPoolExecutor(_READERS) as readers:
        for start in range(0, len(paths), _FILES_AT_ONCE):
            files += readers.map(functools.partial(_described, root=data), paths[start : start + _FILES_AT_ONCE])
    return files


def digest_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@functools.lru_cache(maxsize=1024)
def _digest_at(path: Path, stamp: tuple[int, int]) -> str:
    return digest_of(path)


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _described(path: Path, root: Path) -> File:
    name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            return File(path, name, fault="it is a pipe, socket or device")
        if not status.st_size:
            return File(path, name, fault="it is empty (0 bytes)")
        return File(path, name, _stamp(status), digest_of(path))
    except OSError as error:
        return File(path, name, fault=str(error.strerror))


def _walk(data: Path, without: Collection[Path]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.strerror}", place=str(error.filename))

    for folder, subfolders, names in os.walk(data, onerror=refuse, followlinks=True):
        if UNFINISHED in names:
            raise InputError(f"{folder} holds the results of a job that has not finished", "Finish it, or move it.")
        real = Path(folder).resolve()
        left_out = {*_NO_DATA, *(path.name for path in without if path.parent == real)}
        subfolders[:] = [name for name in _data_among(subfolders, left_out) if not _leads_back(Path(folder, name))]
        yield from (Path(folder, name) for name in _data_among(names, left_out))


def _data_among(names: Collection[str], left_out: Collection[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and name not in left_out)


def _leads_back(folder: Path) -> bool:
    """True for a link to a folder above it, through which every file would be found again and again."""
    return folder.is_symlink() and folder.resolve() in map(Path.resolve, folder.parents)
