"""Move weights out of memory without losing them.

Kernels run on packed copies, but a new input size or a read of the workspace still needs the originals.
So these go to a file that has no name, and come back page by page when something touches them.
"""

import mmap
import weakref
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..ops.graph import Graph, Value
from ..proto.cache import cache_root
from ..proto.drafts import nameless_file
from ..proto.errors import DeviceError

MIN_BYTES = 2**14

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def is_worth_moving(array: np.ndarray) -> bool:
    return (
        array.nbytes >= MIN_BYTES and type(array) is np.ndarray and not array.dtype.hasobject and not _mapping_of(array)
    )


def on_disk(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Read-only equals of the arrays, backed by one file."""
    if not arrays:
        return []
    folder = cache_root()  # the usual temporary folder may itself be memory
    if folder is None:
        raise DeviceError("release_weights needs a cache folder, and there is no home folder. Set RECAFFE_CACHE_DIR.")
    offsets = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with nameless_file(folder) as file:
            for array in arrays:
                offsets.append(file.seek(-file.tell() % 64, 1))
                file.write(np.ascontiguousarray(array).data)
            file.flush()
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise DeviceError(f"release_weights needs room in {folder}: {error}. Set RECAFFE_CACHE_DIR.") from None
    _mappings.add(mapping)
    return [np.ndarray(x.shape, x.dtype, mapping, offset) for x, offset in zip(arrays, offsets, strict=True)]


def with_constants_on_disk(graph: Graph) -> Graph:
    """The graph, with the weights that the optimizer made moved as well."""
    large = list({x: None for node in graph.nodes for x in node.operands if x.is_constant and is_worth_moving(x.array)})
    moved = {x: Value(x.name, x.type, array) for x, array in zip(large, on_disk([x.array for x in large]), strict=True)}
    return replace(graph, nodes=tuple(node.substitute(moved) for node in graph.nodes))


def release_pages() -> None:
    """Give back the memory that reading these files has taken."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)


def _mapping_of(array: np.ndarray) -> mmap.mmap | None:
    base = array.base
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, mmap.mmap) else None
