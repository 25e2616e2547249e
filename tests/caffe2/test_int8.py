"""Quantized operators land within half a step of real arithmetic, and their blobs keep their scales."""

import pickle

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import InputError, RecaffeError, load
from recaffe.proto import Argument
from recaffe.proto.tensors import QuantizedArray

QUANTIZE = operator("Int8Quantize", "x", "q", Y_scale=0.25, Y_zero_point=100)
X = np.random.default_rng(0).integers(-20, 20, (2, 5, 5, 4)).astype(np.float32) / 4


def run(*operators, x=X, init=None):
    model = net(QUANTIZE, *operators, operator("Int8Dequantize", "r", "y"), outputs="y")
    return load(init or init_net(), model, device="reference")(x)[0]


def test_convolution_with_weights_from_the_init_net():
    codes = np.random.default_rng(1).integers(0, 256, (3, 3, 3, 4), np.uint8)
    fill = operator("Int8GivenTensorFill", [], "w", shape=codes.shape, Y_scale=1 / 64, Y_zero_point=120)
    fill.arg.append(Argument(name="values", s=codes.tobytes()))
    init = net(fill, operator("Int8GivenIntTensorFill", [], "b", shape=[3], values=[256, 0, -512], Y_scale=1 / 256))
    geometry = {"kernel": 3, "pad": 1, "order": "NHWC"}
    y = run(operator("Int8ConvRelu", ["q", "w", "b"], "r", Y_scale=0.5, Y_zero_point=9, **geometry), init=init)
    real = init_net(w=(codes.astype(np.float32) - 120) / 64, b=np.array([1, 0, -2], np.float32))
    [want] = load(real, net(operator("ConvRelu", ["x", "w", "b"], "y", **geometry)), device="reference")(X)
    np.testing.assert_allclose(y, want, atol=0.25)


def test_an_average_counts_the_padding():
    pool = operator("Int8AveragePool", "q", "r", kernel=2, pad=1, stride=2, order="NHWC", Y_scale=0.25)
    assert run(pool, x=np.full((1, 2, 2, 1), 4, np.float32)).ravel().tolist() == [1, 1, 1, 1]


def test_moving_operators_keep_the_quantization_or_convert_to_the_one_asked_for():
    np.testing.assert_array_equal(run(operator("Int8Transpose", "q", "r", axes=[3, 1, 2, 0])), X.transpose(3, 1, 2, 0))
    finer = operator("Int8Quantize", "x", "fine", Y_scale=0.125, Y_zero_point=60)
    joined = run(finer, operator("Int8Concat", ["q", "fine"], "r", order="NHWC"))
    np.testing.assert_array_equal(joined, np.concatenate([X, X], 3))


@pytest.mark.parametrize("level", [0, 2])
def test_a_quantized_output_feeds_another_model(level):
    first = load(init_net(), net(QUANTIZE, operator("Int8Flatten", "q", "flat")), optimization=level)
    [flat] = pickle.loads(pickle.dumps(first(X)))
    assert isinstance(flat, QuantizedArray)
    assert (flat.scale, flat.zero_point, flat.dtype) == (0.25, 100, np.uint8)
    second = load(init_net(), net(operator("Int8Dequantize", "flat", "y")), optimization=level)
    [y] = second(flat)
    assert type(y) is np.ndarray
    np.testing.assert_array_equal(y, X.reshape(2, -1))
    np.testing.assert_array_equal(second(QuantizedArray(flat, 0.5, 100))[0], 2 * y)
    with pytest.raises(InputError, match="no scale and zero point"):
        second(np.asarray(flat))


def test_weights_that_the_init_net_quantizes():
    init = init_net(real=np.array([0.5, -1], np.float32))
    init.op.append(operator("Int8Quantize", "real", "w", Y_scale=0.5, Y_zero_point=7))
    y = run(operator("Int8Add", ["q", "w"], "r", Y_scale=0.25, Y_zero_point=9), x=np.ones(2, np.float32), init=init)
    assert y.tolist() == [1.5, 0]


@pytest.mark.parametrize(
    ("args", "words"),
    [({"Y_scale": 0.0}, "scale 0.0"), ({"Y_zero_point": 256}, "fit a byte"), ({"order": "NCHW"}, "NHWC")],
)
def test_bad_arguments(args, words):
    with pytest.raises(RecaffeError, match=words):
        run(operator("Int8AveragePool", "q", "r", **{"kernel": 2, "order": "NHWC", **args}))


def test_a_sample_outside_the_image_is_the_byte_zero():
    init = init_net(regions=np.array([[0, 50, 50, 60, 60]], np.float32))
    y = run(operator("Int8RoIAlign", ["q", "regions"], "r", Y_scale=0.25, Y_zero_point=100, order="NHWC"), init=init)
    assert y.tolist() == [[[[-25] * 4]]]


@pytest.mark.parametrize(
    ("arguments", "axis"), [({}, 0), ({"order": "NCHW"}, 1), ({"order": "NHWC"}, 3), ({"order": "NHWC", "axis": 2}, 2)]
)
def test_the_axis_of_a_concatenation(arguments, axis):
    assert run(operator("Int8Concat", ["q", "q"], "r", **arguments)).tolist() == np.concatenate([X, X], axis).tolist()
