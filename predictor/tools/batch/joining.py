"""Join a job's parts into one Parquet, CSV or JSON Lines file."""

import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
import pyarrow.csv as arrow_csv  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from .cells import is_string_type
from .columns import to_tensor
from .parts import Part, row_groups
from .rows import free_name

Join = Callable[[Sequence[Part], Path], None]

_PACKED = (".gz", ".bz2", ".zst")
_NOT_WRITTEN = (".json", ".txt", ".xlsx", ".xls", ".ods", ".npy", ".npz", ".arrow", ".feather", ".h5", ".zip", ".xz")
_WIDEST_TENSOR = 8192
"""Spreadsheets end at 16,384 columns."""
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[-+]\d+([.,]\d+)?$"


def joiner(path: Path) -> Join | None:
    """How to write a file of this name, or None for a folder's. Arrow packs what it writes by the name's end."""
    name = Path(path.name.lower())
    is_packed = name.suffix in _PACKED and path.suffix == name.suffix
    suffix = Path(name.stem).suffix if is_packed else name.suffix
    if suffix in (".csv", ".tsv"):
        return functools.partial(_write_csv, separator="," if suffix == ".csv" else "\t")
    if suffix in (".jsonl", ".ndjson"):
        return _write_json_lines
    if path.is_dir():
        return None
    if name.suffix in (".parquet", ".pq"):
        return _write_parquet
    if name.suffix in (*_NOT_WRITTEN, *_PACKED):
        raise InputError(
            f"results are not written as {name.suffix}", "Name a .parquet, .csv, .tsv or .jsonl file, or a folder."
        )
    return None


def _tables(parts: Sequence[Part]) -> Iterator[pa.Table]:
    return (table for part in parts for table in part.tables())


def _write_parquet(parts: Sequence[Part], path: Path) -> None:
    with pq.ParquetWriter(path, pq.read_schema(parts[0].results)) as writer:
        for table in row_groups(_tables(parts)):
            writer.write_table(table)


def _write_json_lines(parts: Sequence[Part], path: Path) -> None:
    with pa.output_stream(path) as stream:
        for table in _tables(parts):
            rows = zip(*(_values(column.combine_chunks()) for column in table.columns), strict=True)
            names = table.column_names
            stream.write("".join(f"{_to_json(dict(zip(names, row, strict=True)))}\n" for row in rows).encode())


def _write_csv(parts: Sequence[Part], path: Path, separator: str) -> None:
    shapes = _common_shapes(parts)
    with pa.output_stream(path) as stream:
        for number, table in enumerate(_tables(parts)):
            columns: dict[str, pa.Array] = {}
            for name in table.column_names:
                for heading, cells in _spread(name, table[name].combine_chunks(), shapes.get(name)):
                    columns[free_name(heading, columns)] = _as_cells(cells)
            flat = pa.table(list(columns.values()), names=_inert(pa.array(columns)).to_pylist())
            arrow_csv.write_csv(flat, stream, arrow_csv.WriteOptions(include_header=number == 0, delimiter=separator))


def _common_shapes(parts: Sequence[Part]) -> dict[str, tuple[int, ...] | None]:
    """For each column of lists, the shape that all its rows have."""
    shapes: dict[str, tuple[int, ...] | None] = {}
    for table in _tables(parts):
        for name in (field.name for field in table.schema if pa.types.is_list(field.type)):
            try:
                shape = to_tensor(table[name].combine_chunks()).shape[1:]
            except InputError:
                shape = None
            shapes[name] = shape if shapes.get(name, shape) == shape else None
    return shapes


def _spread(name: str, column: pa.Array, shape: tuple[int, ...] | None) -> Iterator[tuple[str, pa.Array]]:
    """A column for each field or element, if all rows have the same ones."""
    if pa.types.is_struct(column.type):
        yield from zip((f"{name}_{field.name}" for field in column.type), column.flatten(), strict=True)
    elif shape is not None and 0 < (width := math.prod(shape)) <= _WIDEST_TENSOR:
        elements = pc.list_flatten(column, recursive=True)
        for place, index in enumerate(np.ndindex(*(size for size in shape if size > 1))):
            yield "_".join(map(str, (name, *index))), elements.take(np.arange(place, len(elements), width))
    else:
        yield name, column


def _as_cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column.cast(pa.float32()) if kind == pa.float16() else column
    if is_string_type(kind):
        return _inert(column.cast(pa.string()))
    texts = (x if x is None else _to_json(x) if isinstance(x, list | dict) else _to_text(x) for x in _values(column))
    return _inert(pa.array(texts, pa.string()))


def _inert(texts: pa.Array) -> pa.Array:
    """A spreadsheet runs a cell that begins like a formula, even in quotes. After an apostrophe, it stays text."""
    is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _values(column: pa.Array) -> list[Any]:
    return _for_json(column).to_pylist()


def _for_json(column: pa.Array) -> pa.Array:
    """Floats keep their shortest digits. JSON has no NaN or infinity, so they become null."""
    if pa.types.is_floating(column.type):
        narrow = column.cast(pa.float32()) if column.type == pa.float16() else column
        return pc.if_else(pc.is_finite(narrow), narrow.cast(pa.string()).cast(pa.float64()), None)
    if pa.types.is_large_list(column.type) or pa.types.is_fixed_size_list(column.type):
        return _for_json(column.cast(pa.list_(column.type.value_type)))
    if pa.types.is_list(column.type):
        return pa.ListArray.from_arrays(column.offsets, _for_json(column.values), mask=column.is_null())
    if pa.types.is_struct(column.type):
        fields = list(map(_for_json, column.flatten()))
        return pa.StructArray.from_arrays(fields, column.type.names, mask=column.is_null())
    return column.cast(pa.string()) if pa.types.is_temporal(column.type) else column


def _to_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


_to_json = json.JSONEncoder(ensure_ascii=False, default=_to_text).encode
