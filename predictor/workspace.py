"""Named blobs that predictors read."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.constants import Constant, ConstantCache
from ..proto.base.errors import InputError
from .converting.arrays import as_tensor

if TYPE_CHECKING:
    from .caching.models import KeptModel

latest_change = [object()]
"""Holds a new object after each change to any workspace, so that a call can see at a glance that there was none."""


class Workspace(MutableMapping[str, np.ndarray]):
    """A mutable mapping from blob name to array.

    Blobs of the `parent` show through unless one here hides them; writes never reach it. Assigning
    copies the array and reading gives a read-only one, so predictors notice every change.
    """

    def __init__(self, parent: "Workspace | None" = None) -> None:
        if not isinstance(parent, Workspace | None):
            raise InputError(f"the parent must be a Workspace, not a {type(parent).__name__}.")
        self._parent = parent
        self._blobs: dict[str, Constant] = {}
        self.derived: ConstantCache = ConstantCache() if parent is None else parent.derived
        """What predictors have folded, packed and uploaded from these blobs."""
        self.kept: KeptModel | None = None
        """The entry in the start-up cache that it was filled from."""

    @classmethod
    def restored(cls, kept: "KeptModel") -> "Workspace":
        workspace = cls()
        workspace._blobs, workspace.kept = dict(kept.blobs), kept
        return workspace

    @property
    def parent(self) -> "Workspace | None":
        return self._parent

    def stored(self, name: str) -> Constant | None:
        """The same object until the blob is assigned again."""
        blob = self._blobs.get(name)
        return self._parent.stored(name) if blob is None and self._parent is not None else blob

    def snapshot(self) -> dict[str, Constant]:
        """The stored blobs, with all or none of an `update` that another thread is making."""
        return ({} if self._parent is None else self._parent.snapshot()) | self._blobs

    def adopt(self, blobs: Mapping[str, np.ndarray]) -> None:
        """Assign without copying. Nothing may write to these arrays afterwards."""
        for array in blobs.values():
            array.flags.writeable = False
        self._blobs.update({name: Constant.named(name, array) for name, array in blobs.items()})
        latest_change[0] = object()

    def __getitem__(self, name: str) -> np.ndarray:
        blob = self.stored(name)
        if blob is None:
            raise KeyError(name)
        return blob.array.view()

    def __setitem__(self, name: str, array: Any) -> None:
        self.update({name: array})

    def update(self, blobs: Any = (), /, **more: Any) -> None:
        """Assign several blobs at once: no call sees only some of them, and if one is refused, none is assigned."""
        given = dict(blobs, **more)
        for name in given:
            if not isinstance(name, str):
                raise InputError(f"a blob's name must be a string, not {name!r}.")
        self.adopt({name: as_tensor(name, array).copy() for name, array in given.items()})

    def __delitem__(self, name: str) -> None:
        if name not in self._blobs and name in self:
            raise KeyError(f"'{name}' belongs to the parent workspace")
        del self._blobs[name]
        latest_change[0] = object()

    def clear(self) -> None:
        """Remove this workspace's own blobs."""
        self._blobs.clear()
        latest_change[0] = object()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.stored(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*(self._parent or ()), *self._blobs]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    __eq__ = object.__eq__  # comparing arrays has no single truth value
    __hash__ = object.__hash__

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kept": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _blobs=dict(state["_blobs"]))
        for blob in self._blobs.values():
            blob.array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<Workspace of {len(self)} blobs>"
