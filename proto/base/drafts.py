"""Writing a file whole or not at all.

On Windows, `tempfile` tries a folder that denies access 2**31 times (CPython issue 66305), and whatever is made in one
of its folders stays closed to other accounts after it is moved out (118486). So names are drawn here.
"""

import errno
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .errors import DeviceError, InputError

_PREFIX = ".recaffe-"
_FAULTS_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


@contextmanager
def drafted(path: Path, within: Path | None = None) -> Iterator[Path]:
    """A path in a folder of its own, which takes the place and the permissions of `path` if the block succeeds.

    within: where that folder is made, if not beside `path`. It must be on the same file system.
    """
    with writing(path):
        target = Path(os.path.realpath(path))  # write through a link, not over it
        with _scratch_folder(within or target.parent) as scratch:
            draft = scratch / target.name
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file)  # some file systems report a full disk only now, and a crash must not empty the file
            # On Windows the mode is only a read-only flag, which would keep a refused draft from being removed.
            if sys.platform != "win32" and target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    folder = _unused_name(parent)
    folder.mkdir(0o777 if sys.platform == "win32" else 0o700)  # there, 0o700 replaces the inherited access rights
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def nameless_file(folder: Path) -> IO[bytes]:
    """A file that is gone once it is closed and unmapped, even if the process is killed."""
    if sys.platform == "win32":
        return open(_unused_name(folder), "x+b", opener=lambda name, flags: os.open(name, flags | os.O_TEMPORARY))
    return tempfile.TemporaryFile(dir=folder)


def _unused_name(folder: Path) -> Path:
    return folder / f"{_PREFIX}{secrets.token_hex(6)}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = DeviceError if error.errno in _FAULTS_OF_THE_DISK else InputError
        raise kind(f"{path} cannot be written: {error.strerror or error}") from None


def is_draft(path: Path) -> bool:
    return path.name.startswith(_PREFIX)


def remove_drafts(folder: Path) -> None:
    """Those that killed processes have left behind."""
    for scratch in folder.glob(f"{_PREFIX}*"):
        shutil.rmtree(scratch)
