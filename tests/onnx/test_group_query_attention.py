from collections import Counter

import numpy as np
import pytest

from recaffe.predictor import RecaffeError, UnsupportedError, load

DEFAULTS = """, causal=1, scale=0.0, softcap=0.0, local_window_size=-1, do_rotary=0, rotary_interleaved=0, qk_output=0,
    smooth_softmax=-1, sliding_window_cache=0, k_quant_type="NONE", v_quant_type="NONE", kv_cache_bit_width=0,
    qk_norm_epsilon=0.000001"""
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "padded prompt into a long cache": (5, 9, [5, 2]),
    "token": (1, 5, [6, 6]),
    "tokens of two lengths into a long cache": (1, 9, [6, 3]),
    "second prompt": (3, 4, [7]),
    "second prompt into a long cache": (3, 9, [6]),
}
"""The number of new tokens, the cache's size, and each sequence's length afterwards."""


@pytest.fixture
def attention(model, noise):
    angles = noise(20, 8)

    def net(options="", places="", bias="", more="", **weights):
        extra = ", int64[N,T] places" * bool(places) + ", float[A,B,T,L] bias" * bool(bias)
        return model(
            f"""g (float[N,T,64] q, float[N,U,32] k, float[N,U,32] v, float[N,2,P,16] pk, float[N,2,P,16] pv,
                   int32[N] last, int32 total{extra}) => (float[N,T,64] y, float[N,2,S,16] nk, float[N,2,S,16] nv) {{
                y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2{options}>(
                    q, k, v, pk, pv, last, total, cos, sin, {places or '""'}, {bias or '""'}{more}) }}""",
            cos=np.cos(angles),
            sin=np.sin(angles),
            **weights,
        )

    return net


@pytest.fixture
def step(noise):
    def feeds(new, stored, lengths):
        batch = len(lengths)
        past = noise(2, batch, 2, stored, 16)
        for sequence, length in enumerate(lengths):
            past[:, sequence, :, max(length - new, 0) :] = np.nan  # as a buffer from np.empty may hold
        tokens = {"q": noise(batch, new, 64), "k": noise(batch, new, 32), "v": noise(batch, new, 32)}
        sizes = {"last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}
        return tokens | {"pk": past[0], "pv": past[1]} | sizes

    return feeds


@pytest.mark.parametrize(
    "options", [DEFAULTS, ", do_rotary=1", ", do_rotary=1, rotary_interleaved=1, scale=0.5", ", local_window_size=2"]
)
def test_prompts_and_tokens(attention, step, agrees, options):
    # What padding sees through a window is left open, and ONNX Runtime's kernels differ in it.
    calls = [step(*sizes) for name, sizes in STEPS.items() if not ("padded" in name and "size=2" in options)]
    assert "Attention" in agrees(attention(options), *calls)


@pytest.mark.parametrize(
    ("options", "more"), [(", softcap=0.7", ""), (", smooth_softmax=1", ""), (", softcap=2.0, do_rotary=1", ", sinks")]
)
def test_capped_scores_and_sinks(attention, step, agrees, noise, options, more):
    calls = [step(*sizes) | {"bias": noise(1, 4, sizes[0], max(sizes[2]))} for sizes in STEPS.values()]
    agrees(attention(options, bias="bias", more=more, sinks=noise(4)), *calls)


@pytest.mark.parametrize("room", [3, 5])
def test_a_sliding_cache_drops_old_positions(attention, step, runtime, room):
    net = attention(", do_rotary=1, local_window_size=3, sliding_window_cache=1")
    predictor, oracle, length = load(net), runtime(net), 0
    ours = theirs = np.zeros((2, 1, 2, room, 16), np.float32)
    for count in 2, 1, 1, 1, 1, 7, 2, 1:
        feeds = step(count, 0, [length := length + count])
        y, *ours = predictor(feeds | {"pk": ours[0], "pv": ours[1]}).values()
        wanted, *theirs = oracle(feeds | {"pk": theirs[0], "pv": theirs[1]})
        np.testing.assert_allclose(y, wanted, atol=2e-5)
        np.testing.assert_allclose(*(np.array(x)[..., : min(length, 3), :] for x in (ours, theirs)), atol=2e-5)
    with pytest.raises(RecaffeError, match="room for local_window_size=3"):
        predictor(step(1, 2, [3]))


def test_heads_are_normalized_before_they_are_turned(attention, step, noise):
    feeds, weights = step(3, 4, [7]), {"q": noise(16), "k": noise(16)}
    net = attention(", do_rotary=1, qk_norm_epsilon=0.25", more=", , , , qw, kw", qw=weights["q"], kw=weights["k"])
    normalized = {}
    for name, weight in weights.items():
        x = feeds[name].reshape(1, 3, -1, 16)
        normalized[name] = (x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25) * weight).reshape(1, 3, -1)
    wanted = load(attention(", do_rotary=1"))(feeds | normalized)
    for name, got in load(net)(feeds).items():
        np.testing.assert_allclose(got, wanted[name], atol=1e-5)


def test_layers_share_all_that_follows_from_the_lengths(model, noise):
    def steps(layers):
        pasts = "".join(f", float[N,2,P,16] pk{i}, float[N,2,P,16] pv{i}" for i in range(layers))
        body = "".join(
            f"""{"".join(f"{part}{i} = MatMul(x{i}, w{part}) " for part in "qkv")}
            x{i + 1}, nk{i}, nv{i} = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2, do_rotary=1>(
                q{i}, k{i}, v{i}, pk{i}, pv{i}, last, total, cos, sin) """
            for i in range(layers)
        )
        weights = {f"w{part}": noise(32, 32) for part in "qkv"} | {"cos": noise(9, 8), "sin": noise(9, 8)}
        graph = f"g (float[N,T,32] x0, int32[N] last, int32 total{pasts}) => (float[N,T,32] x{layers}) {{ {body} }}"
        feeds = {"x0": noise(1, 2, 32), "last": np.int32([4]), "total": np.array(5, np.int32)}
        feeds |= {f"p{part}{i}": noise(1, 2, 3, 16) for part in "kv" for i in range(layers)}
        return Counter(step.node.op for step in load(model(graph, **weights), device="cpu").plan(feeds).steps)

    assert steps(2) - steps(1) == {"Dense": 1, "Rotary": 2, "ExtendCache": 2, "Attention": 1}


