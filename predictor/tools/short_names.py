"""Names cut to a width, keeping the parts that tell them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

_EXPORTERS_SUFFIX = re.compile(r"(?<=.)[_/]output_0$")
_LEAST_ENDING = 8


def short_names(names: Iterable[str], width: int, gap: str = "…") -> dict[str, str]:
    """A long name loses the scopes that most names share first. "layer.3" goes last, and leaves its number."""
    labels = {name: name for name in names}
    _adopt_distinct(labels, {name: _EXPORTERS_SUFFIX.sub("", name) for name in labels if "/" in name})
    holders = defaultdict(list)
    for name, label in labels.items():
        for scope in dict.fromkeys(label.split("/")[:-1]):
            holders[scope].append(name)
    for scope in sorted(filter(None, holders), key=lambda x: (any(map(str.isdigit, x)), -len(holders[x]))):
        is_numbered = any(map(str.isdigit, scope))
        if long := [name for name in holders[scope] if _length(labels[name], is_numbered) > width]:
            _adopt_distinct(labels, {name: _without(scope, labels[name], gap) for name in long})
    return {name: _cut(label, width, gap) for name, label in labels.items()}


def _length(label: str, with_ending_cut: bool) -> int:
    ending = label.rpartition("/")[2]
    return len(label) - max(len(ending) - _LEAST_ENDING, 0) * with_ending_cut


def _adopt_distinct(labels: dict[str, str], shorter: Mapping[str, str]) -> None:
    counts = Counter([*labels.values(), *shorter.values()])
    labels.update((name, label) for name, label in shorter.items() if counts[label] == 1)


def _without(scope: str, label: str, gap: str) -> str:
    *scopes, last = label.lstrip("/").split("/")
    rest = ".".join(re.findall("[0-9]+", scope)) or gap
    return re.sub(f"({gap}/)+", f"{gap}/", "/".join([*(rest if x == scope else x for x in scopes), last]))


def _cut(label: str, width: int, gap: str) -> str:
    """Scopes tell more than the end of a name that has them."""
    ending = 0 if "/" in label else width // 2
    return label if len(label) <= width else label[: width - ending - 1] + gap + label[len(label) - ending :]
