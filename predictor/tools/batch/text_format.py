"""How a CSV or JSON Lines file was saved, and opening one."""

import codecs
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pyarrow as pa  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from ....proto.base.remedies import GiveOption


@dataclass(frozen=True, kw_only=True)
class TextFormat:
    encoding: str | None = None
    """By default UTF-8, or what a byte-order mark says."""
    separator: str | None = None
    """By default the one in the header."""
    header: int | None = None
    """The line with the columns' names, from 1, or 0 if there is none. By default the first that is not empty."""
    decimal_comma: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise InputError(f"must be one such as cp1252, not {self.encoding!r}.", option="encoding") from None
        if self.separator is not None and not (len(self.separator.encode()) == 1 and self.separator not in '"\r\n\0'):
            raise InputError(f"must be one ASCII character, not {self.separator!r}.", option="separator")
        if self.header is not None and self.header < 0:
            raise InputError(f"must be a line's number or 0, not {self.header}.", option="header")

    def encoding_of(self, path: Path) -> str:
        return codecs.lookup(self.encoding or json.detect_encoding(first_bytes(path))).name


def first_bytes(path: Path) -> bytes:
    """After unpacking, if the name ends in .gz or the like."""
    with pa.input_stream(path) as stream:
        return stream.read(1024)


def open_text(path: Path, encoding: str) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def wrong_encoding(encoding: str) -> InputError:
    name = encoding.removesuffix("-sig").upper()
    return InputError(f"it is not {name} text", GiveOption("encoding", "if Excel or Windows saved it", "cp1252"))
