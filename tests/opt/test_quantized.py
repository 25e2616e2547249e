"""Each rewrite of a quantized pattern, against the float formula, with nothing after it that could spread a step."""

from dataclasses import replace

import numpy as np
import pytest

from recaffe.ops.defs.quantized import FLIP_SIGN, Rounding
from recaffe.ops.defs.quantized_layers import Operands
from recaffe.ops.defs.resize import Sampling
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.types import FLOAT32, INT8, UINT8, Quantization
from recaffe.opt import optimize

U8, I8 = np.uint8, np.int8
PADDED = Window((1, 1), (1, 1), (1, 1, 1, 1))


def any_bytes(net, shape, dtype=U8):
    return net.random.integers(0, 256, shape).astype(dtype)


def stored(net, *shape, dtype=U8, sized=False):
    x = net.input(*shape, dtype=np.int64, sized=sized)
    x.type = x.type.with_dtype(np.dtype(dtype))
    net.feeds[x] = any_bytes(net, shape, dtype)
    return x


def real(net, x, scale=0.021, zero=100, **attrs):
    return net.Dequantize(x, net.floats(scale), net.constant(zero, x.type.dtype), **attrs)


def quantized(net, y, scale=0.033, zero=90, dtype=U8, **attrs):
    return net.Quantize(y, net.floats(scale), net.constant(zero, dtype), **attrs)


def filters(net, *shape, axis=0, dtype=I8):
    """Each channel has its own scale and zero point. One scale is negative, and one is 0."""
    scales = net.random.uniform(0.001, 0.004, shape[axis]) * np.resize([1, -1, 0, 1], shape[axis])
    zeros = net.random.integers(-5, 5, shape[axis]) + 128 * (dtype == U8)
    return real(net, net.constant(any_bytes(net, shape, dtype)), scales, zeros, axis=axis)


