"""Operators that are put together from others, on the numpy references."""

import functools

import ml_dtypes
import numpy as np
import onnx
import pytest

from recaffe.predictor import RecaffeError, load


@pytest.fixture
def agrees(agrees):
    return functools.partial(agrees, device="reference")


@pytest.mark.parametrize(
    "call",
    [
        "Affine<alpha=2.0, beta=-1.0>(x)",
        "Scale<scale=3.0>(x)",
        "ScaledTanh<alpha=2.0, beta=0.5>(x)",
        "ParametricSoftplus<alpha=2.0, beta=0.5>(x)",
        "ThresholdedRelu<alpha=0.2>(x)",
        "ImageScaler<scale=2.0, bias=[1.0, 2.0, 3.0]>(x)",
        "Crop<border=[1, 2, 0, 1]>(x)",
        "Crop<border=[1, 2, 0, 0], scale=[2, 3]>(x)",
        "DynamicSlice(x, one, three, three)",
        "MeanVarianceNormalization(x)",
        "MeanVarianceNormalization<across_channels=1, normalize_variance=0>(x)",
        "LayerNormalization<epsilon=0.01, misspelt=1>(x, v, v)",
    ],
)
def test_operators_from_before_the_standard(model, agrees, noise, call):
    net = model(f"g (float[N,3,H,4] x) => (float[] y) {{ y = {call} }}", 8, one=[1], three=[3], v=noise(4))
    agrees(net, {"x": noise(2, 3, 5, 4)})


def test_the_old_layer_norm_gives_the_dtype_of_its_scale(model, agrees, noise):
    net = model("g (float16[N,4] x) => (float[] y) { y = LayerNormalization(x, v) }", 12, v=noise(4))
    agrees(net, {"x": noise(3, 4).astype(np.float16)}, atol=4e-3)


def test_a_crop_beyond_the_image_is_an_error(model, noise):
    net = model("g (float[N,3,H,W] x) => (float[] y) { y = Crop<border=[1, 2, 0, 0], scale=[4, 3]>(x) }", 8)
    with pytest.raises(RecaffeError, match="too small for this border"):
        load(net, device="reference")(noise(1, 3, 5, 4))


@pytest.mark.parametrize(
    "call",
    [
        "Range(zero, five)",
        'Pad<mode="reflect">(x, pads)',
        "ExpandDims(x, axis)",
        "Trilu(x)",
        "Inverse(squares)",
        "GatherND(x, pairs)",
        "GridSample(image, grid)",
        "TransposeMatMul<transB=1>(x, x)",
        "UnfoldTensor<size=2, dim=0, step=2>(x)",
        "CDist(x, rows)",
        'CDist<metric="euclidean">(x, rows)',
        "ConvTransposeWithDynamicPads<strides=[2, 2]>(image, w, margins)",
        "NGramRepeatBlock<ngram_size=1>(tokens, x)",
        "NGramRepeatBlock<ngram_size=2>(tokens, x)",
        "NGramRepeatBlock<ngram_size=3>(tokens, x)",
        "NGramRepeatBlock<ngram_size=6>(tokens, x)",
        "MatMulBnb4<K=6, N=7, block_size=16, quant_type=0>(x, codes, peaks)",
        "MatMulBnb4<K=6, N=7, block_size=16, quant_type=1>(x, codes, peaks)",
        "CropAndResize<extrapolation_value=7.0>(image, boxes, images, crop)",
        'CropAndResize<mode="nearest">(image, boxes, images, crop)',
        "CropAndResize(image, boxes, images, line)",
    ],
)
def test_vendor_operators(model, agrees, noise, call):
    weights = {"zero": np.float32(0), "five": np.float32(5), "pads": [[1, 2, 0, 1]], "axis": np.int32(-2)}
    weights |= {"pairs": [[0, 1], [4, 2]], "image": noise(2, 3, 5, 4), "grid": noise(2, 3, 3, 2), "rows": noise(3, 6)}
    weights |= {
        "w": noise(3, 2, 3, 3),
        "margins": [1, 0, 2, 1],
        "tokens": np.random.default_rng(1).integers(0, 2, (5, 6)),
    }
    weights |= {"codes": np.arange(1, 250, 12, np.uint8), "peaks": noise(3), "images": np.int32([1, 0, 1])}
    weights |= {"boxes": np.float32([[0, 0, 1, 1], [0.9, 0.2, 0.1, 0.7], [-0.3, 0.4, 0.8, 1.4]])}
    weights |= {"squares": noise(2, 3, 3), "crop": np.int32([3, 5]), "line": np.int32([1, 4])}
    agrees(model(f"g (float[N,6] x) => (float[] y) {{ y = com.microsoft.{call} }}", **weights), {"x": noise(5, 6)})


