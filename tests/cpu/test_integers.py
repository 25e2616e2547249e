"""Integer layers give the reference's very bytes."""

import numpy as np
import pytest
from graphs import (
    assert_kernels_agree,
    assert_kernels_match,
    codes,
    fixed,
    graph_of,
    noise,
    on_cpu,
    on_reference,
    random,
)
from samples import sampled

from recaffe.ops.cpu.nodes import byte_panels, integer_winograd
from recaffe.ops.cpu.nodes.fusion import FUSIONS
from recaffe.ops.defs.epilogue import Activation
from recaffe.ops.defs.quantized import Rounding
from recaffe.ops.defs.window import Window


@pytest.fixture(autouse=True)
def spilling(monkeypatch):
    """Evenly drawn weights spill so much that they would otherwise be widened."""
    monkeypatch.setattr(byte_panels, "MAX_SPILLED", 1)


def layer(op, w, channels, x_dtype=np.uint8, w_zeros=None, low=0, **attrs):
    """With a factor for each channel, such that most results lie within the bounds."""
    bias = fixed(random.integers(-5000, 5000, channels), np.int32)
    w_zeros = fixed(codes(channels, dtype=w.dtype) if w_zeros is None else w_zeros, w.dtype)
    factors = fixed(random.uniform(0.002, 0.005, channels) / np.sqrt(w.size / channels), np.float32)
    operands = fixed(w), bias, None, fixed(np.iinfo(x_dtype).min + 117, x_dtype), w_zeros, factors
    return lambda b, x: b.add(op, x, *operands, rounding=Rounding(90, low, 250), **attrs)


@pytest.mark.parametrize(
    ("rows", "depth", "dtypes", "w_zeros"),
    [(1, 3, "BB", 0), (13, 64, "Bb", 0), (300, 71, "bB", 255), (31, 130, "bb", None)],
)
def test_dense(rows, depth, dtypes, w_zeros):
    dense = layer("QuantizedDense", codes(123, depth, dtype=dtypes[1]), 123, dtypes[0], w_zeros)
    x = codes(rows, depth, dtype=dtypes[0])
    assert_kernels_match(dense, x)
    assert len(np.unique(on_reference(graph_of(dense, x))([x]))) > 30


@pytest.mark.parametrize(
    ("shape", "filters", "group", "window"),
    [
        ((2, 15, 12, 3), (13, 3, 3, 3), 1, Window((2, 2), (1, 1), (1, 1, 1, 1))),
        ((2, 15, 12, 8), (123, 8, 1, 1), 1, Window.unit(2)),
        ((2, 15, 12, 10), (6, 5, 2, 3), 2, Window((1, 2), (2, 2), (0, 2, 1, 0))),
        ((2, 15, 12, 4), (5, 4, 1, 1), 1, Window((4, 4), (1, 1), (0,) * 4, "caffe2_same")),
        ((2, 15, 12, 3), (6, 1, 3, 3), 3, Window.unit(2)),
        ((2, 15, 12, 37), (37, 1, 3, 3), 37, Window((1, 1), (1, 1), (1, 1, 1, 1))),
        ((2, 15, 12, 16), (16, 1, 5, 3), 16, Window((2, 2), (2, 1), (2, 0, 1, 2))),
        ((2, 25, 9), (9, 1, 3), 9, Window((1,), (1,), (2, 0))),
        ((2, 25, 8), (7, 8, 5), 1, Window((2,), (1,), (2, 2))),
        ((1, 4, 5, 6, 4), (7, 4, 3, 2, 3), 1, Window((1, 2, 1), (1, 1, 1), (1, 0, 1, 1, 1, 0))),
    ],
)
@pytest.mark.parametrize("channels_last", [True, False])
def test_convolution(shape, filters, group, window, channels_last):
    attrs = {"window": window, "group": group, "channels_last": channels_last}
    conv, x = layer("QuantizedConv", codes(*filters), filters[0], low=90 * (group > 1), **attrs), codes(*shape)
    assert_kernels_match(conv, x if channels_last else np.moveaxis(x, -1, 1).copy())


