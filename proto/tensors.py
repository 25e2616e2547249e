"""Stored tensors as numpy arrays."""

import math
from collections.abc import Sequence

import numpy as np
from google.protobuf.message import Message
from numpy.typing import DTypeLike

from . import wire
from .base.errors import ModelError, UnsupportedError
from .base.quantized_array import QuantizedArray as QuantizedArray
from .caffe2_pb2 import QTensorProto, TensorProto

DTYPES: dict[int, np.dtype] = {
    TensorProto.FLOAT: np.dtype(np.float32),
    TensorProto.INT32: np.dtype(np.int32),
    TensorProto.BYTE: np.dtype(np.uint8),
    TensorProto.STRING: np.dtype(object),  # of bytes
    TensorProto.BOOL: np.dtype(np.bool_),
    TensorProto.UINT8: np.dtype(np.uint8),
    TensorProto.INT8: np.dtype(np.int8),
    TensorProto.UINT16: np.dtype(np.uint16),
    TensorProto.INT16: np.dtype(np.int16),
    TensorProto.INT64: np.dtype(np.int64),
    TensorProto.FLOAT16: np.dtype(np.float16),
    TensorProto.DOUBLE: np.dtype(np.float64),
}

# The narrower types have no field of their own: they are in int32_data or byte_data.
_OWN_FIELDS: dict[int, str] = {
    TensorProto.FLOAT: "float_data",
    TensorProto.DOUBLE: "double_data",
    TensorProto.INT32: "int32_data",
    TensorProto.INT64: "int64_data",
    TensorProto.STRING: "string_data",
}

_STORED_DTYPES: dict[str, np.dtype] = {
    "floats": np.dtype("<f4"),
    "float_data": np.dtype("<f4"),
    "double_data": np.dtype("<f8"),
    "ints": np.dtype(np.int64),
    "int64_data": np.dtype(np.int64),
    "int32_data": np.dtype(np.int32),
    "data": np.dtype(np.int32),
    "strings": np.dtype(object),
    "string_data": np.dtype(object),
}


def repeated_array(argument: Message, field: str, dtype: DTypeLike) -> np.ndarray:
    """A repeated field, such as an Argument's `floats`, `ints` or `strings`, as a new flat array.

    Values are cast as C casts them: integers wrap around.
    """
    values = getattr(argument, field)
    stored = _STORED_DTYPES[field]
    if stored.kind != "O" and hasattr(values, "__array__"):  # from protobuf 7 on, one copy of memory
        array = np.array(values, stored)
    elif stored.kind == "f" and values:
        array = floats_from_encoding(argument, field, stored)
    else:
        array = np.fromiter(values, stored, len(values))
    return array.astype(dtype, copy=False)


def floats_from_encoding(message: Message, field: str, dtype: np.dtype) -> np.ndarray:
    """Cut the values out of the message's encoding, since iterating would make a Python float of each."""
    encoded = message.SerializePartialToString()
    number = message.DESCRIPTOR.fields_by_name[field].number
    first = next(found for found in wire.fields(encoded) if found.number == number)
    tag_size = 0 if first.wire_type == wire.DELIMITED else 1  # unless packed, each value has its own tag
    count = len(getattr(message, field))
    return np.ndarray(count, dtype, encoded, first.start, (dtype.itemsize + tag_size,)).copy()


def decode_tensor(tensor: TensorProto) -> np.ndarray:
    """A whole tensor as a new array."""
    return shaped(decode_values(tensor), tensor.dims, _subject(tensor))


def decode_quantized(tensor: QTensorProto) -> QuantizedArray:
    """The tensor of an Int8TensorCPU record."""
    subject = _subject(tensor)
    if tensor.data_type not in (TensorProto.UINT8, TensorProto.INT32):
        kind = TensorProto.DataType.Name(tensor.data_type)
        raise ModelError(f"quantized {subject} holds {kind} values; it must hold UINT8 or INT32")
    if not math.isfinite(tensor.bias):
        raise ModelError(f"quantized {subject} has the zero point {tensor.bias}")
    values = repeated_array(tensor, "data", DTYPES[tensor.data_type])
    return QuantizedArray(shaped(values, tensor.dims, subject), tensor.scale, int(tensor.bias))


def decode_values(tensor: TensorProto) -> np.ndarray:
    """The values that a tensor, or one chunk of it, holds, as a new flat array."""
    if tensor.data_type == TensorProto.UNDEFINED and 0 in tensor.dims:
        return np.empty(0, np.float32)  # Caffe2 saves no type for an empty tensor that was never written
    if tensor.data_type not in DTYPES:
        kind = TensorProto.DataType.Name(tensor.data_type)
        raise UnsupportedError(f"{_subject(tensor)} has the data type {kind}, which is neither numbers nor strings")
    dtype = DTYPES[tensor.data_type]
    if tensor.data_format == TensorProto.FMT_BFLOAT16 and tensor.data_type == TensorProto.FLOAT:
        high_halves = _from_bytes(tensor.raw_data, np.dtype(np.uint16), tensor)
        return (high_halves.astype(np.uint32) << 16).view(np.float32)
    if tensor.data_format != TensorProto.FMT_PROTOBUF:
        raise UnsupportedError(f"{_subject(tensor)} stores {dtype} in the unknown data format {tensor.data_format}")
    if tensor.data_type in _OWN_FIELDS:
        return repeated_array(tensor, _OWN_FIELDS[tensor.data_type], dtype)
    if tensor.HasField("byte_data"):
        return _from_bytes(tensor.byte_data, dtype, tensor)
    if tensor.data_type == TensorProto.FLOAT16:
        return repeated_array(tensor, "int32_data", np.uint16).view(np.float16)
    return repeated_array(tensor, "int32_data", dtype)


def shaped(values: np.ndarray, dims: Sequence[int], subject: str) -> np.ndarray:
    """Flat values in their declared shape. The declaration is only compared, so a wrong one allocates nothing."""
    shape = list(dims)
    if any(size < 0 for size in shape):
        raise ModelError(f"{subject} has a negative size in its shape {shape}")
    if math.prod(shape) != values.size:
        raise ModelError(f"{subject} holds {values.size} values, but its shape {shape} needs {math.prod(shape)}")
    try:
        return values.reshape(shape)
    except ValueError as error:  # too many axes, or huge sizes beside a zero
        raise ModelError(f"{subject} has the impossible shape {shape}") from error


def _from_bytes(data: bytes, dtype: np.dtype, tensor: TensorProto) -> np.ndarray:
    if len(data) % dtype.itemsize:
        raise ModelError(f"{_subject(tensor)} holds {len(data)} bytes, but each value takes {dtype.itemsize}")
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype  # any byte but zero is true
    return np.frombuffer(data, stored.newbyteorder("<")).astype(dtype)


def _subject(tensor: TensorProto | QTensorProto) -> str:
    return f"tensor {tensor.name!r}" if tensor.name else "a tensor"
