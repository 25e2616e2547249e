"""Integers that floats would round, and numbers and strings at the edges of their types."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from samples import sampled
from single_nodes import strings

from recaffe.predictor import RecaffeError, UnsupportedError, load

INF, NAN = np.inf, np.nan


def single(operator, *inputs, fed=1, opset=21, outputs=("y",), **attributes):
    """A model of one node, and its feeds: the first `fed` inputs. The others are weights."""
    named = [(f"x{index}", np.asarray(x)) for index, x in enumerate(inputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, [name for name, _ in named], outputs, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in named[:fed]
        ],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(x, name) for name, x in named[fed:]],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), dict(named[:fed])


def assert_gives(case, want):
    net, feeds = case
    for level in 0, 2:
        np.testing.assert_array_equal(load(net, optimization=level, device="cpu")(feeds)["y"], want, strict=True)


def exact_sums(x, w, group):
    windows = np.lib.stride_tricks.sliding_window_view(np.int64(x), w.shape[2:], (2, 3))
    pairs = zip(np.split(windows, group, 1), np.split(np.int64(w), group), strict=True)
    return np.concatenate([np.einsum("nchwij,mcij->nmhw", *pair) for pair in pairs], 1)


def large_bytes(*shape):
    return np.random.default_rng(0).integers(200, 256, shape, np.uint8)


# In turn: fit for Winograd, cut into parts, depthwise, and three that are too much for float32.
LAYERS = [(24, 3, 1, 1), (300, 3, 1, 1), (16, 3, 16, 1), (128, 3, 2, 1), (1, 20, 1, 1), (40, 3, 1, 2)]


@pytest.mark.parametrize(("channels", "kernel", "group", "fed"), sampled(LAYERS, every=3))
def test_conv_integer_is_exact(channels, kernel, group, fed):
    x, w = large_bytes(1, channels, 22, 22), large_bytes(16, channels // group, kernel, kernel)
    case = single("ConvInteger", x, w, np.uint8(3), fed=fed, group=group)
    assert_gives(case, np.int32(exact_sums(x - 3, w, group)))


@pytest.mark.parametrize("channels", [24, 300])
def test_qlinear_conv_rounds_only_its_exact_sums(channels):
    """The bias cancels the sums of the first pixel, so that an error of one in them would show."""
    x, w = np.full((1, channels, 30, 30), 251, np.uint8), large_bytes(32, channels, 3, 3)
    x[0, 0, 10:] = 252
    w[:, 0] //= 16
    sums = exact_sums(x, w, 1)
    bias, one, zero = np.int32(1 - sums[0, :, 0, 0]), np.float32(1), np.uint8(0)
    case = single("QLinearConv", x, one, zero, w, one, zero, one, zero, bias)
    assert_gives(case, np.uint8(sums + bias[:, None, None]))


def test_qlinear_conv_adds_its_bias_before_it_scales():
    """Every tenth sum is a tie, which a bias that was scaled on its own would break."""
    x, w = np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16), np.ones((8, 1, 1, 1), np.uint8)
    bias, scales, one, zero = np.arange(8, dtype=np.int32), np.full(8, 0.1, np.float32), np.float32(1), np.uint8(0)
    case = single("QLinearConv", x, one, zero, w, scales, zero, one, zero, bias)
    assert_gives(case, np.uint8(np.rint(np.float32(x + bias[:, None, None]) * scales[0])))


def test_an_exported_integer_convolution_is_exact_too(runtime, tmp_path):
    x, w = large_bytes(1, 100, 5, 5), large_bytes(4, 100, 3, 3)
    net, feeds = single("ConvInteger", x, w)
    [path] = load(net, device="reference").export_onnx(tmp_path / "model.onnx", feeds)
    np.testing.assert_array_equal(runtime(str(path))(feeds)[0], exact_sums(x, w, 1))


ONE, NONE = np.float32([1]), np.uint8([0])
CASES = {
    "an odd exponent that float32 would round": (single("Pow", -ONE, [2**24 + 1]), -ONE),
    "a fed one that float16 would": (single("Pow", np.float16([-1]), np.int32([2049]), fed=2), np.float16([-1])),
    "integer powers beside negative ones": (
        single("Pow", [3, 2, -1, -1, 1], [39, -1, -3, -2, -5]),
        np.int64([3**39, 0, -1, 1, 1]),
    ),
    "a mean of large integers": (
        single("ReduceMean", [[2**62 + 1, 2**62 + 2], [-3, 0]], [1], keepdims=0),
        np.int64([2**62 + 1, -1]),
    ),
    "a mean that truncates": (single("ReduceMean", np.int32([-3, 0]), keepdims=0), np.int32(-1)),
    "Shrink by a fraction": (single("Shrink", np.int32([-5, 0, 5]), bias=0.5), np.int32([-4, 0, 4])),
    "Shrink without a sign": (single("Shrink", np.uint8([1, 2, 9]), lambd=2.0, bias=1.0), np.uint8([0, 0, 8])),
    "Celu of a scalar": (single("Celu", np.float32(2)), np.float32(2)),
    "Celu with a negative alpha": (single("Celu", np.float32([2, -INF]), alpha=-1.5), np.float32([2, -INF])),
    "PRelu of integers": (single("PRelu", [-2, 2**60 + 1], [3]), np.int64([-6, 2**60 + 1])),
    "Erf of integers": (single("Erf", np.int32([0, -9]), opset=9), np.int32([0, -1])),
    "an absent bound": (single("Clip", np.float32([INF, -1]), np.float32(0)), np.float32([np.finfo("f").max, 0])),
    "a NaN among blocks": (
        single("Col2Im", np.float32([[[NAN, 1], [2, INF]]]), [3], [2]),
        np.float32([[[NAN, 3, INF]]]),
    ),
    "blocks of integers": (single("Col2Im", [[[1, 2], [3, 2**60]]], [3], [2]), np.int64([[[1, 5, 2**60]]])),
    "a grid point beyond an infinite pixel": (
        single("GridSample", np.float32([[[[INF, 1]]]]), np.float32([[[[-5, 0]]]])),
        np.float32([[[[0]]]]),
    ),
    "a grid on integers": (
        single("GridSample", np.int32([[[[4, 7]]]]), np.float32([[[[0.5, 0]]]]), mode="nearest"),
        np.int32([[[[7]]]]),
    ),
    "a quantized vector times a matrix": (
        single("QLinearMatMul", np.uint8([1, 2]), ONE, NONE, np.uint8([[1, 2], [3, 4]]), ONE, NONE, ONE, NONE),
        np.uint8([7, 10]),
    ),
    "a triangle of strings": (single("Trilu", strings([b"a"], [b"b"])), strings([b"a"], [b""])),
    "strings that are not empty": (single("NonZero", strings(b"", b"a")), np.int64([[1]])),
    "one scattered string": (
        single("ScatterND", strings(b"a", b"b"), [1], np.array(b"c", object)),
        strings(b"a", b"c"),
    ),
    "a string that ends in NUL": (single("Constant", value_strings=[b"a\0"]), strings(b"a\0")),
}


@pytest.mark.parametrize("name", CASES)
def test_edge(name):
    case, want = CASES[name]
    assert_gives(case, want)
    if want.dtype == object:
        assert all(type(item) is bytes for item in load(case[0])(case[1])["y"].flat)


def test_strings_cannot_be_multiplied():
    net, feeds = single("ScatterElements", strings(b"a"), [0], strings(b"b"), reduction="mul")
    with pytest.raises(RecaffeError, match="no reduction mul"):
        load(net)(feeds)


def test_batch_norm_with_outputs_for_its_statistics_is_in_training_even_if_nothing_reads_them():
    net, feeds = single("BatchNormalization", np.float32([[1], [2]]), *[ONE] * 4, opset=9, outputs="yabcd")
    np.testing.assert_allclose(load(net, outputs=["y"], device="reference")(feeds)["y"], [[0], [2]], atol=1e-4)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = SequenceEmpty()  y = Add(s, x)",
        "s = SequenceConstruct(x)  y = Cast<to=1>(s)",
        "s = SequenceConstruct(x)  t = SequenceInsert(s, s)  y = ConcatFromSequence<axis=0>(t)",
        "s = Optional<type=float[1]>()  y = Add(x, s)",
    ],
)
def test_a_container_in_the_place_of_a_tensor_is_refused(model, nodes):
    with pytest.raises(UnsupportedError, match="on a sequence or an empty optional"):
        load(model(f"g (float[1] x) => (float[1] y) {{ {nodes} }}"))(ONE)
