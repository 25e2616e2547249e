"""Exporters' long and numbered names, made to fit a terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

Description = TypeVar("Description", bound=Hashable)

_NUMBER = re.compile(r"(0|[1-9][0-9]{0,8})")
_LEAST_FOLDED = 3
_LEAST_LEAF = 8
_CUT = "~"
"""Every terminal's encoding has it."""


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


def shortened(names: Sequence[str], width: int) -> list[str]:
    """A name that is too long loses the scopes that most others have too, so what tells it from them stays."""
    uses = Counter(scope for name in set(names) for scope in set(name.split("/")))
    return [name if len(name) <= width else _shortened(name, uses, width) for name in names]


def _shortened(name: str, uses: Counter[str], width: int) -> str:
    """The numbers of layers go last."""
    *scopes, leaf = [part for part in re.sub("[_/]output_0$", "", name).split("/") if part] or [name]

    def joined(last: str) -> str:
        return re.sub(f"/?{_CUT}(/?{_CUT})*/?", _CUT, "/".join([*scopes, last]))

    for at in sorted(range(len(scopes)), key=lambda at: (bool(_NUMBER.search(scopes[at])), -uses[scopes[at]])):
        numbers = _NUMBER.findall(scopes[at])
        if len(joined(leaf[:_LEAST_LEAF] if numbers else leaf)) > width:
            scopes[at] = _CUT + ".".join(numbers)
    text = joined(leaf)
    kept = max(width - 1 if scopes else width // 2, 0)
    return text if len(text) <= width else text[:kept] + _CUT + text[len(text) - (width - 1 - kept) :]
