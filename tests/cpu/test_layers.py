import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, graph_of, noise, on_cpu, on_reference, window
from samples import sampled

from recaffe.ops.cpu.jit.halves import CONVERTS_FLOAT16
from recaffe.ops.cpu.nodes import panels
from recaffe.ops.defs.epilogue import Activation


def conv(w, op="Conv", **attrs):
    attrs = {"window": window(w.ndim - 2), "channels_last": True, **attrs}
    channels = len(w) if op == "Conv" else w.shape[1] * attrs.get("group", 1)
    bias = noise(channels)
    return lambda b, x, residual=None: b.add(op, x, fixed(w), fixed(bias), residual, **attrs)


def kernels_of(body, *arrays):
    steps = on_cpu(graph_of(body, *arrays)).plan(arrays).steps
    return [name for step in steps for name in step.work.kernels]


@pytest.mark.parametrize("columns", [1, 13, 17, 40, 64, 67, 130])
@pytest.mark.parametrize("rows", [1, 2, 7, 13, 23, 200])
def test_dense(rows, columns):
    w, bias = noise(columns, 37), noise(columns)
    assert_kernels_agree(lambda b, x: b.add("Dense", x, fixed(w), fixed(bias)), noise(rows, 37))


def test_dense_with_fed_or_strided_weights():
    x, w = noise(2, 5, 33), noise(70, 33)
    assert_kernels_agree(lambda b, *inputs: b.add("Dense", *inputs), x, w, noise(70))
    for view in np.asfortranarray(w), noise(140, 66)[::2, ::-2], np.broadcast_to(w[0], w.shape):
        assert_kernels_agree(lambda b, x, view=view: b.add("Dense", x, fixed(view)), x)


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("transpose_a", [False, True])
def test_batched_products_broadcast(transpose_a, transpose_b):
    a, b = noise(2, 1, 15, 19), noise(3, 19, 35)
    arrays = a.mT if transpose_a else a, b.mT if transpose_b else b
    assert_kernels_agree(lambda g, *x: g.add("MatMul", *x, transpose_a=transpose_a, transpose_b=transpose_b), *arrays)


@pytest.mark.parametrize(
    ("image", "filters", "attrs"),
    [
        ((2, 13, 15, 3), (17, 3, 7, 7), {"window": window(stride=2, pad=3)}),
        ((1, 9, 9, 5), (13, 5, 3, 2), {"window": window(dilation=2, pad=(0, 1, 2, 3))}),
        ((1, 9, 9, 12), (39, 4, 3, 3), {"window": window(pad=1), "group": 3}),
        ((1, 9, 10, 6), (12, 1, 3, 3), {"group": 6}),
        ((1, 11, 11, 4), (13, 4, 1, 1), {"window": window(stride=4, padding="caffe2_same")}),
        ((2, 21, 23, 16), (3, 16, 9, 9), {"window": window(pad=4)}),
        ((1, 30, 31, 5), (1, 5, 3, 3), {}),
        ((2, 50, 7), (13, 7, 5), {"window": window(1, stride=3, pad=2)}),
        ((1, 5, 6, 7, 3), (13, 3, 2, 3, 3), {"window": window(3, pad=1)}),
        ((2, 5, 9, 8), (13, 5, 3, 3), {"channels_last": False}),
    ],
)
def test_direct_convolution(image, filters, attrs):
    assert_kernels_agree(conv(noise(*filters), **attrs), noise(*image))


