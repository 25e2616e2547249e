"""What ONNX Runtime's optimizers write. These lower to ops whose kernels are tested elsewhere."""

import functools
import platform

import numpy as np
import onnx
import pytest

from recaffe.predictor import RecaffeError, UnsupportedError, load

MASKS = {
    "none": lambda keys: None,
    "ends": lambda keys: np.int32([keys - 1, 0]),
    "ends and starts": lambda keys: np.int32([keys, keys - 1, 2, 1]),
    "keys": lambda keys: np.int32(np.arange(2 * keys).reshape(2, keys) % 3 > 0),
    "pairs": lambda keys: np.int32(np.arange(6 * keys).reshape(2, 3, keys) % 4 > 0),
}


@pytest.fixture
def agrees(agrees):
    return functools.partial(agrees, device="reference")


@pytest.fixture
def single(model):
    """A model of one node, which is fed what is not None and has open sizes. Also gives the feeds."""

    def make(call, outputs, weights=(), **inputs):
        given = {name: x for name, x in inputs.items() if x is not None}
        feeds = {name: x for name, x in given.items() if name not in weights}
        names = ", ".join(name if name in given else "" for name in inputs).rstrip(", ")
        results = ", ".join(y.split()[1] for y in outputs.split(", "))
        graph = f"g () => ({outputs}) {{ {results} = com.microsoft.{call}({names}) }}"
        net = model(graph, **{name: given[name] for name in weights if name in given})
        for name, x in feeds.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            net.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, [None] * x.ndim))
        return net, feeds

    return make


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    ("attributes", "past", "has_bias"),
    [
        ("", 0, False),
        (", scale=0.3, mask_filter_value=-2.0", 0, True),
        (", unidirectional=1", 2, False),
        (", unidirectional=1, mask_filter_value=-3.4028234e38", 0, False),
    ],
)
def test_attention(single, agrees, noise, mask, attributes, past, has_bias):
    inputs = {"x": noise(2, 3, 6), "w": noise(6, 24), "b": noise(24), "mask": MASKS[mask](past + 3)}
    inputs |= {"past": noise(2, 2, 2, past, 4) if past else None, "shift": noise(1, 2, 3, 3) if has_bias else None}
    agrees(*single(f"Attention<num_heads=2{attributes}>", "float[] y, float[] present", "wb", **inputs))


def test_attention_with_wider_values(single, agrees, noise):
    call = "Attention<num_heads=2, qkv_hidden_sizes=[4, 4, 10]>"
    agrees(*single(call, "float[] y", "wb", x=noise(2, 3, 6), w=noise(6, 18), b=noise(18)))


def test_forms_of_attention_that_only_a_gpu_runs_equal_plainer_ones(single, model, runtime, noise):
    def result(net, feeds):
        return load(net, device="reference")(feeds)["y"]

    layer = {"x": noise(2, 3, 6), "w": noise(6, 24), "b": noise(24)}
    mask = np.int32(noise(2, 1, 5, 5) > 0)
    net, feeds = single("Attention<num_heads=2>", "float[] y", **layer, mask=mask[:, 0, :3, :3])
    got = result(*single("Attention<num_heads=2>", "float[] y", **layer, mask=mask))
    np.testing.assert_allclose(got, runtime(net)(feeds)[0], atol=2e-3)  # a row of -10000 rounds its scores

    q, k, v = np.split(layer["x"] @ layer["w"] + layer["b"], 3, axis=2)
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (q, k, v)], axis=3)
    call = "MultiHeadAttention<num_heads=2>"
    want = result(*single(call, "float[] y", q=q, k=k, v=v))
    np.testing.assert_allclose(result(*single(call, "float[] y", q=packed)), want, atol=2e-5)
    np.testing.assert_allclose(result(*single(call, "float[] y", q=q, k=packed[:, :, :, 1:])), want, atol=2e-5)

    angles = np.float32(np.arange(3)[:, None] / [1, 100])
    graph = f"""g (float[2,3,8] q, float[2,3,8] k, float[2,3,8] v) => (float[] y) {{
        a = com.microsoft.RotaryEmbedding(q, first, cos, sin)
        b = com.microsoft.RotaryEmbedding(k, first, cos, sin)
        y = com.microsoft.{call}(a, b, v) }}"""
    [want] = runtime(model(graph, first=[0], cos=np.cos(angles), sin=np.sin(angles)))({"q": q, "k": k, "v": v})
    got = result(*single("Attention<num_heads=2, do_rotary=1>", "float[] y", **layer))
    np.testing.assert_allclose(got, want, atol=2e-5)


