"""Tables, figures and JSON on stdout."""

import dataclasses
import functools
import json
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from ...proto.base.errors import RecaffeError
from ..tools.short_names import short_names
from .console import plain, say, stdout
from .terms import worded

_UNLIMITED = 10_000
_GAP = 2
_LONGEST_WORD = 36
_LEAST_TEXT = 16
"""Spare columns go before any other is cut to fewer cells."""


@dataclasses.dataclass
class _Column:
    header: str
    is_numeric: bool
    is_name: bool
    cells: list[str]

    @functools.cached_property
    def whole(self) -> int:
        return max(map(cell_len, [self.header, *self.cells]))

    @functools.cached_property
    def least(self) -> int:
        words = () if self.is_name else (cell_len(word) for cell in self.cells for word in cell.split())
        unbroken = max((length for length in words if length <= _LONGEST_WORD), default=0)
        return self.whole if self.is_numeric else min(self.whole, max(unbroken, _LEAST_TEXT + 4 * self.is_name))


def print_table(
    title: str,
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    names: Collection[str] = (),
    spare: Sequence[str] = (),
) -> None:
    """A header that starts with ">" is of a column of numbers. Piped, a row is one line that holds everything.

    names: the columns of blobs' names, which a narrow terminal shortens where it would wrap other text.
    spare: the columns that it does without, in that order.
    """
    columns = [
        _Column(
            header.removeprefix(">"),
            header.startswith(">"),
            header in names,
            [plain(str(cell)).plain for cell in cells],
        )
        for header, cells in zip(headers, zip(*rows, strict=True), strict=False)
    ]
    if not columns:
        return
    width = stdout.width if stdout.is_terminal else _UNLIMITED
    columns, remark = _narrowed(columns, spare, width)
    table = Table(box=box.SIMPLE_HEAD, padding=(0, _GAP - 1, 0, 0), pad_edge=False, show_edge=False)
    for column, room in zip(columns, _shared_out(columns, width), strict=True):
        table.add_column(column.header, justify="right" if column.is_numeric else "left", overflow="fold", width=room)
        if column.is_name:
            short = short_names(column.cells, room, "~")  # which every encoding has
            column.cells = [name if len(name) <= room else short[name] for name in column.cells]
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    stdout.print()
    stdout.print(plain(title, "bold"))
    if stdout.is_terminal:
        stdout.print(table, soft_wrap=False)
    else:
        head, _rule, *body = stdout.render_lines(table, stdout.options.update_width(_UNLIMITED), pad=False)
        for line in head, *body:
            stdout.out("".join(segment.text for segment in line).rstrip())
    if remark:
        say(remark, "dim")


def _narrowed(columns: list[_Column], spare: Sequence[str], width: int) -> tuple[list[_Column], str]:
    """The columns that there is room for, and a remark on the others."""
    if _span(column.whole for column in columns) <= width:
        return columns, ""
    columns = [column for column in columns if any(column.cells)]
    alike = [c for c in columns if c.header in spare and not c.is_numeric and len(set(c.cells) - {""}) == 1]
    columns, dropped = [column for column in columns if column not in alike], []
    for column in [column for header in spare for column in columns if column.header == header]:
        if _span(kept.least for kept in columns) > width:
            columns.remove(column)
            dropped.append(column.header)
    remarks = [f"{column.header.capitalize()}: {max(column.cells)}." for column in alike]
    remarks += [f"A wider window or a pipe also shows {', '.join(dropped)}."] if dropped else []
    return columns, " ".join(remarks)


def _shared_out(columns: Sequence[_Column], width: int) -> list[int]:
    """The widest columns of text give way, then names, and only then are words broken."""
    for limit in range(min(max(column.whole for column in columns), width), 0, -1):
        widths = [max(min(column.whole, limit), column.least) for column in columns]
        if _span(widths) <= width:
            return widths
    excess = _span(column.least for column in columns) - width
    if any(column.is_name and column.least - excess >= _LEAST_TEXT - 4 for column in columns):
        return [column.least - excess * column.is_name for column in columns]
    numbers = [column.whole for column in columns if column.is_numeric]
    share = max((width - _span([*numbers, 0]) + _GAP) // max(len(columns) - len(numbers), 1) - _GAP, 4)
    return [column.whole if column.is_numeric else min(column.whole, share) for column in columns]


def _span(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP


def print_json(result: Any) -> None:
    """NaN and infinity, which JSON lacks, become the strings "nan", "inf" and "-inf"."""
    stdout.out(json.dumps(_jsonable(result), indent=2))


def _jsonable(item: Any) -> Any:
    if dataclasses.is_dataclass(item):
        return _jsonable(vars(item))
    if isinstance(item, RecaffeError):
        return worded(item)
    if isinstance(item, dict):
        return {key: _jsonable(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_jsonable(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item


def scaled(number: float, unit: str = "") -> str:
    """As in "8.2 G" or "102 MB"."""
    power = min(int(math.log(max(number * 1.0005, 1), 1000)), 4)
    return f"{number / 1000**power:.3g} {['', 'k', 'M', 'G', 'T'][power]}{unit}".rstrip()


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f}"
