import copy
import pickle

import numpy as np
import pytest

from recaffe.proto import Argument, QTensorProto, TensorProto
from recaffe.proto.base.errors import ModelError, UnsupportedError
from recaffe.proto.tensors import (
    QuantizedArray,
    decode_quantized,
    decode_tensor,
    floats_from_encoding,
    repeated_array,
)


@pytest.mark.parametrize(
    ("kind", "stored", "expected"),
    [
        ("FLOAT", {"float_data": [1.5, -2]}, np.float32([1.5, -2])),
        ("DOUBLE", {"double_data": [0.1, 1e300]}, np.float64([0.1, 1e300])),
        ("INT32", {"int32_data": [-(2**31), 7]}, np.int32([-(2**31), 7])),
        ("INT64", {"int64_data": [2**62 + 1, -1]}, np.int64([2**62 + 1, -1])),
        ("STRING", {"string_data": [b"a\0", b""]}, np.array([b"a\0", b""], object)),
        ("BOOL", {"int32_data": [1, 0]}, np.array([True, False])),
        ("BOOL", {"byte_data": b"\x02\x00"}, np.array([True, False])),
        ("INT8", {"int32_data": [-128, 127]}, np.int8([-128, 127])),
        ("UINT8", {"byte_data": b"\xff\x01"}, np.uint8([255, 1])),
        ("BYTE", {"byte_data": b"\xff\x01"}, np.uint8([255, 1])),
        ("INT16", {"byte_data": b"\xff\xff\x00\x01"}, np.int16([-1, 256])),
        ("UINT16", {"int32_data": [65535, 1]}, np.uint16([65535, 1])),
        ("FLOAT16", {"int32_data": [0x3C00, 0xC000]}, np.float16([1, -2])),
        ("FLOAT16", {"byte_data": b"\x00\x3c\x00\xc0"}, np.float16([1, -2])),
        ("FLOAT", {"data_format": 1, "raw_data": b"\x80\x3f\x20\xc0"}, np.float32([1, -2.5])),
    ],
)
def test_every_storage_decodes(kind, stored, expected):
    array = decode_tensor(TensorProto(dims=[2, 1], data_type=kind, **stored))
    np.testing.assert_array_equal(array, expected.reshape(2, 1), strict=True)
    assert array.flags.writeable


def test_scalars_and_empty_tensors():
    assert decode_tensor(TensorProto(float_data=[3])).shape == ()
    assert decode_tensor(TensorProto(dims=[0, 3], data_type="STRING")).shape == (0, 3)
    assert decode_tensor(TensorProto(dims=[0], data_type="UNDEFINED")).shape == (0,)


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"dims": [2**40, 2**40], "float_data": [1]}, ModelError, "holds 1 values"),
        ({"dims": [-1], "float_data": [1]}, ModelError, "negative"),
        ({"dims": [0, 2**62, 2**62]}, ModelError, "impossible"),
        ({"dims": [1], "data_type": "INT16", "byte_data": b"abc"}, ModelError, "3 bytes"),
        ({"data_type": "REBATCHING_BUFFER"}, UnsupportedError, "REBATCHING_BUFFER"),
        ({"data_format": 9}, UnsupportedError, "data format 9"),
    ],
)
def test_inconsistent_tensors_are_refused_by_name(fields, error, words):
    with pytest.raises(error, match=f"'w'.*{words}"):
        decode_tensor(TensorProto(name="w", **fields))


def test_repeated_fields_become_arrays_of_their_own():
    argument = Argument(floats=[1, 2], ints=[-1, 300], strings=[b"ab", b"c"])
    floats = repeated_array(argument, "floats", np.float32)
    floats[0] = 9
    assert argument.floats[0] == 1
    assert repeated_array(argument, "ints", np.uint8).tolist() == [255, 44]
    assert repeated_array(argument, "strings", object).tolist() == [b"ab", b"c"]
    assert repeated_array(Argument(), "floats", np.float64).shape == (0,)


def test_the_path_for_old_protobuf_is_bit_exact():
    values = np.float32([-0.0, np.inf, 1e-45, np.nan, 3.25])
    unpacked = Argument(name="-" * 200, f=1, i=-1, s=b"\x2d", floats=values.tolist(), ints=[4])
    packed = TensorProto(dims=[5], float_data=values.tolist(), name="w")
    for message, field in [(unpacked, "floats"), (packed, "float_data")]:
        assert floats_from_encoding(message, field, np.dtype("<f4")).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    "change",
    [
        np.ndarray.view,
        np.ndarray.copy,
        np.transpose,
        copy.deepcopy,
        lambda array: pickle.loads(pickle.dumps(array, 2)),
        lambda array: pickle.loads(pickle.dumps(array, 5)),
    ],
)
def test_quantization_travels_with_the_array(change):
    array = change(decode_quantized(QTensorProto(dims=[2], data=[0, 255], data_type="UINT8", scale=0.5, bias=3)))
    assert isinstance(array, QuantizedArray)
    assert (array.dtype, array.tolist(), array.scale, array.zero_point) == (np.uint8, [0, 255], 0.5, 3)
