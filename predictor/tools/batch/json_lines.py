"""A JSON Lines file as a table, with a column for each field."""

import contextlib
import itertools
import json
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.json as arrow_json  # type: ignore[import-untyped]

from ....ops.ir.types import STRING
from ....proto.base.errors import InputError
from .choosing import Header, choose_columns
from .cursor import Stretch
from .files import File
from .rows import Reading
from .tables import TableRows
from .text_format import open_text, wrong_encoding

_BLOCK_CHARACTERS = 2**20


@dataclass(frozen=True)
class _Lines:
    path: Path
    encoding: str
    schema: pa.Schema

    def entry_before(self, row: int) -> int:
        return 0

    def stretches(self, entry: int) -> Generator[Stretch, None, None]:
        rows = range(0)
        for lines in _blocks(self.path, self.encoding):
            rows = range(rows.stop, rows.stop + len(lines))
            yield from self._parsed(lines, rows)

    def _parsed(self, lines: Sequence[str], rows: range) -> Iterator[Stretch]:
        """Arrow refuses a whole block for one line, so halves are tried until that is alone."""
        text, fault = "\n".join(lines).encode(), ""
        try:
            table = arrow_json.read_json(
                pa.BufferReader(text),
                arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                arrow_json.ParseOptions(self.schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == len(lines):
                yield Stretch(rows, pa.concat_batches(table.to_batches()))
                return
        except pa.ArrowInvalid as error:
            fault = str(error).removesuffix(" in row 0")
        if len(lines) == 1:
            fault = fault if list(_objects(lines)) else "it is not one whole JSON object"
            yield Stretch(rows, InputError(f"the line {lines[0][:60]!r} cannot be read: {fault}"))
            return
        for half in slice(len(lines) // 2), slice(len(lines) // 2, None):
            yield from self._parsed(lines[half], rows[half])


def json_rows(file: File, reading: Reading) -> list[TableRows]:
    """The first block gives the fields and their types. Arrow's own guess would turn some strings into dates."""
    encoding = reading.text.encoding_of(file.path)
    try:
        blocks = _blocks(file.path, encoding)
        if (first := next(blocks, None)) is None:
            return []
        count = len(first) + sum(map(len, blocks))
    except UnicodeError:
        raise wrong_encoding(encoding) from None
    if not (objects := list(_objects(first[:1000]))):
        raise InputError("it is not JSON Lines, which has one whole object on each line", "Save it in that form.")
    fullest = max(objects, key=len)  # a row may leave out a field
    names = dict.fromkeys(itertools.chain(fullest, *objects))
    schema = pa.schema((name, _type_of([each.get(name) for each in objects])) for name in names)
    choice = choose_columns(Header(schema), reading)
    dtypes = {column: reading.inputs[name].dtype for name, columns in choice.inputs.items() for column in columns}
    keys = [key.with_type(_with_elements(key.type, pa.null(), pa.string())) for key in choice.keys]
    kinds = {name: _input_type(schema.field(name).type, dtype) for name, dtype in dtypes.items()}
    lines = _Lines(file.path, encoding, pa.schema({key.name: key.type for key in keys} | kinds))
    untyped = frozenset(name for name, kind in kinds.items() if _elements(kind) == pa.float64())
    return [TableRows(file, range(count), lines, choice._replace(keys=keys), untyped)]


def _blocks(path: Path, encoding: str) -> Iterator[list[str]]:
    """Of the lines that are not empty."""
    with open_text(path, encoding) as text:
        while lines := text.readlines(_BLOCK_CHARACTERS):
            if filled := list(filter(None, map(str.strip, lines))):
                yield filled


def _objects(lines: Sequence[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(line), dict):
                yield value


def _type_of(values: Sequence[Any]) -> pa.DataType:
    """Where the values disagree, that of most of them. The others' rows are skipped."""
    kinds = []
    for value in values:
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            kinds.append(pa.scalar(value).type)
    kinds = [kind for kind in kinds if _elements(kind) != pa.null()] or [kind for kind in kinds if kind != pa.null()]
    widened = [_with_elements(kind, pa.int64(), pa.float64()) for kind in kinds]
    usual = max(dict.fromkeys(widened), key=widened.count, default=pa.null())
    return usual if usual in kinds or not kinds else kinds[widened.index(usual)]


def _input_type(kind: pa.DataType, dtype: np.dtype | None) -> pa.DataType:
    """Whole numbers may turn to fractions at any line, unless the input takes integers. Nulls may turn to anything."""
    kind = _with_elements(kind, pa.null(), pa.string() if dtype == STRING else pa.int64())
    return kind if dtype is not None and dtype.kind in "iu" else _with_elements(kind, pa.int64(), pa.float64())


def _elements(kind: pa.DataType) -> pa.DataType:
    return _elements(kind.value_type) if pa.types.is_list(kind) else kind


def _with_elements(kind: pa.DataType, old: pa.DataType, new: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_with_elements(kind.value_type, old, new))
    return new if kind == old else kind
