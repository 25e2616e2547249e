"""Parquet files as chunks."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from ....proto.base.remedies import ChooseColumns
from ....proto.base.wording import listing
from .columns import to_tensor
from .files import File
from .rows import CHUNK_ROWS, DAMAGE, Chunk, Reading, Rows, Skipped, free_name, row_keys

PARQUET_MAGIC = b"PAR1"


@dataclass(frozen=True)
class _RowGroups:
    file: File
    groups: Mapping[int, range]
    """The rows of each, counted through the file."""
    columns: Mapping[str, Sequence[str]]
    key: pa.Field | None

    def __len__(self) -> int:
        return sum(map(len, self.groups.values()))

    def read(self, reading: Reading) -> Iterator[Rows | Skipped]:
        wanted = _wanted(self.columns, reading.key)
        for group, left in self.groups.items():
            try:
                with pq.ParquetFile(self.file.path, buffer_size=2**20, pre_buffer=False) as stored:
                    for batch in stored.iter_batches(reading.batch_size, [group], wanted, use_threads=False):
                        yield from self._converted(batch, left[: len(batch)])
                        left = left[len(batch) :]
            except DAMAGE as error:
                damage = InputError(f"its row group is damaged: {error}")
                yield from (Skipped(self.file.name, row, damage) for row in left)

    def _converted(self, batch: pa.RecordBatch, rows: range) -> Iterator[Rows | Skipped]:
        keys = row_keys([self.file.name] * len(rows), rows)
        try:
            arrays = {name: _input_from(batch, columns) for name, columns in self.columns.items()}
            if self.key is not None:
                keys = keys.append_column(free_name(self.key.name, keys), batch[self.key.name].cast(self.key.type))
        except (InputError, pa.ArrowInvalid) as error:
            if len(rows) == 1:
                fault = InputError.like(error) if isinstance(error, InputError) else InputError(str(error))
                yield Skipped(self.file.name, rows[0], fault)
            else:
                for index in range(len(rows)):
                    yield from self._converted(batch.slice(index, 1), rows[index : index + 1])
        else:
            yield Rows(keys, arrays)


def _input_from(batch: pa.RecordBatch, columns: Sequence[str]) -> np.ndarray:
    """Several columns lie side by side, as features."""
    tensors = []
    for column in columns:
        try:
            tensors.append(to_tensor(batch[column]))
        except InputError as error:
            raise error.amended(within=[f"column '{column}'"]) from None
    if len(tensors) == 1:
        return tensors[0]
    texts = [column for column, x in zip(columns, tensors, strict=True) if x.dtype == object]
    if 0 < len(texts) < len(columns):
        raise InputError(f"column '{texts[0]}' holds text, so it cannot lie beside numbers")
    return np.concatenate([x.reshape(len(batch), -1) for x in tensors], axis=1)


def row_groups(file: File, reading: Reading) -> Iterator[Chunk]:
    with pq.ParquetFile(file.path) as stored:
        schema, metadata = stored.schema_arrow, stored.metadata
    if metadata.num_rows == 0:  # such a file often has no columns either
        return
    columns = _columns(file, schema, reading)
    key = schema.field(reading.key) if reading.key else None
    groups: dict[int, range] = {}
    first = stop = 0
    for index in range(metadata.num_row_groups):
        groups[index] = range(stop, stop := stop + metadata.row_group(index).num_rows)
        if stop - first >= CHUNK_ROWS or index == metadata.num_row_groups - 1:
            yield _RowGroups(file, groups, columns, key)
            groups, first = {}, stop


def with_one_key_type(chunks: Sequence[Chunk]) -> list[Chunk]:
    """The results are one table, so the key gets a type that holds the values of every file."""
    files = {chunk.key: chunk.file for chunk in chunks if isinstance(chunk, _RowGroups) and chunk.key is not None}
    if len(files) <= 1:
        return list(chunks)
    decoded = [key.with_type(key.type.value_type) if pa.types.is_dictionary(key.type) else key for key in files]
    try:
        (common,) = pa.unify_schemas([pa.schema([key]) for key in decoded], promote_options="permissive")
    except pa.ArrowException:
        types = listing(f"{key.type} in {file.name}" for key, file in files.items())
        raise InputError(f"the key '{decoded[0].name}' is {types}", "Save it with one type.") from None
    return [replace(chunk, key=common) if isinstance(chunk, _RowGroups) else chunk for chunk in chunks]


def _columns(file: File, schema: pa.Schema, reading: Reading) -> dict[str, Sequence[str]]:
    """An input comes from the columns chosen for it, else from that of its name, else from the only one."""
    stored, index = schema.names, (schema.pandas_metadata or {}).get("index_columns", [])
    free = [name for name in stored if name not in (reading.key, *index) and not name.startswith("__index_level_")]
    is_plain = len(free) == len(reading.inputs) == 1
    columns = {
        name: reading.columns.get(name, free if is_plain and name not in stored else [name]) for name in reading.inputs
    }
    wanted = _wanted(columns, reading.key)
    if missing := [name for name in wanted if name not in stored]:
        remedies = [] if missing == [reading.key] else [ChooseColumns()]
        raise InputError(
            f"{file.path} has no column {listing(map(repr, missing))}. Its columns are: {listing(stored)}.", *remedies
        )
    if doubled := [name for name in wanted if stored.count(name) > 1]:
        raise InputError(f"{file.path} has more than one column named {doubled[0]!r}", "Rename all but one.")
    return columns


def _wanted(columns: Mapping[str, Sequence[str]], key: str | None) -> list[str]:
    return list(dict.fromkeys([*itertools.chain(*columns.values()), *filter(None, [key])]))