def test_a_mask_of_another_length_is_an_error(single, noise):
    inputs = {"x": noise(2, 3, 6), "w": noise(6, 24), "b": noise(24), "mask": np.int32([1, 2, 3])}
    net, feeds = single("Attention<num_heads=2>", "float[] y", "wb", **inputs)
    with pytest.raises(RecaffeError, match="an end and a start"):
        load(net, device="reference")(feeds)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
@pytest.mark.parametrize("form", ["self", "causal", "past", "cross", "cross by head"])
def test_multi_head_attention(single, agrees, noise, mask, form):
    count, past = 5 if "cross" in form else 3, 2 * (form == "past")
    k, v = (
        (noise(2, 2, count, 4), noise(2, 2, count, 4)) if "head" in form else (noise(2, count, 8), noise(2, count, 8))
    )
    inputs = {"q": noise(2, 3, 8), "k": k, "v": v, "b": noise(24), "mask": MASKS[mask](past + count)}
    inputs["shift"] = noise(2, 1, 3, past + count) if mask == "keys" else None
    inputs |= {"keys": noise(2, 2, past, 4), "values": noise(2, 2, past, 4)} if past else {}
    call = f"MultiHeadAttention<num_heads=2, unidirectional={int(form in ('causal', 'past'))}>"
    outputs = "float[] y" if "head" in form else "float[] y, float[] new_keys, float[] new_values, float[] scores"
    agrees(*single(call, outputs, "b", **inputs))


@pytest.mark.parametrize("mask", ["none", "ends"])
@pytest.mark.parametrize("queries", [1, 3, 6])
@pytest.mark.parametrize("keys", [(2, 5, 8), (2, 2, 5, 4)])
def test_the_last_causal_query_sees_all_keys(single, agrees, noise, mask, queries, keys):
    inputs = {"q": noise(2, queries, 8), "k": noise(*keys), "v": noise(*keys), "b": None, "mask": MASKS[mask](5)}
    agrees(*single("MultiHeadAttention<num_heads=2, unidirectional=1>", "float[] y", **inputs))


def test_keys_that_come_by_head_take_the_place_of_a_past(single, agrees, noise):
    inputs = {"q": noise(2, 1, 8), "k": noise(2, 2, 3, 4), "v": noise(2, 2, 3, 4)} | dict.fromkeys(
        ["b", "mask", "shift"]
    )
    agrees(
        *single(
            "MultiHeadAttention<num_heads=2>", "float[] y", **inputs, keys=noise(2, 2, 2, 4), values=noise(2, 2, 2, 4)
        )
    )


