"""The channels-last layout, and channel shuffles."""

import numpy as np
import pytest

from recaffe.ops.defs.resize import Sampling

LAYOUT = "use_channels_last"
FOLLOWERS = {
    "activation": lambda net, y: net.Elu(y, alpha=1.0),
    "constant per channel": lambda net, y: net.Max(y, net.weights(4, 1, 1)),
    "constant per column": lambda net, y: net.Mul(net.weights(4), y),
    "prelu": lambda net, y: net.PRelu(y, net.weights(4, 1, 1)),
    "where": lambda net, y: net.Where(net.Less(y, net.floats(0)), y, net.weights(4, 4)),
    "batch norm": lambda net, y: net.batch_norm(y),
    "lrn": lambda net, y: net.LRN(y, size=3, alpha=0.1, beta=0.75, bias=1.0, axis=1),
    "softmax": lambda net, y: net.Softmax(y, axis=-1),
    "concat": lambda net, y: net.Concat(y, net.pool(y), y, axis=2),
    "split": lambda net, y: net.Concat(*net.node("Split", y, net.ints(1, 3), axis=1, count=2).outputs[::-1], axis=1),
    "slice": lambda net, y: net.Slice(y, net.ints(1, 0), net.ints(3, 4), axes=(-1, 2), steps=(1, 3)),
    "pad": lambda net, y: net.Pad(y, net.ints(0, 0, 1, 2, 0, 0, 3, 0), mode="reflect"),
    "tile": lambda net, y: net.Tile(y, net.ints(1, 1, 2, 3)),
    "gather": lambda net, y: net.Gather(y, net.ints(3, 1, 0, 0), axis=1),
    "resize": lambda net, y: net.Resize(y, net.floats([2, 3]), axes=(2, 3), sampling=Sampling("linear", "asymmetric")),
    "checks": lambda net, y: net.CheckFinite(net.ExpectShape(y, net.ints(2, 4, -1, -1), reason="here")),
    "shuffle": lambda net, y: net.ChannelShuffle(y, groups=2, axis=1),
    "gate": lambda net, y: net.Mul(y, net.conv(net.ReduceMean(y, axes=(2, 3)))),
    "instance norm": lambda net, y: net.InstanceNorm(y, net.weights(4), epsilon=1e-5),
    "transposed conv": lambda net, y: net.conv(y, kernel=2, op="ConvTranspose"),
}


@pytest.fixture
def x(net):
    return net.input(2, 4, 4, 4)


@pytest.mark.parametrize("name", FOLLOWERS)
def test_layout_passes_through(net, x, name):
    ops = net.optimized(net.conv(FOLLOWERS[name](net, net.conv(x))), only=LAYOUT).split()
    assert [index for index, op in enumerate(ops) if op == "Transpose"] == [0, len(ops) - 1]
    assert all(node.attrs.get("channels_last", True) for node in net.result.nodes)


@pytest.mark.parametrize("rank", [3, 4, 5])
def test_residual_block_has_a_transpose_at_each_end(net, rank):
    x = net.input(2, *[4] * (rank - 1))
    assert net.optimized(net.Relu(net.Add(net.conv(net.Relu(net.conv(x))), x))) == "Transpose Conv Conv Transpose"


@pytest.mark.parametrize(("axes", "tail"), [((2, 3), ""), ((1,), ""), ((2,), " Transpose"), ((0,), " Transpose")])
def test_reduction_that_drops_axes(net, x, axes, tail):
    assert net.optimized(net.ReduceMax(net.conv(x), axes=axes, keepdims=False)) == "Transpose Conv ReduceMax" + tail


def test_class_per_pixel_needs_no_transpose(net, x):
    assert net.optimized(net.ArgMax(net.conv(x), axis=1, keepdims=False)) == "Transpose Conv ArgMax"


def test_shape_needs_no_transpose(net):
    shape = net.Shape(net.conv(net.input(2, 4, 3, 5)))
    assert net.optimized(shape, disabled=["simplify_shapes"]) == "Transpose Conv Shape Gather"


def test_flattening_sees_the_original_order(net, x):
    assert net.optimized(net.MergeAxes(net.conv(x), start=1, stop=4)) == "Transpose Conv Transpose MergeAxes"
    assert net.declined("channels first")


def test_fed_operand_of_lower_rank_is_relaid(net, x):
    assert "Unsqueeze" in net.optimized(net.conv(net.Mul(net.conv(x), net.input(4, 1))))


def test_operand_of_higher_rank_stops_the_layout(net, x):
    assert net.optimized(net.Mul(net.conv(x), net.weights(2, 1, 1, 4, 1))) == "Transpose Conv Transpose Mul"


def test_channels_last_net_gets_no_transpose(net, x):
    assert net.optimized(net.Exp(net.conv(x, channels_last=True))) == "Conv Exp"


def test_transposes_of_the_model_itself_cancel(net, x):
    y = net.conv(net.Abs(net.Transpose(x, perm=(0, 3, 1, 2))))
    assert net.optimized(net.Transpose(y, perm=(0, 2, 3, 1))) == "Abs Conv"


def spelled_shuffle(net, y, split, join, **attrs):
    return net.Reshape(net.Transpose(net.Reshape(y, split, **attrs), perm=(0, 2, 1, 3, 4)), join, **attrs)


def test_shuffle_with_computed_sizes_is_recognized(net, x):
    y = net.conv(x, outputs=6)
    n, h, w = (net.Unsqueeze(net.Gather(net.Shape(y), net.constant(a, np.int64)), axes=(0,)) for a in (0, 2, 3))
    split, join = net.Concat(n, net.ints(2, 3), h, w, axis=0), net.Concat(n, net.ints(-1), h, w, axis=0)
    shuffled = spelled_shuffle(net, y, split, join, zero_copies=True)
    assert net.optimized(shuffled) == "Transpose Conv ChannelShuffle Transpose"


@pytest.mark.parametrize("batch", [0, 2])
def test_shuffle_with_merged_rows_is_recognized_unless_it_is_empty(net, batch):
    y = net.conv(net.input(batch, 4, 3, 5), outputs=6)
    split = net.Reshape(y, net.ints(0, 2, 3, -1), zero_copies="unless_empty")
    joined = net.Reshape(net.Transpose(split, perm=(0, 2, 1, 3)), net.Shape(y), zero_copies="unless_empty")
    assert (net.optimized(joined) == "Transpose Conv ChannelShuffle Transpose") == (batch > 0)


@pytest.mark.parametrize("sized", [True, False])
def test_shuffle_with_fixed_sizes_needs_a_sized_input(net, sized):
    y = net.conv(net.input(1, 4, 4, 4, sized=sized), outputs=6)
    ops = net.optimized(spelled_shuffle(net, y, net.ints(1, 2, 3, 4, 4), net.ints(1, 6, 4, 4)))
    assert ("ChannelShuffle" in ops) == sized


def test_swap_that_crosses_into_the_rows_is_no_shuffle(net):
    y = net.input(1, 6, 4, 4, sized=True)
    assert "ChannelShuffle" not in net.optimized(spelled_shuffle(net, y, net.ints(1, 2, 6, 2, 4), net.ints(1, 6, 4, 4)))
