"""Where a command may write. Each check comes before the work, so that none is wasted."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from ...proto.base.drafts import writing
from ...proto.base.errors import InputError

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


def check_destination(path: Path, kind: FileKind, inputs: Iterable[Path] = ()) -> None:
    """A file may be replaced only by another of its kind, and never if the command reads it."""
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        raise InputError(f"this is saved as {kind.name}, so the name must end in {kind.suffixes[0]}", place=str(path))
    with writing(path):
        if not path.parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist", place=str(path))
        if is_among(path, inputs):
            raise InputError(f"{path} is an input of this command, so it is not replaced", "Choose another name.")
        if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or kind.is_held_by(path))):
            raise InputError(f"{path} exists and is not {kind.name}, so it is not replaced", "Choose another name.")


def is_among(path: Path, files: Iterable[Path]) -> bool:
    return path.exists() and any(file.exists() and path.samefile(file) for file in files)
