"""Turn what a caller passes into tensors."""

from typing import Any

import numpy as np

from ...ops.ir.types import STRING
from ...proto.base.errors import InputError
from ...proto.base.quantized_array import QuantizedArray
from ...proto.base.remedies import PythonAdvice


def as_tensor(name: str, given: Any) -> np.ndarray:
    """`given` as an array of numbers in the machine's byte order, or of bytes objects. It may share memory."""
    if isinstance(given, QuantizedArray):
        return given
    if isinstance(given, np.ndarray) and type(given) is not np.ndarray and np.ma.is_masked(given):
        raise InputError(f"'{name}' has masked elements", PythonAdvice("Give them a value first, with .filled(value)."))
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' cannot be made into an array: {error}") from None
    if array.dtype.kind in "SUOT":
        # Left to itself, numpy drops the zero bytes that end a list's strings, and spells out its numbers.
        return _strings(name, np.asarray(given, STRING))
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"'{name}' is {array.dtype}, but a tensor holds real numbers, booleans or strings.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _strings(name: str, array: np.ndarray) -> np.ndarray:
    strings = np.empty(array.size, STRING)
    for index, item in enumerate(array.ravel().tolist()):
        if not isinstance(item, bytes | str):
            raise InputError(f"'{name}' must be an array of numbers or strings, but holds a {type(item).__name__}.")
        try:
            strings[index] = item.encode() if isinstance(item, str) else item
        except UnicodeError:
            raise InputError(
                f"'{name}' holds {item!r}, which is not valid text", PythonAdvice("Pass it as bytes.")
            ) from None
    return strings.reshape(array.shape)


def same_kind(a: np.dtype, b: np.dtype) -> bool:
    return a.kind == b.kind or {a.kind, b.kind} == {"i", "u"}


def converted(name: str, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`array` in another dtype of its kind, if its values fit."""
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    lost = np.isinf(result) & np.isfinite(array) if dtype.kind == "f" else result != array
    if lost.any():
        raise InputError(f"input '{name}' holds {array[lost].flat[0]}, which does not fit the model's {dtype}.")
    return result