def fused(net, y, level=1):
    """The ops that are left. A byte may differ by one step, and only where the formula is all but on a tie."""
    graph, arrays, (quantize,) = net.whole(y), list(net.feeds.values()), net.nodes[-1:]
    net.result = optimize(graph, level)
    expected, reals = net.evaluate(replace(graph, outputs=(y, quantize.inputs[0])), arrays)
    (actual,), steps = net.evaluate(net.result, arrays), reals / quantize.inputs[1].array.astype(np.float64)
    is_beside_tie = np.abs(steps % 1 - 0.5) < 1e-4
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.all(np.abs(actual.astype(int) - expected) <= is_beside_tie)
    assert len(np.unique(expected)) > 3
    return " ".join(node.op for node in net.result.nodes)


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize(
    ("op", "rank", "group"), [("Conv", 2, 1), ("Conv", 1, 4), ("Conv", 3, 2), ("ConvTranspose", 2, 2)]
)
def test_convolutions(net, op, rank, group, dtype):
    x, window = real(net, stored(net, 2, 4, *[5] * rank)), Window.unit(rank)._replace(pads=(1,) * 2 * rank)
    if op == "Conv":
        y = net.Conv(
            x, filters(net, 8, 4 // group, *[3] * rank, dtype=dtype), net.weights(8), window=window, group=group
        )
    else:
        w = filters(net, 4, 4, 3, 3, axis=1, dtype=dtype)
        y = net.ConvTranspose(x, w, net.weights(8), window=window, group=group, output_padding=(0, 0))
    assert fused(net, quantized(net, net.Clip(net.batch_norm(y, 8), low=-0.5, high=2.0))) == f"Quantized{op}"
    assert net.result.nodes[0].attrs["rounding"] == Rounding(90, 75, 151)


@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize(
    ("factor", "first", "dtype"), [(1, 0, np.int32), (1.01, 0, np.float32), (1, 2**31 - 9, np.float32)]
)
def test_a_bias_stays_int32_if_it_counts_in_the_steps_of_the_sums(net, factor, first, dtype, is_added):
    x, w = real(net, stored(net, 40, 9)), real(net, net.constant(any_bytes(net, (3, 9), I8)), 0.003, 0)
    bias = real(net, net.constant([first, 7000, -9000], np.int32), np.float32(0.021) * np.float32(0.003) * factor, 0)
    y = net.Add(net.MatMul(x, net.Transpose(w, perm=(1, 0))), bias) if is_added else net.Dense(x, w, bias)
    assert fused(net, quantized(net, y)) == "QuantizedDense"
    assert Operands.of(net.result.nodes[0]).bias.type.dtype == dtype


def test_a_float_result_takes_steps_a_residual_and_an_activation(net):
    x, w = real(net, stored(net, 5, 4)), filters(net, 4, 4, axis=1)
    assert net.optimized(net.Tanh(net.Add(net.batch_norm(net.MatMul(x, w)), x))) == "Dequantize QuantizedDense"


@pytest.mark.parametrize("scale", [0, -0.02, np.inf, np.nan, 1e-30])
def test_strange_scales_keep_the_float_formula(net, scale):
    x = real(net, stored(net, 1, 4, 5, 5), scale)
    y = net.Conv(net.pool(x), filters(net, 4, 4, 1, 1), window=Window.unit(2))
    assert net.optimized(y, level=1) == "Dequantize MaxPool Conv"
    y = quantized(net, net.Add(*(real(net, stored(net, 9)) for _ in "ab")), scale)
    assert net.optimized(y) == "Dequantize Dequantize Add Quantize"


def test_what_no_integer_layer_can_take_is_folded(net):
    window = Window.unit(2)
    assert net.optimized(net.Conv(net.input(1, 4, 3, 3), filters(net, 4, 4, 1, 1), window=window), level=1) == "Conv"
    y = net.Conv(real(net, stored(net, 1, 4, 3, 3)), filters(net, 4, 4, 1, 1, axis=1), window=window)
    assert net.optimized(y, level=1) == "Dequantize Conv" and net.declined("vary within an output channel")


def test_sums_that_could_overflow_stay_floats(net):
    x, w = stored(net, 1, 34_000), net.constant(np.full((1, 34_000), 255, U8))
    net.feeds[x][:] = 255
    assert "QuantizedDense" not in net.optimized(net.Dense(real(net, x, 1, 0), real(net, w, 1, 0)))


def test_a_table_is_gathered_as_bytes(net):
    rows = net.input(2, 3, dtype=np.int64)
    assert net.optimized(net.Gather(filters(net, 9, 4, axis=1), rows), level=1) == "Gather Dequantize"
    assert net.only("Gather").output.type.dtype == INT8


def test_sums_and_products(net):
    a, b = real(net, stored(net, 50, 4)), real(net, stored(net, 50, 1), 0.013, 7)
    c = real(net, net.constant(any_bytes(net, 4, I8)), 0.004, -3)
    assert fused(net, quantized(net, net.Relu(net.Add(net.Sub(a, net.Sub(b, c)), net.floats(0.4))))) == "QuantizedSum"
    assert fused(net, quantized(net, net.Mul(a, b))) == "QuantizedProduct"
    assert fused(net, quantized(net, net.Add(a, net.weights(4)))) == "Dequantize Add Quantize"


def test_averages(net):
    x = real(net, stored(net, 3, 6, 5, 7))
    assert fused(net, quantized(net, net.pool(x, "AveragePool"))) == "QuantizedAveragePool"
    assert fused(net, quantized(net, net.ReduceMean(x, axes=(2, 3)), 0.01)) == "QuantizedAveragePool"
    assert fused(net, quantized(net, net.ReduceMean(x, axes=(1, 2), keepdims=False))) == "QuantizedAveragePool Squeeze"
    assert fused(net, quantized(net, net.ReduceMean(x, axes=(1,)))) == "Dequantize ReduceMean Quantize"


def test_movement_stays_in_bytes(net):
    x, other = real(net, stored(net, 1, 2, 3, 3)), real(net, stored(net, 1, 2, 3, 3), 0.05)
    assert net.optimized(quantized(net, net.Concat(x, other, axis=1), 0.021, 100), level=1) == "Lookup Concat"
    for value in 0, 0.7:
        padded = net.Pad(x, net.ints(0, 0, 1, 1, 0, 0, 1, 1), value=value)
        assert net.optimized(quantized(net, padded, 0.021, 100), level=1) == "Pad"
    for mode, ops in ("nearest", "Resize"), ("linear", "Dequantize Resize Quantize"):
        resized = net.Resize(x, net.floats([2, 2]), axes=(2, 3), sampling=Sampling(mode, "asymmetric"))
        assert net.optimized(quantized(net, resized, 0.021, 100), level=1) == ops


def test_a_pad_by_the_zero_point_joins_the_convolution(net):
    x, w, pads = stored(net, 1, 4, 3, 3), filters(net, 4, 4, 3, 3), net.ints(0, 0, 1, 1, 0, 0, 1, 1)
    for padded, ops in (net.Pad(real(net, x), pads), ""), (real(net, net.Pad(x, pads)), "Pad "):
        assert net.optimized(net.Conv(padded, w, window=Window.unit(2)), level=1) == f"{ops}QuantizedConv"


def test_a_maximum_keeps_its_infinities_and_nans(net):
    x = real(net, stored(net, 1, 2, 3, 3))
    y = net.MaxPool(x, kernel=(1, 1), window=PADDED)
    assert net.optimized(y, level=1) == "Dequantize MaxPool"
    assert net.optimized(quantized(net, y, 0.05), level=1) == "Lookup MaxPool"
    assert net.optimized(quantized(net, net.pool(net.Log(x))), level=1) == "Dequantize Log MaxPool Quantize"
    for f, ops in (net.Neg, "Lookup MaxPool"), (net.Tanh, "MaxPool Lookup"):
        assert net.optimized(net.pool(quantized(net, f(x))), level=1) == ops


def test_functions_of_one_byte_are_one_table(net):
    x = real(net, stored(net, 999, dtype=I8), zero=-5)
    gate = real(net, quantized(net, net.Sigmoid(x), 1 / 256, 0), 1 / 256, 0)
    assert net.optimized(quantized(net, net.Mul(x, gate))) == "Lookup"
    assert net.optimized(quantized(net, net.Where(net.Less(x, net.floats(1)), net.Log(x), x), dtype=I8)) == "Lookup"
    assert net.optimized(quantized(net, x, 0.021, -5, I8)) == ""
    assert net.optimized(quantized(net, x, 0.021, -5, I8, bounds=(-8, 7))) == "Lookup"
    assert net.optimized(quantized(net, net.Add(x, net.floats([[1]])))) == "Dequantize Add Quantize"
    assert net.optimized(real(net, quantized(net, net.input(99)), 0.033, 90)) == "Quantize Dequantize"


def test_a_table_that_only_labels_stays(net):
    label = Quantization(0.5, 3)
    assert net.optimized(net.Lookup(stored(net, 9), table=bytes(range(256)), label=label)) == "Lookup"
    assert net.result.outputs[0].type.quantization == label


def test_a_clamping_table_becomes_bounds(net):
    y = quantized(net, net.Dense(real(net, stored(net, 30, 8)), filters(net, 4, 8)))
    assert fused(net, quantized(net, net.Relu(real(net, y, 0.033, 90)))) == "QuantizedDense"
    assert net.result.nodes[0].attrs["rounding"] == Rounding(90, 90, 255)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_clip_of_bytes_and_a_relu_without_a_quantize_become_bounds(net, dtype):
    y = quantized(net, net.Dense(real(net, stored(net, 30, 8)), filters(net, 4, 8)), 1 / 32, 20, dtype)
    y = net.Relu(real(net, net.Min(y, net.constant(63, dtype)), 1 / 32, 20))
    assert net.optimized(net.Dense(y, filters(net, 4, 4))) == "QuantizedDense QuantizedDense"
    assert net.result.nodes[0].attrs["rounding"][:3] == tuple(n + 128 * (dtype == I8) for n in (20, 20, 63))


def test_signed_images_flow_unsigned_with_their_channels_last(net):
    def signed(y):
        return real(net, quantized(net, y, 1 / 32, -7, I8), 1 / 32, -7)

    def conv(x):
        return net.Conv(x, real(net, net.constant(any_bytes(net, (4, 4, 3, 3), I8)), 1 / 512, 0), window=PADDED)

    x = signed(net.pool(signed(conv(signed(net.input(1, 4, 6, 6))))))
    ops = net.optimized(signed(net.Concat(x, signed(net.Add(signed(conv(x)), x)), axis=1)))
    assert ops == "Transpose Quantize QuantizedConv MaxPool QuantizedConv QuantizedSum Concat Dequantize Transpose"
    assert {node.output.type.dtype for node in net.result.nodes[1:-2]} == {UINT8}


def test_signs_flip_in_the_zero_points_at_the_edges(net):
    assert net.optimized(quantized(net, net.input(99), dtype=I8, bounds=(-8, 100))) == "Quantize"
    assert net.optimized(real(net, net.Lookup(stored(net, 99, dtype=I8), table=FLIP_SIGN))) == "Dequantize"


def test_scales_for_each_channel_follow_the_layout(net):
    scales, zeros = [0.25, 0.5, 1, 2], [9, 50, 100, 200]
    x = real(net, quantized(net, net.pool(net.input(1, 4, 3, 3)), scales, zeros, axis=1), scales, zeros, axis=-3)
    assert net.optimized(net.pool(x)) == "Transpose MaxPool Quantize Dequantize MaxPool Transpose"


def dynamic(net, x, op="Dense", shape=(8, 8), scales=(8,), **attrs):
    bytes_, scale, zero = net.node("DynamicQuantize", x).outputs
    w, w_zero = net.constant(any_bytes(net, shape, I8)), net.constant(3, I8)
    sums = net.Cast(net.add(f"Quantized{op}", bytes_, w, None, None, zero, w_zero, **attrs), to=FLOAT32)
    return net.Mul(sums, net.Mul(scale, net.floats(net.noise(scales) / 300)))


def test_dynamic_quantization_is_one_layer(net):
    x = net.input(2, 5, 8)
    y = net.Gelu(net.Add(net.Add(net.weights(8), dynamic(net, net.Mul(x, net.weights(8)))), x))
    assert net.optimized(y) == "Mul DynamicQuantize QuantizedDense"
    by_row = dynamic(net, x, scales=(5, 1))
    assert "Cast" in net.optimized(by_row) and net.declined("for each output channel")


def test_a_dynamic_convolution_has_its_channels_last(net):
    y = dynamic(net, net.input(1, 8, 4, 4), "Conv", (8, 8, 3, 3), (8, 1, 1), window=PADDED)
    assert net.optimized(net.Relu(net.batch_norm(y, 8))) == "Transpose DynamicQuantize QuantizedConv Transpose"


def test_dynamic_projections_are_joined_and_unflattened(net):
    x = net.input(2, 5, 8, sized=True)
    q, k, v = (dynamic(net, net.Reshape(x, net.ints(-1, 8)), scales=scales) for scales in [(8,), (), (1,)])
    parts = (net.Reshape(y, net.ints(2, 5, 8)) for y in (net.Add(q, net.weights(8)), k, v))
    y = net.Attention(*parts, heads=2, kv_heads=2, scale=0.5)
    assert net.optimized(y) == "DynamicQuantize QuantizedDense Split Attention"


def test_float_attention_parts_the_heads_of_dequantized_values(net):
    def heads(perm):
        return net.Transpose(net.Reshape(real(net, stored(net, 2, 5, 8, sized=True)), net.ints(2, 5, 2, 4)), perm=perm)

    weights = net.Softmax(net.MatMul(heads((0, 2, 1, 3)), heads((0, 2, 3, 1))))
    y = net.Reshape(net.Transpose(net.MatMul(weights, heads((0, 2, 1, 3))), perm=(0, 2, 1, 3)), net.ints(2, 5, 8))
    assert net.optimized(y) == "Dequantize Dequantize Dequantize Attention"


def test_a_table_that_is_also_a_layer_is_held_once(net):
    table = real(net, net.constant(any_bytes(net, (9, 4))))
    y = net.MatMul(net.Gather(table, net.input(2, 3, dtype=np.int64)), net.Transpose(table, perm=(1, 0)))
    assert net.optimized(y) == "BlockGather BlockDense"
    assert net.only("BlockGather").inputs[0] is net.only("BlockDense").inputs[1]
