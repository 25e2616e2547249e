"""Fold a large diagram into groups that are each small enough to read: by subgraph, name scope or repeated block."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from .diagram import Diagram

MOST_MEMBERS = 200
"""Graphviz lays out that many boxes in a fraction of a second, and ten times as many in minutes."""
_FEW = 30
_SMALLEST_SCOPE, _SMALLEST_BLOCK = 4, 8

Scope: TypeAlias = tuple[str, ...]


@dataclass(eq=False)
class Group:
    title: str
    name: str
    members: list["Member"]

    def boxes(self) -> Iterator[int]:
        for member in self.members:
            yield from member.boxes() if isinstance(member, Group) else (member,)


Member: TypeAlias = Group | int


class _Repeat(NamedTuple):
    start: int
    period: int
    times: int


def fold(diagram: Diagram) -> Group:
    """Inputs and outputs stay at the top. Of many, the numbered ones, such as caches, join their layers."""
    ends = {index for index, box in enumerate(diagram.boxes) if box.kind == "end"}
    if len(ends) > _FEW:
        ends = {index for index in ends if not any(map(str.isdigit, diagram.boxes[index].name))}
    inner = [index for index in range(len(diagram.boxes)) if index not in ends]
    return Group("model", "", sorted([*ends, *_Folder(diagram).by_subgraph(inner, 0)], key=_first_box))


def _first_box(member: Member) -> int:
    return next(member.boxes()) if isinstance(member, Group) else member


class _Folder:
    def __init__(self, diagram: Diagram) -> None:
        self._boxes, self._scopes = diagram.boxes, _scopes(diagram)

    def by_subgraph(self, boxes: Sequence[int], depth: int) -> list[Member]:
        members: list[Member] = []
        for titles, run in groupby(boxes, lambda index: self._boxes[index].within[depth : depth + 1]):
            if titles:
                title, _, name = titles[0].partition("\n")
                members.append(Group(title, name, self.by_subgraph(list(run), depth + 1)))
            else:
                members += run
        return self._folded(members)

    def _folded(self, members: list[Member]) -> list[Member]:
        if len(members) > MOST_MEMBERS:
            members = self._by_scope(members)
        while len(members) > MOST_MEMBERS:
            members = self._by_repeats(members)
        return members

    def _by_scope(self, members: list[Member]) -> list[Member]:
        """A scope that holds more than half of them is opened in place, since it would stand nearly alone."""
        scopes: dict[Scope, list[Member]] = {}
        opened: Scope = ()
        widest = members
        while len(widest) > len(members) // 2:
            inner: dict[Scope, list[Member]] = defaultdict(list)
            for member in widest:
                inner[self._scopes[_first_box(member)][: len(opened) + 1]].append(member)
            scopes[opened] = inner.pop(opened, [])
            scopes |= inner
            was_opened = opened
            opened, widest = max(inner.items(), key=lambda scope: len(scope[1]), default=((), []))
        folded: list[Member] = []
        for scope, own in scopes.items():
            is_rest = scope == was_opened[: len(scope)]
            if len(own) < (_FEW if is_rest else _SMALLEST_SCOPE) or len(own) > len(members) // 2:
                folded += own
            else:
                title = f"the rest of {'/'.join(scope[-1:]) or 'the model'}" if is_rest else scope[-1]
                folded.append(Group(title, "/".join(scope), self._folded(own)))
        return sorted(folded, key=_first_box)

    def _by_repeats(self, members: list[Member]) -> list[Member]:
        if len(members) <= _FEW:
            return members
        repeat = _longest_repeat(list(map(self._signature, members)))
        if repeat is None:
            count = max(2, -(-2 * len(members) // MOST_MEMBERS))
            return self._cut(members, "part", -(-len(members) // count))
        start, stop = repeat.start, repeat.start + repeat.period * repeat.times
        blocks = self._cut(members[start:stop], "block", repeat.period)
        return [*self._by_repeats(members[:start]), *blocks, *self._by_repeats(members[stop:])]

    def _cut(self, members: list[Member], noun: str, length: int) -> list[Member]:
        runs = [members[start : start + length] for start in range(0, len(members), length)]
        return [
            Group(f"{noun} {number} of {len(runs)}", self._boxes[_first_box(run[-1])].name, run)
            for number, run in enumerate(runs, 1)
        ]

    def _signature(self, member: Member) -> int:
        boxes = member.boxes() if isinstance(member, Group) else (member,)
        return hash(tuple(self._boxes[index].op for index in boxes))


def _scopes(diagram: Diagram) -> list[Scope]:
    """Exporters name some results without one. Those take the scope of a reader, or else of a source."""
    own = [tuple(filter(None, box.name.split("/")[:-1])) if "/" in box.name else None for box in diagram.boxes]
    sources, readers = diagram.neighbours()
    for order, neighbours in (reversed(range(len(own))), readers), (range(len(own)), sources):
        for index in order:
            if own[index] is None:
                own[index] = next((own[other] for other in neighbours[index] if own[other] is not None), None)
    return [scope or () for scope in own]


def _longest_repeat(signatures: Sequence[int]) -> _Repeat | None:
    """The stretch in which most boxes repeat the block before them, unless it is under a tenth of all."""
    codes, best = np.array(signatures), _Repeat(0, 0, 0)
    for period in range(_SMALLEST_BLOCK, min(len(codes) // 2, MOST_MEMBERS) + 1):
        breaks = np.flatnonzero(np.r_[True, codes[period:] != codes[:-period], True])
        longest = int(np.argmax(np.diff(breaks)))
        times = 1 + int(breaks[longest + 1] - breaks[longest] - 1) // period
        if (times - 1) * period > (best.times - 1) * best.period:
            best = _Repeat(int(breaks[longest]), period, times)
    return best if 10 * best.times * best.period >= len(codes) else None
