"""Ops on strings as text in UTF-8: cases, patterns, tokens, numbers, vocabularies and hashes.

A *pattern* is several regular expressions, of which the earliest match counts, and of those the longest.
"""

import hashlib
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Literal

import numpy as np

from ..ir.schema import OpError, op
from ..ir.types import BOOL, INT64, NUMBERS, STRING, TensorType
from .byte_strings import shaped
from .elementwise import broadcast_shape

Pattern = tuple[str, ...]
UINT32 = np.dtype(np.uint32)

_INTEGER = re.compile(rb"\s*[+-]?\d+")
_FLOAT = re.compile(rb"\s*[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan)", re.IGNORECASE)
_NOT_FINITE = {b"nan": b"NaN", b"inf": b"INF", b"-inf": b"-INF"}


def decoded(item: bytes) -> str:
    return item.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Vocabulary:
    """The last position of each string. It is an attribute, so that no call has to index them."""

    def __init__(self, words: Sequence[bytes]) -> None:
        self.positions = dict(zip(words, range(len(words)), strict=True))
        self._name = f"{len(words)} words ({hashlib.sha256(repr(words).encode()).hexdigest()[:32]})"

    def find(self, words: Iterable[bytes]) -> np.ndarray:
        """-1 for one that is not there."""
        return np.fromiter(map(self.positions.get, words, repeat(-1)), INT64)

    def __repr__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)


@op("FindWords", infer=lambda x, **_: TensorType(INT64, x.dims), dtypes=(STRING,))
def find_words(x: np.ndarray, *, vocabulary: Vocabulary) -> np.ndarray:
    return vocabulary.find(x.ravel().tolist()).reshape(x.shape)


@op("ChangeCase", infer=lambda x, **_: x.with_shape(x.dims), dtypes=(STRING,))
def change_case(x: np.ndarray, *, to: Literal["lower", "upper"]) -> np.ndarray:
    """Each character becomes one other, whatever stands beside it."""

    def changed(item: bytes) -> bytes:
        if item.isascii():
            return item.lower() if to == "lower" else item.upper()
        if to == "lower":
            return encoded("".join([letter.lower()[0] for letter in decoded(item)]))
        return encoded("".join([large if len(large := letter.upper()) == 1 else letter for letter in decoded(item)]))

    return shaped(map(changed, x.flat), STRING, x.shape)


