"""Which of a table's columns make up each input."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa  # type: ignore[import-untyped]

from ....ops.model import Declared
from ....proto.base.errors import InputError
from ....proto.base.remedies import ChooseColumns, GiveOption, Remedy
from ....proto.base.wording import listing
from .columns import is_scalar
from .rows import Reading


class ColumnError(InputError):
    """The table can be read, but its columns do not fit the model or the options."""


class Header(NamedTuple):
    schema: pa.Schema
    aside: Collection[str] = ()
    """Columns that are taken only by name, such as pandas' index."""
    remedies: Sequence[Remedy] = ()
    """For the case that these are not the columns' names at all."""


class Choice(NamedTuple):
    inputs: Mapping[str, Sequence[str]]
    keys: Sequence[pa.Field]
    is_assumed: bool = False
    """The one input takes all the columns, though nobody has named them."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*self.inputs.values(), (key.name for key in self.keys))))


def choose_columns(header: Header, reading: Reading) -> Choice:
    """An input comes from the columns chosen for it, else from that of its name, else from all that are no key."""
    schema, stored = header.schema, header.schema.names
    inputs = {name: _expanded(reading.columns.get(name, [name]), stored) for name in reading.inputs}
    keys, counts = [_as_stored(key, stored) for key in reading.keys], Counter(stored)
    name, declared = next(iter(reading.inputs.items()))
    is_assumed = len(inputs) == 1 and not reading.columns and not _holds_input(schema, name, declared)
    if is_assumed:
        inputs = {name: [column for column in stored if column not in keys and column not in header.aside]}
    wanted = [*keys, *itertools.chain(*inputs.values())]
    if missing := [column for column in wanted if column not in counts]:
        remedies = [] if set(missing) <= set(keys) else [ChooseColumns()]
        fact = f"it has no column {listing(map(repr, missing))}. Its columns are: {listing(map(repr, stored))}."
        raise ColumnError(fact, *remedies, *header.remedies)
    if "" in wanted and len(wanted) > 1:
        raise ColumnError(f"not all of its columns have names: {listing(map(repr, stored))}.", *header.remedies)
    if doubled := [column for column in wanted if counts[column] > 1]:
        raise ColumnError(f"it has more than one column named {doubled[0]!r}", "Rename all but one.", *header.remedies)
    if is_assumed:
        _check_features(header, inputs[name], name, declared)
    return Choice(inputs, [schema.field(key) for key in keys], is_assumed)


def row_shape(declared: Declared) -> tuple[int, ...] | None:
    """That of one row of an input, if the model fixes it."""
    sizes = declared.sizes
    return None if not sizes or None in sizes[1:] else tuple(size or 0 for size in sizes[1:])


def _holds_input(schema: pa.Schema, name: str, declared: Declared) -> bool:
    """A column x beside y and z is only one feature of a wide input x. For an open width, the exact name decides."""
    shape, column = row_shape(declared), _as_stored(name, schema.names)
    takes_one = column == name if shape is None else math.prod(shape) <= 1
    return any(field.name == column and (takes_one or not is_scalar(field.type)) for field in schema)


def _check_features(header: Header, columns: Sequence[str], name: str, declared: Declared) -> None:
    """Nothing is left out by a guess, since an id could then take the place of a feature."""
    shape, are_scalar = row_shape(declared), all(is_scalar(header.schema.field(x).type) for x in columns)
    if not columns or (len(columns) > 1 and not are_scalar):
        fact = f"it has no column {name!r}. Its columns are: {listing(map(repr, header.schema.names))}."
        raise ColumnError(fact, ChooseColumns(), *header.remedies)
    if are_scalar and shape is not None and len(columns) != (width := math.prod(shape)):
        fact = f"input {name!r} takes {width:,} value{'s' * (width != 1)} a row, but the columns for it are "
        keys = [GiveOption("key", "for each column that is no feature")] * (len(columns) > width)
        raise ColumnError(
            f"{fact}{len(columns):,}: {listing(map(repr, columns))}.", *keys, ChooseColumns(), *header.remedies
        )


def _as_stored(name: str, stored: Sequence[str]) -> str:
    """Converters spell "Length (cm)" as "Length__cm_", so case and punctuation count only to tell columns apart."""
    if name in stored:
        return name
    alike = [column for column in stored if _letters(column) == _letters(name) != ""]
    return alike[0] if len(alike) == 1 else name


def _letters(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _expanded(chosen: Sequence[str], stored: Sequence[str]) -> list[str]:
    """FIRST..LAST stands for these two and the columns between them."""
    columns: list[str] = []
    for name in chosen:
        first, dots, last = name.partition("..")
        is_span = dots and name not in stored and first in stored and last in stored[stored.index(first) :]
        columns += (
            stored[stored.index(first) : stored.index(last, stored.index(first)) + 1]
            if is_span
            else [_as_stored(name, stored)]
        )
    return columns
