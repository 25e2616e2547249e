"""Affine steps and pads that become part of a layer."""

import numpy as np
import pytest

from recaffe.ops.defs.window import Window
from recaffe.ops.ir.graph import Value
from recaffe.ops.ir.types import TensorType
from recaffe.opt import optimize

LAYERS = {
    "conv": lambda net, x: net.conv(x, kernel=3, pad=1),
    "no bias": lambda net, x: net.conv(x, bias=False),
    "grouped": lambda net, x: net.conv(x, kernel=2, group=2),
    "depthwise": lambda net, x: net.conv(x, kernel=3, group=4),
    "transposed": lambda net, x: net.conv(x, kernel=2, op="ConvTranspose"),
    "grouped transposed": lambda net, x: net.conv(x, kernel=2, group=2, op="ConvTranspose"),
    "instance norm": lambda net, x: net.InstanceNorm(x, net.weights(4), epsilon=1e-5),
}


@pytest.fixture
def x(net):
    """Channels, rows and columns are equally many, so that no shape error hides a wrong axis."""
    return net.input(2, 4, 4, 4, sized=True)


def test_run_of_affine_steps_becomes_one(net):
    y = net.Mul(net.weights(4, 1, 1), net.batch_norm(net.input(2, 4, 4, 4)))
    y = net.Div(net.Sub(net.weights(1, 4, 1, 1), net.Add(y, net.floats(3))), net.weights(4, 1, 1))
    assert net.optimized(y, level=1) == "ChannelAffine"


def test_steps_along_different_axes_stay_apart(net, x):
    assert net.optimized(net.Mul(net.batch_norm(x), net.weights(4)), level=1) == "ChannelAffine Mul"


def test_step_that_may_add_channels_stays(net):
    y = net.Mul(net.input(2, 1, 4, 4), net.weights(4, 1, 1))
    assert net.optimized(net.conv(net.Add(y, net.weights(4, 1, 1))), level=1) == "Mul Conv"


def test_large_mean_is_subtracted_before_scaling(net):
    x = net.input(5, 4, sized=True)
    net.feeds[x] += 1e6
    assert net.optimized(net.Mul(net.Sub(x, net.floats([1e6] * 4)), net.weights(4)), level=1) == "Sub Mul"


def test_scales_whose_product_is_out_of_range_stay_apart(net):
    x = net.input(5, 2, sized=True)
    net.feeds[x] *= 1e30
    tiny = net.floats([1e-30, 1e-30])
    assert net.optimized(net.Mul(net.Mul(x, tiny), tiny), level=1) == "Mul Mul"


@pytest.mark.parametrize("name", LAYERS)
def test_steps_fold_into_the_layer_before(net, name):
    y = net.Add(net.Mul(net.batch_norm(LAYERS[name](net, net.input(2, 4, 4, 4))), net.floats(2)), net.weights(4, 1, 1))
    layer = net.nodes[0]
    assert net.optimized(y, level=1) == layer.op
    assert net.only(layer.op).origin.alone == layer.origin
    assert net.only(layer.op).output.name == y.name


def test_channels_last_layer_takes_a_trailing_scale(net, x):
    assert net.optimized(net.Mul(net.conv(x, channels_last=True), net.weights(4)), level=1) == "Conv"


def test_shift_alone_copies_no_weights(net):
    w = net.weights(3, 4)
    assert net.optimized(net.Sub(net.Dense(net.input(2, 4), w), net.weights(3)), level=1) == "Dense"
    assert net.only("Dense").inputs[1] is w


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 4), (2, 1, 1, 1), (1, 1, 4, 1, 1)])
def test_scale_that_is_not_per_channel_stays(net, x, shape):
    assert net.optimized(net.Mul(net.conv(x), net.weights(*shape)), level=1) == "Conv Mul"


def test_bias_that_broadcasts_one_channel_stays(net, x):
    assert net.optimized(net.Add(net.conv(x, outputs=1), net.weights(4, 1, 1)), level=1) == "Conv Add"


