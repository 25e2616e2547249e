"""Tables, figures and JSON on stdout."""

import dataclasses
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table

from ...proto.base.errors import RecaffeError
from .console import plain, stdout
from .terms import worded

_UNLIMITED = 10_000


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with ">" is of a column of numbers. Piped, a row is one line of plain text."""
    columns = [
        Column(name[1:], justify="right", no_wrap=True) if name.startswith(">") else Column(name, overflow="fold")
        for name in headers
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD if stdout.is_terminal else None, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(plain(str(cell)) for cell in row))
    if not table.row_count:
        return
    stdout.print()
    stdout.print(plain(title, "bold"))
    if stdout.is_terminal:
        stdout.print(table, soft_wrap=False)
    else:
        for line in stdout.render_lines(table, stdout.options.update_width(_UNLIMITED), pad=False):
            stdout.out("".join(segment.text for segment in line).rstrip())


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
