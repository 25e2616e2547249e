"""What may be overwritten. Each check comes before the work, so that none is wasted."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from .drafts import writing
from .errors import InputError

_HEAD_BYTES = 1024


class FileKind(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    """Empty if any name will do."""
    is_held_by: Callable[[Path], bool]


def marked_by(mark: bytes) -> Callable[[Path], bool]:
    """Tells the files that have `mark` near their start."""

    def is_marked(path: Path) -> bool:
        with path.open("rb") as file:
            return mark in file.read(_HEAD_BYTES)

    return is_marked


def check_destination(path: Path, kind: FileKind, inputs: Iterable[Path] = (), *, may_be_input: bool = False) -> None:
    """Only an empty file or another of its kind may be replaced, and never one that the work reads.

    may_be_input: for work that has read a file of this kind, and no longer knows which.
    """
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        raise InputError(f"this is saved as {kind.name}, so the name must end in {kind.suffixes[0]}", place=str(path))
    with writing(path):
        if not path.parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist", place=str(path))
        target = Path(os.path.realpath(path))  # what is written goes through links
        if not os.path.lexists(target):
            return
        if any(file.exists() and target.samefile(file) for file in inputs):
            reason = "is an input of this command"
        elif target.is_file() and target.stat().st_size == 0:
            return
        elif not (target.is_file() and kind.is_held_by(target)):
            reason = f"exists and is not {kind.name}"
        elif may_be_input:
            reason = "may be the model that is being read"
        else:
            return
    raise InputError(f"{path} {reason}, so it is not replaced", "Choose another name.")
