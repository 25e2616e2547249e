"""Names that differ only in a number, such as the caches of thirty layers, written once."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

Description = TypeVar("Description", bound=Hashable)

_NUMBER = re.compile(r"(0|[1-9][0-9]{0,8})")
_LEAST_FOLDED = 3


def folded(pairs: Iterable[tuple[str, Description]]) -> list[tuple[str, Description]]:
    """Names and their descriptions. A run of numbers with one description becomes "past.{0..29}.key"."""
    families: dict[tuple[str, str, Description, bool], list[tuple[str, str]]] = defaultdict(list)
    for name, description in pairs:
        before, number, after, *_ = *_NUMBER.split(name, maxsplit=1), "", ""
        families[before, after, description, not number].append((name, number))
    rows = []
    for (before, after, description, _), members in families.items():
        numbers = sorted(int(number) for _, number in members if number)
        if len(numbers) >= _LEAST_FOLDED and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            rows.append((f"{before}{{{numbers[0]}..{numbers[-1]}}}{after}", description))
        else:
            rows += [(name, description) for name, _ in members]
    return rows
