"""A model reads no file outside its own folder."""

import os
from pathlib import Path


def stays_inside(folder: Path, path: Path, model_file: Path | None = None) -> bool:
    """Whether `path`, with its links followed, leads to somewhere in `folder` or below.

    In a download cache the folder holds only links, to files that lie side by side elsewhere. So a name in the folder
    may also be a link to a neighbour of what `model_file` really is.
    """
    target = _real(path)
    if target.is_relative_to(_real(folder)):
        return True
    is_link = path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts
    return is_link and model_file is not None and target.parent == _real(model_file).parent


def is_file(path: Path) -> bool:
    """Unlike Path.is_file, this answers False for a path that is too long or that we may not look at."""
    return os.path.isfile(path)  # noqa: PTH113


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links
