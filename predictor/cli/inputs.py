"""The `-i NAME=FILE` options as a predictor's inputs."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from ...ops.model import Interface, full_name
from ...proto.base.errors import InputError
from ...proto.base.wording import listing
from ..converting.adapting import input_tensors
from ..tools.array_files import NPY_MAGIC, NPZ_MAGIC, read_arrays
from ..tools.pictures import PictureFormat, as_declared, read_picture


class InputFile(NamedTuple):
    name: str | None
    path: Path

    @classmethod
    def parse(cls, text: str) -> Self:
        name, equals, file = text.partition("=")
        # A path may have "=" in it, and a blob name may have "/".
        if not equals or os.path.exists(text):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return cls(None, Path(text))
        if not name or not file:
            raise InputError(f"-i {text}: write NAME=FILE, or FILE alone")
        return cls(name, Path(os.path.expanduser(file)))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


class Given(NamedTuple):
    arrays: dict[str, np.ndarray]
    has_pictures: bool


def read_inputs(files: Sequence[InputFile], interface: Interface, pictures: PictureFormat) -> Given:
    arrays: dict[str, np.ndarray] = {}
    has_pictures = False
    for file in files:
        content, is_picture = _read(file.path, pictures)
        has_pictures |= is_picture
        for name, given in _by_input(content, file, interface).items():
            tensors = input_tensors(
                interface, name, as_declared(given, interface.declared.get(name)) if is_picture else given
            )
            if not arrays.keys().isdisjoint(tensors):
                raise InputError(f"input {name!r} is given twice")
            arrays.update(tensors)
    if not has_pictures:
        pictures.require_default()
    return Given(arrays, has_pictures)


def _read(path: Path, pictures: PictureFormat) -> tuple[np.ndarray | dict[str, np.ndarray], bool]:
    """The file's content, and whether it is a picture."""
    try:
        with path.open("rb") as opened:
            stream: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())  # a pipe
            magic = stream.read(len(NPY_MAGIC))
            stream.seek(0)
            if magic.startswith((NPY_MAGIC, NPZ_MAGIC)):
                return _arrays(path, stream), False
            return read_picture(path, pictures, stream), True
    except OSError as error:
        raise InputError(f"{error.strerror}", place=str(path)) from None


def _arrays(path: Path, stream: BinaryIO) -> np.ndarray | dict[str, np.ndarray]:
    try:
        return read_arrays(stream)
    except Exception as error:  # numpy passes on whatever zipfile, its codecs and the header's parser raise
        raise InputError(f"{path} is truncated, damaged or not made of plain arrays: {error}") from None


def _by_input(content: np.ndarray | Mapping[str, np.ndarray], file: InputFile, interface: Interface) -> dict[str, Any]:
    """A sequence is all arrays of an .npz file, or the rows of one array. A map is an .npz file of single values."""
    names = interface.input_names
    name = full_name(file.name, names) if file.name else names[0] if len(names) == 1 else ""
    form = interface.input_adapters[name].form if name in interface.input_adapters else None
    if form == "sequence":
        return {name: list(content.values() if isinstance(content, Mapping) else np.atleast_1d(content))}
    if form == "map" and isinstance(content, Mapping):
        has_numbers = "map(int64," in interface.declared[name].containers
        return {
            name: {
                int(key) if has_numbers and key.removeprefix("-").isdecimal() else key: x for key, x in content.items()
            }
        }
    return {full_name(spelled, names): x for spelled, x in _assign(content, file, names).items()}


def _assign(
    content: np.ndarray | Mapping[str, np.ndarray], file: InputFile, input_names: Sequence[str]
) -> Mapping[str, np.ndarray]:
    """Which input each array of a file goes to."""
    name, path = file
    if isinstance(content, np.ndarray):
        if name is None and len(input_names) != 1:
            raise InputError(
                f"say which input {path} is for, as -i NAME={path}. The inputs are: {listing(input_names)}"
            )
        return {name or input_names[0]: content}
    if name is not None and name in content:
        return {name: content[name]}
    if len(content) == 1 and (name or len(input_names) == 1):
        return {name or input_names[0]: next(iter(content.values()))}
    if name:
        raise InputError(f"{path} has no array named {name!r}. It holds: {listing(content)}")
    return content
