"""Models on which the levels once disagreed."""

import numpy as np
import pytest
from graphs import noise
from nets import net, operator
from reliability.differential import plain_answer
from text_models import parsed

from recaffe.predictor import InputError, RecaffeError, load

SWAPPING = """g (float[N,T,C] x) => (float[A,B,C] y) <int64[3] order = {1, 0, 2}> {
    shape = Shape(x)  swapped = Gather(shape, order)  r = Reshape(x, swapped)  y = Reshape(r, shape) }"""


@pytest.mark.parametrize("first", [(2, 3, 4), (0, 0, 4)])
@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_computed_size_of_zero_copies_its_axis(level, first):
    predictor = load(parsed(SWAPPING), optimization=level, device="cpu")
    assert predictor(noise(*first))[0].shape == first
    assert predictor(noise(0, 3, 0))[0].shape == (3, 3, 0)
    with pytest.raises(InputError, match="cannot be reshaped"):
        predictor(noise(0, 3, 4))
    assert (predictor.graph(noise(2, 3, 4)).nodes == ()) == (level > 0)


@pytest.mark.parametrize("level", [0, 2])
def test_a_size_may_become_zero_inside_the_model(level):
    model = parsed("""g (float[N,T,C] whole) => (float[A,B,C] y)
        <int64[3] order = {1, 0, 2}, int64[1] two = {2}, int64[1] end = {99}> {
        x = Slice(whole, two, end)  shape = Shape(x)  swapped = Gather(shape, order)
        r = Reshape(x, swapped)  y = Reshape(r, shape) }""")
    with pytest.raises(InputError, match="cannot be reshaped"):
        load(model, optimization=level, device="cpu")(noise(2, 3, 4))


@pytest.mark.parametrize("level", [0, 2])
def test_a_spelled_out_shuffle_of_nothing_has_the_shape_of_its_formula(level):
    model = parsed("""g (float[N,6,T] x) => (float[A,B,C] y) <int64[4] parts = {0, 2, 3, -1}> {
        a = Reshape(x, parts)  b = Transpose<perm = [0, 2, 1, 3]>(a)  shape = Shape(x)  y = Reshape(b, shape) }""")
    predictor = load(model, optimization=level, device="cpu")
    assert ("ChannelShuffle" in [step.op for step in predictor.plan(noise(2, 6, 5)).steps]) == (level == 2)
    assert predictor(noise(0, 6, 0))[0].shape == (0, 6, 2)


@pytest.mark.parametrize(
    "attributes", ["bias = -9.0, beta = 2.0", "alpha = -9.0, beta = 1.0", "bias = 0.0, beta = 0.0"]
)
def test_local_response_norm_may_have_a_base_that_is_not_positive(attributes):
    model = parsed(f"g (float[1,3,2,2] x) => (float[1,3,2,2] y) {{ y = LRN<size = 1, {attributes}>(x) }}")
    x = np.arange(12, dtype="f4").reshape(1, 3, 2, 2)
    (expected,) = load(model, device="reference")(x)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(load(model, device="cpu")(x)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("spoiled", [np.nan, np.inf, 1e37])
@pytest.mark.parametrize("weights", ["Identity(raw)", "Where(bad, zero, raw)"])
def test_fused_attention_hides_the_nans_that_the_formula_hides(weights, spoiled):
    model = parsed(f"""g (float[B,T,4] q, float[B,4,S] k, float[B,S,6] v, bool[S] mask) => (float[B,T,6] y)
        <float zero = {{0}}, float fill = {{-1e31}}> {{
        s = MatMul(q, k)  m = Where(mask, s, fill)  raw = Softmax(m)  bad = IsNaN(raw)
        p = {weights}  y = MatMul(p, v) }}""")
    feeds = {"q": noise(3, 2, 4), "k": noise(3, 4, 5), "v": noise(3, 5, 6), "mask": np.arange(5) != 2}
    feeds["q"][0, 1, 0] = feeds["k"][1, 3, 2] = feeds["k"][2, 3, 4] = spoiled
    fused = load(model, device="cpu")
    assert fused.plan(feeds).steps[-1].op == "Attention"
    expected = load(model, optimization=0, device="reference")(feeds)["y"]
    assert np.isfinite(expected[1]).all()
    np.testing.assert_allclose(fused(feeds)["y"], expected, atol=1e-5)


def test_a_bound_that_is_nan_is_refused():
    with pytest.raises(RecaffeError, match="a bound is NaN"):
        load(net(operator("Clip", "x", "y", max=np.nan)), device="cpu")(noise(3))


@pytest.mark.parametrize("norm", ["InstanceNormalization(x, one, zero)", "LayerNormalization<epsilon = 1e-12>(x, one)"])
def test_a_flat_input_is_normalized_to_zero(norm):
    model = parsed(
        f"g (float[1,1,N] x) => (float[1,1,N] y) <float[1] one = {{1}}, float[1] zero = {{0}}> {{y = {norm}}}"
    )
    assert not load(model, device="cpu")(np.full((1, 1, 5000), 100.1, "f4"))[0].any()


def test_an_inlined_function_does_not_take_the_name_of_an_unused_weight():
    model = parsed("""
        g (float[2] x) => (float[2] y) <float[2] t__1 = {5, 5}> { y = own.f(x) }
        <domain: "own", opset_import: ["": 18]> f (a) => (b) { t = Neg(a)  b = Sub(t, a) }""")
    assert load(model, device="reference")(np.ones(2, "f4"))[0].tolist() == [-2, -2]


PICKING = """g (float[N,T] x, int64[K] i) => (float[A,B] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] far = {7}> { %s }"""


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize(
    ("nodes", "rows", "index"),
    [
        ("a = Gather<axis = 1>(x, i)  y = Slice(a, zero, zero, one)", 2, 7),
        ("a = Gather<axis = 1>(x, i)  y = Neg(a)", 0, 7),
        ("a = Gather<axis = 1>(x, i)  b = Neg(a)  y = Concat<axis = 1>(b, x)", 0, 7),
        ("a = Gather<axis = 1>(x, i)  y = Gather<axis = 1>(a, far)", 0, 1),
    ],
)
def test_a_bad_index_is_refused_though_only_an_empty_result_needs_it(nodes, rows, index, level):
    predictor = load(parsed(PICKING % nodes), optimization=level, device="cpu")
    with pytest.raises(InputError, match="index 7 is out of range"):
        predictor([noise(rows, 3), np.array([index])])


@pytest.mark.parametrize("level", [0, 1, 2])
def test_what_is_needed_only_for_its_sizes_is_not_run(level):
    model = parsed(PICKING % "a = Gather<axis = 1>(x, i)  shape = Shape(a)  y = ConstantOfShape(shape)")
    feeds = {"x": noise(2, 3), "i": np.array([7])}
    predictor = load(model, optimization=level, device="cpu")
    assert predictor(feeds)["y"].tolist() == plain_answer(predictor.graph(feeds), feeds)[0].tolist() == [[0], [0]]
