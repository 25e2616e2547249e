"""Weights of 2, 4 and 8 bits stay packed, however a file spells them."""

import numpy as np
import pytest
from graphs import random
from onnx import TensorProto, helper, numpy_helper
from samples import sampled

from recaffe.ops.cpu.nodes import blocks
from recaffe.ops.defs.blocks import pack
from recaffe.predictor import load

INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))
RANGES = {INT4: (-8, 8), UINT4: (0, 16), np.int8: (-128, 128), np.uint8: (0, 256)}
IDS = {"ids": np.array([[0, 5, -1], [7, 7, 2]])}


def numbers(dtype, *shape):
    return random.integers(*RANGES[dtype], shape).astype(dtype)


def scales(*shape):
    return random.uniform(0.001, 0.01, shape).astype(np.float32)


def n_bits(model, bits, inputs, level=0, dtype="float", tail="y = Identity(z)"):
    """Blocks of 32 along a depth of 80, so that the last is short."""
    call = f"com.microsoft.MatMulNBits<K=80, N=9, bits={bits}, block_size=32, accuracy_level={level}>(x, w, s{inputs})"
    floats = {"s": scales(9, 3), "real": scales(9, 3) * 900, "bias": scales(9), "gain": scales(9) * 300}
    weights = {name: each.astype({"float": np.float32}.get(dtype, dtype)) for name, each in floats.items()}
    weights |= {
        "w": numbers(np.uint8, 9, 3, 4 * bits),
        "zeros": pack(numbers(np.uint8, 9, 3) % 2 ** min(bits, 7), bits),
    }
    weights["groups"] = random.permutation(np.arange(80, dtype=np.int32) // 32)
    return model(f"g ({dtype}[N,80] x) => ({dtype}[] y) {{ z = {call} {tail} }}", **weights)


@pytest.mark.parametrize(
    ("bits", "inputs", "level"),
    sampled([(2, ", zeros", 0), (4, ", real", 4), (4, ", zeros, , bias", 4), (8, "", 0)], every=2),
)
def test_matmul_n_bits(model, agrees, noise, bits, inputs, level):
    assert agrees(n_bits(model, bits, inputs, level), {"x": noise(1, 80)}, {"x": noise(9, 80)}) == "BlockDense"


def test_inputs_may_be_dealt_to_the_blocks_in_any_order(model, noise):
    net, x = n_bits(model, 8, ", , groups"), noise(3, 80)
    w = {tensor.name: numpy_helper.to_array(tensor) for tensor in net.graph.initializer}
    real = (w["w"].reshape(9, -1)[:, :80] - np.float32(128)) * w["s"][:, w["groups"]]
    np.testing.assert_allclose(load(net, device="cpu")(x)[0], x @ real.T, atol=1e-5)


def test_float16_is_computed_in_float32(model, agrees, noise):
    agrees(n_bits(model, 4, "", dtype="float16"), {"x": noise(2, 80).astype(np.float16)}, atol=1e-3)


def test_a_shift_and_an_activation_join_the_layer_but_no_scale_reaches_the_codes(model, agrees, noise):
    x = {"x": noise(2, 80)}
    assert agrees(n_bits(model, 4, "", tail="c = Add(z, bias) y = Relu(c)"), x) == "BlockDense"
    assert agrees(n_bits(model, 4, "", tail="y = Mul(z, gain)"), x) == "BlockDense Mul"


def test_queries_keys_and_values_become_one_layer(model, agrees, noise):
    call, weights = "{0} = com.microsoft.MatMulNBits<K=32, N=8, block_size=16>(x, {0}w, {0}s, {0}z)", {}
    for name in "qkv":
        weights |= {f"{name}w": numbers(np.uint8, 8, 2, 8), f"{name}s": scales(8, 2), f"{name}z": numbers(np.uint8, 8)}
    attention = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)"
    net = model(f"g (float[N,T,32] x) => (float[] y) {{ {' '.join(map(call.format, 'qkv'))} {attention} }}", **weights)
    assert agrees(net, {"x": noise(2, 3, 32)}).count("BlockDense") == 1


