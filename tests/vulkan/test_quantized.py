"""Layers of bytes, packed weights and the ops between them. Integers must be the reference's own."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_reference
from samples import sampled

from recaffe.ops.defs.epilogue import Activation
from recaffe.ops.defs.quantized import FLIP_SIGN, Rounding
from recaffe.ops.defs.resize import Sampling
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import NodeError, Value
from recaffe.ops.ir.types import INT8, Quantization, TensorType
from recaffe.ops.vulkan import Speed, uploads
from recaffe.ops.vulkan.driver import Device, Limits
from recaffe.ops.vulkan.gains import gainful_nodes
from recaffe.ops.vulkan.self_test import SelfTestingBackend
from recaffe.predictor import UnsupportedError
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.executing.planner import Planner

PADDED, HALVING = Window((1, 1), (1, 1), (1,) * 4), Window((2, 2), (1, 1), (1, 0, 1, 2))
RELU = Rounding(100, 100, 250)


def integers(*shape, dtype="u1"):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def byte_layer(op, w, outputs, result="bytes", **attrs):
    zeros = (integers(outputs, dtype=w.dtype) // 16 + (120 if w.dtype == np.uint8 else 0)).astype(w.dtype)
    factors = fixed((1 + np.abs(noise(outputs))) / np.float32(300 * np.sqrt(w.size / outputs)))
    bias = noise(outputs) if result == "floats" else integers(outputs, dtype="i2").astype("i4")

    def body(b, x, residual=None):
        zero = fixed(125 if x.type.dtype == np.uint8 else -3, x.type.dtype)
        operands = [x, fixed(w), fixed(bias), residual, zero, fixed(zeros), *([] if result == "sums" else [factors])]
        return b.add(f"Quantized{op}", *operands, rounding=RELU if result == "bytes" else None, **attrs)

    return body


def dynamic_dense(b, x, residual=None):
    quantized, scale, zero = b.node("DynamicQuantize", x).outputs
    w, bias, factor = fixed(integers(32, 32, dtype="i1")), fixed(noise(32)), fixed(1e-3, "f4")
    operands = quantized, w, bias, residual, zero, fixed(0, "i1"), factor, scale
    return b.add("QuantizedDense", *operands, activation=Activation("Gelu"))


def blocks(rows, depth, bits, block_size, has_zeros=True):
    count = -(-depth // block_size)
    zeros = [fixed((integers(rows, count) >> 8 - bits) + 0.25, "f4")] if has_zeros else []
    attrs = {"bits": bits, "block_size": block_size, "depth": depth}
    return fixed(integers(rows, -(-depth * bits // 8) + 1)), [fixed(noise(rows, count) / 2**bits), *zeros], attrs


def block_dense(columns, *format_, has_zeros=True, **options):
    codes, others, attrs = blocks(columns, *format_, has_zeros)
    bias = fixed(noise(columns))
    return lambda b, x, residual=None: b.add("BlockDense", x, codes, bias, residual, *others, **attrs, **options)


def convnet(b, x):
    last = {"channels_last": True}
    x = b.add("Quantize", x, fixed(0.02, "f4"), fixed(125, "u1"))
    x = byte_layer("Conv", integers(8, 4, 3, 3, dtype="i1"), 8, window=PADDED, **last)(b, x)
    x = b.add("MaxPool", x, kernel=(3, 3), window=HALVING, **last)
    y = byte_layer("Conv", integers(8, 1, 3, 3), 8, window=PADDED, group=8, **last)(b, x)
    x = b.add("QuantizedSum", x, y, zero_points=(100, 100), factors=(0.7, 0.3), rounding=Rounding(3))
    x = b.add("QuantizedProduct", x, x, zero_points=(3, 0), factor=0.01, rounding=Rounding(0))
    x = b.add("Lookup", x, table=integers(256).tobytes())
    average = {"zero_point": 9, "scales": (0.1, 0.13), "rounding": Rounding(7), "window": PADDED, **last}
    x = b.add("QuantizedAveragePool", x, kernel=(3, 3), **average)
    y = b.add("QuantizedAveragePool", x, kernel=(), **average)
    return x, b.add("Dequantize", y, fixed(0.13, "f4"), fixed(7, "u1"))


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "result", "dtype"),
    sampled(
        [
            (1, 37, 13, "sums", "i1"),
            (3, 2051, 70, "bytes", "u1"),
            (67, 37, 13, "bytes", "i1"),
            (9, 40, 16, "floats", "u1"),
        ],
        every=2,
    ),
)
def test_dense(agree, rows, depth, columns, result, dtype):
    body = byte_layer("Dense", integers(columns, depth, dtype=dtype), columns, result)
    agree(body, integers(rows, depth, dtype=dtype), tolerance=0)


def test_extreme_sums_are_exact_and_wrap_round(agree_on, native):
    def body(b, x):
        w, zeros = fixed(np.full((2, 40_001), -128), "i1"), fixed([127, 0], "i1")
        return b.add("QuantizedDense", x, w, None, None, fixed(0, "u1"), zeros)

    agree_on(native, body, np.full((1, 40_001), 255, "u1"))


@pytest.mark.parametrize(
    ("op", "w", "outputs", "attrs"),
    [
        ("Conv", (10, 3, 3, 3), 10, {"group": 2}),
        ("Conv", (6, 1, 3, 3), 6, {"group": 6}),
        ("ConvTranspose", (6, 5, 3, 3), 10, {"group": 2, "output_padding": (1, 0)}),
    ],
)
def test_convolutions_pad_with_the_zero_point(agree, op, w, outputs, attrs):
    agree(byte_layer(op, integers(*w, dtype="i1"), outputs, window=HALVING, **attrs), integers(2, 6, 7, 9))


def test_dynamic_quantization_with_an_epilogue(agree):
    agree(dynamic_dense, noise(2, 5, 32), noise(2, 5, 32) + 1)


@pytest.mark.parametrize(
    "x", [noise(5000), np.abs(noise(7)), np.zeros(7, "f4"), np.float32([1, np.nan, 0, 0, 0, 0, 2])]
)
def test_dynamic_ranges(agree_on, native, x):
    agree_on(native, lambda b, x: b.node("DynamicQuantize", x).outputs, x, tolerance=0)


@pytest.mark.parametrize(("dtype", "bounds"), [("u1", None), ("i1", (-8, 7)), ("i2", None)])
def test_quantizing_rounds_halves_to_even_and_saturates(agree_on, native, dtype, bounds):
    scales = np.float32([0.1, 0.25, 3])
    x = np.append(np.arange(-300, 300) / 2, [np.nan, np.inf, -np.inf, 1e30]).astype("f4") * scales[:, None]

    def body(b, x):
        parameters = fixed(scales), fixed([0, 3, 5], dtype)
        y = b.add("Quantize", x, *parameters, bounds=bounds)
        return y, b.add("Dequantize", y, *parameters)

    agree_on(native, body, x, tolerance=0)


def test_sums_and_products_of_all_pairs_of_bytes(agree_on, native):
    def body(b, x, y):
        options = {"rounding": Rounding(90, 5, 240), "offset": 0.25}
        return (
            b.add("QuantizedSum", x, y, x, y, zero_points=(3, 200, 0, 77), factors=(0.35, 0.55, -0.1, 0.05), **options),
            b.add("QuantizedProduct", x, y, zero_points=(128, 100), factor=0.0125, **options),
        )

    agree_on(native, body, np.arange(256, dtype="u1")[:, None], np.arange(256, dtype="u1"))


def test_signed_and_labelled_bytes_are_looked_up_pooled_and_moved(agree):
    def body(b, x):
        x = b.add("MaxPool", x, kernel=(2, 2), window=HALVING)
        y = b.add("Lookup", x, table=FLIP_SIGN, label=Quantization(0.5, 3))
        y = b.add("Resize", y, fixed([2, 2], "f4"), axes=(2, 3), sampling=Sampling("nearest", "asymmetric"))
        options = {"zero_point": 3, "scales": (0.5, 0.4), "rounding": Rounding(9), "window": HALVING}
        means = [b.add("QuantizedAveragePool", y, kernel=kernel, **options) for kernel in ((3, 3), ())]
        return x, *means, b.add("Lookup", b.add("Transpose", y, perm=(0, 2, 3, 1)), table=FLIP_SIGN, to=INT8)

    agree(body, integers(2, 3, 7, 6, dtype="i1"))


@pytest.mark.parametrize(
    ("rows", "depth", "bits", "block_size", "options"),
    sampled(
        [
            (1, 2051, 4, 32, {"has_zeros": False}),
            (3, 37, 2, 5, {"rounds_input": True}),
            (21, 70, 8, 16, {"activation": Activation("PRelu", slopes=tuple(noise(13).tolist()))}),
            (21, 64, 4, 32, {"rounds_input": True}),
        ],
        every=2,
    ),
)
def test_block_dense(agree, rows, depth, bits, block_size, options):
    x = noise(rows, depth) * (np.arange(depth) >= block_size)
    agree(block_dense(13, depth, bits, block_size, **options), x, noise(rows, 13))


def test_packed_weights_are_bound_in_pieces(agree_on, adapter):
    small = Device(replace(adapter, limits=Limits(binding_bytes=2**12)))
    agree_on(small, block_dense(150, 64, 4, 32), noise(2, 64), noise(2, 150))
    agree_on(small, byte_layer("Dense", integers(150, 64), 150), integers(2, 64))


def test_a_tied_table_is_held_once_and_packed(agree, on_vulkan, device, monkeypatch):
    codes, others, attrs = blocks(202, 96, 4, 32, has_zeros=False)

    def body(b, tokens):
        rows = b.add("BlockGather", codes, tokens, *others, **attrs)
        return rows, b.add("BlockDense", rows, codes, None, None, *others, **attrs)

    upload, sizes = uploads.write, []
    monkeypatch.setattr(uploads, "write", lambda *xs: sizes.append(xs[2].nbytes) or upload(*xs))
    agree(body, tokens := np.array([[0, 201, -202, 77, 6]]))
    assert 202 * 96 / 2 < sum(sizes) < 202 * 96 * 0.75
    with pytest.raises(NodeError, match="202"):
        on_vulkan(graph_of(body, tokens), device)([tokens + 1])


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_a_table_of_bytes_stays_packed(agree_on, adapter, dtype):
    small, table = Device(replace(adapter, limits=Limits(binding_bytes=2**12))), integers(3, 101, 7, dtype=dtype)
    agree_on(small, lambda b, x: b.add("Gather", fixed(table), x, axis=1), np.array([100, 0, -3, 41]))


@pytest.mark.slow
def test_float16(agree_on, native):
    if not native.adapter.has_float16:
        pytest.skip("the device lacks the feature")
    x = noise(9, 32).astype("f2").astype("f4")
    for body in dynamic_dense, block_dense(32, 32, 4, 16, rounds_input=True):
        agree_on(native, body, x, x + 1, precision="float16", tolerance=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        (convnet, [noise(1, height, width, 4) for height in range(19, 30, 2) for width in range(20, 30, 3)]),
        (dynamic_dense, [noise(1, length, 32) for length in range(33, 60)]),
        (block_dense(24, 40, 4, 16, rounds_input=True), [noise(length, 40) for length in range(33, 60)]),
    ],
    ids=["convnet", "dynamic", "blocks"],
)
def test_many_sizes_take_few_plans_that_pass_their_self_tests(native, monkeypatch, tmp_path, body, inputs):
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    graph = graph_of(body, inputs[0])
    executor, reference = Executor(graph, Planner([SelfTestingBackend(native)])), on_reference(graph)
    for x in inputs:
        for got, want in zip(executor([x]), reference([x]), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    assert executor.plans_made <= 3


def test_fed_weights_are_declined(on_vulkan, native):
    arrays = integers(3, 8), integers(5, 8)
    graph = graph_of(lambda b, x, w: b.add("QuantizedDense", x, w, None, None, fixed(0, "u1"), fixed(0, "u1")), *arrays)
    with pytest.raises(UnsupportedError, match="only constant weights"):
        on_vulkan(graph, native)(arrays)


def test_auto_asks_more_of_a_gpu_for_bytes_than_for_floats():
    def chosen(body, x, speedup):
        builder, source = Builder(), Value("x", TensorType(x.dtype, x.shape))
        graph = builder.graph([source], [body(builder, source)])
        return gainful_nodes(graph, lambda node: True, Speed(speedup * 1e9, 1e12, 0), Speed(1e9, 1e12, 0))

    on_bytes = byte_layer("Dense", integers(64, 64), 64), integers(64, 64)
    assert chosen(lambda b, x: b.add("Dense", x, fixed(noise(64, 64))), noise(64, 64), 4)
    assert not chosen(*on_bytes, 4)
    assert chosen(*on_bytes, 8)
