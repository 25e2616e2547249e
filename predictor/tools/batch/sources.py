"""A data set as one chunk for each file, and one for all its pictures. The job cuts them smaller."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ....proto.base.errors import InputError
from ....proto.text import decode_text, is_text
from ..array_files import NPY_MAGIC, NPZ_MAGIC, map_array
from ..pictures import as_declared, read_picture
from .choosing import ColumnError
from .csv_files import csv_rows
from .cursor import Cursor
from .files import File
from .json_lines import json_rows
from .parquet import PARQUET_MAGIC, parquet_rows
from .rows import DAMAGE, READ_BYTES, Chunk, FileRows, Reading, Rows, Skipped, row_keys
from .tables import harmonized
from .text_format import first_bytes

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", *_JSON_SUFFIXES)
_JSON = re.compile(r"\s*(\{|\[\s*[\[{])")


@dataclass(frozen=True)
class _Unreadable:
    skipped: Skipped
    files: Sequence[File] = ()

    def __len__(self) -> int:
        return 1

    def __getitem__(self, rows: slice) -> Self:
        return self

    def read(self, reading: Reading, cursor: Cursor) -> Iterator[Skipped]:
        yield self.skipped


@dataclass(frozen=True)
class _Pictures:
    files: Sequence[File]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, files=self.files[rows])

    def read(self, reading: Reading, cursor: Cursor) -> Iterator[Rows | Skipped]:
        ((input_name, declared),) = reading.inputs.items()
        wanted = reading.pictures.fitted(declared)
        names, alike = list[str](), list[np.ndarray]()

        def gathered() -> Rows:
            return Rows(row_keys(names, np.zeros(len(names), int)), {input_name: np.concatenate(alike)})

        for file in self.files:
            try:
                picture = as_declared(read_picture(file.path, wanted), declared)
            except InputError as error:
                yield Skipped(file.name, None, InputError.like(error))
                continue
            if alike and (picture.shape != alike[0].shape or len(alike) == _rows_at_once(picture, reading)):
                yield gathered()
                names, alike = [], []
            names.append(file.name)
            alike.append(picture)
        if alike:
            yield gathered()


class _ArrayRows(FileRows):
    def read(self, reading: Reading, cursor: Cursor) -> Iterator[Rows | Skipped]:
        (input_name,) = reading.inputs
        step = _rows_at_once(map_array(self.file.path)[:1], reading)
        for start in range(0, len(self), step):
            rows = self.rows[start : start + step]
            array = np.array(map_array(self.file.path)[rows.start : rows.stop])  # mapped anew, to let its pages go
            yield Rows(row_keys(self.file.name, np.arange(rows.start, rows.stop)), {input_name: array})


def _rows_at_once(row: np.ndarray, reading: Reading) -> int:
    return max(READ_BYTES // max(row.nbytes, 1) // reading.batch_size, 1) * reading.batch_size


def find_sources(files: Sequence[File], reading: Reading) -> list[Chunk]:
    """A file's kind is told by its content. Text comes last, since notes and labels often lie beside other data."""
    chunks, texts, pictures = list[Chunk](), list[File](), list[File]()
    for file in files:
        try:
            if file.fault:
                raise ValueError(file.fault)
            with file.path.open("rb") as stream:
                magic = stream.read(len(NPY_MAGIC))
            if magic.startswith(PARQUET_MAGIC):
                chunks += parquet_rows(file, reading)
            elif magic.startswith(NPZ_MAGIC):
                raise ValueError("it is a zip or .npz archive or a workbook. Unpack it, or save it as CSV")
            elif magic != NPY_MAGIC and _holds_text(file):
                texts.append(file)
            elif len(reading.inputs) > 1 or reading.keys or reading.columns:
                need = "several inputs need" if len(reading.inputs) > 1 else "--key and --column need"
                raise ValueError(f"it is no Parquet, CSV or JSON Lines file, which {need}")
            elif magic == NPY_MAGIC:
                chunks.append(_array_rows(file))
            else:
                pictures.append(file)
        except ColumnError as error:
            raise error.amended(within=[str(file.path)]) from None
        except DAMAGE as error:
            chunks.append(_unreadable(file, error))
    chunks += [_Pictures(pictures)] if pictures else []
    for file in texts:
        is_note = len(pictures) > len(texts)
        chunks += [_unreadable(file, InputError("it is text among pictures"))] if is_note else _text_rows(file, reading)
    if not pictures and not all(isinstance(chunk, _Unreadable) for chunk in chunks):
        reading.pictures.require_default()
    return harmonized(chunks)


def _unreadable(file: File, error: Exception) -> _Unreadable:
    fault = InputError.like(error) if isinstance(error, InputError) else InputError(f"the file cannot be read: {error}")
    return _Unreadable(Skipped(file.name, None, fault))


def _holds_text(file: File) -> bool:
    """Some formats of pictures are text too, and so is an error page that a download left in a picture's place."""
    from PIL import Image

    suffix = file.path.suffix.lower()
    return suffix in _TEXT_SUFFIXES or (suffix not in Image.registered_extensions() and is_text(first_bytes(file.path)))


def _text_rows(file: File, reading: Reading) -> Sequence[Chunk]:
    """Unlike a Parquet file, one whose columns do not fit stops no job: it may be no data at all."""
    try:
        is_json = file.path.suffix.lower() in _JSON_SUFFIXES or _JSON.match(decode_text(first_bytes(file.path)))
        return (json_rows if is_json else csv_rows)(file, reading)
    except (*DAMAGE, csv.Error, InputError) as error:
        return [_unreadable(file, error)]


def _array_rows(file: File) -> Chunk:
    stored = map_array(file.path)
    if stored.ndim == 0:
        raise ValueError("it holds one number, and no rows")
    return _ArrayRows(file, range(len(stored)))
