"""The folder of one model in the cache. It holds records, which are small, and the volumes of arrays that they use."""

import contextlib
import mmap
import os
import pickle
import re
import sys
import time
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ...ops.process.interrupts import importing
from ...ops.process.pages import HUGE_PAGE
from ...ops.process.weight_file import Volume
from ...proto.base.cache import DRAFT, new_entry, open_entry
from ...proto.base.sightings import Sighting
from .fingerprints import Fingerprint, fingerprint, stamp_of
from .parcels import Location, Parcel, Span, Spans, unwrapped, wrapped

SUFFIX = ".recaffe"
"""Of the folder's name."""
SOURCES = "sources.txt"
"""The paths that the model was loaded by, for people and for `recaffe cache`."""
LEFTOVER_SECONDS = 600
"""A younger file that no record names may be one that another process is still busy with."""
_FINGERPRINTS = "fingerprints"
_VOLUME = re.compile(r"[0-9a-f]{32}")
_WITHOUT_DESCRIPTOR: dict[str, Any] = {"trackfd": False} if sys.version_info >= (3, 13) and os.name == "posix" else {}
"""So that a process with hundreds of models does not run out of them."""
_CHECKSUM_BYTES = 16
_SCATTERED_BYTES = 2**16


class Entry:
    """Every file appears whole, by renaming, and is never changed. So any number of processes may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._fingerprints: dict[Sighting, Fingerprint] = self._read(_FINGERPRINTS) or {}
        self._saved_fingerprints = self._fingerprints.copy()
        self._volumes: dict[str, Volume] = {}
        self._spans: dict[str, Span] = {}
        self._written: dict[Span, tuple[weakref.ref[np.ndarray], Location]] = {}
        self._is_tidy = False

    def digest(self, sighting: Sighting, is_ours: bool = False) -> str:
        found = fingerprint(sighting, self._fingerprints.get(sighting), is_ours)
        if found.stamp:
            self._fingerprints[sighting] = found
        return found.digest

    def read(self, name: str) -> Sequence[Parcel] | None:
        """A record, unless it or one of its volumes is missing or damaged. Once read, it needs no file to stay."""
        parcels = self._read(name)
        try:
            for volume in _volumes_of(parcels):
                self._map(volume)
        except OSError:
            return None
        return parcels

    def write(self, name: str, parcels: Sequence[Parcel]) -> None:
        for volume in _volumes_of(parcels):
            (self.folder / volume).stat()  # if it has been removed, this record must not replace a sound one
        self._make_room(sum(len(parcel.pickled) + len(parcel.small_arrays) for parcel in parcels))
        self._write(name, parcels)
        self.note_use()

    def note_use(self) -> None:
        """Keep it from being dropped, and spare the next process the reading of files that this one has read."""
        with contextlib.suppress(OSError):
            os.utime(self.folder)
            present = self._fingerprints.copy()
            if present != self._saved_fingerprints:
                self._write(_FINGERPRINTS, {x: known for x, known in present.items() if Path(x.path).exists()})
                self._saved_fingerprints = present

    def wrap(self, content: object) -> Parcel:
        return wrapped(content, self.locate, self._write_volume)

    def unwrap(self, parcel: Parcel) -> Any:
        return unwrapped(parcel, {place: self._map(name) for place, name in parcel.volumes.items()})

    def locate(self, span: Span) -> Location | None:
        """Where a volume has these bytes already."""
        for name, (low, high) in list(self._spans.items()):
            if low <= span[0] < high:
                return Location(name, span[0] - low)
        owner, location = self._written.get(span, (None, None))
        return location if owner and owner() is not None else None

    def start_afresh(self, paths: Collection[str], is_stale: bool) -> None:
        """is_stale: the model has changed, so what the folder holds is of no more use."""
        self._saved_fingerprints = {}
        for file in self.folder.glob("[!.]*") if is_stale else ():
            with contextlib.suppress(OSError):  # on Windows, another process may be using it
                file.unlink()
        with new_entry(self.folder) as draft:
            draft.write_bytes(b"\n".join(map(os.fsencode, paths)))
            draft.replace(self.folder / SOURCES)

    def _make_room(self, nbytes: int) -> None:
        """Raises OSError too if the folder is gone: what has been cleared must not come back in part."""
        with importing():
            from .housekeeping import make_room

        self.folder.stat()
        if not self._is_tidy:
            self._is_tidy = True
            self._remove_leftovers()
        make_room(nbytes, self.folder)

    def _remove_leftovers(self) -> None:
        """The drafts of killed processes, and the volumes of records that have been replaced."""
        names = {file.name for file in self.folder.iterdir()}
        unused = {name for name in names if name.startswith(DRAFT) or _VOLUME.fullmatch(name)}
        for record in names - unused - {SOURCES, _FINGERPRINTS}:
            unused -= _volumes_of(self._read(record))
        for name in unused.difference(self._volumes):
            with contextlib.suppress(OSError):
                if time.time() - (self.folder / name).stat().st_mtime > LEFTOVER_SECONDS:
                    (self.folder / name).unlink()

    def _read(self, name: str) -> Any:
        with contextlib.suppress(OSError), open_entry(self.folder / name) as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
            return pickle.loads(content) if checksum == self._checksum(name, content) else None
        return None

    def _write(self, name: str, record: object) -> None:
        content = pickle.dumps(record, pickle.HIGHEST_PROTOCOL)
        with new_entry(self.folder) as draft:
            draft.write_bytes(self._checksum(name, content) + content)
            draft.replace(self.folder / name)

    def _checksum(self, name: str, content: bytes) -> bytes:
        digest = xxhash.xxh3_128(f"{self.folder.name}/{name}".encode())
        digest.update(content)
        return digest.digest()

    def _is_sound(self, volume: str) -> bool:
        """A volume is named after its content."""
        return self.digest(Sighting(str(self.folder / volume)), is_ours=True) == volume

    def _map(self, name: str) -> Volume:
        if name not in self._volumes:
            with open_entry(self.folder / name) as file:
                if not self._is_sound(name):
                    raise OSError(f"{file.name} is damaged")
                volume = Volume(file.fileno(), 0, access=mmap.ACCESS_READ, **_WITHOUT_DESCRIPTOR)
            volume = self._volumes.setdefault(name, volume)
            start = np.frombuffer(volume, np.uint8, 1).ctypes.data
            self._spans[name] = start, start + len(volume)
        return self._volumes[name]

    def _write_volume(self, spans: Spans, is_streamed: bool) -> str:
        """Linux keeps a file in pages as large as its writes, and a process that touches one holds it all."""
        self._make_room(spans.nbytes)
        digest = xxhash.xxh3_128()
        with new_entry(self.folder) as draft:
            with draft.open("wb") as file:
                for chunk in _in_chunks(spans.pieces(), HUGE_PAGE if is_streamed else _SCATTERED_BYTES):
                    digest.update(chunk)
                    file.write(chunk)
            path = self.folder / (name := digest.hexdigest())
            if not self._is_sound(name):  # if another process was quicker, all share its pages
                draft.replace(path)
                self._fingerprints[Sighting(str(path))] = Fingerprint(name, stamp_of(path.stat()))
        for span, (offset, array) in spans.placed.items():
            self._written[span] = weakref.ref(_owner(array)), Location(name, offset)
        return name


def _volumes_of(record: Sequence[Parcel] | None) -> set[str]:
    return {volume for parcel in record or () for volume in parcel.volumes.values()}


def _owner(array: np.ndarray) -> np.ndarray:
    """While this one lives, the addresses of the array mean the same bytes."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _in_chunks(pieces: Iterable[memoryview], nbytes: int) -> Iterator[memoryview | bytearray]:
    rest = bytearray()
    for piece in pieces:
        head = min(-len(rest) % nbytes, len(piece))
        rest += piece[:head]
        if len(rest) == nbytes:
            yield rest
            rest = bytearray()
        whole = head + (len(piece) - head) // nbytes * nbytes
        yield from (piece[start : start + nbytes] for start in range(head, whole, nbytes))
        rest += piece[whole:]
    yield rest