@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "extra", "group"), [(4, 2, 1, 0, 1), (2, 3, 0, 2, 1), (3, 2, 2, 1, 2)]
)
def test_transposed_convolution(kernel, stride, pad, extra, group):
    attrs = {"window": Window((stride,) * 2, (1, 1), (pad,) * 4), "output_padding": (extra, 0), "group": group}
    conv = layer("QuantizedConvTranspose", codes(6, 5, kernel, kernel), 5 * group, channels_last=True, **attrs)
    assert_kernels_match(conv, codes(2, 4, 5, 6))


@pytest.mark.parametrize(
    ("shape", "columns", "pads"), [((2, 7, 10, 32), 45, (1, 1, 1, 1)), ((1, 30, 33, 64), 32, (0, 2, 0, 1))]
)
def test_winograd(monkeypatch, shape, columns, pads):
    monkeypatch.setattr(integer_winograd, "PAYS", True)
    attrs = {"window": Window((1, 1), (1, 1), pads), "channels_last": True}
    conv, x = layer("QuantizedConv", codes(columns, shape[-1], 3, 3), columns, **attrs), codes(*shape)
    assert "convolve_bytes_by_winograd" in on_cpu(graph_of(conv, x)).plan([x]).steps[0].work.kernels
    assert_kernels_match(conv, x)


def test_winograd_on_the_largest_sums(monkeypatch):
    monkeypatch.setattr(integer_winograd, "PAYS", True)
    w, zeros = np.zeros((32, 896, 3, 3), np.uint8), np.tile(np.uint8([255, 0]), 16)
    w[1::2] = 255
    operands, x = (fixed(w), None, None, fixed(0, np.uint8), fixed(zeros)), np.full((1, 4, 9, 896), 255, np.uint8)
    x[:, :, 6] = 0
    attrs = {"window": Window.unit(2), "channels_last": True}
    assert_kernels_match(lambda b, x: b.add("QuantizedConv", x, *operands, **attrs), x)


@pytest.mark.parametrize("overshoot", [0, 1])
@pytest.mark.parametrize("zeros", [120, [120, 127, 100]])
def test_weights_that_just_fit_around_their_zero_points(overshoot, zeros):
    w = np.minimum(codes(3, 21), np.add(zeros, 127).reshape(-1, 1)).astype(np.uint8)
    w[0, :2] = 0, 247 + overshoot
    operands = fixed(w), None, None, fixed(9, np.uint8), fixed(zeros, np.uint8)
    assert_kernels_match(lambda b, x: b.add("QuantizedDense", x, *operands), codes(19, 21))


def test_halves_round_to_even_before_the_zero_point_is_added():
    operands = fixed(np.ones((1, 1)), np.int8), None, None, fixed(9, np.uint8), fixed(0, np.int8), fixed(0.5, "f")
    x = np.arange(6, 13, dtype=np.uint8)[:, None]
    graph = graph_of(lambda b, x: b.add("QuantizedDense", x, *operands, rounding=Rounding(3)), x)
    assert on_cpu(graph)([x])[0].ravel().tolist() == [1, 2, 3, 3, 3, 4, 5]


def test_a_float_bias_is_added_before_rounding():
    operands = fixed(codes(21, 8)), fixed(9 * noise(21)), None, fixed(99, np.uint8), fixed(128, np.uint8)
    factors = fixed(0.004, np.float32)
    assert_kernels_match(
        lambda b, x: b.add("QuantizedDense", x, *operands, factors, rounding=Rounding(70)), codes(9, 8)
    )


@pytest.mark.parametrize("activation", sampled([None, Activation("Gelu")], every=2))
def test_float_results_with_a_fed_scale_and_an_epilogue(activation):
    w, bias, factors = fixed(codes(70, 37, dtype=np.int8)), fixed(noise(70)), fixed(noise(70) / 100)

    def dense(b, x, residual, zero, scale):
        return b.add("QuantizedDense", x, w, bias, residual, zero, fixed(0, "b"), factors, scale, activation=activation)

    assert_kernels_agree(dense, codes(2, 9, 37), noise(2, 9, 70), codes(), np.array(0.003, np.float32))


