"""Saving a command's results."""

import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path, PureWindowsPath

import numpy as np

from ...proto.base.drafts import drafted
from ...proto.base.errors import InputError


def save_text(path: Path, text: str) -> None:
    with drafted(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def save_outputs(path: Path, outputs: Mapping[str, np.ndarray]) -> None:
    # np.savez takes the names as keywords, so it cannot save a blob called "file".
    with drafted(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in outputs.items():
            with archive.open(_member_name(name, outputs), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(name, array), allow_pickle=False)


def _member_name(name: str, names: Collection[str]) -> str:
    """Refuses a name that would be cut short, that unzips outside its folder, or by which numpy finds another array."""
    member = f"{name}.npy"
    if zipfile.ZipInfo(member).filename != member or ".." in PureWindowsPath(member).parts or member in names:
        raise InputError(f"an .npz file cannot hold an output named {name!r}", "Choose others with --outputs.")
    return member


def _storable(name: str, array: np.ndarray) -> np.ndarray:
    """Strings get a fixed width, since objects would need pickle."""
    if array.dtype != object:
        return np.asarray(array)
    if any(string.endswith(b"\0") for string in array.flat):
        raise InputError(f"output '{name}' has a string that ends in a zero byte, which an .npz file would drop.")
    return array.astype(bytes)
