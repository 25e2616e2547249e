"""Regular expressions in RE2's syntax, which ONNX uses, written anew for Python's `re`.

Greedy and lazy repeats are not told apart, since operators ask only for the whole or the longest match.
"""

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable

from ...proto.base.errors import ModelError, UnsupportedError
from ..defs.text import Pattern

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|0[0-7]{0,2}|[1-7][0-7]{1,2}|.)"
_NAMED_CLASS = r"\[:\^?[a-z]+:\]"
_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})\??"
_TOKENS = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?\]?(?:{_NAMED_CLASS}|{_ESCAPE}|[^\]\\])*\]"
    rf"|\(\?P?<\w+>|\(\?[imsU]*(?:-[imsU]+)?[:)]|{_REPEAT}|.",
    re.DOTALL,
)
_MEMBERS = re.compile(
    rf"({_NAMED_CLASS}|\\[pP]\{{[^}}]*\}}|\\[pP].|\\[dDsSwW])|({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL
)
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_START, _END = r"(?:\A)", r"(?:\Z)"  # in groups, since RE2 may repeat them
_ANCHORS = {"^": _START, "$": _END, r"\A": _START, r"\z": _END, r"\b": r"(?a:\b)", r"\B": r"(?!(?a:\b))"}
_ASCII_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
    "d": "09",
    "s": "\t\n\f\r  ",
    "w": "09AZ__az",
}
"""The first and last character of each run."""


def translated(expression: str) -> Pattern:
    """One expression for each alternative of the outermost level."""
    try:
        pattern = _alternatives(expression)
        re.compile("|".join(pattern))
    except (re.error, ValueError, KeyError, IndexError, OverflowError, RecursionError):
        raise ModelError(f"{expression!r} is no regular expression in RE2's syntax") from None
    return pattern


def _alternatives(expression: str) -> Pattern:
    parts, flags = [""], [set[str]()]  # those of each open group
    for token in _TOKENS.findall(expression):
        if token == "|" and len(flags) == 1:
            parts.append("")
        elif token == ")":
            flags.pop()
            parts[-1] += token
        elif token.startswith("("):
            on, _, off = ("" if "<" in token else token[2:-1]).partition("-")
            changed = (flags[-1] | set(on)) - set(off)
            if token.endswith(")"):
                flags[-1] = changed
            else:
                flags.append(changed)
                parts[-1] += "(?:"
        elif token == "|" or re.fullmatch(_REPEAT, token):
            parts[-1] += token[0] + token[1:].removesuffix("?")
        else:
            parts[-1] += "".join(f"(?i:{atom})" if "i" in flags[-1] else atom for atom in _atoms(token, flags[-1]))
    return tuple(parts)


def _atoms(token: str, flags: set[str]) -> Iterable[str]:
    if token.startswith(r"\Q"):
        return map(re.escape, token[2:].removesuffix(r"\E"))
    if token in ("^", "$"):
        return [f"(?m:{token})" if "m" in flags else _ANCHORS[token]]
    if token == ".":
        return ["(?s:.)" if "s" in flags else "."]
    if token == "[":
        raise ValueError("a class is not closed")
    if token.startswith("["):
        is_negated = token.startswith("[^")
        return ["[" + "^" * is_negated + _members(token[1 + is_negated : -1], "i" in flags) + "]"]
    return [_ANCHORS.get(token) or f"[{_members(token, 'i' in flags)}]"]


def _members(listed: str, ignores_case: bool) -> str:
    runs: list[tuple[int, int]] = []
    for named, first, last in _MEMBERS.findall(listed):
        runs += _named_runs(named, ignores_case) if named else [(_code(first), _code(last or first))]
    return _spelled(runs)


def _spelled(runs: Iterable[tuple[int, int]]) -> str:
    return "".join(f"{re.escape(chr(first))}-{re.escape(chr(last))}" for first, last in runs)


def _code(token: str) -> int:
    escaped = token[1:]
    if token != "\\" and not escaped:
        return ord(token)
    if escaped[0] == "x":
        return int(escaped[1:].strip("{}"), 16)
    if escaped[0] == "0" or len(escaped) > 1:
        return int(escaped, 8)
    return ord(_CONTROLS[escaped] if escaped.isalnum() else escaped)


@functools.cache
def _named_runs(token: str, ignores_case: bool) -> list[tuple[int, int]]:
    is_negated = ("^" in token) != token[1].isupper()
    if token[1] in "pP":
        runs = _category_runs(token[2:].strip("{^}"))
    else:
        ends = list(map(ord, _ASCII_CLASSES[token.strip("\\[:^]").lower()]))
        runs = list(zip(ends[::2], ends[1::2], strict=True))
    if not is_negated:
        return runs
    if ignores_case:  # or the Kelvin sign, which is no ASCII letter, would bring "k" into the others
        runs = [(x.start(), x.end() - 1) for x in re.finditer(f"(?i)[{_spelled(runs)}]+", _every_character())]
    gaps = zip([(0, -1), *runs], [*runs, (sys.maxunicode + 1, 0)], strict=True)
    return [(last + 1, first - 1) for (_, last), (first, _) in gaps if last + 1 < first]


@functools.cache
def _category_runs(name: str) -> list[tuple[int, int]]:
    runs, start = [], 0
    for category, codes in itertools.groupby(map(unicodedata.category, _every_character())):
        stop = start + len(list(codes))
        if name == "Any" or (name in (category, category[0]) and category != "Cn"):
            runs.append((start, stop - 1))
        start = stop
    if not runs:
        raise UnsupportedError(rf"recaffe knows Unicode's general categories, but no script such as \p{{{name}}}")
    return runs


def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))