@pytest.mark.parametrize(
    ("image", "filters", "attrs"),
    [
        ((2, 29, 31, 33), (35, 33, 3, 3), {"window": window(pad=1)}),
        ((1, 7, 7, 200), (130, 200, 3, 3), {"window": window(pad=1)}),
        ((1, 30, 18, 64), (64, 32, 3, 3), {"window": window(pad=(0, 2, 1, 0)), "group": 2}),
        ((1, 13, 15, 40), (32, 40, 5, 5), {"window": window(pad=2)}),
        ((2, 101, 33), (35, 33, 3), {"window": window(1, pad=1)}),
        ((2, 203, 33), (35, 33, 3), {"window": window(1, dilation=5, pad=5)}),
        ((1, 197, 64), (64, 32, 5), {"window": window(1, dilation=3, pad=(12, 0)), "group": 2}),
        ((3, 90, 40), (32, 40, 7), {"window": window(1, dilation=2, pad=2)}),
        ((2, 37, 3, 40), (32, 40, 5, 1), {"window": window(pad=(2, 1, 2, 0))}),
        ((2, 3, 37, 40), (32, 40, 1, 7), {"window": window(pad=(0, 3, 0, 3))}),
    ],
)
def test_winograd_convolution(image, filters, attrs):
    body, x = conv(noise(*filters), **attrs), noise(*image)
    assert kernels_of(body, x) == ["convolve_by_winograd"]
    assert_kernels_agree(body, x)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_winograd_keeps_a_bad_value_within_its_windows(poison):
    body, x = conv(noise(32, 32, 3, 3), window=window(pad=1)), noise(1, 24, 24, 32)
    x[0, 5, 6, 7] = x[0, 23, 0, 0] = poison
    assert kernels_of(body, x) == ["convolve_by_winograd"]
    assert_kernels_agree(body, x)


@pytest.mark.parametrize("outlier", sampled([1e2, 1e3, -1e4, 1e6, 1e20, -1e36], every=5))
@pytest.mark.parametrize("scale", sampled([1, 1e-6, 0], every=3))
@pytest.mark.parametrize(
    ("image", "filters", "attrs"),
    [
        ((2, 29, 31, 33), (35, 33, 3, 3), {"window": window(pad=1)}),
        ((1, 7, 7, 200), (130, 200, 3, 3), {"window": window(pad=1)}),
        ((1, 30, 18, 64), (64, 32, 3, 3), {"window": window(pad=(0, 2, 3, 0)), "group": 2}),
        ((1, 13, 15, 40), (32, 40, 5, 5), {"window": window(pad=2)}),
        ((2, 29, 31, 33), (35, 33, 5, 1), {"window": window(pad=(2, 0, 2, 0))}),
        ((2, 29, 41, 40), (32, 40, 1, 7), {"window": window(dilation=2, pad=(0, 3, 0, 3))}),
    ],
)
def test_winograd_keeps_a_large_value_within_its_windows(image, filters, attrs, scale, outlier):
    w, x = noise(*filters) / np.sqrt(np.prod(filters[1:]), dtype=np.float32), noise(*image) * np.float32(scale)
    places = np.zeros(image, bool)
    places[0, 2, 3] = places[0, -1, -2, 5] = places[:, 9:, 1] = places[:, 9:, 5] = places[:, 20:, 10:] = True
    spoiled = np.where(places, np.float32(outlier * (scale or 1)), x)

    def layer(w):
        return graph_of(lambda b, x: b.add("Conv", x, fixed(w), channels_last=True, **attrs), x)

    is_blind = on_reference(layer(np.ones_like(w)))([places.astype(np.float32)])[0] == 0
    (got,), (want,) = (run(layer(w))([spoiled]) for run in (on_cpu, on_reference))
    assert on_cpu(layer(w)).plan([x]).steps[0].work.kernels == ("convolve_by_winograd",)
    np.testing.assert_allclose(got[is_blind], want[is_blind], rtol=0, atol=5e-4 * scale)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize(
    ("image", "kernel", "attrs"),
    [
        ((2, 15, 30, 19), (3, 3), {"window": window(pad=1)}),
        ((1, 1, 1, 32), (3, 3), {"window": window(pad=1)}),
        ((1, 15, 37, 40), (3, 3), {"window": window(stride=2, pad=(0, 0, 1, 1))}),
        ((1, 12, 23, 7), (2, 5), {"window": window(dilation=2, pad=5)}),
        ((2, 40, 17), (3,), {"window": window(1, pad=1)}),
    ],
)
def test_depthwise_convolution(image, kernel, attrs):
    body, x = conv(noise(image[-1], 1, *kernel), group=image[-1], **attrs), noise(*image)
    assert kernels_of(body, x) == ["convolve_depthwise"]
    assert_kernels_agree(body, x)


