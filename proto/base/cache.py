"""The folder for what is slow to work out and may be lost at any time. It holds code and weights, so it is private."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from .errors import warn_once

DRAFT = ".draft-"
"""Begins the name of a file that is still being written."""


def cache_root() -> Path | None:
    """None for a user without a home. No folder that others can write stands in."""
    if chosen := os.environ.get("RECAFFE_CACHE_DIR"):
        return Path(chosen)
    try:
        folder = platformdirs.user_cache_path("recaffe", appauthor=False)
    except (RuntimeError, OSError, LookupError, ValueError):  # each system has its own way to say so
        return None
    return folder if folder.is_absolute() else None  # older versions of platformdirs leave the "~" in


def trusted_path(name: str) -> Path | None:
    """Where a relative path in the cache leads, unless another user could have put something there."""
    root = cache_root()
    if root is None:
        return None
    path = Path(os.path.realpath(root / name))
    if exposed := _exposed_part(path):
        warn_once(
            f"exposed {exposed}",
            f"the cache is not used, because another user can write to {exposed}. "
            "Set RECAFFE_CACHE_DIR to a folder of your own.",
        )
        return None
    return path


def _exposed_part(path: Path) -> Path | None:
    return next((x for x in (path, *path.parents) if _is_open_to_others(x, is_within=x != path)), None)


def _is_open_to_others(path: Path, is_within: bool) -> bool:
    """`is_within`: what counts is an entry of this folder, which the sticky bit protects."""
    if sys.platform == "win32":  # the user's own cache folder is closed by its access rights
        return False
    try:
        status = path.stat()
    except OSError:
        return False
    if status.st_uid not in (0, os.geteuid()):
        return True
    if is_within and status.st_mode & stat.S_ISVTX:
        return False
    return bool(status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and _has_others(status.st_gid)))


if sys.platform != "win32":

    def _has_others(group: int) -> bool:
        """Many systems give each user a group of the same name, and let that group write."""
        import grp
        import pwd

        with contextlib.suppress(KeyError):
            own, user = grp.getgrgid(group), pwd.getpwuid(os.geteuid()).pw_name
            return own.gr_name != user or any(member != user for member in own.gr_mem)
        return True


def open_entry(path: Path) -> BinaryIO:
    """For a file under a trusted path. It is checked once more, since its folder may be new since then."""
    file = path.open("rb")
    if sys.platform != "win32":
        status = os.fstat(file.fileno())
        if status.st_uid not in (0, os.geteuid()) or status.st_mode & stat.S_IWOTH:
            file.close()
            raise PermissionError(f"another user can write to {path}")
    return file


def make_private(folder: Path) -> None:
    """With any folders above it that are missing."""
    for each in reversed([x for x in (folder, *folder.parents) if not x.exists()]):
        each.mkdir(0o700, exist_ok=True)


@contextlib.contextmanager
def new_entry(folder: Path) -> Iterator[Path]:
    """An empty file that only its owner can read. It is removed, unless the block has renamed it."""
    make_private(folder)
    if exposed := _exposed_part(folder):  # another user may have made it since it was checked
        raise PermissionError(f"another user can write to {exposed}")
    draft = folder / f"{DRAFT}{os.urandom(6).hex()}"
    draft.touch(0o600, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def read_entry(name: str) -> bytes | None:
    """The file at a relative path in the cache, if there is one. It may be damaged."""
    place, _, file_name = name.rpartition("/")
    if folder := trusted_path(place):
        with contextlib.suppress(OSError), open_entry(folder / file_name) as file:
            with contextlib.suppress(OSError):
                os.utime(folder)  # the least recently used go first
            return file.read()
    return None


def write_entry(name: str, content: bytes, must_survive_crash: bool = False) -> None:
    """Whole or not at all. A cache that cannot be written only costs the next process some time."""
    place, _, file_name = name.rpartition("/")
    if folder := trusted_path(place):
        with contextlib.suppress(OSError), new_entry(folder) as draft:
            with draft.open("wb") as file:
                file.write(content)
                if must_survive_crash:
                    file.flush()
                    os.fsync(file)
            draft.replace(folder / file_name)