@pytest.mark.parametrize("dtypes", ["Bb", "bB"])
@pytest.mark.parametrize("zeros", [(), (43,)])
def test_product_of_two_fed_operands(dtypes, zeros):
    left, right = dtypes
    arrays = (
        codes(2, 3, 9, 37, dtype=left),
        codes(3, 37, 43, dtype=right),
        codes(dtype=left),
        codes(*zeros, dtype=right),
    )
    assert_kernels_match(lambda b, *xs: b.add("MatMulInteger", *xs), *arrays)


@pytest.mark.parametrize("depth", [1000, 70_000])
@pytest.mark.parametrize("max_spilled", [0, 1])
def test_extreme_products_do_not_saturate(monkeypatch, depth, max_spilled):
    """Every pair of extreme weights, by the largest input. The longer sums wrap round in int32."""
    monkeypatch.setattr(byte_panels, "MAX_SPILLED", max_spilled)
    extremes = -128, -127, -65, -64, 0, 1, 64, 65, 127
    w = np.tile(np.array([(a, b) for a in extremes for b in extremes], np.int8), depth // 2)
    operands = fixed(w), None, None, fixed(0, np.uint8), fixed(0, np.int8)
    x = np.full((7, depth), 255, np.uint8)
    [y] = on_cpu(graph_of(lambda b, x: b.add("QuantizedDense", x, *operands), x))([x])
    np.testing.assert_array_equal(y, np.tile((255 * w.sum(1, np.int64)).astype(np.int32), (7, 1)))


def test_layers_write_straight_into_their_concatenation():
    first, second = (layer("QuantizedDense", codes(columns, 8), columns) for columns in (5, 13))
    x = codes(9, 8)
    graph = graph_of(lambda b, x: b.add("Concat", first(b, x), second(b, x), axis=1), x)
    executor = on_cpu(graph)
    assert [step.op for step in executor.plan([x]).steps] == ["QuantizedDense"] * 2
    np.testing.assert_array_equal(executor([x]), on_reference(graph)([x]))


def test_one_plan_serves_every_size():
    attrs = {"window": Window((2, 2), (1, 1), (1,) * 4), "channels_last": True}
    graph = graph_of(layer("QuantizedConv", codes(8, 3, 3, 3), 8, **attrs), codes(1, 1, 1, 3))
    executor = on_cpu(graph)
    for shape in (1, 9, 9), (2, 30, 7), (3, 4, 50):
        x = codes(*shape, 3)
        np.testing.assert_array_equal(executor([x]), on_reference(graph)([x]))
    assert executor.plans_made == 1


def fused_steps(body, *arrays):
    graph = graph_of(body, *arrays)
    executor = on_cpu(graph, 3, fusions=FUSIONS)
    return [step.op for step in executor.plan(arrays).steps], executor(arrays)[0], on_reference(graph)(arrays)[0]


@pytest.mark.parametrize(("channels", "group"), sampled([(64, 1), (37, 1), (37, 37)], every=3))
@pytest.mark.parametrize("zero_point", [90, 91])
def test_a_sum_after_a_layer_still_rounds_twice(channels, group, zero_point):
    attrs = {"window": Window((1, 1), (1, 1), (1,) * 4), "group": group, "channels_last": True}
    conv = layer("QuantizedConv", codes(channels, channels // group, 3, 3), channels, **attrs)
    total = {"zero_points": (120, zero_point), "factors": (0.5, 0.73), "offset": 3.0, "rounding": Rounding(77, 9)}
    steps, got, want = fused_steps(lambda b, x: b.add("QuantizedSum", x, conv(b, x), **total), codes(2, 9, 5, channels))
    assert len(steps) == (1 if zero_point == 90 else 2)
    np.testing.assert_array_equal(got, want)


def test_dynamic_quantizing_is_part_of_the_layer():
    w, bias, factors = fixed(codes(70, 37, dtype=np.int8)), fixed(noise(70)), fixed(noise(70) / 100)

    def dense(b, x):
        stored, scale, zero = b.node("DynamicQuantize", x).outputs
        return b.add("QuantizedDense", stored, w, bias, None, zero, fixed(0, np.int8), factors, scale)

    steps, got, want = fused_steps(dense, noise(2, 9, 37))
    assert steps == ["DynamicQuantize+QuantizedDense"]
    np.testing.assert_array_equal(got, want)
