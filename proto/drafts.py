"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

_PREFIX = ".recaffe-"


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path in a folder of its own, which takes the place and the permissions of `path` if the block succeeds."""
    with writing(path):
        target = Path(os.path.realpath(path))  # write through a link, not over it
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=_PREFIX) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file)  # some file systems report a full disk only now, and a crash must not empty the file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None


def remove_drafts(folder: Path) -> None:
    """Those that killed processes have left behind."""
    for scratch in folder.glob(f"{_PREFIX}*"):
        shutil.rmtree(scratch)