def test_division_by_zero_stays(net, x):
    assert net.optimized(net.Div(net.conv(x), net.floats(0)), level=1) == "Conv Div"
    assert net.declined("not finite")


def test_scale_that_overflows_the_weights_stays(net):
    x = net.input(2, 2)
    net.feeds[x] *= 1e-30
    y = net.Mul(net.Dense(x, net.floats([[1e30, 1e30]])), net.floats(1e30))
    assert net.optimized(y, level=1) == "Dense Mul"


def test_fed_weights_are_not_folded(net, x):
    y = net.Conv(x, net.input(4, 4, 1, 1, sized=True), window=Window.unit(2))
    assert net.optimized(net.batch_norm(y), level=1) == "Conv ChannelAffine"
    assert net.declined("can change")


def test_layer_output_that_is_needed_is_not_folded(net, x):
    y, z = net.conv(x), net.conv(x)
    assert net.optimized(net.batch_norm(y), y, net.Max(net.batch_norm(z), z), level=1).count("ChannelAffine") == 2
    assert net.declined("is an output")
    assert net.declined("is needed elsewhere")


def test_shared_weights_fold_apart(net, x):
    w = net.weights(4, 4, 1, 1)
    outputs = [net.batch_norm(net.Conv(image, w, window=Window.unit(2))) for image in (x, net.input(1, 4, 2, 2))]
    assert net.optimized(*outputs, level=1) == "Conv Conv"


@pytest.mark.parametrize("group", [1, 2, 4])
def test_step_folds_into_an_unpadded_conv(net, x, group):
    assert net.optimized(net.conv(net.batch_norm(x), outputs=8, kernel=2, group=group), level=1) == "Conv"


def test_step_folds_into_the_next_dense(net):
    assert net.optimized(net.Dense(net.batch_norm(net.input(2, 4)), net.weights(3, 4)), level=1) == "Dense"


@pytest.mark.parametrize(
    "window", [Window((1, 1), (1, 1), (0, 0, 0, 1)), Window((1, 1), (1, 1), (0,) * 4, "same_upper")]
)
def test_only_a_scale_folds_into_a_padded_conv(net, x, window):
    shifted, scaled = net.batch_norm(x), net.Mul(x, net.weights(4, 1, 1))
    outputs = [net.conv(image, kernel=3, window=window) for image in (shifted, scaled)]
    assert net.optimized(*outputs, level=1) == "ChannelAffine Conv Conv"
    assert net.declined("padding")


def test_zero_pad_folds_into_conv(net, x):
    y = net.conv(net.Pad(x, net.ints(0, 0, 1, 2, 0, 0, 0, 3)), kernel=3, pad=1)
    assert net.optimized(y, level=1) == "Conv"
    assert net.only("Conv").attrs["window"].pads == (2, 3, 1, 4)


@pytest.mark.parametrize(
    ("pads", "attrs"),
    [
        ((0, 0, 1, 1, 0, 0, 1, 1), {"mode": "reflect"}),
        ((0, 0, 1, 1, 0, 0, 1, 1), {"value": 0.5}),
        ((0, 0, -1, 1, 0, 0, 1, 1), {}),
        ((1, 0, 1, 1, 0, 0, 1, 1), {}),
    ],
)
def test_other_pads_stay(net, x, pads, attrs):
    assert net.optimized(net.conv(net.Pad(x, net.ints(*pads), **attrs), kernel=3), level=1) == "Pad Conv"


def test_a_pad_beyond_a_windows_limit_stays(net):
    x = Value("x", TensorType(np.dtype(np.float32), (None,) * 4))
    padded = net.add("Pad", x, net.ints(0, 0, 2**31, 0, 0, 0, 0, 0))
    y = net.add("Conv", padded, net.weights(2, 2, 1, 1), window=Window.unit(2))
    assert [node.op for node in optimize(net.graph([x], [y]), 1).nodes] == ["Pad", "Conv"]


def test_half_precision_is_not_folded(net):
    y = net.conv(net.input(1, 4, 2, 2, dtype=np.float16))
    assert net.optimized(net.Mul(y, net.weights(dtype=np.float16)), level=1) == "Conv Mul"