@pytest.mark.parametrize("operator", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
def test_a_past_with_room_to_spare(single, agrees, noise, operator):
    inputs = {name: noise(2, 1, 8) for name in "qkv"} | dict.fromkeys(["mask", "shift"])
    inputs |= {"bias": None} if operator == "MultiHeadAttention" else {}
    inputs |= {name: noise(2, 2, 6, 4) for name in ("keys", "values")}
    shares = "" if operator == "MultiHeadAttention" else ", past_present_share_buffer=1"
    outputs = "float[] y, float[] new_keys, float[] new_values"
    agrees(*single(f"{operator}<num_heads=2{shares}>", outputs, **inputs, length=np.int32([3])))


@pytest.mark.parametrize("absent", [(), ("segments", "s"), ("mask", "places")])
def test_embedding(single, agrees, noise, absent):
    inputs = {"ids": np.int32([[1, 4, 2], [0, 3, 3]]), "segments": np.int32([[0, 0, 1], [0, 1, 1]])}
    inputs |= {"t": noise(5, 8), "p": noise(4, 8), "s": noise(2, 8), "g": noise(8), "b": noise(8)}
    inputs |= {"mask": np.int32([[1, 1, 0], [1, 1, 1]]), "places": np.int32([[3, 0, 1]])} | dict.fromkeys(absent)
    agrees(*single("EmbedLayerNormalization", "float[] y, int32[] lengths, float[] sum", "tpsgb", **inputs))


def test_a_fused_bert_layer_takes_one_plan(model, runtime, noise):
    graph = """g (int32[N,T] ids, int32[N,T] mask) => (float[] y) {
        x, lengths = com.microsoft.EmbedLayerNormalization(ids, , table, table, , v, v, mask)
        y = com.microsoft.Attention<num_heads=2>(x, w, b, lengths) }"""
    net = model(graph, table=noise(40, 16), v=noise(16), w=noise(16, 48) / 4, b=noise(48))
    predictor = load(net, device="cpu")
    for shape in (2, 9), (3, 17), (2, 30):
        feeds = {"ids": np.int32(np.abs(noise(*shape)) * 5), "mask": np.int32(noise(*shape) > -1)}
        np.testing.assert_allclose(predictor(feeds)["y"], runtime(net)(feeds)[0], atol=2e-5)
    steps = predictor.plan(feeds).steps
    assert {step.device for step in steps} == {"cpu"}
    assert [step.op for step in steps if step.op in ("Dense", "Split", "Attention")] == ["Dense", "Attention"]
    assert predictor.plans_made == 1


@pytest.mark.parametrize(
    "attributes",
    [
        "group=1",
        'activation="Relu", pads=[1, 0, 1, 0], strides=[2, 1]',
        'activation="Clip", activation_params=[-1.0, 2.0], auto_pad="SAME_UPPER"',
        'activation="HardSigmoid", activation_params=[0.3, 0.4], dilations=[2, 1]',
    ],
)
def test_fused_conv(single, agrees, noise, attributes):
    inputs = {"x": noise(2, 3, 5, 4), "w": noise(4, 3, 3, 1), "b": noise(4)}
    residual = noise(2, 4, 5, 4) if "SAME" in attributes else None
    agrees(*single(f"FusedConv<{attributes}>", "float[] y", "wb", **inputs, z=residual))


@pytest.mark.parametrize("activation", ["LeakyRelu", "Selu", "ScaledTanh", "ParametricSoftplus", "ThresholdedRelu"])
def test_fused_gemm(single, agrees, noise, activation):
    numbers = "activation_alpha=0.3, activation_beta=0.7, activation_gamma=1.5, alpha=0.5, transB=1"
    call = f'FusedGemm<activation="{activation}", {numbers}>'
    agrees(*single(call, "float[] y", "wb", x=noise(3, 5), w=noise(4, 5), b=noise(4)))


def test_layers_that_only_a_gpu_runs_equal_plainer_ones(model, runtime, noise):
    weights = {"w": noise(4, 2, 3, 4), "v": noise(4), "m": noise(4, 4)}
    fused = """c = com.microsoft.NhwcConv<pads=[1, 1, 0, 1]>(x, w, v)
        n, total = com.microsoft.SkipGroupNorm<groups=2, activation=1>(c, v, v, x, v)
        s = com.microsoft.BiasAdd(n, v, total)
        g = com.microsoft.GemmFastGelu(s, m, v)
        y = com.microsoft.BiasSplitGelu(g, v)"""
    plain = """a = Transpose<perm=[0, 3, 1, 2]>(x) f = Transpose<perm=[0, 3, 1, 2]>(w)
        c = Conv<pads=[1, 1, 0, 1]>(a, f, v) l = Transpose<perm=[0, 2, 3, 1]>(c) total = Sum(l, x, v)
        t = Transpose<perm=[0, 3, 1, 2]>(total) n = GroupNormalization<num_groups=2>(t, v, v)
        q = com.microsoft.QuickGelu<alpha=1.0>(n) r = Transpose<perm=[0, 2, 3, 1]>(q) s = Sum(r, v, total)
        p = MatMul(s, m) g = com.microsoft.FastGelu(p, v) h = Add(g, v)
        values, gates = Split<axis=3, num_outputs=2>(h) open = Gelu(gates) y = Mul(values, open)"""
    ours, theirs = (
        model(f"g (float[2,3,5,4] x) => (float[] y) {{ {body} }}", 21, **weights) for body in (fused, plain)
    )
    feeds = {"x": noise(2, 3, 5, 4)}
    np.testing.assert_allclose(load(ours, device="reference")(feeds)["y"], runtime(theirs)(feeds)[0], 1e-3, 1e-4)


def saved_by_the_optimizer(net, path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(net.SerializeToString(), options)
    return onnx.load(path)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 has channels in blocks")
def test_a_model_saved_with_channels_in_blocks(model, agrees, noise, tmp_path):
    graph = """g (float[N,3,H,W] x) => (float[] y) {
        a = Conv<pads=[1, 1, 1, 1]>(x, first) b = Relu(a) c = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(b)
        d = Conv<group=20, pads=[1, 1, 1, 1]>(c, each) e = Conv(d, wide, bias) f = Conv<group=2>(e, halves)
        g = Add(e, f) h = GlobalAveragePool(g) i = Add(g, h) j = Resize(i, , scales)
        k = AveragePool<kernel_shape=[3, 2]>(j) l = Concat<axis=1>(k, k) y = Conv(l, last) }"""
    weights = {"first": noise(20, 3, 3, 3), "each": noise(20, 1, 3, 3), "wide": noise(32, 20, 1, 1), "bias": noise(32)}
    weights |= {"halves": noise(32, 16, 1, 1), "last": noise(5, 64, 2, 3)}
    net = model(graph, scales=np.float32([1, 1, 2, 2]), **{name: w / 6 for name, w in weights.items()})
    saved = saved_by_the_optimizer(net, tmp_path / "model.onnx")
    assert len({node.op_type for node in saved.graph.node if node.domain == "com.microsoft.nchwc"}) >= 5
    agrees(saved, {"x": noise(2, 3, 8, 6)}, {"x": noise(1, 3, 5, 9)})


def in_blocks(model, w, block):
    """One convolution, as a CPU with such blocks saves it."""
    outputs, inputs, *window = w.shape
    depth = block if inputs >= block else 1
    w = np.pad(w, [(0, -outputs % block), (0, -inputs % depth), (0, 0), (0, 0)])
    filters = w.reshape(len(w) // block, block, -1, depth, *window).transpose(0, 2, 4, 5, 3, 1).reshape(w.shape)
    graph = f"""g (float[N,{inputs},H,W] x) => (float[] y) {{
        a = {"com.microsoft.nchwc.ReorderInput" if depth > 1 else "Identity"}(x) b = com.microsoft.nchwc.Conv(a, w)
        y = com.microsoft.nchwc.ReorderOutput<channels={outputs}>(b) }}"""
    return model(graph, w=filters)


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize(("outputs", "inputs"), [(24, 3), (13, 3), (5, 16), (30, 32), (21, 20), (8, 8), (26, 12)])
def test_padding_tells_the_size_of_blocks(model, noise, block, outputs, inputs):
    w, x = noise(outputs, inputs, 3, 1), noise(2, inputs, 3, 4)
    (y,) = load(in_blocks(model, w, block), device="reference")(x)
    np.testing.assert_allclose(y[:, :, 0], np.einsum("oih,nihw->now", w[..., 0], x), atol=1e-4)


@pytest.mark.parametrize("block", [8, 16])
def test_blocks_without_padding_need_their_size_in_the_metadata(model, noise, block):
    w, x = noise(32, 16, 1, 1), noise(1, 16, 2, 2)
    net = in_blocks(model, w, block)
    with pytest.raises(UnsupportedError, match=r"(?s)does not tell.*nchwc_block_size"):
        load(net)
    onnx.helper.set_model_props(net, {"nchwc_block_size": str(block)})
    (y,) = load(net, device="reference")(x)
    np.testing.assert_allclose(y, np.einsum("oi,nihw->nohw", w[..., 0, 0], x), atol=1e-4)
    onnx.helper.set_model_props(net, {"nchwc_block_size": "wide"})
    with pytest.raises(RecaffeError, match="must be 8 or 16"):
        load(net)


def test_integer_layers_with_their_channels_last(model, agrees, noise):
    graph = """g (uint8[N,5,4,3] x) => (uint8[] y) {
        c = com.microsoft.QLinearConv<channels_last=1, pads=[1, 0, 0, 1]>(x, s, z, w, s, zero, s, z)
        y = com.microsoft.NhwcMaxPool<kernel_shape=[2, 2]>(c) }"""
    net = model(graph, s=np.float32(0.013), z=np.uint8(120), zero=np.int8(0), w=np.int8(noise(4, 3, 2, 2) * 15))
    agrees(net, {"x": np.uint8(noise(2, 5, 4, 3) * 30 + 120)}, atol=0)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        ("com.microsoft.BeamSearch", "Decoder"),
        ("com.microsoft.WhisperBeamSearch", "Decoder"),
        ("ai.onnx.preview.training.Adam", "for inference"),
    ],
)
def test_what_is_left_out_on_purpose_says_so(model, call, remedy):
    with pytest.raises(UnsupportedError, match=f"(?s){call}: 1 use.*on purpose.*{remedy}"):
        load(model(f"g (float[2] x) => (float[] y) {{ y = {call}(x) }}"))


@pytest.mark.parametrize(
    ("attributes", "width"),
    [
        ('k=2, activation_type="gelu"', 6),
        ('k=1, activation_type="silu", normalize_routing_weights=1', 6),
        ('k=3, activation_type="swiglu", swiglu_fusion=1, swiglu_limit=2.0, activation_beta=1.0', 12),
    ],
)
def test_a_mixture_of_experts(single, agrees, noise, attributes, width):
    weights = {"w1": noise(4, width, 8), "b1": noise(4, width), "w2": noise(4, 8, 6), "b2": noise(4, 8)}
    net, feeds = single(f"MoE<{attributes}>", "float[] y", weights, x=noise(2, 3, 8), logits=noise(6, 4), **weights)
    agrees(net, feeds, {"x": noise(1, 1, 8), "logits": noise(1, 4)})


def test_the_experts_that_are_chosen_make_no_new_plans(single, noise):
    weights = {"w1": noise(8, 2, 4), "b1": None, "w2": noise(8, 4, 2)}
    net, feeds = single("MoE<k=3>", "float[] y", weights, x=noise(1, 4), logits=noise(1, 8), **weights)
    predictor = load(net, device="reference")
    for _ in range(60):
        predictor(feeds | {"logits": noise(1, 8)})
    assert predictor.plans_made <= 2 * 8 + 2


@pytest.mark.parametrize(("bits", "block"), [(4, 0), (8, 0), (4, 16)])
def test_a_mixture_of_quantized_experts(single, agrees, noise, bits, block):
    def codes(*shape):
        return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)

    weights = {}
    for n, rows in (1, 64), (2, 32):
        scales = noise(3, rows, 2) if block else noise(3, rows)
        weights |= {f"w{n}": codes(3, rows, 4 * bits), f"s{n}": scales / 2**bits, f"b{n}": noise(3, rows)}
    weights |= dict.fromkeys(["w3", "s3", "b3"]) | ({"z1": codes(3, 64, 1), "z2": codes(3, 32, 1)} if block else {})
    sizes = f"expert_weight_bits={bits}" + f", block_size={block}" * bool(block)
    call = f'QMoE<k=2, activation_type="swiglu", swiglu_fusion=1, activation_alpha=1.7, {sizes}>'
    agrees(*single(call, "float[] y", weights, x=noise(5, 32), logits=noise(5, 3), **weights))


