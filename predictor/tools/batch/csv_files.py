"""A CSV file as a table. Its cells are read as text, so no type is guessed from its first rows."""

import csv
import itertools
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
import pyarrow.csv as arrow_csv  # type: ignore[import-untyped]

from ....ops.ir.types import STRING
from ....proto.base.errors import InputError
from ....proto.base.remedies import GiveOption
from ....proto.base.wording import listing
from .cells import GIVE_DECIMAL_COMMA, WITH_DECIMAL_COMMA
from .choosing import Choice, ColumnError, Header, choose_columns
from .cursor import Stretch
from .files import File
from .rows import Reading
from .tables import TableRows
from .text_format import TextFormat, open_text, wrong_encoding

_SEPARATORS = ",\t;|"
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_QUOTED = r'^ +"([^"]|"")*"$'
_BLOCK_BYTES = 2**21
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_GIVE_HEADER = GiveOption("header", "with the line that names the columns, if a title lies above it")
_GIVE_SEPARATOR = GiveOption("separator", "if the cells were not told apart")


@dataclass(frozen=True)
class _Records:
    path: Path
    encoding: str
    separator: str
    is_spaced: bool
    """A space follows each separator."""
    lines_above: int
    width: int
    places: Mapping[str, int]
    """Of the columns that are wanted."""

    def entry_before(self, row: int) -> int:
        return 0

    def stretches(self, entry: int) -> Generator[Stretch, None, None]:
        rows = range(0)
        for batch in self.batches():
            rows = range(rows.stop, rows.stop + len(batch))
            cells = [batch[place] for place in self.places.values()]
            cells = list(map(_unspaced, cells)) if self.is_spaced else cells
            yield Stretch(rows, pa.record_batch(cells, names=list(self.places)))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """All columns, without the empty rows."""
        options = (
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self.lines_above,
                column_names=list(map(str, range(self.width))),
                encoding=self.encoding.removesuffix("-sig"),
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if _is_empty(row.text.split(self.separator)) else "error",
            ),
            arrow_csv.ConvertOptions(default_column_type=pa.string()),
        )
        with arrow_csv.open_csv(pa.input_stream(self.path), *options) as reader:
            yield from filter(len, map(_without_empty_rows, reader))

    def has_quotes(self) -> bool:
        with open_text(self.path, self.encoding) as text:
            return any('"' in line for line in itertools.islice(text, self.lines_above, None))

    def check_lines(self) -> None:
        """Arrow numbers no lines, drops quotes that end inside a cell, and lets an open one swallow later rows."""
        with open_text(self.path, self.encoding) as text:
            lines = itertools.islice(text, self.lines_above, None)
            records, line = csv.reader(lines, delimiter=self.separator, strict=True), self.lines_above + 1
            limit = csv.field_size_limit(_BLOCK_BYTES)
            try:
                for cells in records:
                    if len(cells) != self.width and not _is_empty(cells):
                        found = f"{len(cells)} cell{'s' * (len(cells) != 1)} ({listing(map(repr, cells), 4)})"
                        fact = f"line {line} has {found}, but the table has {self.width}"
                        if self.width == 1 and re.match(WITH_DECIMAL_COMMA, self.separator.join(cells)):
                            raise InputError(fact, GIVE_DECIMAL_COMMA)
                        raise InputError(fact, *[_GIVE_HEADER, _GIVE_SEPARATOR] * (line < self.lines_above + 10))
                    line = self.lines_above + records.line_num + 1
            except csv.Error as error:
                raise InputError(f"line {line} has a quote that is not closed at its cell's end: {error}") from None
            finally:
                csv.field_size_limit(limit)


def csv_rows(file: File, reading: Reading) -> list[TableRows]:
    """This reads the whole file, so that its faults are known before any row is scored."""
    encoding = reading.text.encoding_of(file.path)
    try:
        records, names = _read_header(file.path, encoding, reading.text)
        if records is None:
            return []
        try:
            return _counted(file, records, names, reading)
        except pa.ArrowInvalid:
            records.check_lines()
            raise
    except UnicodeError:
        raise wrong_encoding(encoding) from None


