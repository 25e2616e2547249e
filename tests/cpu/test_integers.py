"""Integer kernels give the reference's very bytes."""

import numpy as np
import pytest
from graphs import fixed, graph_of, on_cpu, on_reference

from recaffe.ops.cpu import CpuBackend
from recaffe.ops.defs.quantized import Rounding
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.types import Quantization
from recaffe.ops.reference import ReferenceBackend
from recaffe.predictor.executor import Executor
from recaffe.predictor.runner import Runner

random = np.random.default_rng(0)
SOURCE = Quantization(0.02, 117)


def codes(*shape, dtype=np.uint8):
    return random.integers(0, 256, shape, np.uint8).view(dtype)


def assert_same_bytes(body, *arrays):
    graph = graph_of(body, *arrays)
    [want] = on_reference(graph)(arrays)
    for threads in 1, 3:
        np.testing.assert_array_equal(on_cpu(graph, threads)(arrays)[0], want, strict=True)
    return want


def layer(op, w, channels, w_zero=131, relu=False, **attrs):
    bias = fixed(random.integers(-5000, 5000, channels), np.int32)
    rounding = Rounding(Quantization(0.03 * np.sqrt(w.size / channels), 90), relu)
    sources = SOURCE, Quantization(0.005, w_zero)
    return lambda b, x: b.add(op, x, fixed(w), bias, sources=sources, rounding=rounding, **attrs)


@pytest.mark.parametrize(("rows", "depth", "w_zero"), [(1, 3, 0), (13, 64, 128), (300, 71, 255)])
def test_dense(rows, depth, w_zero):
    y = assert_same_bytes(layer("QuantizedDense", codes(123, depth), 123, w_zero), codes(rows, depth))
    assert len(np.unique(y)) > 30


@pytest.mark.parametrize(
    ("channels", "filters", "group", "window"),
    [
        (3, (13, 3, 3, 3), 1, Window((2, 2), (1, 1), (1, 1, 1, 1))),
        (8, (123, 8, 1, 1), 1, Window.unit(2)),
        (10, (6, 5, 2, 3), 2, Window((1, 2), (2, 2), (0, 2, 1, 0))),
        (4, (5, 4, 1, 1), 1, Window((4, 4), (1, 1), (0,) * 4, "caffe2_same")),
        (3, (6, 1, 3, 3), 3, Window.unit(2)),
        (37, (37, 1, 3, 3), 37, Window((1, 1), (1, 1), (1, 1, 1, 1))),
        (16, (16, 1, 5, 3), 16, Window((2, 2), (2, 1), (2, 0, 1, 2))),
    ],
)
def test_convolution(channels, filters, group, window):
    conv = layer("QuantizedConv", codes(*filters), filters[0], relu=group > 1, window=window, group=group)
    assert_same_bytes(conv, codes(2, 15, 12, channels))


@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "extra", "group"), [(4, 2, 1, 0, 1), (2, 3, 0, 2, 1), (3, 2, 2, 1, 2)]
)
def test_transposed_convolution(kernel, stride, pad, extra, group):
    attrs = {"window": Window((stride,) * 2, (1, 1), (pad,) * 4), "output_padding": (extra, 0), "group": group}
    conv = layer("QuantizedConvTranspose", codes(6, 5, kernel, kernel), 5 * group, **attrs)
    assert_same_bytes(conv, codes(2, 4, 5, 6))


@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_integer_product_with_a_fed_zero_point(left, right):
    w, w_zero = fixed(codes(37, 11, dtype=right)), fixed(codes(dtype=right))
    arrays = codes(2, 9, 37, dtype=left), codes(dtype=left)
    assert_same_bytes(lambda b, x, zero: b.add("MatMulInteger", x, w, zero, w_zero), *arrays)


def test_the_largest_products_do_not_saturate():
    w, zeros = fixed(np.full((1000, 3), -128), np.int8), (fixed(0, np.uint8), fixed(0, np.int8))
    y = assert_same_bytes(lambda b, x: b.add("MatMulInteger", x, w, *zeros), np.full((1, 1000), 255, np.uint8))
    assert y.tolist() == [[-128 * 255 * 1000] * 3]


def test_quantizing_rounds_halves_to_even_and_saturates():
    x = np.array([0.25, 0.75, -0.25, -0.75, 1e30, -np.inf, np.nan] * 5, np.float32)
    y = assert_same_bytes(lambda b, x: b.add("Quantize", x, rounding=Rounding(Quantization(0.5, 3))), x)
    assert y[:7].tolist() == [3, 5, 3, 1, 255, 0, 0]


def test_dequantizing():
    assert_same_bytes(lambda b, x: b.add("Dequantize", x, source=SOURCE), codes(3, 1001))


@pytest.mark.parametrize("count", [1, 2])
def test_sum(count):
    attrs = {"sources": (SOURCE, Quantization(0.013, 4))[:count], "rounding": Rounding(Quantization(0.03, 40), True)}
    assert_same_bytes(lambda b, *xs: b.add("QuantizedSum", *xs, **attrs), *codes(count, 70_001))


@pytest.mark.parametrize("reduction", ["max", "mean"])
@pytest.mark.parametrize(("kernel", "window"), [((3, 2), Window((2, 1), (1, 1), (1, 1, 2, 0))), ((), Window.unit(2))])
def test_pooling(reduction, kernel, window):
    attrs = {"reduction": reduction, "kernel": kernel, "window": window, "source": SOURCE, "rounding": Rounding(SOURCE)}
    assert_same_bytes(lambda b, x: b.add("QuantizedPool", x, **attrs), codes(2, 7, 6, 83))


def test_shuffle():
    assert_same_bytes(lambda b, x: b.add("ChannelShuffle", x, groups=3, axis=3), codes(2, 3, 4, 15))


def test_layers_write_straight_into_their_concatenation():
    first, second = (layer("QuantizedDense", codes(columns, 8), columns) for columns in (5, 13))
    x = codes(9, 8)
    graph = graph_of(lambda b, x: b.add("Concat", first(b, x), second(b, x), axis=1), x)
    executor = Executor(graph, Runner([CpuBackend(1), ReferenceBackend()]))
    assert [step.op for step in executor.plan([x]).steps] == ["QuantizedDense"] * 2
    np.testing.assert_array_equal(executor([x]), on_reference(graph)([x]))
