"""Caffe2's minidb: a run of records, each two sizes, a key and a BlobProto."""

import math
import struct
from collections.abc import Iterator
from itertools import chain

import numpy as np

from .base.errors import ModelError, UnsupportedError
from .base.wording import FETCH_AGAIN
from .caffe2_pb2 import BlobProto, TensorProto
from .tensors import decode_quantized, decode_values, shaped
from .wire import PARSE_ERRORS

_SIZES = struct.Struct("<ii")
_CHUNK_MARK = "#%"
_STRAY_BYTES = 3  # Caffe2 ignores this many after the last record, and files in the wild end in a newline


def is_minidb(head: bytes) -> bool:
    """The format has no header, so this asks whether the first record is plausible."""
    if len(head) <= _SIZES.size:
        return False
    key_size, value_size = _SIZES.unpack_from(head)
    return 0 < key_size < 65536 and value_size > 0 and 0 not in head[_SIZES.size : _SIZES.size + key_size]


class MiniDb:
    """The blobs of one minidb by name. Opening it only finds the records; a blob is decoded when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._records: dict[str, list[slice]] = {}
        for key, value in _records(data):
            self._records.setdefault(key.partition(_CHUNK_MARK)[0], []).append(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __contains__(self, name: str) -> bool:
        return name in self._records

    def content(self, name: str) -> bytes:
        """The bytes of a blob that is no tensor."""
        chunks = sorted(self._chunks(name), key=lambda chunk: chunk.content_chunk_id)
        return b"".join(chunk.content for chunk in chunks)

    def is_tensor(self, name: str) -> bool:
        first = next(self._chunks(name))
        return first.HasField("tensor") or first.type == "Int8TensorCPU"

    def array(self, name: str) -> np.ndarray:
        """A blob as a new array."""
        chunks = self._chunks(name)
        first = next(chunks)
        if first.HasField("tensor"):
            stored_bytes = sum(record.stop - record.start for record in self._records[name])
            return _assemble(name, first.tensor, (chunk.tensor for chunk in chunks), stored_bytes)
        if first.type == "Int8TensorCPU":
            first.qtensor.name = name
            return decode_quantized(first.qtensor)
        if first.type == "std::string":
            return np.array(self.content(name), object)
        raise UnsupportedError(f"blob {name!r} has the type {first.type!r}; recaffe reads only tensors and strings")

    def _chunks(self, name: str) -> Iterator[BlobProto]:
        for record in self._records[name]:
            try:
                yield BlobProto.FromString(self._data[record])
            except PARSE_ERRORS:
                raise ModelError(f"the record of blob {name!r} is damaged", FETCH_AGAIN) from None


def _records(data: bytes) -> Iterator[tuple[str, slice]]:
    """Each record's key and the place of its value."""
    at = 0
    while len(data) - at > _STRAY_BYTES:
        key_start = at + _SIZES.size
        if key_start > len(data):
            raise ModelError(f"the minidb is truncated in the record at byte {at}", FETCH_AGAIN)
        key_size, value_size = _SIZES.unpack_from(data, at)
        if key_size <= 0 or value_size <= 0:
            raise ModelError(f"the minidb is damaged: the record at byte {at} has no valid size", FETCH_AGAIN)
        value = slice(key_start + key_size, key_start + key_size + value_size)
        if value.stop > len(data):
            raise ModelError(
                f"the minidb is truncated: it has {len(data)} bytes, "
                f"but the record at byte {at} ends at byte {value.stop}",
                FETCH_AGAIN,
            )
        yield data[key_start : value.start].decode(errors="replace"), value
        at = value.stop


def _assemble(name: str, first: TensorProto, others: Iterator[TensorProto], stored_bytes: int) -> np.ndarray:
    """Join the chunks of a tensor, which come in any order, holding only one decoded chunk at a time."""
    subject = f"tensor {name!r}"
    first.name = name
    dims, values = list(first.dims), decode_values(first)
    count = math.prod(dims)
    if not 0 <= count <= stored_bytes:  # every value takes at least a byte
        raise ModelError(f"{subject} has the shape {dims} but only {stored_bytes} bytes: it is damaged or lacks chunks")
    whole = np.empty(count, values.dtype)
    spans = []
    for chunk, chunk_values in chain([(first, values)], ((other, decode_values(other)) for other in others)):
        if list(chunk.dims) != dims or chunk.data_type != first.data_type:
            raise ModelError(f"the chunks of {subject} disagree about its shape or type")
        begin, end = (chunk.segment.begin, chunk.segment.end) if chunk.HasField("segment") else (0, count)
        if not 0 <= begin <= end <= count or chunk_values.size != end - begin:
            raise ModelError(
                f"{subject} of shape {dims} has a chunk of {chunk_values.size} values for positions {begin} to {end}"
            )
        whole[begin:end] = chunk_values
        spans.append((begin, end))
    _check_cover(subject, spans, count)
    return shaped(whole, dims, subject)


def _check_cover(subject: str, spans: list[tuple[int, int]], count: int) -> None:
    covered = 0
    for begin, end in [*sorted(spans), (count, count)]:
        if begin > covered:
            raise ModelError(f"{subject} lacks the chunk with values {covered} to {begin} of {count}")
        if begin < covered:
            raise ModelError(f"{subject} is stored twice from value {begin} on")
        covered = end
