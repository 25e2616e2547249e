"""The blobs of a classic workspace. Arrays in it are never changed, only replaced."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...ops.caffe2.aliases import Sharing, without
from ...proto import OperatorDef, TensorProto
from ...proto.tensors import decode_tensor
from ..converting.arrays import as_tensor
from ._errors import ClassicError


class Blob(NamedTuple):
    """A blob that has only been created has neither `read` nor `opener`."""

    read: Callable[[str], np.ndarray] | None = None
    """From the blob's name to its value. All the blobs of one run share this, and it may compute on demand."""
    is_parameter: bool = False
    """Whether an init net made it, so that it is likely to stay."""
    opener: OperatorDef | None = None
    """For a database reader, its CreateDB."""
    example: tuple[int, ...] | None = None
    """The shape that an init net gave it, whatever has been fed since."""


class Store:
    """The blobs of the `parent` show through, and writes do not reach it."""

    def __init__(self, root_folder: Path, parent: "Store | None" = None) -> None:
        self.root_folder = root_folder
        self.blobs: dict[str, Blob] = {}
        self.sharing: Sharing = ()
        self._parent = parent

    def find(self, name: str) -> Blob | None:
        return self.blobs.get(name) or (self._parent.find(name) if self._parent else None)

    def holds_tensor(self, name: str) -> bool:
        blob = self.find(name)
        return blob is not None and blob.read is not None

    def visible(self) -> dict[str, Blob]:
        return (self._parent.visible() if self._parent else {}) | self.blobs

    def create(self, name: str) -> None:
        if self.find(name) is None:
            self.blobs[name] = Blob()

    def show_to_parent(self, names: Iterable[str]) -> None:
        """Those of the blobs that the parent has too get these values there."""
        if self._parent:
            shared = filter(self._parent.blobs.__contains__, names)
            self._parent.blobs.update({name: self.blobs[name] for name in shared})

    def keep(self, name: str, array: np.ndarray, is_parameter: bool = False) -> None:
        example = array.shape if is_parameter else self.example(name)
        self.blobs[name] = Blob(lambda _: array, is_parameter, example=example)

    def example(self, name: str) -> tuple[int, ...] | None:
        return (self.find(name) or Blob()).example

    def feed(self, name: str, value: Any) -> None:
        if isinstance(value, TensorProto):
            value = decode_tensor(value)
        if not isinstance(value, np.ndarray | bytes | str):
            raise ClassicError(f"blob '{name}' can be fed a numpy array or a string, but not a {type(value).__name__}.")
        self.keep(name, as_tensor(name, value).copy())
        self.sharing = without(self.sharing, [name])

    def array(self, name: str) -> np.ndarray:
        blob = self.find(name)
        if blob is None:
            raise ClassicError(f"Can't find blob: {name}", "Feed it, or run the net that makes it.")
        if blob.read is None:
            raise ClassicError(f"blob '{name}' holds no tensor", "Feed it, or run the net that makes it.")
        return blob.read(name)

    def fetch(self, name: str) -> Any:
        """A new array, or bytes for a string and for a blob that is no tensor."""
        blob = self.find(name)
        if blob is not None and blob.read is None:
            kind = "caffe2::db::DBReader" if blob.opener else "nullptr (uninitialized)"
            return f"{name}, a C++ native class of type {kind}.".encode()
        array = self.array(name)
        return array.item() if array.dtype == object and array.ndim == 0 else array.copy()
