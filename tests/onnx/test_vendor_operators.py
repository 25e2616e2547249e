import numpy as np
import onnx
import pytest

from recaffe.ops.onnx import operators  # noqa: F401  (fills the table)
from recaffe.ops.onnx.table import OPERATORS
from recaffe.predictor import RecaffeError, UnsupportedError, load


@pytest.mark.parametrize(
    "call",
    [
        "Gelu(x)",
        "FastGelu(x, v)",
        "BiasGelu(x, v)",
        "QuickGelu(x)",
        "FusedMatMul<alpha=0.5, transB=1>(x, x)",
        "FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, x)",
        "SkipLayerNormalization<epsilon=0.001>(x, x, v, v, v)",
        "SkipSimplifiedLayerNormalization<epsilon=0.001>(x, x, v)",
        "DynamicQuantizeMatMul(x, w, v)",
        "MatMulNBits<K=32, N=3, bits=4, block_size=16>(x, packed, scales)",
        "MatMulNBits<K=32, N=3, bits=4, block_size=16>(x, packed, scales, zeros)",
        "RotaryEmbedding(x, places, cos, sin)",
        "RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=8>(x, first, cos, sin)",
    ],
)
def test_float_operators(model, agrees, noise, call):
    weights = {"v": noise(32) / 8, "w": (noise(32, 32) * 9).astype(np.int8), "cos": noise(9, 4), "sin": noise(9, 4)}
    weights |= {"packed": np.arange(0, 240, 5, np.uint8).reshape(3, 2, 8), "scales": noise(6) / 8}
    weights |= {"zeros": np.uint8([0x78, 0x35, 0x9A]), "places": [[0, 1, 2], [5, 3, 8]], "first": [2]}
    net = model(f"g (float[N,T,32] x) => (float[] y) {{ y = com.microsoft.{call} }}", **weights)
    agrees(net, {"x": noise(2, 3, 32)})


@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(x, s, z, x, t, z, t, z)",
        "QLinearMul(x, s, z, x, s, z, t, z)",
        "QLinearSigmoid(x, s, z, t, z)",
        "QLinearLeakyRelu<alpha=0.1>(x, s, z, t, z)",
        "QLinearGlobalAveragePool(x, s, z, s, z)",
        "QLinearConcat<axis=1>(t, z, x, s, z, x, t, z)",
        "QGemm<transB=1>(rows, s, z, rows, s, z, , t, z)",
    ],
)
def test_quantized_operators(model, agrees, noise, call):
    graph = f"g (uint8[N,2,3,3] x) => (uint8[] y) {{ rows = Flatten(x) y = com.microsoft.{call} }}"
    net = model(graph, s=np.float32(0.013), t=np.float32(0.047), z=np.uint8(120))
    agrees(net, {"x": (noise(2, 2, 3, 3) * 30 + 120).astype(np.uint8)}, atol=0)


def test_attributes_may_be_written_out_at_their_defaults():
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    checked = set()
    for schema in get_all_operator_schema():
        name = f"{schema.domain}.{schema.name}".removeprefix(".")
        if name in OPERATORS and not onnx.defs.has(schema.name, schema.domain):
            defaults = (onnx.AttributeProto.FromString(a._default_value) for a in schema.attributes.values())  # noqa: SLF001
            values = {a.name: onnx.helper.get_attribute_value(a) for a in defaults if a.type}
            values = {key: value.decode() if isinstance(value, bytes) else value for key, value in values.items()}
            inputs = ["x" if x.option.name != "Optional" else "" for x in schema.inputs]
            while inputs[-1:] == [""]:
                inputs.pop()
            assert OPERATORS[name].unknown_form(inputs, values) is None, name
            checked.add(name)
    assert checked >= {name for name in OPERATORS if name.startswith("com.")}


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("outputs", "call"),
    [
        ("y, mean, inverse, sum", "com.microsoft.SkipLayerNormalization(x, skip, v, , v)"),
        ("y, mean, inverse, sum", "com.microsoft.SkipSimplifiedLayerNormalization(x, skip, v, v)"),
        ("y, inverse", "SimplifiedLayerNormalization(x, v)"),
    ],
)
def test_the_statistics_of_a_norm_are_float32(model, agrees, noise, dtype, outputs, call):
    kind = "float16" if dtype == np.float16 else "float"
    declared = ", ".join(f"{kind if name in ('y', 'sum') else 'float'}[] {name}" for name in outputs.split(", "))
    weights = {"skip": noise(3, 8).astype(dtype), "v": (noise(8) / 8).astype(dtype)}
    net = model(f"g ({kind}[N,3,8] x) => ({declared}) {{ {outputs} = {call} }}", **weights)
    agrees(net, {"x": noise(2, 3, 8).astype(dtype)}, atol=4e-3 if dtype == np.float16 else 2e-5)


