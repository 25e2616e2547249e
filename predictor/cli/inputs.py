"""The `-i NAME=FILE` options as a predictor's inputs."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from ...ops.model import Declared, Interface, full_name
from ...proto.base.errors import InputError
from ...proto.base.wording import listing
from ..converting.adapting import input_tensors
from ..tools.array_files import NPY_MAGIC, NPZ_MAGIC, read_arrays
from ..tools.pictures import NoPictureError, PictureFormat, as_declared, read_picture
from .console import plain, stderr

_HEAD_BYTES = 4096
_BATCH = "`recaffe batch` scores a table or a folder, row by row."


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
        content, is_picture = _read(file.path, pictures, interface.declared.get(_target(file, interface)))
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


def _target(file: InputFile, interface: Interface) -> str:
    """The input that a file is for, or "" if only its content can tell."""
    names = interface.input_names
    return full_name(file.name, names) if file.name else names[0] if len(names) == 1 else ""


def _read(
    path: Path, pictures: PictureFormat, declared: Declared | None
) -> tuple[np.ndarray | dict[str, np.ndarray], bool]:
    """The file's content, and whether it is a picture."""
    try:
        with path.open("rb") as opened:
            stream: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())  # a pipe
            head = stream.read(_HEAD_BYTES)
            stream.seek(0)
            if head.startswith((NPY_MAGIC, NPZ_MAGIC)):
                return _arrays(path, stream), False
            picture = read_picture(path, wanted := pictures.fitted(declared), stream)
    except NoPictureError as error:
        raise _foreign(path, head) or error from None
    except OSError as error:
        raise InputError(f"{error.strerror}", *[_BATCH] * os.path.isdir(path), place=str(path)) from None  # noqa: PTH112
    if wanted != pictures:
        pixels = "" if wanted.mean or wanted.scale else " Pixels are 0 to 255; see --mean and --scale."
        stderr.print(plain(f"{path} is read as {list(picture.shape)}, to fit the model.{pixels}", "dim"))
    return picture, True


def _foreign(path: Path, head: bytes) -> InputError | None:
    """What a file is that holds neither arrays nor a picture."""
    from ...proto.binary import is_onnx  # these import protobuf, which a warm start does without
    from ...proto.foreign import foreign_kind
    from ...proto.text import is_text

    if not head:
        return InputError("it is empty (0 bytes)", place=str(path))
    known = foreign_kind(head) or ("an ONNX model" if is_onnx(head) else None)
    if known is None and not is_text(head):
        return None
    fact = f"it is {known or 'text, such as a CSV file'}, and -i takes a .npy file, a .npz file or a picture"
    is_table = is_text(head) or head.startswith(b"PAR1")
    return InputError(fact, "Save the array with numpy.save.", *[_BATCH] * is_table, place=str(path))


def _arrays(path: Path, stream: BinaryIO) -> np.ndarray | dict[str, np.ndarray]:
    try:
        return read_arrays(stream)
    except Exception as error:  # numpy passes on whatever zipfile, its codecs and the header's parser raise
        raise InputError(f"{path} is truncated, damaged or not made of plain arrays: {error}") from None


def _by_input(content: np.ndarray | Mapping[str, np.ndarray], file: InputFile, interface: Interface) -> dict[str, Any]:
    """A sequence is all arrays of an .npz file, or the rows of one array. A map is an .npz file of single values."""
    names, name = interface.input_names, _target(file, interface)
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