@op("JoinStrings", infer=lambda a, b: TensorType(STRING, broadcast_shape(a, b)), dtypes=(STRING,))
def join_strings(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.add(a, b, out=np.empty(np.broadcast_shapes(a.shape, b.shape), STRING))


@op("MatchPattern", infer=lambda x, **_: TensorType(BOOL, x.dims), dtypes=(STRING,))
def match_pattern(x: np.ndarray, *, pattern: Pattern) -> np.ndarray:
    """Whether it matches the whole string."""
    matches = re.compile("|".join(pattern)).fullmatch
    return shaped((matches(decoded(item)) is not None for item in x.flat), BOOL, x.shape)


def _pieces_type(x: TensorType, **_: Any) -> TensorType:
    return TensorType(STRING, (*x.dims, None))


def _padded(rows: Sequence[list[bytes]], padding: bytes, shape: tuple[int, ...]) -> np.ndarray:
    width = max(map(len, rows), default=0)
    return shaped(chain.from_iterable(row + [padding] * (width - len(row)) for row in rows), STRING, (*shape, width))


@op("SplitStrings", infer=lambda x, **_: (_pieces_type(x), TensorType(INT64, x.dims)), dtypes=(STRING,))
def split_strings(x: np.ndarray, *, delimiter: bytes, most_splits: int = -1) -> tuple[np.ndarray, np.ndarray]:
    """The pieces along a new axis, filled up with empty ones, and their counts. An empty string has none.

    Without a `delimiter`, runs of spaces divide, and those at the ends are dropped.
    """

    def pieces(item: bytes) -> list[bytes]:
        if delimiter:
            return item.split(delimiter, most_splits) if item else []
        item = item.strip(b" ")
        return re.split(b" +", item, maxsplit=max(most_splits, 0)) if item and most_splits else [item] * bool(item)

    rows = list(map(pieces, x.flat))
    return _padded(rows, b"", x.shape), shaped(map(len, rows), INT64, x.shape)


def _spans(text: str, pattern: Pattern, shortest: int) -> Iterator[tuple[int, int]]:
    """Of the matches. After one that is empty or too short, the search goes on from its second character."""
    search, start = re.compile("|".join(pattern)).search, 0
    others = [re.compile(expression).match for expression in pattern[1:]]
    while start <= len(text) and (found := search(text, start)):
        first = found.start()
        stop = max([found.end(), *(rival.end() for match in others if (rival := match(text, first)))])
        if stop - first >= shortest:
            yield first, stop
        start = stop if stop - first >= max(shortest, 1) else first + 1


def _matching(items: Iterable[bytes], pattern: Pattern, shortest: int) -> Iterator[list[bytes]]:
    is_plain = len(pattern) == shortest == 1 and pattern[0].isascii()
    for item in items:
        if is_plain and item.isascii():
            yield list(filter(None, re.findall(pattern[0].encode(), item)))
        else:
            text = decoded(item)
            yield [encoded(text[first:stop]) for first, stop in _spans(text, pattern, shortest)]


def _between(text: str, separator: Pattern) -> Iterator[str]:
    """An empty separator takes the next character with it."""
    start = 0
    for first, stop in _spans(text, separator, 0):
        yield text[start:first]
        start = max(stop, first + 1)
    yield text[start:]


def _separated(item: bytes, separators: Sequence[Pattern], shortest: int) -> list[bytes]:
    pieces = [decoded(item)]
    for separator in separators:
        pieces = [part for piece in pieces for part in _between(piece, separator) if len(part) >= shortest]
    return list(map(encoded, pieces))


def tokens_of(x: np.ndarray, token: Pattern, separators: Sequence[Pattern], shortest: int) -> list[list[bytes]]:
    return list(_matching(x.flat, token, shortest) if token else (_separated(s, separators, shortest) for s in x.flat))


@op("Tokenize", infer=_pieces_type, dtypes=(STRING,))
def tokenize(
    x: np.ndarray, *, token: Pattern, separators: tuple[Pattern, ...], shortest: int, marks: bool, padding: bytes
) -> np.ndarray:
    """Along a new axis: the matches of `token`, or else what each of the `separators` in turn leaves.

    With `marks`, the characters 2 and 3 enclose each string's tokens, unless no string has any.
    """
    rows = tokens_of(x, token, separators, shortest)
    return _padded([[b"\2", *row, b"\3"] for row in rows] if marks and any(rows) else rows, padding, x.shape)


@op("SpellNumbers", infer=lambda x: TensorType(STRING, x.dims), dtypes=(*NUMBERS, BOOL), keeps_dtypes=True)
def spell_numbers(x: np.ndarray) -> np.ndarray:
    """Floats get up to eight digits."""
    words = [(b"%.8g" if x.dtype.kind == "f" else b"%d") % number for number in x.ravel().tolist()]
    return shaped(map(_NOT_FINITE.get, words, words), STRING, x.shape)


@op("ReadNumbers", infer=lambda x, *, to: TensorType(to, x.dims), dtypes=(STRING,), keeps_dtypes=True)
def read_numbers(x: np.ndarray, *, to: np.dtype) -> np.ndarray:
    """The decimal number that each string begins with. Integers wrap round."""

    def number(item: bytes) -> float:
        found = (_FLOAT if to.kind == "f" else _INTEGER).match(item)
        if found is None or (to.kind != "f" and (len(found[0]) > 100 or not -(2**63) <= int(found[0]) < 2**64)):
            raise OpError(f"{decoded(item)!r:.80} cannot be read as {to}")
        return float(found[0]) if to.kind == "f" else int(found[0]) % 2**64

    return shaped(map(number, x.flat), np.dtype(float if to.kind == "f" else np.uint64), x.shape).astype(to)


def _murmur(data: bytes, seed: int) -> int:
    def scrambled(word: int) -> int:
        word = word * 0xCC9E2D51 % 2**32
        return (word << 15 | word >> 17) * 0x1B873593 % 2**32

    state, whole = seed, len(data) // 4
    for word in struct.unpack_from(f"<{whole}I", data):
        state ^= scrambled(word)
        state = ((state << 13 | state >> 19) * 5 + 0xE6546B64) % 2**32
    state ^= scrambled(int.from_bytes(data[4 * whole :], "little")) ^ len(data)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        state = (state ^ state >> shift) * factor % 2**32
    return state


@op("MurmurHash", infer=lambda x, **_: TensorType(UINT32, x.dims), dtypes=(STRING, *NUMBERS))
def murmur_hash(x: np.ndarray, *, seed: int) -> np.ndarray:
    """MurmurHash3 in 32 bits, of each string or of each number's bytes."""
    items = x.flat if x.dtype == STRING else (number.tobytes() for number in x.flat)
    return shaped(map(_murmur, items, repeat(seed % 2**32)), UINT32, x.shape)
