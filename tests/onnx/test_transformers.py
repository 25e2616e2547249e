"""What level 2 makes of the blocks of a transformer, as exporters spell them."""

import numpy as np
import pytest

from recaffe.predictor import load

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "eps": 1e-5, "root2": 2**0.5, "cubic": 0.044715}
NUMBERS |= {"slope": (2 / np.pi) ** 0.5, "minus_half": -0.5, "zero": 0, "lowest": np.finfo("f").min, "never": -np.inf}
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()}
ROWS = "g (float[N,T,8] x) => (float[N,T,8] y)"
CENTERED = "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m)"


@pytest.mark.parametrize(
    ("nodes", "ops"),
    [
        (
            f"{CENTERED} p = Pow(d, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) r = Sqrt(e) "
            "n = Div(d, r) s = Mul(n, w) y = Add(s, b)",
            "LayerNorm",
        ),
        (
            f"{CENTERED} p = Mul(d, d) v = ReduceMean<axes=[2]>(p) e = Add(eps, v) r = Pow(e, minus_half) "
            "y = Mul(r, d)",
            "LayerNorm",
        ),
        (
            "p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) r = Sqrt(e) i = Div(one, r) "
            "n = Mul(x, i) y = Mul(w, n)",
            "LayerNorm",
        ),
        ("p = Pow(x, two) v = ReduceMean<axes=[1]>(p) r = Sqrt(v) y = Div(x, r)", "Pow ReduceMean Sqrt Div"),
        ("p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) r = Sqrt(v) y = Div(r, x)", "Pow ReduceMean Sqrt Div"),
        ("a = Div(x, root2) e = Erf(a) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)", "Gelu"),
        ("a = Div(x, root2) e = Erf(a) g = Add(one, e) h = Mul(half, g) y = Mul(x, h)", "Gelu"),
        ("a = Div(x, two) e = Erf(a) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)", "Elementwise"),
        (
            "h = Mul(x, half) c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) a = Mul(s, slope) "
            "t = Tanh(a) g = Add(t, one) y = Mul(h, g)",
            "GeluTanh",
        ),
        ("s = Sigmoid(x) y = Mul(s, x)", "Silu"),
        ("n = Neg(x) s = Sigmoid(n) y = Mul(s, x)", "Elementwise"),
    ],
)
def test_formulas(model, agrees, noise, nodes, ops):
    net = model(f"{ROWS} {{ {nodes} }}", 14, w=noise(8), b=noise(8), **CONSTANTS)
    assert agrees(net, {"x": noise(2, 3, 8)}) == ops


@pytest.fixture
def attention(model, noise):
    def spelled(masking, weights="p = Softmax<axis=-1>(masked)", mask="float[] mask", sizes_from="x"):
        heads = " ".join(
            f"{n}0 = MatMul(x, w{n}) {n}1 = Add({n}0, b{n}) {n}2 = Reshape<allowzero=1>({n}1, parted) "
            f"{n} = Transpose<perm={perm}>({n}2)"
            for n, perm in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]
        )
        return model(
            f"""g (float[N,T,12] x, {mask}) => (float[] y) {{
                lead = Shape<end=2>({sizes_from})  parted = Concat<axis=0>(lead, by_four)  {heads}
                s = MatMul(q, k)  scaled = Div(s, two)  {masking}  {weights}
                mixed = MatMul(p, v)  back = Transpose<perm=[0,2,1,3]>(mixed)
                outer = Shape<end=2>(back)  joined = Concat<axis=0>(outer, rest)  y = Reshape(back, joined) }}""",
            by_four=[-1, 4],
            rest=[-1],
            **{f"w{n}": noise(12, 12) / 3 for n in "qkv"},
            **{f"b{n}": noise(12) for n in "qkv"},
            **CONSTANTS,
        )

    return spelled


ADDED = "masked = Add(scaled, mask)"


def test_attention_is_two_steps(attention, agrees, noise):
    calls = [{"x": noise(n, t, 12), "mask": noise(n, 1, 1, t)} for n, t in [(1, 1), (3, 17), (2, 5)]]
    assert agrees(attention(ADDED), *calls) == "Dense Attention"


@pytest.mark.parametrize("fill", [np.finfo("f").min, -np.inf])
def test_rows_that_are_masked_whole_give_what_the_formula_gives(attention, agrees, noise, fill):
    mask = np.zeros((2, 1, 4, 4), np.float32)
    mask[0, :, 1], mask[1, ..., 2:] = fill, fill
    with np.errstate(invalid="ignore"):
        assert "Attention" in agrees(attention(ADDED), {"x": noise(2, 4, 12), "mask": mask}, by_reference=True)


