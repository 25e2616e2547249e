"""The elements of a tensor on the wire: as a JSON list, or as bytes."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson

from ...ops.ir.types import STRING
from ...proto.base.errors import InputError

DTYPES: dict[str, np.dtype] = {
    "BOOL": np.dtype(bool),
    **{f"{sign}INT{bits}": np.dtype(f"{sign}int{bits}".lower()) for sign in ("", "U") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BYTES": STRING,
}
MAX_STRINGS = 2**20
"""In one tensor. Each is a Python object, and other requests wait while they are made."""

_DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf, None: math.nan}
_ELEMENTS: dict[str, tuple[set[type], str]] = {
    "b": ({bool}, "true or false"),
    "i": ({int}, "whole numbers"),
    "u": ({int}, "whole numbers"),
    "f": ({int, float}, "numbers"),
    "O": ({str}, "strings"),
}
_STRING_BYTES = 48
_PIECE = 2**16
"""The elements that are written at a time, between which other threads may run."""


def datatype_of(dtype: np.dtype) -> str:
    return _DATATYPES[dtype]


def least_bytes(array: np.ndarray) -> int:
    """What it takes in memory, apart from the characters of strings."""
    return array.size * _STRING_BYTES if array.dtype.kind == "O" else array.nbytes


@np.errstate(over="raise")
def from_json(name: str, data: list[Any], shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """`data` is flat, or nested like the shape. Left to guess, numpy would round integers and parse strings."""
    types, axis = set(map(type, data)), 1
    while list in types:
        if len(types) > 1 or axis >= len(shape) or set(map(len, data)) != {shape[axis]}:
            raise InputError(f"the data of input '{name}' is neither flat nor nested like its shape {list(shape)}.")
        data = list(chain.from_iterable(data))
        types, axis = set(map(type, data)), axis + 1
    if len(data) != math.prod(shape):
        raise InputError(f"input '{name}' has {len(data):,} elements, but {_shape_takes(shape, math.prod(shape))}.")
    allowed, wording = _ELEMENTS[dtype.kind]
    if not types <= allowed and dtype.kind == "f":
        data = [_NOT_FINITE.get(x, x) if x is None or type(x) is str else x for x in data]
        types = set(map(type, data))
    if not types <= allowed:
        raise InputError(f"input '{name}' is {datatype_of(dtype)}, so its data must be {wording}.")
    try:
        return np.array([x.encode() for x in data] if dtype.kind == "O" else data, dtype).reshape(shape)
    except (ArithmeticError, UnicodeError):
        raise InputError(f"input '{name}' holds a value that does not fit {datatype_of(dtype)}.") from None


def from_bytes(name: str, data: memoryview, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    count = math.prod(shape)
    if dtype.kind == "O":
        return np.array(_strings(name, bytes(data), count), STRING).reshape(shape)
    if len(data) != count * dtype.itemsize:
        takes = _shape_takes(shape, count * dtype.itemsize)
        raise InputError(f"input '{name}' has {len(data):,} bytes, but in {datatype_of(dtype)} {takes}.")
    if dtype.kind == "b":  # kernels rely on a boolean's being 0 or 1
        return np.frombuffer(data, np.uint8).astype(bool).reshape(shape)
    return np.frombuffer(data, dtype).reshape(shape)


def to_json(name: str, array: np.ndarray) -> Iterator[bytes]:
    """The pieces of a flat list."""
    flat = np.asarray(array).ravel()
    if flat.size <= _PIECE:
        yield _listed(name, flat)
    else:
        for start in range(0, flat.size, _PIECE):
            yield (b"," if start else b"[") + _listed(name, flat[start : start + _PIECE])[1:-1]
        yield b"]"


def to_bytes(array: np.ndarray) -> bytes | memoryview:
    flat = np.asarray(array).ravel()
    if array.dtype.kind == "O":
        return b"".join(len(x).to_bytes(4, "little") + x for x in flat)
    return flat.view(np.uint8).data


def _listed(name: str, flat: np.ndarray) -> bytes:
    if flat.dtype.kind == "O":
        try:
            return orjson.dumps([x.decode() for x in flat])
        except UnicodeError:
            raise InputError(f"output '{name}' is not UTF-8 text", "Ask for it as binary data.") from None
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if b"n" not in text:
        return text
    # JSON has no such numbers, and orjson writes null for all three. numpy and JavaScript convert these strings.
    odd = [b'"NaN"' if x != x else b'"Infinity"' if x > 0 else b'"-Infinity"' for x in flat[~np.isfinite(flat)]]
    return b"".join(chain.from_iterable(zip(text.split(b"null"), [*odd, b""], strict=True)))


def _strings(name: str, data: bytes, count: int) -> list[bytes]:
    strings: list[bytes] = []
    end = 0
    while len(strings) < count and end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        strings.append(data[start:end])
    if len(strings) != count or end != len(data):
        raise InputError(f"the bytes of input '{name}' are not {count:,} strings, each after its length in 4 bytes.")
    return strings


def _shape_takes(shape: Sequence[int], amount: int) -> str:
    return f"its shape {list(shape)} takes {amount:,}"