@pytest.mark.parametrize("rule", ["linear", "gated_delta"])
def test_linear_attention(single, agrees, noise, rule):
    inputs = {"q": noise(2, 3, 16), "k": noise(2, 3, 8) / 2, "v": noise(2, 3, 6), "state": noise(2, 2, 4, 3)}
    inputs |= {"decay": -np.abs(noise(2, 3, 2)), "beta": noise(2, 3, 2)} if rule == "gated_delta" else {}
    call = f'LinearAttention<q_num_heads=4, kv_num_heads=2, update_rule="{rule}", state_window=0>'
    agrees(*single(call, "float[] y, float[] present", **inputs))


def test_the_layers_around_linear_attention(single, agrees, noise):
    x, two = noise(2, 3, 8), "float[] y, float[] z"
    call = 'CausalConvWithState<activation="silu", ndim=1>'
    agrees(*single(call, two, "wb", x=x, w=noise(3, 1, 4), b=noise(3), state=noise(2, 3, 3)))
    agrees(*single("LinearAttentionGate", two, "bs", x=x, b=noise(8), s=noise(8), rates=noise(2, 3, 8)))
    agrees(*single("GatedRMSNorm", "float[] y", "s", x=x, s=noise(4), gates=noise(2, 3, 8)))
    agrees(*single("GatedAdd", "float[] y", x=x, other=noise(2, 3, 8), gates=noise(2, 3, 1)))
    agrees(*single("ScaledSiLU<alpha=0.5>", "float[] y", x=x))


@pytest.mark.parametrize("attributes", ["mrope_layout=0", "mrope_layout=1, interleaved=1"])
def test_rotation_by_time_row_and_column(single, agrees, noise, attributes):
    inputs = {"x": noise(2, 3, 28), "places": np.arange(18).reshape(3, 2, 3) % 7, "c": noise(7, 7), "s": noise(7, 7)}
    agrees(
        *single(f"MRotaryEmbedding<mrope_section=[4, 2, 1], num_heads=2, {attributes}>", "float[] y", "cs", **inputs)
    )
