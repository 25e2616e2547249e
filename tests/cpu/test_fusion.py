import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, graph_of, noise, on_cpu, window

from recaffe.ops.cpu.nodes.fusion import FUSIONS
from recaffe.ops.defs.elementwise import Instruction
from recaffe.ops.defs.epilogue import Activation

RELU = Activation("Relu")


def conv(b, x, shape, residual=None, **attrs):
    weights, bias = fixed(noise(*shape)), fixed(noise(shape[0]))
    return b.add("Conv", x, weights, bias, residual, **{"window": window(), "channels_last": True, **attrs})


def steps(body, *arrays):
    assert_kernels_agree(body, *arrays, fusions=FUSIONS)
    return [step.op for step in on_cpu(graph_of(body, *arrays), fusions=FUSIONS).plan(arrays).steps]


def preactivated(b, x, scale):
    program = Instruction("Mul", (1, 0)), Instruction("Add", (3, 2)), Instruction("Relu", (4,))
    return b.add("Elementwise", x, fixed(scale), fixed(noise(1, 1, 37)), program=program)


def test_batch_norm_and_relu_are_applied_on_load():
    x = noise(2, 9, 11, 37)
    assert steps(lambda b, x: conv(b, preactivated(b, x, noise(37)), (40, 37, 1, 1)), x) == ["Elementwise+Conv"]


def test_they_stay_apart_from_padding_and_from_scales_per_position():
    x = noise(2, 9, 11, 37)
    assert len(steps(lambda b, x: conv(b, preactivated(b, x, noise(37)), (9, 37, 1, 1), window=window(pad=1)), x)) == 2
    assert len(steps(lambda b, x: conv(b, preactivated(b, x, noise(11, 1)), (9, 37, 1, 1)), x)) == 2


@pytest.mark.parametrize("filters", [(24, 10, 1, 1), (24, 10, 3, 3)])
def test_a_shuffle_is_addressing(filters):
    def body(b, x):
        return conv(b, b.add("ChannelShuffle", x, groups=4, axis=3), filters, group=4, window=window(pad=1))

    assert steps(body, noise(2, 7, 6, 40)) == ["ChannelShuffle+Conv"]


@pytest.mark.parametrize("filters", [(32, 32, 3, 3), (13, 32, 2, 2), (3, 32, 5, 5)])
def test_padding_is_addressing(filters):
    def body(b, x):
        padded = b.add("Pad", x, fixed([0, 2, 1, 0, 0, -1, 3, 0]), mode="reflect")
        return conv(b, padded, filters, window=window(pad=1))

    assert steps(body, noise(2, 20, 21, 32)) == ["Pad+Conv"]


@pytest.mark.parametrize(("size", "geometry"), [(3, window(pad=1)), (5, window(pad=4, dilation=2))])
def test_an_inverted_residual_runs_row_by_row(size, geometry):
    def body(b, x):
        wide = conv(b, x, (100, 5, 1, 1), group=2, activation=RELU)
        filtered = conv(b, wide, (100, 1, size, size), group=100, window=geometry, activation=RELU)
        return conv(b, filtered, (10, 100, 1, 1), x)

    assert steps(body, noise(2, 39, 41, 10)) == ["Conv+Conv+Conv"]
    assert steps(body, noise(2, 9, 11, 10)) == ["Conv"] * 3


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("geometry", [window(stride=2, pad=1), window(stride=4)])
def test_pooling_follows_its_convolution_row_by_row(op, geometry):
    def body(b, x):
        features = conv(b, x, (70, 3, 3, 3), window=window(stride=2, pad=1), activation=RELU)
        return b.add(op, features, kernel=(3, 3), window=geometry, channels_last=True)

    assert steps(body, noise(2, 91, 93, 3)) == [f"Conv+{op}"]


def test_a_result_that_is_needed_elsewhere_is_written_out():
    def body(b, x):
        wide = conv(b, x, (100, 10, 1, 1))
        return wide, conv(b, conv(b, wide, (100, 1, 3, 3), group=100), (10, 100, 1, 1))

    assert steps(body, noise(1, 45, 45, 10)) == ["Conv", "Conv+Conv"]


@pytest.mark.parametrize(("precision", "tolerance"), [("float16", 1e-3), ("bfloat16", 1e-2)])
def test_lower_precisions_stay_close(precision, tolerance):
    def body(b, x):
        return conv(b, conv(b, x, (37, 3, 3, 3), window=window(stride=2, pad=1)), (40, 37, 1, 1))

    assert_kernels_agree(body, noise(2, 15, 17, 3), tolerance=tolerance, precision=precision)


def test_weights_beyond_the_range_of_float16_keep_their_precision():
    for scale in 1e6, 1e-7:
        weights = fixed(noise(20, 30) * np.float32(scale))
        assert_kernels_agree(lambda b, x, w=weights: b.add("Dense", x, w), noise(3, 30), precision="float16")