def test_vendor_operators_on_integers(model, agrees):
    graph = """g (float[N] x, int16[M,2] m) => (float[] values, int64[] places, int64[] counts, int32[] product) {
        values, places, counts = com.microsoft.Unique(x)
        product = com.microsoft.MatMulInteger16(m, m) }"""
    agrees(model(graph), {"x": np.float32([2, 1, 1, 3, 4, 3]), "m": np.int16([[3000, -2], [7, 9000]])})


@pytest.mark.parametrize(
    ("opset", "outputs", "attributes"),
    [(15, "y, m, v", "training_mode=1, momentum=0.7"), (9, "y, m, v, batch_mean, inverse", "epsilon=0.1")],
)
def test_batch_norm_on_the_statistics_of_the_batch(model, agrees, noise, opset, outputs, attributes):
    declared = ", ".join(f"float[] {name}" for name in outputs.split(", "))
    graph = f"g (float[N,3,W] x) => ({declared}) {{ {outputs} = BatchNormalization<{attributes}>(x, s, b, mean, var) }}"
    net = model(graph, opset, s=noise(3), b=noise(3), mean=noise(3), var=np.abs(noise(3)))
    agrees(net, {"x": noise(2, 3, 5) + 10})


@pytest.mark.parametrize("mask", ["", ", bias, mask"])
def test_deformable_convolution(model, agrees, noise, mask):
    attributes = "group=2, offset_group=3, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1]"
    graph = f"""g (float[N,6,H,W] x, float[N,36,A,B] offsets, float[N,18,A,B] mask) => (float[] y) {{
        y = DeformConv<{attributes}>(x, w, offsets{mask}) }}"""
    net = model(graph, 19, w=noise(4, 3, 3, 2), bias=noise(4))
    agrees(net, {"x": noise(2, 6, 5, 6), "offsets": noise(2, 36, 3, 5) * 2, "mask": noise(2, 18, 3, 5)})
    with pytest.raises(RecaffeError, match="as offsets"):
        load(net, device="reference")(
            {"x": noise(2, 6, 5, 6), "offsets": noise(2, 36, 5, 3), "mask": noise(2, 18, 3, 5)}
        )


@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_a_resized_crop_whose_bounds_are_computed(model, agrees, noise, mode):
    attributes = f'mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0'
    graph = f"""g (float[1,2,H,W] x) => (float[] y) {{
        peak = ReduceMax<keepdims=0>(x) share = Div(peak, peak) roi = Mul(bounds, share)
        y = Resize<{attributes}>(x, roi, , sizes) }}"""
    net = model(graph, bounds=np.float32([0, 0, 0.1, -0.2, 1, 1, 0.85, 0.9]), sizes=[1, 2, 3, 6])
    agrees(net, {"x": noise(1, 2, 7, 5)})


@pytest.mark.parametrize("sampling", [0, 2])
def test_the_maxima_of_aligned_regions(model, agrees, noise, sampling):
    graph = f"""g (float[2,3,6,7] x) => (float[] y) {{
        y = RoiAlign<mode="max", output_height=2, output_width=3, sampling_ratio={sampling}>(x, boxes, images) }}"""
    agrees(model(graph, boxes=np.float32([[0, 0, 5, 4], [1.5, 2, 9, 3]]), images=[1, 0]), {"x": noise(2, 3, 6, 7) - 2})


@pytest.mark.parametrize("numbers", [(8, 16, 8192, 0, 4096), (40, 400, 16000, 20, 7600), (80, 512, 22050, 0, 8000)])
def test_mel_filters(model, agrees, numbers):
    weights = dict(zip("abcde", [*map(np.int64, numbers[:3]), *map(np.float32, numbers[3:])], strict=True))
    agrees(model("g () => (float[] y) { y = MelWeightMatrix(a, b, c, d, e) }", **weights), {})


def test_multinomial_draws_by_the_chances(model):
    net = model("g (float[N,4] x) => (int32[] y) { y = Multinomial<sample_size=4000, seed=1.0>(x) }")
    predictor, chances = load(net, device="reference"), np.float32([[0.1, 0.6, 0.3, 0], [0, 0.5, 0, 0.5]])
    with np.errstate(divide="ignore"):
        [first], [second] = (predictor(np.log(chances) + 50) for _ in range(2))
    shares = np.stack([np.bincount(row, minlength=4) for row in first]) / 4000
    assert first.dtype == np.int32
    np.testing.assert_allclose(shares, chances, rtol=0.15)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"])