def test_integer_sums_do_not_overflow_float16(model):
    graph = "g (uint8[N,64] x) => (float16[N,1] y) { y = com.microsoft.MatMulIntegerToFloat(x, w, s, s) }"
    net = model(graph, w=np.full((64, 1), 100, np.uint8), s=np.float16(1 / 32))
    np.testing.assert_array_equal(load(net)(np.full((1, 64), 100, np.uint8))[0], np.float16([[625]]), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(x, s, z, other, s, z, twice, z)",
        "QLinearMul(x, s, z, other, one, z, twice, z)",
        "QLinearGlobalAveragePool(x, s, z, s, z)",
        "QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z)",
    ],
)
def test_quantized_operators_break_ties_as_onnx_runtime_does(model, agrees, noise, call):
    x, other = (noise(2, 8, 4, 2, 16) * 4 + 121).astype(np.uint8)
    weights = {"s": np.float32(0.013), "twice": np.float32(0.026), "one": np.float32(1), "z": np.uint8(121)}
    net = model(f"g (uint8[N,C,H,W] x) => (uint8[] y) {{ y = com.microsoft.{call} }}", other=other, **weights)
    agrees(net, {"x": x}, atol=0)


def test_float16_is_quantized_in_float32(model, agrees, noise):
    graph = "g (float16[N] x) => (int16[N] y) { y = com.microsoft.QuantizeLinear(x, s, z) }"
    agrees(model(graph, s=np.float16(0.0003), z=np.int16(0)), {"x": noise(99).astype(np.float16)}, atol=0)


def test_empty_packed_weights_leave_the_bias(model, agrees, noise):
    call = "MatMulNBits<K=32, N=3, block_size=16>(x, packed, scales, , , bias)"
    weights = {"packed": np.zeros((3, 0, 8), np.uint8), "scales": noise(3, 0), "bias": noise(3)}
    agrees(model(f"g (float[N,32] x) => (float[N,3] y) {{ y = com.microsoft.{call} }}", **weights), {"x": noise(2, 32)})


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("MatMulNBits<K=16, N=2, block_size=16>(x, bytes, pair)", "must hold 16 numbers"),
        ("MatMulNBits<K=16, N=2, bits=8, block_size=16>(x, bytes, pair, , places)", "g_idx must give each block"),
        ("MatMulNBits<K=16, N=2, block_size=16, weight_prepacked=1>(x, bytes, pair)", "weight_prepacked=1"),
        ("RotaryEmbedding<num_heads=1, rotary_embedding_dim=4>(x, places, table, table)", "half that wide"),
        ("RotaryEmbedding<num_heads=1, rotary_embedding_dim=16>(x, places, table, table)", "half that wide"),
        ("RotaryEmbedding<rotary_embedding_dim=8>(x, places, table, table)", "needs num_heads"),
        ("RotaryEmbedding(x, place, table, table)", "each token a position"),
        ("QLinearSigmoid(bytes, pair, z, s, z)", "single number"),
        ("QGemm<transB=1>(bytes, s, z, bytes, s, z, , s)", "or neither"),
        ("QGemm<transB=1>(bytes, s, z, bytes, s, z, , , z)", "or neither"),
        ('QuickGelu<alpha="2">(x)', "with alpha='2'"),
    ],
)
def test_a_form_without_one_meaning_is_refused(model, noise, call, complaint):
    weights = {"bytes": np.zeros((2, 16), np.uint8), "pair": noise(2), "table": noise(9, 4)}
    weights |= {"places": [[0, 1, 2]], "place": [[1]], "s": np.float32(1), "z": np.uint8(0)}
    with pytest.raises(RecaffeError, match=complaint):
        load(model(f"g (float[N,T,16] x) => (y) {{ y = com.microsoft.{call} }}", **weights))(noise(1, 3, 16))


def test_an_attribute_that_is_not_known_is_refused_rather_than_ignored(model):
    with pytest.raises(UnsupportedError, match=r"com.microsoft.QuickGelu with beta=2"):
        load(model("g (float[N] x) => (float[N] y) { y = com.microsoft.QuickGelu<beta=2>(x) }"))
