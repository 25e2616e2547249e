"""Python values as arguments, and arrays as the operators that make them again, bit for bit."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .base.errors import UnsupportedError
from .caffe2_pb2 import Argument, NetDef, OperatorDef, TensorProto
from .tensors import DTYPES, QuantizedArray

DATA_TYPES: dict[np.dtype, int] = {dtype: code for code, dtype in DTYPES.items() if code != TensorProto.BYTE}

_FILLS = {
    "float32": "GivenTensorFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "object": "GivenTensorStringFill",
}
_FLOATS_TAG = Argument.FLOATS_FIELD_NUMBER << 3 | 5  # the wire type of four bytes


def make_argument(key: str, value: Any) -> Argument:
    """A number, a string or a net, or a list or an array of one of those."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return _floats(key, value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.ravel().tolist() if isinstance(value, np.ndarray) else value.item()
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    items = [item.encode() if isinstance(item, str) else item for item in (value if is_list else [value])]
    whole = int | np.integer | np.bool_
    for kinds, one, many, cast in (
        (whole, "i", "ints", int),
        (whole | float | np.floating, "f", "floats", float),
        (bytes, "s", "strings", bytes),
        (NetDef, "n", "nets", lambda net: net),
    ):
        if all(isinstance(item, kinds) for item in items):
            fields: dict[str, Any] = {many: map(cast, items)} if is_list else {one: cast(items[0])}
            return Argument(name=key, **fields)
    raise ValueError(f"argument '{key}' must be a number, a string, a NetDef or a list of one of those, not {value!r}")


def make_operator(kind: str, inputs: Sequence[str], outputs: Sequence[str], /, **arguments: Any) -> OperatorDef:
    """Arguments that are None are left out."""
    given = [make_argument(key, value) for key, value in arguments.items() if value is not None]
    return OperatorDef(type=kind, input=inputs, output=outputs, arg=given)


def fills(name: str, array: np.ndarray) -> list[OperatorDef]:
    """Operators that write `array` to the blob `name`. A dtype without a fill of its own goes through a second blob."""
    shape, stored = array.shape, f"{name}/stored"
    if isinstance(array, QuantizedArray):
        kind, values = ("Tensor", array.tobytes()) if array.dtype == np.uint8 else ("IntTensor", np.asarray(array))
        scaling = {"Y_scale": array.scale, "Y_zero_point": array.zero_point}
        return [make_operator(f"Int8Given{kind}Fill", [], [name], shape=shape, values=values, **scaling)]
    if array.dtype.name in _FILLS:
        return [make_operator(_FILLS[array.dtype.name], [], [name], shape=shape, values=array)]
    if array.dtype == np.uint8:
        return [make_operator("GivenTensorByteStringToUInt8Fill", [], [name], shape=shape, values=[array.tobytes()])]
    if array.dtype == np.float16:
        return [*fills(stored, array.astype(np.float32)), make_operator("FloatToHalf", [stored], [name])]
    if array.dtype == np.float64:
        return _double_fills(name, stored, array)
    if array.dtype not in DATA_TYPES:
        raise UnsupportedError(f"blob '{name}' is {array.dtype}, which Caffe2's formats cannot hold")
    return [*fills(stored, array.astype(np.int32)), make_operator("Cast", [stored], [name], to=DATA_TYPES[array.dtype])]


def _floats(key: str, array: np.ndarray) -> Argument:
    """By way of the encoding, since `extend` would make a Python float of each value."""
    encoded = np.empty(array.size, [("tag", "u1"), ("value", "<f4")])
    encoded["tag"], encoded["value"] = _FLOATS_TAG, array.ravel()
    argument = Argument(name=key)
    argument.MergeFromString(encoded.tobytes())
    return argument


def _double_fills(name: str, stored: str, array: np.ndarray) -> list[OperatorDef]:
    """GivenTensorDoubleFill keeps only float32 values, so each double becomes an integer times powers of two."""

    def fill(blob: str, values: np.ndarray) -> OperatorDef:
        return make_operator("GivenTensorDoubleFill", [], [blob], shape=array.shape, values=np.asarray(values))

    with np.errstate(over="ignore"):
        if np.array_equal(array.astype(np.float32), array, equal_nan=True):
            return [fill(name, array)]
    is_plain = np.isfinite(array) & (array != 0)
    fractions, exponents = np.frexp(np.where(is_plain, array, 1))
    digits, exponents = np.asarray(np.ldexp(fractions, 53), np.int64), exponents - 53
    operators = [*fills(stored, digits), make_operator("Cast", [stored], [name], to=TensorProto.DOUBLE)]
    special = np.where(is_plain, 1, array)
    while True:
        step = np.clip(exponents, -126, 127)
        factor = f"{name}/factor"
        operators += [fill(factor, np.ldexp(special, step)), make_operator("Mul", [name, factor], [name])]
        exponents, special = exponents - step, np.ones_like(special)
        if not exponents.any():
            return operators