def test_prompts_of_any_length_share_a_plan(attention, step):
    predictor = load(attention(", do_rotary=1"), device="cpu")
    plans = [predictor.plan(step(length, 0, [length])) for length in (5, 9, 17)]
    assert len({plan.executable for plan in plans}) == 1
    assert {step.device for step in plans[0].steps} == {"cpu"}


def test_a_first_prompt_counts_on_from_the_first_position(attention, step, agrees):
    calls = [step(*sizes) for sizes in STEPS.values()]
    places = np.array([[3, 9, 1, 1, 4], [7, 0, 2, 8, 5]])
    net = attention(", do_rotary=1", places="places")
    agrees(net, *(feeds | {"places": places[: len(feeds["q"]), : feeds["q"].shape[1]]} for feeds in calls))


def test_the_bias_has_the_total_length_whatever_the_cache(attention, step, agrees, noise):
    calls = [step(*sizes) | {"bias": noise(1, 4, sizes[0], max(sizes[2]))} for sizes in STEPS.values()]
    agrees(attention(bias="bias"), *calls)


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_a_token_that_the_bias_lets_see_nothing_gives_zeros(attention, step, hidden):
    bias = np.zeros((1, 1, 3, 3), np.float32)
    bias[..., 0] = hidden
    feeds = step(3, 0, [3])
    y = load(attention(bias="bias"))(feeds | {"bias": bias})["y"]
    unpadded = step(2, 0, [2]) | {name: feeds[name][:, 1:] for name in "qkv"}
    np.testing.assert_array_equal(y[:, 0], 0)
    np.testing.assert_allclose(y[:, 1:], load(attention())(unpadded)["y"], atol=1e-5)


@pytest.mark.parametrize("options", ["", ", local_window_size=2", ", local_window_size=2, softcap=3.0"])
def test_padding_reaches_no_token(attention, step, options):
    predictor, feeds = load(attention(options)), step(5, 0, [5, 2])
    clean = predictor(feeds)["y"]
    feeds["k"][1, 2:] = feeds["v"][1, 2:] = np.nan
    assert np.isfinite(clean).all()
    np.testing.assert_array_equal(predictor(feeds)["y"], clean)


@pytest.mark.parametrize("options", [", do_rotary=1", ", do_rotary=1, rotary_interleaved=1, local_window_size=2"])
def test_its_export_gives_the_same(attention, step, runtime, noise, tmp_path, options):
    predictor, feeds = load(attention(options, bias="bias")), step(3, 9, [6, 4]) | {"bias": noise(1, 1, 3, 6)}
    (path,) = predictor.export_onnx(tmp_path / "model.onnx", feeds)
    for got, want in zip(runtime(str(path))(feeds), predictor(feeds).values(), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_prompt_of_padding_alone_leaves_the_others_as_they_are(attention, step):
    predictor, feeds = load(attention(", do_rotary=1")), step(5, 0, [5, 5])
    whole, padded = (predictor(feeds | {"last": np.int32([4, last])})["y"] for last in (4, -1))
    np.testing.assert_array_equal(padded[0], whole[0])
    assert not padded[1].any()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"last": np.int32([1])}, "seqlens_k"),
        ({"last": np.int32([7]), "total": np.array(8, np.int32)}, "seqlens_k"),
        ({"bias": np.zeros((1, 1, 3, 6), np.float32)}, "attention_bias"),
        (dict.fromkeys("kv", np.zeros((1, 1, 32), np.float32)), "to go with the queries"),
    ],
)
def test_lengths_that_do_not_fit_are_refused(attention, step, noise, change, complaint):
    with pytest.raises(RecaffeError, match=complaint):
        load(attention(bias="bias"))(step(3, 4, [7]) | {"bias": noise(1, 1, 3, 9)} | change)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        *(({"options": f", {option}"}, option) for option in ["causal=0", "qk_output=1"]),
        ({"more": ", , cos"}, "the input k_scale"),
        ({"more": ", , , , , , last"}, "the input query_seqlens"),
    ],
)
def test_other_forms_are_refused_by_name(attention, form, name):
    with pytest.raises(UnsupportedError, match=f"GroupQueryAttention with {name}"):
        load(attention(**form))


@pytest.mark.parametrize("mask", ["", "mask"])
def test_the_standards_attention_shares_keys_and_skips_later_ones(model, agrees, noise, mask):
    net = model(
        f"""g (float[N,4,T,8] q, float[N,2,T,8] k, float[N,2,T,8] v, bool[N,1,T,T] mask) => (float[N,4,T,8] y) {{
            y = Attention<is_causal=1>(q, k, v, {mask or '""'}) }}""",
        opset=23,
    )
    feeds = {"q": noise(2, 4, 5, 8), "k": noise(2, 2, 5, 8), "v": noise(2, 2, 5, 8)}
    feeds["mask"] = (noise(2, 1, 5, 5) > 0) | np.eye(5, dtype=bool)
    agrees(net, feeds)
    (node,) = (node for node in load(net).graph(feeds).nodes if node.op == "Attention")
    assert node.attrs["kv_heads"] == 2
    assert node.input(5)