@pytest.mark.parametrize(
    ("kernel", "attrs"),
    [
        (3, {"window": window(stride=2, pad=1), "output_padding": (1, 1)}),
        (4, {"window": window(stride=2, pad=1), "output_padding": (0, 0), "group": 2}),
        (2, {"window": window(stride=3), "output_padding": (2, 0)}),
        (3, {"window": window(stride=2, dilation=2, pad=(3, 0, 0, 2)), "output_padding": (0, 1)}),
        (3, {"window": window(), "output_padding": (0, 0)}),
    ],
)
def test_transposed_convolution(kernel, attrs):
    assert_kernels_agree(conv(noise(6, 13, kernel, kernel), "ConvTranspose", **attrs), noise(2, 5, 7, 6))


@pytest.mark.parametrize(
    "activation",
    [
        Activation("Relu"),
        Activation("Clip", (("high", 6.0), ("low", -1.0))),
        Activation("PRelu", slopes=tuple(noise(32).tolist())),
        Activation("HardSigmoid", (("alpha", 0.2), ("beta", 0.4))),
        Activation("Gelu"),
    ],
    ids=lambda activation: activation.op,
)
def test_epilogues(activation):
    x, residual = noise(1, 9, 10, 32), noise(1, 9, 10, 32)
    x[0, 0, 0, 0] = np.nan
    assert_kernels_agree(conv(noise(32, 32, 1, 1) / 4, activation=activation), x, residual)
    assert_kernels_agree(conv(noise(32, 1, 3, 3), window=window(pad=1), group=32, activation=activation), x, residual)


def test_a_residual_that_broadcasts_is_added_on_its_own():
    body = conv(noise(13, 5, 1, 1), activation=Activation("Relu"))
    assert_kernels_agree(body, noise(2, 1, 1, 5), noise(2, 4, 3, 13))
    assert_kernels_agree(body, noise(2, 4, 3, 5), noise(1, 1, 1, 13))


@pytest.mark.parametrize("channels_last", [True, False])
def test_instance_norm_is_exact_far_from_zero(channels_last):
    x = noise(2, 70, 70, 19) + 50
    x = x if channels_last else x.transpose(0, 3, 1, 2)
    attrs = {"epsilon": 1e-5, "channels_last": channels_last}
    assert_kernels_agree(lambda b, *inputs: b.add("InstanceNorm", *inputs, **attrs), x, noise(19), noise(19))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("channels", [3, 83])
@pytest.mark.parametrize(
    "geometry", [window(pad=1), window(stride=2, pad=1, padding="caffe"), window(dilation=2, pad=(2, 0, 1, 1))]
)
def test_pooling(op, channels, geometry):
    x = noise(2, 12, 23, channels)
    x[0, 3, 3, 0] = np.nan
    assert_kernels_agree(lambda b, x: b.add(op, x, kernel=(3, 3), window=geometry, channels_last=True), x)


def test_a_narrow_layer_is_activated_in_whole_vectors():
    body, x = conv(noise(1, 6, 3, 3), activation=Activation("Sigmoid")), noise(2, 9, 11, 6)
    assert kernels_of(body, x)[-1] == "run_chain"
    assert_kernels_agree(body, x)


@pytest.mark.parametrize("form", ["bfloat16", "float16", "nearly float16", "too small", "too large"])
def test_weights_that_fit_16_bits_are_packed_so_and_give_the_same_bits(monkeypatch, form):
    w, x = noise(300, 257), noise(7, 257)
    w = (w.view(np.uint32) & 0xFFFF0000).view(np.float32) if form == "bfloat16" else w.astype("f2").astype("f4")
    w[-1, -1] = {"nearly float16": 1 + 2**-11, "too small": 2**-25, "too large": 2**16}.get(form, 2**-24)

    def run():
        executor = on_cpu(graph_of(lambda b, x: b.add("Dense", x, fixed(w)), x))
        return executor([x])[0], executor.plan([x]).steps[0].work.launches[0].params.tile.weights

    y, packed = run()
    assert packed == (form if form == "bfloat16" or (form == "float16" and CONVERTS_FLOAT16) else "float32")
    monkeypatch.setattr(panels, "MIN_NARROWED", 2**30)
    np.testing.assert_array_equal(y, run()[0])
