"""The files of a data set."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ....proto.base.errors import InputError

# What file managers, Spark and Dask put beside the data. Not all of "_*", since cameras name photographs "_DSC0001".
_NO_DATA = ("Thumbs.db", "desktop.ini", "_SUCCESS", "_metadata", "_common_metadata", "_temporary")


class File(NamedTuple):
    path: Path
    name: str
    """From the data set's folder."""


def find_files(data: Path) -> Iterator[File]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.strerror}", place=str(error.filename))

    if data.is_file():
        yield _named(data, data.parent)
        return
    for folder, subfolders, names in os.walk(data, onerror=refuse, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if _is_data(name) and not _leads_back(Path(folder, name)))
        yield from (_named(Path(folder, name), data) for name in sorted(filter(_is_data, names)))


def _named(path: Path, root: Path) -> File:
    return File(path, os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace"))


def _is_data(name: str) -> bool:
    return not name.startswith(".") and name not in _NO_DATA


def _leads_back(folder: Path) -> bool:
    """True for a link to a folder above it, through which every file would be found again and again."""
    return folder.is_symlink() and folder.resolve() in map(Path.resolve, folder.parents)
