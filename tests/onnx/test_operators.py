"""Forms that the standard's cases leave out, with open sizes."""

import itertools

import numpy as np
import pytest

from recaffe.predictor import InputError, UnsupportedError, load


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "extra"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip=0.7"),
        ("LSTM", 4, ", input_forget=1"),
    ],
)
def test_recurrent_layers_with_sequences_of_unequal_length(model, agrees, noise, op, gates, extra, direction):
    sides = 1 + (direction == "bidirectional")
    net = model(
        f"""g (float[T,N,3] x, int32[N] lengths, float[{sides},N,5] h0) => (float[T,?,N,5] y, float[?,N,5] h) {{
            y, h = {op}<hidden_size=5, direction="{direction}"{extra}>(x, w, r, b, lengths, h0) }}""",
        w=noise(sides, gates * 5, 3),
        r=noise(sides, gates * 5, 5) / 2,
        b=noise(sides, gates * 10),
    )
    calls = [(noise(4, 2, 3), [4, 2]), (noise(7, 3, 3), [1, 7, 5])]
    steps = agrees(net, *({"x": x, "lengths": np.int32(n), "h0": noise(sides, len(n), 5)} for x, n in calls))
    assert ("Recurrence" in steps) == ("clip" not in extra and "input_forget" not in extra)


def test_lstm_with_other_activations_and_peepholes(model, agrees, noise):
    net = model(
        """g (float[T,N,3] x) => (float[T,1,N,2] y, float[1,N,2] h, float[1,N,2] c) {
            y, h, c = LSTM<hidden_size=2, activations=["HardSigmoid", "LeakyRelu", "Softsign"],
                activation_alpha=[0.3, 0.1], activation_beta=[0.4]>(x, w, r, , , , , p) }""",
        w=noise(1, 8, 3),
        r=noise(1, 8, 2),
        p=noise(1, 6),
    )
    agrees(net, {"x": noise(5, 2, 3)})


COORDINATES = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]


@pytest.mark.parametrize(("mode", "coordinates"), list(itertools.product(["nearest", "linear", "cubic"], COORDINATES)))
def test_resize_to_computed_sizes(model, agrees, noise, mode, coordinates):
    net = model(
        f"""g (float[N,3,H,W] x, float[N,3,A,B] like) => (float[N,3,A,B] y) {{ sizes = Shape(like)
            y = Resize<mode="{mode}", coordinate_transformation_mode="{coordinates}">(x, , , sizes) }}""",
        opset=19,
    )
    agrees(net, *({"x": noise(2, 3, 5, 8), "like": noise(2, 3, *sizes)} for sizes in [(13, 3), (5, 17)]))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10(model, agrees, noise, mode):
    graph = f'g (float[N,C,H,W] x) => (float[N,C,A,B] y) {{ y = Resize<mode="{mode}">(x, scales) }}'
    agrees(model(graph, opset=10, scales=np.float32([1, 1, 0.6, 2.5])), {"x": noise(1, 2, 7, 4)})


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("abc,cde->ebad", [(2, 3, 4), (4, 5, 6)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...i,...i->...", [(2, 3, 4), (1, 3, 4)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("aij,bij->ab", [(2, 1, 3), (2, 3, 1)]),
    ],
)
def test_einsum_is_made_of_products(model, noise, equation, shapes):
    names = ", ".join("abc"[: len(shapes)])
    inputs = ", ".join(f"float[] {name}" for name in "abc"[: len(shapes)])
    predictor = load(model(f'g ({inputs}) => (float[] y) {{ y = Einsum<equation="{equation}">({names}) }}'))
    arrays = [noise(*shape) for shape in shapes]
    np.testing.assert_allclose(predictor(arrays)[0], np.einsum(equation, *arrays), atol=1e-5, strict=True)
    assert "MatMul" in [step.op for step in predictor.plan(arrays).steps]


def test_opset_6_broadcasts_from_an_axis_and_softmax_joins_axes(model, noise):
    net = model(
        "g (float[N,3,4] x) => (float[N,3,4] y) { s = Add<broadcast=1, axis=1>(x, c) y = Softmax(s) }",
        6,
        c=np.float32([1, 2, 3]),
    )
    x = noise(2, 3, 4)
    e = np.exp(x + np.float32([[1], [2], [3]]))
    np.testing.assert_allclose(load(net)(x)[0], e / e.sum((1, 2), keepdims=True), rtol=1e-5)


def test_float16_layers_run_on_kernels(model, noise):
    w = noise(8, 4).astype(np.float16)
    predictor = load(model("g (float16[N,8] x) => (float16[N,4] y) { y = MatMul(x, w) }", w=w), device="cpu")
    x = noise(3, 8).astype(np.float16)
    np.testing.assert_allclose(predictor(x)[0], (np.float32(x) @ np.float32(w)).astype(np.float16), 1e-3, strict=True)
    assert ("Dense", "cpu") in [(step.op, step.device) for step in predictor.plan(x).steps]


