"""numpy's .npy and .npz files. Nothing is unpickled."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

NPY_MAGIC, NPZ_MAGIC = b"\x93NUMPY", b"PK"
_TOO_LONG = "it is longer than its header says, as after a text-mode copy or a second np.save"


def read_arrays(file: BinaryIO) -> np.ndarray | dict[str, np.ndarray]:
    """The array of an .npy file, or those of an .npz file."""
    loaded = np.load(file, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        if file.read(1):
            raise ValueError(_TOO_LONG)
        return loaded
    arrays = {name: loaded[name] for name in loaded.files if not name.startswith("__MACOSX/")}
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError("the archive holds other files than .npy")
    return arrays


def map_array(path: Path) -> np.ndarray:
    """The array of an .npy file, which is read only as it is used."""
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if stored.offset + stored.nbytes < path.stat().st_size:
        raise ValueError(_TOO_LONG)
    return stored
