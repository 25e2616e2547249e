"""Pickle an object so that its arrays keep their strides and alignment, and the large ones can be mapped."""

import ctypes
import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...ops.process.pages import CACHE_LINE, aligned_bytes
from ...ops.process.weight_file import is_on_disk, release_pages

MIN_MAPPED_BYTES = 2**14
_SMALL, _STREAMED, _SCATTERED = -3, -2, -1
"""Where an array lies, other than in one of the volumes that were there before."""

Span = tuple[int, int]
"""The addresses of an array's first byte and of the one after its last."""


class Location(NamedTuple):
    volume: str
    offset: int


class Parcel(NamedTuple):
    pickled: bytes
    small_arrays: bytes
    volumes: Mapping[int, str]
    """The names of those that hold its large arrays."""


class Spans:
    """Stretches of memory that are to lie one after the other, each once, and as far from a cache line as now."""

    def __init__(self) -> None:
        self.placed: dict[Span, tuple[int, np.ndarray]] = {}
        """With its offset, and an array that keeps it alive."""
        self.nbytes = 0

    def offset_of(self, span: Span, array: np.ndarray) -> int:
        if span not in self.placed:
            start = self.nbytes + -self.nbytes % CACHE_LINE + span[0] % CACHE_LINE
            self.placed[span], self.nbytes = (start, array), start + span[1] - span[0]
        return self.placed[span][0]

    def pieces(self) -> Iterator[memoryview]:
        end = 0
        for (low, high), (start, array) in self.placed.items():
            yield memoryview(bytes(start - end))
            yield memoryview((ctypes.c_ubyte * (high - low)).from_address(low)).cast("B")
            release_pages(array)
            end = start + high - low


class _Wrapper(pickle.Pickler):
    def __init__(self, file: io.BytesIO, locate: Callable[[Span], Location | None]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._locate, self.new = locate, {place: Spans() for place in (_SMALL, _STREAMED, _SCATTERED)}
        self.volumes: dict[str, int] = {}

    def persistent_id(self, array: Any) -> tuple[Any, ...] | None:
        if type(array) is not np.ndarray or array.dtype.hasobject or not array.size:
            return None
        span = byte_bounds(array)
        if found := self._locate(span):
            place, offset = self.volumes.setdefault(found.volume, len(self.volumes)), found.offset
        else:  # what waits on disk is read seldom, or a row at a time
            place = _SMALL if span[1] - span[0] < MIN_MAPPED_BYTES else _SCATTERED if is_on_disk(array) else _STREAMED
            offset = self.new[place].offset_of(span, array)
        return place, array.shape, array.dtype, offset + array.ctypes.data - span[0], array.strides


def wrapped(content: object, locate: Callable[[Span], Location | None], write: Callable[[Spans, bool], str]) -> Parcel:
    """`write` makes a volume of large arrays that `locate` does not find, streamed or not, and returns its name."""
    wrapper = _Wrapper(file := io.BytesIO(), locate)
    try:
        wrapper.dump(content)
    except Exception as error:  # each class has its own way to refuse
        raise OSError(f"it cannot be kept: {error}") from error
    new = {
        place: write(spans, place == _STREAMED)
        for place, spans in wrapper.new.items()
        if place != _SMALL and spans.nbytes
    }
    volumes = {place: name for name, place in wrapper.volumes.items()} | new
    return Parcel(file.getvalue(), b"".join(wrapper.new[_SMALL].pieces()), volumes)


class _Unwrapper(pickle.Unpickler):
    def __init__(self, parcel: Parcel, volumes: Mapping[int, Any]) -> None:
        super().__init__(io.BytesIO(parcel.pickled))
        small = aligned_bytes(len(parcel.small_arrays))
        small.data[:] = parcel.small_arrays
        small.flags.writeable = False
        self._places = {**volumes, _SMALL: small}

    def persistent_load(self, description: Any) -> np.ndarray:
        place, shape, dtype, offset, strides = description
        return np.ndarray(shape, dtype, self._places[place], offset, strides)


def unwrapped(parcel: Parcel, volumes: Mapping[int, Any]) -> Any:
    """`volumes` are the parcel's, mapped. The arrays are read-only."""
    return _Unwrapper(parcel, volumes).load()