def test_pytorch_gives_zeros_for_such_rows(attention, agrees, noise):
    guarded = "raw = Softmax<axis=-1>(masked) bad = IsNaN(raw) p = Where(bad, zero, raw)"
    mask = np.zeros((2, 1, 4, 4), np.float32)
    mask[0, :, 1], mask[1, ..., 2:] = -np.inf, -np.inf
    calls = [{"x": noise(2, 4, 12), "mask": m} for m in (mask, mask[0, 0], mask[0, 0, 1])]
    with np.errstate(invalid="ignore"):
        assert "Softmax" not in agrees(attention(ADDED, guarded), *calls, by_reference=True)


@pytest.mark.parametrize("fill", ["lowest", "minus_half"])
def test_a_fill_takes_the_place_of_a_score(attention, agrees, noise, fill):
    mask = noise(2, 1, 4, 4) > 0
    mask[0, :, 1] = False
    net = attention(f"masked = Where(mask, scaled, {fill})", mask="bool[] mask")
    assert "Attention" in agrees(net, {"x": noise(2, 4, 12), "mask": mask})


def test_a_mask_may_enlarge_the_scores(attention, agrees, noise):
    assert "Attention" in agrees(attention(ADDED), {"x": noise(1, 5, 12), "mask": noise(3, 3, 5, 5)})


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_the_causal_mask_of_one_new_token_broadcasts_over_the_past(model, agrees, noise, hidden):
    decoder = model(
        """g (float[1,2,T,4] q, float[1,2,S,4] k) => (float[1,2,T,4] y) {
            count = Shape<start=2, end=3>(q)  square = Concat<axis=0>(count, count)
            full = Expand(hidden, square)  mask = Trilu(full, one)
            turned = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, turned)  masked = Add(scores, mask)
            weights = Softmax(masked)  y = MatMul(weights, k) }""",
        hidden=np.float32(hidden),
        one=np.int64(1),
    )
    calls = [{"q": noise(1, 2, new, 4), "k": noise(1, 2, keys, 4)} for new, keys in [(3, 3), (1, 4), (1, 1), (70, 70)]]
    assert "Attention" in agrees(decoder, *calls)


def test_heads_that_only_planning_can_count(attention, agrees, noise):
    net = attention(
        "wide = Unsqueeze(mask, middle) masked = Add(scaled, wide)", mask="float[N,T] mask", sizes_from="mask"
    )
    net.graph.initializer.add(name="middle", data_type=7, dims=[2], int64_data=[1, 2])
    assert "Attention" in agrees(net, {"x": noise(2, 5, 12), "mask": noise(2, 5)})


def test_weights_that_are_an_output_are_computed(attention, noise):
    feeds = {"x": noise(2, 5, 12), "mask": noise(5, 5)}
    net = attention(ADDED)
    results = load(net, extra_outputs=["p", "k1"])(feeds)
    for name, array in load(net, extra_outputs=["p", "k1"], optimization=0)(feeds).items():
        np.testing.assert_allclose(results[name], array, atol=1e-5)


def test_attention_on_three_axes(model, agrees, noise):
    net = model(
        """g (float[B,T,4] q, float[B,S,4] k, float[B,S,6] v, float[B,T,S] mask) => (float[B,T,6] y) {
            t = Transpose<perm=[0,2,1]>(k)  h = Mul(q, half)  s = MatMul(h, t)  m = Add(mask, s)
            p = Softmax(m)  y = MatMul(p, v) }""",
        **CONSTANTS,
    )
    assert (
        agrees(net, {"q": noise(3, 2, 4), "k": noise(3, 5, 4), "v": noise(3, 5, 6), "mask": noise(3, 2, 5)})
        == "Attention"
    )


def test_a_gemm_between_reshapes_takes_its_activation_and_residual(model, agrees, noise):
    net = model(
        f"""{ROWS} {{ shape = Shape(x)  rows = Reshape(x, by_eight)  p = Gemm(rows, w, b)  back = Reshape(p, shape)
            sum = Add(back, x)  y = Relu(sum) }}""",
        by_eight=[-1, 8],
        w=noise(8, 8),
        b=noise(8),
    )
    assert agrees(net, {"x": noise(2, 3, 8)}) == "Dense"
