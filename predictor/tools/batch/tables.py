"""The rows of a table, be it Parquet, CSV or JSON Lines, as a model's inputs."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....ops.ir.types import FLOAT32, STRING
from ....ops.model import Declared
from ....proto.base.errors import InputError
from ....proto.base.remedies import GiveOption
from ....proto.base.wording import listing
from .cells import as_dtype, is_string_type, parse_numbers
from .choosing import Choice, row_shape
from .columns import is_scalar, to_tensor
from .cursor import Cursor, Stream, Stretch
from .rows import READ_BYTES, Chunk, FileRows, Reading, Rows, Skipped, free_name, row_keys


@dataclass(frozen=True)
class TableRows(FileRows):
    stream: Stream
    choice: Choice
    untyped: frozenset[str] = frozenset()
    """The columns whose numbers have no dtype of their own, as those in a text file."""

    def read(self, reading: Reading, cursor: Cursor) -> Iterator[Rows | Skipped]:
        waiting, nbytes = [], 0
        for stretch in cursor.read(self.stream, self.rows):
            if isinstance(stretch.content, InputError):
                yield from (Skipped(self.file.name, row, stretch.content) for row in stretch.rows)
                continue
            waiting.append(stretch)
            if (nbytes := nbytes + stretch.content.nbytes) >= READ_BYTES:
                yield from self._parsed(waiting, reading)
                waiting, nbytes = [], 0
        if waiting:
            yield from self._parsed(waiting, reading)

    def _parsed(self, stretches: Sequence[Stretch], reading: Reading) -> Iterator[Rows | Skipped]:
        """Rows with a faulty cell are taken out first, so that the others stay together."""
        batch = pa.concat_batches([stretch.content for stretch in stretches])
        rows = np.concatenate([np.arange(stretch.rows.start, stretch.rows.stop) for stretch in stretches])
        faults: dict[int, InputError] = {}
        inputs = {}
        for name, columns in self.choice.inputs.items():
            cells = [_cells(batch, column, self._dtype(name, reading), reading, faults) for column in columns]
            inputs[name] = pa.record_batch(cells, names=list(columns))
        keys = row_keys(self.file.name, rows)
        for heading, key in zip(reading.keys, self.choice.keys, strict=True):
            keys = keys.append_column(free_name(heading, keys.column_names), batch[key.name])
        if faults:
            yield from (Skipped(self.file.name, int(rows[place]), faults[place]) for place in sorted(faults))
            # Slices, since Arrow cannot filter every type.
            edges = itertools.pairwise([-1, *sorted(faults), len(rows)])
            sound = [slice(before + 1, after) for before, after in edges if after > before + 1] or [slice(0)]
            keys = pa.concat_tables(keys[run] for run in sound).combine_chunks()
            inputs = {name: pa.concat_batches([cells[run] for run in sound]) for name, cells in inputs.items()}
        if len(keys):
            yield from self._alike(keys, inputs, reading)

    def _alike(
        self, keys: pa.Table, inputs: Mapping[str, pa.RecordBatch], reading: Reading
    ) -> Iterator[Rows | Skipped]:
        """Halves until the rows have one shape, or the one at fault is alone."""
        try:
            arrays = {
                name: _input_from(name, cells, reading.inputs[name], self._dtype(name, reading))
                for name, cells in inputs.items()
            }
            types = [*keys.schema.types[:2], *(key.type for key in self.choice.keys)]
            rows = Rows(keys.cast(pa.schema(zip(keys.column_names, types, strict=True))), arrays)
        except (InputError, pa.ArrowInvalid) as error:
            if len(keys) == 1:
                yield Rows(keys, {}).skipped(error if isinstance(error, InputError) else InputError(str(error)))
                return
        else:
            yield rows
            return
        for half in slice(len(keys) // 2), slice(len(keys) // 2, None):
            yield from self._alike(keys[half], {name: cells[half] for name, cells in inputs.items()}, reading)

    def _dtype(self, name: str, reading: Reading) -> np.dtype | None:
        """None leaves the columns as they are stored."""
        dtype = reading.inputs[name].dtype
        return FLOAT32 if dtype is None and self.untyped.issuperset(self.choice.inputs[name]) else dtype


def _cells(
    batch: pa.RecordBatch, column: str, dtype: np.dtype | None, reading: Reading, faults: dict[int, InputError]
) -> pa.Array:
    """A column, with numbers for text where the input takes those. Adds the faults of its cells, by their places."""
    cells, own = batch[column], dict[int, InputError]()
    if isinstance(cells, pa.DictionaryArray):
        cells = cells.dictionary_decode()
    if dtype is not None and dtype != STRING and is_string_type(cells.type):
        cells, own = parse_numbers(cells, dtype, reading.text.decimal_comma)
    if cells.null_count and is_scalar(cells.type) and reading.missing is not None:
        cells = _filled(cells, reading.missing)
    elif cells.null_count:
        remedy = GiveOption("missing", "if the model takes that for a missing value", math.nan)
        empty = InputError("a value is null or empty", *[remedy] * is_scalar(cells.type))
        own = dict.fromkeys(np.flatnonzero(cells.is_null()).tolist(), empty) | own
    placed = {error: error.amended(within=[f"column '{column}'"]) for error in set(own.values())}
    faults.update({place: placed[error] for place, error in own.items() if place not in faults})
    return cells


def _filled(cells: pa.Array, value: float) -> pa.Array:
    """Text gets what it has in an empty cell of a CSV file. A column of dates or the like is refused later."""
    kind = cells.type
    if is_string_type(kind):
        return cells.cast(pa.string()).fill_null("")
    if kind in (pa.float32(), pa.float64()) or (kind == pa.int64() and abs(value) < 2**63 and value == int(value)):
        return cells.fill_null(pa.scalar(value).cast(kind))
    with contextlib.suppress(pa.ArrowException):
        return cells.cast(pa.float64(), safe=False).fill_null(value)
    return cells


def _input_from(name: str, cells: pa.RecordBatch, declared: Declared, dtype: np.dtype | None) -> np.ndarray:
    """Several columns lie side by side, as features."""
    tensors = []
    for column, values in zip(cells.column_names, cells.columns, strict=True):
        try:
            tensors.append(as_dtype(name, to_tensor(values), dtype))
        except InputError as error:
            raise error.amended(within=[f"column '{column}'"]) from None
    texts = [column for column, x in zip(cells.column_names, tensors, strict=True) if x.dtype == STRING]
    if 0 < len(texts) < len(tensors):
        raise InputError(f"column '{texts[0]}' holds text, so it cannot lie beside numbers")
    if len(tensors) == 1 and (tensors[0].ndim > 1 or len(declared.shape or ()) < 2):
        return tensors[0]
    features, shape = np.concatenate([x.reshape(len(cells), -1) for x in tensors], axis=1), row_shape(declared)
    return features.reshape(len(cells), *shape) if shape and math.prod(shape) == features.shape[1] else features


def harmonized(chunks: Sequence[Chunk]) -> list[Chunk]:
    """The files are one table: features keep their first order, and a key gets a type for all its values."""
    tables = [chunk for chunk in chunks if isinstance(chunk, TableRows)]
    types = [_common_type(fields, tables) for fields in zip(*(table.choice.keys for table in tables), strict=True)]
    orders: dict[frozenset[str], Mapping[str, Sequence[str]]] = {}

    def fitted(table: TableRows) -> TableRows:
        inputs = orders.setdefault(frozenset(table.choice.columns), table.choice.inputs)
        keys = [key.with_type(kind) for key, kind in zip(table.choice.keys, types, strict=True)]
        return replace(table, choice=table.choice._replace(inputs=inputs, keys=keys))

    return [fitted(chunk) if isinstance(chunk, TableRows) else chunk for chunk in chunks]


def _common_type(keys: Sequence[pa.Field], tables: Sequence[TableRows]) -> pa.DataType:
    files = {key.type: table.file for key, table in zip(keys, tables, strict=True)}
    if len(files) == 1:
        return keys[0].type
    schemas = [pa.schema({"key": kind.value_type if pa.types.is_dictionary(kind) else kind}) for kind in files]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        types = listing(f"{kind} in {file.name}" for kind, file in files.items())
        raise InputError(f"the key '{keys[0].name}' is {types}", "Save it with one type.") from None