def test_quantize_dequantize_pairs_leave_a_layer_with_constant_weights(model, agrees, noise):
    net = model(
        """g (float[N,2,H,W] x) => (float[N,3,A,B] y) {
            q = QuantizeLinear(x, scale, zero)  real = DequantizeLinear(q, scale, zero)
            filters = DequantizeLinear<axis=0>(w, scales)  y = Conv(real, filters) }""",
        scale=np.float32(0.02),
        zero=np.uint8(120),
        w=(noise(3, 2, 1, 1) * 40).astype(np.int8),
        scales=np.float32([0.01, 0.02, 0.03]),
    )
    assert "Conv" in agrees(net, {"x": noise(2, 2, 5, 4)})


def test_stft_of_short_frames_is_a_layer(model, agrees, noise):
    graph = "g (float[N,T,1] x) => (float[N,F,9,2] y) { y = STFT(x, step, window) }"
    assert "Dense" in agrees(model(graph, step=np.int64(5), window=noise(16)), {"x": noise(2, 50, 1)}, atol=1e-4)


def test_sequences_of_known_length(model, agrees, noise):
    net = model(
        """g (float[N,6] x) => (float[N,4] y) {
            parts = SplitToSequence<axis=1>(x, two)  last = SequenceAt(parts, two)
            fewer = SequenceErase(parts)  fewest = SequenceErase(fewer)  both = SequenceInsert(fewest, last)
            y = ConcatFromSequence<axis=1>(both) }""",
        two=np.int64(2),
    )
    agrees(net, {"x": noise(3, 6)})


def test_sizes_that_depend_on_data(model, agrees):
    net = model(
        """g (float[N] x) => (float[M,1] y) {
            positive = Greater(x, zero)  kept = Compress(x, positive)  count = Size(kept)
            ramp = Range(start, count, step)  weights = Cast<to=1>(ramp)  scaled = Mul(kept, weights)
            y = Unsqueeze(scaled, axes) }""",
        zero=np.float32(0),
        start=np.int64(0),
        step=np.int64(1),
        axes=[1],
    )
    agrees(net, *({"x": np.float32(x)} for x in ([1, -2, 3], [-1, -2, -3], [4, 5, 6], [1] * 100)))


def test_random_numbers_are_new_in_each_call(model):
    predictor = load(model("g (float[N] x) => (float[N] y) { y = RandomNormalLike<mean=3.0, scale=0.5>(x) }"))
    [first], [second] = (predictor(np.zeros(10_000, np.float32)) for _ in range(2))
    assert (first != second).any()
    np.testing.assert_allclose([first.mean(), first.std()], [3, 0.5], atol=0.05)


def test_bernoulli_gives_a_one_with_the_given_chance(model):
    predictor = load(model("g (float[N,3] p) => (float[N,3] y) { y = Bernoulli(p) }"))
    [y] = predictor(np.tile(np.float32([0, 0.9, 1]), (10_000, 1)))
    np.testing.assert_allclose(y.mean(axis=0), [0, 0.9, 1], rtol=0.03)


def test_mean_variance_normalization_far_from_zero(model):
    net = model("g (float[N] x) => (float[N] y) { y = MeanVarianceNormalization<axes=[0]>(x) }", opset=13)
    np.testing.assert_allclose(load(net)(np.float32([10_000, 10_001]))[0], [-1, 1], rtol=1e-5)


def test_top_k_beyond_the_axis_is_refused(model, noise):
    predictor = load(model("g (float[N] x) => (float[4] y, int64[4] i) { y, i = TopK(x, k) }", k=[4]))
    with pytest.raises(InputError, match="k is larger than axis -1 of 'x'"):
        predictor(noise(3))


def test_a_cast_to_a_type_that_nothing_computes_with_is_refused(model, noise):
    with pytest.raises(UnsupportedError, match=r"Cast 'h'.*complex64"):
        load(model("g (float[N] x) => (float[N] y) { h = Cast<to=14>(x) y = Cast<to=1>(h) }"))(noise(2))


def test_an_op_without_a_kernel_leaves_its_neighbours_theirs(model, agrees, noise):
    net = model(
        """g (float[N] x) => (float[N] y) {
            a = Sin(x) b = Add(a, x) c = Mod<fmod=1>(b, divisor) d = Atan(c) y = Cos(d) }""",
        divisor=np.float32(0.7),
    )
    assert agrees(net, {"x": noise(50)}) == "Elementwise Mod Elementwise"
