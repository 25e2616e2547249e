"""ONNX's tensors and element types, as numpy's."""

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from ...proto.base.confinement import is_file, stays_inside
from ...proto.base.errors import ModelError, UnsupportedError
from ...proto.base.limits import TENSOR_BYTES
from ...proto.base.sightings import note_file
from ...proto.base.wording import FETCH_AGAIN, located
from ..ir.types import BOOL, NUMBERS, STRING

COMPUTABLE = frozenset([*NUMBERS, BOOL, STRING])
"""Other types, such as bfloat16 and int4, serve only as weights that the model itself converts."""


def dtype_of(code: int) -> np.dtype:
    try:
        return helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise ModelError(f"{code} is not one of ONNX's element types") from None


def computable(dtype: np.dtype) -> np.dtype:
    if dtype not in COMPUTABLE:
        raise UnsupportedError(f"recaffe does not compute with {dtype.name}")
    return dtype


def decode(tensor: TensorProto | SparseTensorProto, file: Path | None) -> np.ndarray:
    """`file` is the model's, beside which external data lies."""
    if isinstance(tensor, SparseTensorProto):
        return _densified(tensor, file)
    with located(f"tensor '{tensor.name}'" if tensor.name else "a tensor"):
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise ModelError(f"its shape {list(shape)} has a negative size")
        try:
            if dtype == STRING:
                return np.array(list(tensor.string_data), STRING).reshape(shape)
            if tensor.data_location != TensorProto.EXTERNAL:
                if getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)) and not tensor.raw_data:
                    tensor.ClearField("raw_data")  # some writers set every field, and onnx would read the empty one
                return numpy_helper.to_array(tensor)
            if dtype in COMPUTABLE:
                return _external_bytes(tensor, file, math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
            data = _external_bytes(tensor, file, None).tobytes()
            return numpy_helper.to_array(TensorProto(data_type=tensor.data_type, dims=shape, raw_data=data))
        except (ValueError, TypeError, OverflowError) as error:
            raise ModelError(f"its data does not fit {dtype.name}{list(shape)} ({error})", FETCH_AGAIN) from None


def _external_bytes(tensor: TensorProto, file: Path | None, expected: int | None) -> np.ndarray:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if file is None:
        raise ModelError(f"its data is in the file '{location}'", "Pass the model's path, so that it can be found.")
    path = file.parent / location
    if Path(location).is_absolute() or not stays_inside(file.parent, path, file):
        raise ModelError(f"its data is said to be in '{location}', which is outside the model's folder")
    if not is_file(path):
        raise ModelError(f"its data file '{location}' was not found", f"Keep it in the model's folder, {file.parent}.")
    note_file(path)
    try:
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", size - offset if expected is None else expected))
        if not 0 <= offset <= offset + length <= size:
            fact = f"its data is bytes {offset} to {offset + length} of '{location}', which is truncated at {size}"
            raise ModelError(fact, FETCH_AGAIN)
        return np.fromfile(path, np.uint8, length, offset=offset)
    except OSError as error:
        raise ModelError(f"its data file '{location}' cannot be read: {error.strerror}") from None


def _densified(tensor: SparseTensorProto, file: Path | None) -> np.ndarray:
    values, indices = decode(tensor.values, file), decode(tensor.indices, file)
    TENSOR_BYTES.check(math.prod(tensor.dims) * values.itemsize, f"sparse tensor '{tensor.values.name}' takes")
    try:
        dense = np.full(tuple(tensor.dims), b"" if values.dtype == STRING else 0, values.dtype)
        places = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)
        dense.reshape(-1)[places] = values
    except (ValueError, IndexError, TypeError, MemoryError) as error:
        raise ModelError(f"sparse tensor '{tensor.values.name}' is inconsistent: {error}") from None
    return dense