def _counted(file: File, records: _Records, names: Sequence[str], reading: Reading) -> list[TableRows]:
    batches = records.batches()
    if (first := next(batches, None)) is None:
        return []
    # pandas and R leave the column of the rows' numbers without a name, and spreadsheets add empty ones.
    places = [at for at, name in enumerate(names) if name or (at and not _is_empty(first[at].unique().to_pylist()))]
    may_lack_header = reading.text.header is None
    header = Header(pa.schema((names[at], pa.string()) for at in places), remedies=[_GIVE_HEADER] * may_lack_header)
    if may_lack_header:
        _check_names(header, reading)
    choice = choose_columns(header, reading)
    if may_lack_header:
        _check_text_names(choice, reading)
    wanted, place_of = choice.columns, {names[at]: at for at in places}
    records = replace(records, places={name: place_of[name] for name in wanted})
    _check_decimals(first, records, choice, reading)
    count = len(first) + sum(map(len, batches))
    if records.has_quotes():
        records.check_lines()
    return [TableRows(file, range(count), records, choice, frozenset(wanted))]


def _read_header(path: Path, encoding: str, form: TextFormat) -> tuple[_Records | None, list[str]]:
    """None for a file without rows."""
    with open_text(path, encoding) as text:
        lines = itertools.islice(enumerate(text), max((form.header or 0) - 1, 0), None)
        above, line = next(((at, line) for at, line in lines if line.strip(f'{_SEPARATORS}" \r\n')), (0, ""))
        if not line:
            return None, []
        separator, is_spaced = _dialect(line, path, form)
        records = csv.reader(itertools.chain([line], text), delimiter=separator, skipinitialspace=is_spaced)
        names = [name.strip() for name in next(records)]
        if form.header == 0:
            names = [str(number + 1) for number in range(len(names))]
        elif not any(map(str.strip, text)):
            return None, []
        else:
            above += records.line_num
    return _Records(path, encoding, separator, is_spaced, above, len(names), {}), names


def _dialect(line: str, path: Path, form: TextFormat) -> tuple[str, bool]:
    """The separator in the first line, and whether a space follows each. A file of one column gets the likeliest."""
    if form.separator or ".tsv" in path.suffixes:
        separators = form.separator or "\t"
    elif form.decimal_comma:  # in a line of data, only quotes would tell separating commas from decimal ones
        separators = _SEPARATORS.replace(",", "") + "," * (form.header != 0 or '"' in line)
    else:
        separators = _SEPARATORS
    bare = _QUOTED.sub("", line)
    separator = next((x for x in separators if x in bare), separators[0])
    return separator, bare.count(separator) == bare.count(f"{separator} ") > 0


def _check_names(header: Header, reading: Reading) -> None:
    """Unless some name is known to be one, a file without a header would lose its first row."""
    names = header.schema.names
    known = {*reading.inputs, *reading.keys, *itertools.chain(*reading.columns.values())}
    if any(map(_NUMBER.fullmatch, names)) and all(map(_NUMBER.fullmatch, known.intersection(names))):
        raise ColumnError(
            f"its first line holds numbers ({listing(names, 4)}), where the columns' names are expected",
            GiveOption("header", "if it is a row of data", 0),
            GiveOption("header", "if these are the names", 1),
        )


def _check_text_names(choice: Choice, reading: Reading) -> None:
    """Where any text is data, only a name that is known tells a header from a first row or a title."""
    if choice.is_assumed and not choice.keys and all(x.dtype == STRING for x in reading.inputs.values()):
        raise ColumnError(
            f"its first line ({listing(map(repr, choice.columns), 4)}) may be a header, a title or a row of text",
            GiveOption("header", "if it is a row of data", 0),
            GiveOption("header", "if it names the columns", 1),
            _GIVE_HEADER,
        )


def _check_decimals(first: pa.RecordBatch, records: _Records, choice: Choice, reading: Reading) -> None:
    """In a file with decimal commas, even a cell that can be read, such as 1.234, may mean something else."""
    for name, columns in choice.inputs.items():
        for column in columns if reading.inputs[name].dtype != STRING and not reading.text.decimal_comma else ():
            cells = first[records.places[column]]
            if found := cells.filter(pc.match_substring_regex(cells, WITH_DECIMAL_COMMA))[:1].to_pylist():
                fact = f"column {column!r} has numbers with commas, such as {found[0]!r}"
                raise InputError(fact, GIVE_DECIMAL_COMMA, "Commas between thousands must be taken out.")


def _unspaced(cells: pa.Array) -> pa.Array:
    """Arrow leaves the quotes of a cell that begins with a space."""
    bare = pc.utf8_ltrim(cells, " ")
    inner = pc.replace_substring(pc.utf8_slice_codeunits(bare, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, _SPACED_QUOTED), inner, bare)


def _is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_filled = pa.repeat(False, len(batch))
    for column in batch.columns:
        is_filled = pc.or_(is_filled, pc.not_equal(pc.utf8_trim_whitespace(column), ""))
        if not is_filled.false_count:
            return batch
    return batch.filter(is_filled)
