"""A data set as chunks. A chunk only says where its rows are, so any worker can read it, and read it again."""

import itertools
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....proto.base.errors import InputError
from ..array_files import NPY_MAGIC, NPZ_MAGIC, map_array
from ..pictures import as_declared, read_picture
from .files import File, find_files
from .parquet import PARQUET_MAGIC, row_groups, with_one_key_type
from .rows import CHUNK_ROWS, DAMAGE, Chunk, Reading, Rows, Skipped, row_keys

_CHUNK_PICTURES, _CHUNK_BYTES = 256, 2**25


@dataclass(frozen=True)
class _Unreadable:
    skipped: Skipped

    def __len__(self) -> int:
        return 1

    def read(self, reading: Reading) -> Iterator[Skipped]:
        yield self.skipped


@dataclass(frozen=True)
class _Pictures:
    files: Sequence[File]

    def __len__(self) -> int:
        return len(self.files)

    def read(self, reading: Reading) -> Iterator[Rows | Skipped]:
        ((input_name, declared),) = reading.inputs.items()
        for start in range(0, len(self), reading.batch_size):
            pictures = []
            for path, name in self.files[start : start + reading.batch_size]:
                try:
                    pictures.append((name, as_declared(read_picture(path, reading.pictures), declared)))
                except InputError as error:
                    yield Skipped(name, None, InputError.like(error))
            for _, alike in itertools.groupby(pictures, key=lambda picture: picture[1].shape):
                names, arrays = zip(*alike, strict=True)
                yield Rows(row_keys(names, [0] * len(names)), {input_name: np.concatenate(arrays)})


@dataclass(frozen=True)
class _ArrayRows:
    file: File
    rows: range
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, reading: Reading) -> Iterator[Rows | Skipped]:
        (input_name,) = reading.inputs
        try:
            stored = map_array(self.file.path)  # for this chunk alone, so that its pages are let go
            if stored.shape != self.shape:
                raise ValueError("it has changed since the job began")
        except DAMAGE as error:
            yield from (_unreadable(self.file, row, error) for row in self.rows)
            return
        for start in range(0, len(self), reading.batch_size):
            rows = self.rows[start : start + reading.batch_size]
            array = np.array(stored[rows.start : rows.stop])
            yield Rows(row_keys([self.file.name] * len(rows), rows), {input_name: array})


def find_chunks(data: Path, reading: Reading) -> list[Chunk]:
    """A file's kind is told by its content. What is neither Parquet nor .npy is taken for a picture."""
    chunks: list[Chunk] = []
    pictures = []
    for file in find_files(data):
        try:
            magic = _magic(file.path)
            if magic.startswith(PARQUET_MAGIC):
                chunks += row_groups(file, reading)
            elif len(reading.inputs) > 1 or reading.key or reading.columns:
                need = "several inputs need" if len(reading.inputs) > 1 else "--key and --column need"
                raise ValueError(f"it is no Parquet file, which {need}")
            elif magic == NPY_MAGIC:
                chunks += _array_rows(file)
            elif magic.startswith(NPZ_MAGIC):
                raise ValueError("it is a zip or .npz archive. Unpack it")
            else:
                pictures.append(file)
        except DAMAGE as error:
            chunks.append(_Unreadable(_unreadable(file, None, error)))
    if not pictures and not all(isinstance(chunk, _Unreadable) for chunk in chunks):
        reading.pictures.require_default()
    starts = range(0, len(pictures), _CHUNK_PICTURES)
    return with_one_key_type(chunks) + [_Pictures(pictures[start : start + _CHUNK_PICTURES]) for start in starts]


def _magic(path: Path) -> bytes:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise ValueError("it is a pipe, socket or device")
    with path.open("rb") as stream:
        if magic := stream.read(len(NPY_MAGIC)):
            return magic
    raise ValueError("it is empty (0 bytes)")


def _unreadable(file: File, row: int | None, error: Exception) -> Skipped:
    return Skipped(file.name, row, InputError(f"the file cannot be read: {error}"))


def _array_rows(file: File) -> list[Chunk]:
    stored = map_array(file.path)
    if stored.ndim == 0:
        raise ValueError("it holds one number, and no rows")
    step = min(max(_CHUNK_BYTES // max(stored[:1].nbytes, 1), 1), CHUNK_ROWS)
    rows = range(len(stored))
    return [_ArrayRows(file, rows[start : start + step], stored.shape) for start in rows[::step]]
