"""Keep a model's weights and its checked net, so that its files need not be parsed again."""

import copy
import functools
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ...ops.constants import Constant
from ...ops.model import Interface, Net, Written
from ...ops.process.interrupts import importing
from ...proto.base.cache import trusted_path
from ...proto.base.sightings import Sighting, witnessed_by
from ..workspace import Workspace
from .entry import SUFFIX, Entry
from .keys import is_enabled, key_of
from .parcels import Parcel

if TYPE_CHECKING:
    from ...ops.ir.builder import Builder
    from ...ops.ir.graph import Value

Loaded = tuple[Net, Workspace]


class KeptModel(NamedTuple):
    """Where a workspace's blobs come from."""

    entry: Entry
    blobs: Mapping[str, Constant]
    identity: tuple[object, ...] | None
    """That of its own net. A config may pair the blobs with another."""


class _Summary(NamedTuple):
    """All that a start needs, in classes that import no front end."""

    digests: Mapping[Sighting, str]
    interface: Interface
    metadata: Mapping[str, str]
    may_optimize: bool
    keys: Mapping[str, bytes]
    """Of the blobs."""


def kept_or_read(arguments: Sequence[Any], choices: Hashable, read: Callable[[], Loaded]) -> Loaded:
    """What `read` gives for these arguments of `load`. `choices` is all else that it depends on."""
    if not all(isinstance(x, str | os.PathLike) and os.fspath(x) for x in arguments) or not is_enabled():
        return read()
    paths = [str(Path(argument).absolute()) for argument in arguments]
    folder = trusted_path(f"models/{key_of(paths)}{SUFFIX}")
    if folder is None:
        return read()
    entry, name = Entry(folder), f"model-{key_of(choices)}"
    parcels = entry.read(name)
    if parcels and _are_current(entry, (summary := entry.unwrap(parcels[0])).digests):
        entry.note_use()
        return _restored(entry, name, summary, *parcels[1:])

    with witnessed_by(witness := _Witness(entry)):
        net, workspace = read()
    if not witness.has_seen_all or not _are_current(entry, witness.digests):  # a file may change while it is read
        return net, workspace
    keys = {blob: constant.key for blob, constant in workspace.snapshot().items()}
    summary = _Summary(witness.digests, net.interface, dict(net.metadata), net.may_optimize, keys)
    try:
        entry.start_afresh(paths, is_stale=parcels is not None)
        # The weights come first, so that they make the same volume whichever outputs are chosen.
        blobs = entry.wrap(dict(workspace))
        parcels = entry.wrap(summary), blobs, entry.wrap(net)
        entry.write(name, parcels)
    except OSError:
        return net, workspace
    return _restored(entry, name, summary, *parcels[1:]) if entry.read(name) else (net, workspace)


class _Witness:
    def __init__(self, entry: Entry) -> None:
        self._entry, self.has_seen_all = entry, True
        self.digests: dict[Sighting, str] = {}

    def __call__(self, sighting: Sighting | None) -> None:
        if sighting is None:
            self.has_seen_all = False
        elif sighting not in self.digests:
            try:
                self.digests[sighting] = self._entry.digest(sighting)
            except (OSError, ValueError):  # the reader will say what is wrong, if anything is
                self.has_seen_all = False


def _are_current(entry: Entry, digests: Mapping[Sighting, str]) -> bool:
    try:
        return all(entry.digest(sighting) == digest for sighting, digest in digests.items())
    except OSError:
        return False


def _restored(entry: Entry, name: str, summary: _Summary, blobs: Parcel, net: Parcel) -> Loaded:
    def later(parcel: Parcel) -> Callable[[], Any]:
        @functools.cache
        def unwrapped() -> Any:
            with importing():
                return entry.unwrap(parcel)

        return unwrapped

    arrays = later(blobs)
    constants = {blob: _KeptBlob(blob, key, arrays) for blob, key in summary.keys.items()}
    kept_net = KeptNet(name, summary, later(net))
    return kept_net, Workspace.restored(KeptModel(entry, constants, kept_net.identity))


class _KeptBlob(Constant):
    """Its array is made when it is first read, since the dtype of one may need a slow import."""

    __slots__ = ("_arrays", "_name")

    def __init__(self, name: str, key: bytes, arrays: Callable[[], Mapping[str, np.ndarray]]) -> None:
        super().__init__(None, key)
        self._name, self._arrays = name, arrays

    @property
    def array(self) -> np.ndarray:
        array = self._arrays()[self._name]
        array.flags.writeable = False
        return array


class KeptNet(Net):
    """It imports its front end when it is first lowered."""

    def __init__(self, name: str, summary: _Summary, original: Callable[[], Net]) -> None:
        self.interface, self.metadata, self.may_optimize = summary.interface, summary.metadata, summary.may_optimize
        self.identity, self._original = (name, *summary.digests.items()), original

    def lower(self, builder: "Builder", blobs: Mapping[str, "Value"]) -> Mapping[str, "Value"]:
        return self.whole().lower(builder, blobs)

    def operators(self) -> Sequence[Written]:
        return self._original().operators()

    def whole(self) -> Net:
        net = copy.copy(self._original())
        net.interface = self.interface
        return net

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle must not need the cache."""
        return copy.copy, (self.whole(),)
