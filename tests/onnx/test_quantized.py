"""Each operator that ONNX Runtime's quantizers write, against ONNX Runtime.

Signed weights stay within 7 bits, since that runtime's sums saturate on some CPUs.
"""

from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from graphs import random
from samples import sampled

from recaffe.ops.defs import quantization
from recaffe.predictor import load


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max + 1, shape).astype(dtype)


def weights(*shape):
    return integers(np.int8, *shape) // 2


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "call",
    [
        "QLinearConv<pads=[1,1,1,1]>(x, s, z, filters, scales, none, t, z, bias)",
        "QLinearMatMul(x, s, z, matrix, scales, none, t, z)",
        "com.microsoft.QLinearAdd(x, s, z, x, t, z, t, z)",
        "com.microsoft.QLinearMul(x, s, z, x, s, z, t, z)",
        "com.microsoft.QLinearSigmoid(x, s, z, s, z)",
        "com.microsoft.QLinearConcat<axis=1>(t, z, x, s, z, x, t, z)",
        "com.microsoft.QLinearGlobalAveragePool(x, t, z, s, z)",
        "com.microsoft.QLinearAveragePool<kernel_shape=[3,2], pads=[1,0,1,1]>(x, t, z, s, z)",
        "com.microsoft.QLinearAveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1,"
        " channels_last=1>(x, s, z, t, z)",
        "com.microsoft.QLinearSoftmax<opset=13, axis=1>(x, t, z, s, z)",
        "com.microsoft.QLinearSoftmax<opset=11, axis=2>(x, t, z, s, z)",
        "com.microsoft.QLinearSoftmax<opset=11>(x, t, z, s, z)",
        "com.microsoft.QLinearWhere(flags, x, s, z, x, t, z, t, z)",
    ],
)
def test_bytes_to_bytes(model, runtime, call, dtype, is_fed):
    kind, x = np.dtype(dtype).name, integers(dtype, 2, 3, 5, 5)
    given = {"s": np.array(0.01317, np.float32), "z": np.array(np.iinfo(dtype).min + 111, dtype)}
    held = {"filters": weights(4, 3, 3, 3), "matrix": weights(5, 4), "bias": np.int32([900, -40, 0, 7])}
    held |= {"scales": np.float32([0.01, 0.02, 0.005, 0.013]), "none": np.zeros(4, np.int8), "t": np.float32(0.04713)}
    inputs = f"{kind}[N,3,5,5] x" + f", float s, {kind} z" * is_fed
    net = model(f"g ({inputs}) => ({kind}[] y) {{ y = {call} }}", flags=x[0] > 9, **held, **{} if is_fed else given)
    feeds = {"x": x} | (given if is_fed else {})
    for level in 0, 2:
        got = load(net, optimization=level, device="reference")(feeds)["y"]
        np.testing.assert_array_equal(got, runtime(net)(feeds)[0], strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int16])
@pytest.mark.parametrize(("spacing", "shape"), [("", ()), ("<axis=0>", (3,)), ("<block_size=4>", (3, 3))])
def test_there_and_back(model, agrees, noise, dtype, spacing, shape):
    calls = f"q = QuantizeLinear{spacing}(x, s, z) y = DequantizeLinear{spacing}(q, s, z)"
    parameters = {
        "s": random.uniform(0.05, 0.2, shape).astype(np.float32),
        "z": random.integers(0, 7, shape).astype(dtype),
    }
    agrees(model(f"g (float[3,10] x) => (float[] y) {{ {calls} }}", 21, **parameters), {"x": noise(3, 10)}, atol=0)


def test_recurrent_weights_may_come_through_dequantize(model, agrees, noise):
    calls = "w = DequantizeLinear(a, s) r = DequantizeLinear(b, s) y = LSTM<hidden_size=4>(x, w, r)"
    held = {"a": weights(1, 16, 6), "b": weights(1, 16, 4), "s": np.float32(0.01)}
    agrees(model(f"g (float[T,N,6] x) => (float[] y) {{ {calls} }}", **held), {"x": noise(5, 2, 6)})


