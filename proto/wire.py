"""A walk over the top-level fields of an encoded message, for what protobuf's parser does not tell."""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError

PARSE_ERRORS = DecodeError, UnicodeError
"""The second comes from protobuf's pure-Python parser, over a string that is not UTF-8."""

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_LONGEST_VARINT = 10


class Field(NamedTuple):
    """One field, with the byte range of its value. In a truncated message, `end` lies beyond the data."""

    number: int
    wire_type: int
    start: int
    end: int


def fields(data: bytes | memoryview) -> Iterator[Field]:
    """Yield fields until the data ends or stops being a message."""
    at = 0
    while at < len(data):
        tag, start = _varint(data, at)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == VARINT:
            _, at = _varint(data, start)
        elif wire_type == DELIMITED:
            size, start = _varint(data, start)
            at = start + size
        elif wire_type in _FIXED_SIZES:
            at = start + _FIXED_SIZES[wire_type]
        else:
            return
        yield Field(number, wire_type, start, at)


def _varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """The number at `at` and the offset after it, which is beyond the data if the number never ends."""
    value = 0
    for index, byte in enumerate(data[at : at + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return 0, len(data) + 1