@pytest.mark.parametrize(
    ("dtype", "attrs", "shapes", "ops"),
    [
        (np.uint8, "bits=4", [(8, 24), (8, 3), (8, 2)], "BlockGather"),
        (np.uint8, "bits=8", [(8, 24), (8, 2)], "BlockGather"),
        (INT4, "bits=4", [(8, 40), (8, 3), (8, 3)], "BlockGather"),
        (UINT4, "bits=4", [(8, 40), (8, 3)], "BlockGather"),
        (INT4, "gather_axis=1, quantize_axis=0", [(32, 8), (2, 8)], "Gather"),
        (np.uint8, "quantize_axis=2", [(8, 2, 16), (8, 2, 2), (8, 2, 1)], "Gather"),
    ],
)
def test_gather_block_quantized(model, agrees, dtype, attrs, shapes, ops):
    weights = {
        name: scales(*shape) if name == "s" else numbers(dtype, *shape)
        for name, shape in zip("wsz", shapes, strict=False)
    }
    call = f"com.microsoft.GatherBlockQuantized<block_size=16, {attrs}>(w, ids, {', '.join(list(weights)[1:])})"
    assert agrees(model(f"g (int64[N,T] ids) => (float[] y) {{ y = {call} }}", **weights), IDS) == ops


@pytest.mark.parametrize("dtype", [INT4, UINT4])
def test_a_table_of_four_bits_is_held_in_four(model, dtype):
    call = "com.microsoft.GatherBlockQuantized<block_size=16>(w, ids, s)"
    net = model(f"g (int64[N,T] ids) => (float[] y) {{ y = {call} }}", w=numbers(dtype, 8, 32), s=scales(8, 2))
    (step,) = load(net, device="reference").plan(IDS).steps
    assert step.node.inputs[0].type.nbytes == 8 * 32 // 2


@pytest.mark.parametrize(
    ("dtype", "attrs", "shape", "product", "stays_packed"),
    [
        (INT4, "<axis=0, block_size=16>", (3, 40), "y = MatMul(x, real)", True),
        (UINT4, "<axis=1, block_size=7>", (40, 6), "t = Transpose(real) y = MatMul(x, t)", True),
        (np.int8, "<axis=0>", (40,), "y = Gemm<transB=1>(x, real)", True),
        (np.int8, "<axis=1>", (40,), "y = Gemm(x, real)", True),
        (np.uint8, "", (), "y = MatMul(x, real)", True),
        (np.int8, "<axis=0>", (40,), "y = MatMul(x, real)", False),
        (INT4, "<axis=1, block_size=16>", (40, 3), "y = MatMul(x, real)", False),
    ],
)
def test_products_by_dequantized_weights(model, agrees, noise, dtype, attrs, shape, product, stays_packed):
    graph = f"g (float[N,40] x) => (float[] y) {{ real = DequantizeLinear{attrs}(w, s, z) {product} }}"
    net = model(graph, 21, w=numbers(dtype, 40, 40), s=scales(*shape), z=numbers(dtype, *shape))
    assert agrees(net, {"x": noise(3, 40)}) == ("BlockDense" if stays_packed else "Dense")


TIED = {
    "reshaped": """table = Reshape(blocks, shape)
        x = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, each)
        y = com.microsoft.MatMulNBits<K=64, N=2100, block_size=32>(x, blocks, each)""",
    "transposed": """table = DequantizeLinear<axis=0>(w, s) x = Gather(table, ids)
        t = Transpose(w) real = DequantizeLinear<axis=1>(t, s) y = MatMul(x, real)""",
}


@pytest.mark.parametrize("body", TIED.values(), ids=TIED)
def test_a_tied_table_is_held_once(model, agrees, monkeypatch, body):
    weights = {"blocks": numbers(np.uint8, 2100, 2, 16), "each": scales(2100, 2), "shape": [2100, 32]}
    weights |= {"w": numbers(np.int8, 2100, 64), "s": scales(2100) / 8}
    net = model(f"g (int64[N,T] ids) => (float[] y) {{ {body} }}", **weights)
    assert agrees(net, IDS) == "BlockGather BlockDense"
    made, original = [], blocks.aligned_bytes
    monkeypatch.setattr(blocks, "aligned_bytes", lambda *arguments: made.append(1) or original(*arguments))
    load(net, device="cpu")(IDS)
    assert len(made) == 1
