"""A JSON Lines file as a table, with a column for each field."""

import contextlib
import itertools
import json
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.json as arrow_json  # type: ignore[import-untyped]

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
        text, fault = "\n".join(lines).encode(), "it holds more than one object"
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
            yield Stretch(rows, InputError(f"the line {lines[0][:60]!r} cannot be read: {fault}"))
            return
        for half in slice(len(lines) // 2), slice(len(lines) // 2, None):
            yield from self._parsed(lines[half], rows[half])


def json_rows(file: File, reading: Reading) -> list[TableRows]:
    """The first block gives the fields and their types. Arrow's own guess would turn some strings into dates."""
    encoding = reading.text.encoding_of(file.path)
    try:
        blocks = _blocks(file.path, encoding)
        first = next(blocks)
        count = len(first) + sum(map(len, blocks))
    except UnicodeError:
        raise wrong_encoding(encoding) from None
    if not (objects := list(_objects(first[:1000]))):
        raise InputError("it is not JSON Lines, which has one whole object on each line", "Save it in that form.")
    names = dict.fromkeys(itertools.chain(max(objects, key=len), *objects))  # a row may leave out a field
    schema = pa.schema((name, _type_of([each.get(name) for each in objects])) for name in names)
    choice = choose_columns(Header(schema), reading)
    # A column of whole numbers may turn to fractions at any line, unless they are ids or indices.
    exact = {key.name for key in choice.keys}
    for name, columns in choice.inputs.items():
        dtype = reading.inputs[name].dtype
        exact.update(columns if dtype is not None and dtype.kind in "iu" else ())
    fields = [schema.field(name) for name in choice.columns]
    read = pa.schema(field if field.name in exact else field.with_type(_widened(field.type)) for field in fields)
    untyped = frozenset(field.name for field in fields if _elements(field.type) != pa.string())
    return [TableRows(file, _Lines(file.path, encoding, read), range(count), choice, untyped)]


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
            if _elements(kind := pa.scalar(value).type) != pa.null():
                kinds.append(kind)
    if not kinds:
        return pa.list_(pa.float64()) if [] in values else pa.string()
    widened = list(map(_widened, kinds))
    usual = max(dict.fromkeys(widened), key=widened.count)
    return usual if usual in kinds else kinds[widened.index(usual)]


def _elements(kind: pa.DataType) -> pa.DataType:
    return _elements(kind.value_type) if pa.types.is_list(kind) else kind


def _widened(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_widened(kind.value_type))
    return pa.float64() if kind == pa.int64() else kind
