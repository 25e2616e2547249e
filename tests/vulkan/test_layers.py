"""Products, convolutions and attention, on sizes that fit no tile."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, window
from samples import sampled

from recaffe.ops.defs.epilogue import Activation
from recaffe.ops.ir.graph import NodeError
from recaffe.ops.vulkan.driver import Device, Limits
from recaffe.ops.vulkan.nodes import tiles


def layer(op, *weights, **attrs):
    return lambda b, x, residual=None: b.add(op, x, *map(fixed, weights), residual, **attrs)


def prelu(channels):
    return Activation("PRelu", slopes=tuple(noise(channels).tolist()))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 37, 13), (3, 2051, 70), (67, 37, 13)])
def test_dense(agree, rows, depth, columns):
    body = layer("Dense", noise(columns, depth), noise(columns), activation=Activation("Gelu"))
    agree(body, noise(rows, depth), noise(rows, columns))


def test_dense_with_fed_weights(agree):
    agree(lambda b, *xs: b.add("Dense", *xs, activation=prelu(13)), noise(1, 2, 37), noise(13, 37), noise(13))


@pytest.mark.parametrize("index", sampled(range(10), every=5))
def test_every_tile(agree_on, native, monkeypatch, index):
    every = tiles.register_tiles(Limits(threads=256, shared_bytes=2**15))
    assert len(every) == 10
    tile = every[index]
    if tile not in tiles.register_tiles(native.adapter.limits):
        pytest.skip("the device is too small for this tile")
    monkeypatch.setattr(tiles, "register_tiles", lambda limits: [tile])
    agree_on(native, lambda b, x, w: b.add("MatMul", x, w), noise(131, 52), noise(52, 132))


def test_a_deep_product_with_few_results_is_cut_and_summed(agree_on, minimal):
    plan = agree_on(minimal, layer("Dense", noise(16, 3000), noise(16)), noise(9, 3000))
    [step] = [step for step in plan.steps if step.op == "Dense"]
    assert len(step.work) == 2


def test_weights_beyond_one_binding_are_bound_in_pieces(agree_on, adapter):
    small = Device(replace(adapter, limits=Limits(binding_bytes=2**14), kind="discrete"))
    agree_on(small, layer("Dense", noise(150, 100), noise(150), activation=prelu(150)), noise(2, 100), noise(2, 150))


@pytest.mark.parametrize(
    ("a", "b", "transposed"),
    [((2, 1, 3, 7), (3, 7, 5), False), ((2, 1, 2, 7, 3), (1, 3, 1, 5, 7), True), ((3, 1), (1, 1), False)],
)
def test_matmul_broadcasts(agree, a, b, transposed):
    attrs = {"transpose_a": transposed, "transpose_b": transposed}
    agree(lambda builder, *xs: builder.add("MatMul", *xs, **attrs), noise(*a), noise(*b))


@pytest.mark.parametrize(
    ("x", "w", "attrs"),
    sampled(
        [
            ((2, 9, 11, 8), (20, 8, 3, 3), {"window": window(pad=1), "channels_last": True}),
            ((1, 6, 13, 9), (10, 3, 3, 2), {"window": window(stride=2, dilation=2, pad=2), "group": 2}),
            ((1, 4, 5, 6, 4), (4, 4, 2, 3, 2), {"window": window(3), "channels_last": True}),
            ((2, 7, 9, 6), (6, 1, 3, 3), {"window": window(stride=2, pad=1), "group": 6, "channels_last": True}),
            ((1, 8, 15), (8, 1, 3), {"window": window(1, dilation=3, pad=1), "group": 8, "activation": prelu(8)}),
        ],
        every=3,
    ),
    ids=["vectors", "groups", "3-D", "depthwise", "dilated depthwise"],
)
def test_conv(agree, x, w, attrs):
    agree(layer("Conv", noise(*w), noise(w[0]), **attrs), noise(*x))


@pytest.mark.parametrize("fed", sampled([False, True], every=2))
def test_conv_transpose(agree, fed):
    attrs = {"window": window(stride=2, pad=1), "output_padding": (1, 0), "group": 2, "activation": prelu(6)}

    def body(b, x, residual, *weights):
        return b.add("ConvTranspose", x, *(weights or map(fixed, arrays)), residual, **attrs)

    arrays = noise(4, 3, 3, 3), noise(6)
    agree(body, noise(2, 4, 5, 6), noise(2, 6, 10, 11), *(arrays if fed else ()))


def test_branches_write_straight_into_their_concatenation(agree):
    attrs = {"window": window(), "channels_last": True}
    branches = [layer("Conv", noise(width, 8, 1, 1), noise(width), **attrs) for width in (5, 8)]
    plan = agree(lambda b, x: b.add("Concat", *(branch(b, x) for branch in branches), axis=3), noise(1, 2, 2, 8))
    assert [step.op for step in plan.steps] == ["Upload", "Conv", "Conv", "Download"]


@pytest.mark.parametrize(
    ("q", "k", "v", "mask", "kv_heads"),
    [
        ((2, 3, 32), (2, 7, 32), (2, 7, 32), (2, 1, 1, 7), 4),
        ((2, 4, 3, 5), (2, 2, 7, 5), (2, 2, 7, 6), (3, 1), 2),
    ],
)
def test_attention(agree, q, k, v, mask, kv_heads):
    attrs = {"heads": 4, "kv_heads": kv_heads, "scale": 0.4}
    agree(lambda b, *xs: b.add("Attention", *xs, **attrs), *(noise(*shape) for shape in (q, k, v, mask)))


def test_attention_hides_nans(agree):
    q, k, keep = noise(2, 5, 8), noise(2, 7, 8), np.float32([1, 1, 0, 1, 1, 1, 1])
    q[0, 1, 0] = k[1, 2, 3] = np.nan
    attrs = {"heads": 2, "kv_heads": 2, "scale": 0.4, "zeroes_nans": True}
    agree(lambda b, *xs: b.add("Attention", *xs, **attrs), q, k, noise(2, 7, 8), noise(5, 7), keep)


@pytest.mark.parametrize("has_mask", [False, True])
def test_attention_sees_only_what_it_reaches(agree, has_mask):
    k, v = noise(2, 2, 2, 9, 4)
    k[0, :, 7:] = v[0, :, 7:] = v[1, :, 0] = np.nan
    reach = np.array([[[-(2**40), 5], [3, 7], [4, 4]], [[1, 2], [6, 2], [2, 2**40]]])

    def body(b, q, k, v, mask, reach):
        return b.add("Attention", q, k, v, mask if has_mask else None, None, reach, heads=4, kv_heads=2, scale=0.4)

    agree(body, noise(2, 3, 16), k, v, noise(2, 1, 1, 9), reach)


@pytest.mark.parametrize(("x", "interleaved"), [((2, 5, 3 * 11), False), ((2, 3, 5, 6), True)])
def test_rotary(agree, x, interleaved):
    agree(lambda b, *xs: b.add("Rotary", *xs, heads=3, interleaved=interleaved), noise(*x), *noise(2, 1, 5, 6))


def test_a_cache_is_extended_from_starts_that_fit(agree_on, on_vulkan, device):
    def body(b, past, new, starts):
        return b.add("ExtendCache", past, new, starts, b.constant(9))

    arrays = noise(2, 3, 7, 6), noise(2, 3, 2, 6), np.array([7, 1])
    agree_on(device, body, *arrays)
    agree_on(device, body, noise(2, 3, 0, 6), arrays[1], np.array([0, 0]))
    with pytest.raises(NodeError, match="counts 8 earlier tokens"):
        on_vulkan(graph_of(body, *arrays), device)([*arrays[:2], np.array([0, 8])])


@pytest.mark.slow
def test_attention_takes_as_many_items_at_once_as_can_be_bound(agree_on, adapter):
    small = Device(replace(adapter, limits=Limits(binding_bytes=2**12)))
    attrs = {"heads": 1, "kv_heads": 1, "scale": 1}
    agree_on(small, lambda b, *xs: b.add("Attention", *xs, **attrs), noise(5, 12, 4), noise(5, 32, 4), noise(5, 32, 4))


def test_float16_halves_the_arena_and_keeps_sums_in_float32(agree_on, native):
    if not native.adapter.has_float16:
        pytest.skip("the device cannot store float16")
    # A float16 sum of ones stops at 2,048.
    body, x = layer("Dense", np.ones((4, 8192), "f4"), np.zeros(4, "f4")), np.ones((1, 8192), "f4")
    sizes = [agree_on(native, body, x, tolerance=0, precision=p).arena_sizes for p in ("float32", "float16")]
    memory = f"vulkan:{native.adapter.index}"
    assert sizes[1][memory] < 0.6 * sizes[0][memory]


def test_float16_convolution_uses_matrix_hardware_where_there_is_any(agree):
    body = layer("Conv", noise(70, 12, 3, 3), noise(70), window=window(pad=1), activation=Activation("Relu"))
    agree(body, noise(1, 12, 9, 9), noise(1, 70, 9, 9), tolerance=3e-3, precision="float16")


@pytest.mark.slow
def test_float16_products_with_batches_and_a_cut_depth(agree):
    attrs = {"tolerance": 3e-3, "precision": "float16"}
    agree(lambda b, *xs: b.add("MatMul", *xs), noise(2, 1, 33, 1030), noise(3, 1030, 67), **attrs)


def test_float16_keeps_a_huge_mask_finite(agree):
    def body(b, x, keep):
        hidden = b.add("Sub", fixed(1, "f4"), b.add("Cast", keep, to=np.dtype("f4")))
        return b.add("Softmax", b.add("Add", x, b.add("Mul", hidden, fixed([-3e38] * 4, "f4"))))

    agree(body, noise(3, 4), np.array([1, 1, 0, 1]), tolerance=3e-3, precision="float16")
