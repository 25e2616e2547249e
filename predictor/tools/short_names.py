"""Names cut to a width, keeping the parts that tell them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

_EXPORTERS_SUFFIX = re.compile(r"(?<=.)[_/]output_0$")
_GAP = "…"


def short_names(names: Iterable[str], width: int) -> dict[str, str]:
    """A long name loses the scopes that most names share first, and a numbered one, such as "layer.3", last."""
    labels = {name: name for name in names}
    _adopt_distinct(labels, {name: _EXPORTERS_SUFFIX.sub("", name) for name in labels if "/" in name})
    holders = defaultdict(list)
    for name, label in labels.items():
        for scope in dict.fromkeys(label.split("/")[:-1]):
            holders[scope].append(name)
    for scope in sorted(filter(None, holders), key=lambda x: (any(map(str.isdigit, x)), -len(holders[x]))):
        if long := [name for name in holders[scope] if len(labels[name]) > width]:
            _adopt_distinct(labels, {name: _without(scope, labels[name]) for name in long})
    return {name: _cut(label, width) for name, label in labels.items()}


def _adopt_distinct(labels: dict[str, str], shorter: Mapping[str, str]) -> None:
    counts = Counter([*labels.values(), *shorter.values()])
    labels.update((name, label) for name, label in shorter.items() if counts[label] == 1)


def _without(scope: str, label: str) -> str:
    *scopes, last = label.lstrip("/").split("/")
    return re.sub(f"({_GAP}/)+", f"{_GAP}/", "/".join([*(_GAP if x == scope else x for x in scopes), last]))


def _cut(label: str, width: int) -> str:
    half = width // 2
    return label if len(label) <= width else f"{label[: width - half - 1]}{_GAP}{label[-half:]}"