def test_casts_through_narrow_floats_round_to_even(model, name, saturate):
    dtype = np.dtype(getattr(ml_dtypes, name))
    cast = f"Cast<to={onnx.helper.np_dtype_to_tensor_dtype(dtype)}, saturate={saturate}>"
    net = model(f"g (float[N] x) => (float[] y) {{ narrow = {cast}(x) y = Cast<to=1>(narrow) }}", 24)
    x = (np.arange(2**17, dtype=np.uint32)[:, None] << 15 | np.uint32([0, 1])).view(np.float32).ravel()
    largest = float(ml_dtypes.finfo(dtype).max) if saturate and name != "bfloat16" else np.inf
    with np.errstate(all="ignore"):
        want = x.clip(-largest, largest).astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(load(net, device="reference")(x)[0], want, strict=True)


def test_quantizing_to_float8(model, agrees, noise):
    graph = "g (float[N,3] x) => (float[] y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    net = model(graph, 19, s=np.float32([0.001, 0.1, 3]), z=np.zeros(3, ml_dtypes.float8_e4m3fn))
    agrees(net, {"x": noise(9, 3)})


@pytest.mark.parametrize("length", [20, 15, 1024])
def test_the_exported_angle_of_a_spectrum_is_that_of_numpy_and_pytorch(model, noise, length):
    graph = """g (float[1,T,1] x) => (float[] y) {
        spectrum = STFT(x, length, , length)
        real = Gather<axis=3>(spectrum, re) imaginary = Gather<axis=3>(spectrum, im)
        slope = Div(imaginary, real) angle = Atan(slope) above = Add(angle, pi) below = Sub(angle, pi)
        is_up = Greater(imaginary, zero) is_left = Less(real, zero)
        turned = Where(is_up, above, below) y = Where(is_left, turned, angle) }"""
    net, x = model(graph, length=length, re=0, im=1, pi=np.float32(np.pi), zero=np.float32(0)), noise(1, 8 * length, 1)
    want = np.angle(np.fft.rfft(x.reshape(1, 8, length)))
    assert (want[..., 0] > 3).any()
    np.testing.assert_allclose(load(net, device="reference")(x)[0], want, atol=1e-3)


@pytest.mark.parametrize("length", [16, 1024])
def test_the_spectrum_of_silence_is_exactly_zero(model, length):
    net = model("g (float[1,T,1] x) => (float[] y) { y = STFT(x, length, , length) }", length=length)
    assert not load(net, device="reference")(np.zeros((1, length, 1), np.float32))[0].any()


@pytest.mark.parametrize("to", ["INT4", "UINT4", "INT2", "UINT2"])
@pytest.mark.parametrize("source", ["FLOAT", "INT64"])
def test_a_cast_to_a_few_bits_rounds_and_wraps(model, runtime, source, to):
    source, to = map(onnx.TensorProto.DataType.Value, (source, to))
    graph = f"g (float[N] x) => (float[] y) {{ a = Cast<to={source}>(x) b = Cast<to={to}>(a) y = Cast<to=1>(b) }}"
    net, feeds = model(graph, 25), {"x": np.float32([*np.arange(-20, 20, 0.25), 0.49999997])}
    np.testing.assert_array_equal(load(net, device="reference")(feeds)["y"], runtime(net)(feeds)[0], strict=True)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Relu<__note=1>(x)",
        "y = Squeeze(x, twice)",
        "y = AveragePool<kernel_shape=[2], dilations=[2], pads=[1, 0], ceil_mode=1, count_include_pad=1>(x)",
    ],
)
def test_odd_forms_that_onnx_runtime_takes(model, runtime, noise, nodes):
    opset = 19 if "dilations" in nodes else 13
    net, feeds = model(f"g (float[1,3,4] x) => (float[] y) {{ {nodes} }}", opset, twice=[0, 0]), {"x": noise(1, 3, 4)}
    np.testing.assert_allclose(load(net, device="reference")(feeds)["y"], runtime(net)(feeds)[0], 1e-6, strict=True)


def test_a_stretch_in_bfloat16_is_computed_in_float32(model, noise):
    graph = "g (float[N,4] x) => (float[] y) { h = Cast<to=16>(x) p = MatMul(h, w) y = Cast<to=1>(p) }"
    x, w = noise(3, 4), noise(4, 2).astype(ml_dtypes.bfloat16)
    want = x.astype(w.dtype).astype(np.float32) @ w.astype(np.float32)
    np.testing.assert_allclose(load(model(graph, w=w), device="reference")(x)[0], want, atol=1e-6)
