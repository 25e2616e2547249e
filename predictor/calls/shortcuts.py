"""Know a call by the names, shapes and dtypes of its arrays, so that one like it is not checked again."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops.model import Declared, Interface
from ..runtime import Player

SHORTCUTS_KEPT = 256
Signature = tuple[Hashable, ...]


class Shortcut(NamedTuple):
    """How to run a call that has been checked before."""

    player: Player
    given: Sequence[str]
    """The names of the first arrays, as the call spells them."""
    carried: Sequence[str]
    """Those of the rest, which come from the session's state."""
    updated: Collection[str]


def signature_of(arrays: Mapping[str, Any]) -> Signature:
    """None stands for anything but a plain array. Here and on a call's whole way, a comprehension would cost more."""
    entries = []
    for name, x in arrays.items():
        entries.append((name, x.shape, x.dtype) if type(x) is np.ndarray else None)
    return tuple(entries)


class Shortcuts:
    def __init__(self, interface: Interface) -> None:
        self.exact: dict[Signature, Shortcut] = {}
        self._general: dict[Signature, Shortcut] = {}
        """Those that serve all sizes of the open axes."""
        sized_freely = {*interface.inputs, *interface.state, *interface.unused} - interface.examples.keys()
        self._declared = {name: interface.declared.get(name, Declared()).sizes or () for name in sized_freely}

    def keep(self, signature: Signature, shortcut: Shortcut, serves_other_sizes: bool = False) -> None:
        if len(self.exact) >= SHORTCUTS_KEPT:
            for old in list(self.exact)[: SHORTCUTS_KEPT // 2]:
                self.exact.pop(old, None)
        self.exact[signature] = shortcut
        if serves_other_sizes and len(self._general) < SHORTCUTS_KEPT:
            self._general[self._opened(signature)] = shortcut

    def from_other_sizes(self, signature: Signature) -> Shortcut | None:
        if shortcut := self._general.get(self._opened(signature)):
            self.keep(signature, shortcut)
        return shortcut

    def _opened(self, signature: Signature) -> Signature:
        """Without the sizes that only shape rules restrict. Whether an axis is empty may still choose the graph."""
        opened = list(signature)
        for at, entry in enumerate(signature):
            if type(entry) is tuple and (declared := self._declared.get(entry[0])) is not None:
                name, shape, dtype = entry
                pairs = zip(shape, declared if len(declared) == len(shape) else [None] * len(shape), strict=True)
                opened[at] = name, tuple([-(size > 0) if fixed is None else size for size, fixed in pairs]), dtype
        return tuple(opened)