def distance_from_a_tie(net, feeds):
    """The least of any value that is quantized, in codes. At a tie, the last bit of a tanh decides on a whole code."""
    distances, quantize = [], quantization.quantize

    def measured(x, scale, zero):
        distances.append(np.abs(x / scale % 1 - 0.5).min())
        return quantize(x, scale, zero)

    with mock.patch.object(quantization, "quantize", measured):
        load(net, device="reference", optimization=0)(feeds)
    return min(distances)


@pytest.mark.parametrize(("per_channel", "clip"), sampled([((), ""), ((16,), ""), ((), ", clip=1.5")], every=3))
def test_a_dynamic_lstm_quantizes_its_state_at_each_step(model, agrees, noise, per_channel, clip):
    call = f'DynamicQuantizeLSTM<hidden_size=4, direction="bidirectional"{clip}>(x, w, r, bias, , h0, , , s, z, s, z)'
    held = {"w": weights(2, 6, 16), "r": weights(2, 4, 16), "bias": noise(2, 32), "h0": noise(2, 3, 4)}
    held |= {"s": np.abs(noise(2, *per_channel)) / 64, "z": np.zeros((2, *per_channel), np.int8)}
    net = model(f"g (float[T,3,6] x) => (float[] y, float[] h, float[] c) {{ y, h, c = com.microsoft.{call} }}", **held)
    calls = [{"x": noise(5, 3, 6)} for _ in range(4)]
    steps = agrees(net, *(feeds for feeds in calls if distance_from_a_tie(net, feeds) > 2e-4))
    assert "QuantizedDense" in steps
    assert ("Recurrence" in steps) == (not clip)


@pytest.mark.parametrize(
    ("causal", "rest"), [(0, ", z"), (0, "lengths, z"), (1, "flags, z"), (1, ", z, , past"), (0, "square, z")]
)
def test_attention(model, agrees, noise, causal, rest):
    call = f"com.microsoft.QAttention<num_heads=2, unidirectional={causal}>(x, w, bias, s, s, {rest})"
    held = {"w": weights(8, 24), "bias": noise(24), "s": np.float32(0.01), "z": np.uint8(120)}
    held |= {"lengths": np.int32([3, 2]), "flags": np.int32([[1, 1, 1], [1, 0, 1]]), "past": noise(2, 2, 2, 4, 4)}
    held |= {"square": np.tri(3, dtype=np.int32)[None].repeat(2, 0)}
    net = model(f"g (uint8[N,T,8] x) => (float[] y, float[] present) {{ y, present = {call} }}", **held)
    agrees(net, {"x": integers(np.uint8, 2, 3, 8)})


@pytest.mark.parametrize("mask", ["", "kinds"])
def test_embedding(model, agrees, mask):
    call = f"QEmbedLayerNormalization(x, kinds, table, table, table, v, v, {mask}, s, t, s, t, s, z, z, z, z, z)"
    held = {"table": integers(np.uint8, 9, 8), "v": integers(np.uint8, 8), "kinds": np.int32([[1, 1, 0], [1, 0, 0]])}
    held |= {"s": np.float32(0.01), "t": np.float32(0.02), "z": np.uint8(120)}
    net = model(f"g (int32[N,T] x) => (float[] y, int32[] n) {{ y, n = com.microsoft.{call} }}", **held)
    agrees(net, {"x": np.int32([[3, 8, 0], [1, 1, 5]])})


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_are_interpolated_by_kernels(model, dtype):
    kind, x = np.dtype(dtype).name, np.array([[0, 5, 127, 120]], dtype) + np.iinfo(dtype).min
    call = 'Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x, , scales)'
    predictor = load(model(f"g ({kind}[N,W] x) => ({kind}[] y) {{ y = {call} }}", scales=np.float32([1, 2])))
    expected = np.array([[0, 2, 5, 66, 127, 124, 120, 120]], dtype) + np.iinfo(dtype).min
    np.testing.assert_array_equal(predictor({"x": x})["y"], expected, strict=True)
    assert {step.device for step in predictor.plan({"x": x}).steps} == {"cpu"}
