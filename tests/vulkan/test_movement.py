"""Ops that move elements, and the indices that steer some of them."""

import numpy as np
import pytest
from graphs import fixed, graph_of, noise

from recaffe.ops.defs.resize import Sampling
from recaffe.ops.ir.graph import NodeError
from recaffe.predictor import UnsupportedError

MOVES = {
    "transpose": lambda b, x: b.add("Transpose", x, perm=(0, 2, 1)),
    "slice": lambda b, x: b.add("Slice", x, fixed([-2, 1]), fixed([-99, 30]), axes=(1, -1), steps=(-2, 3)),
    "expand": lambda b, x: b.add("Expand", b.add("Unsqueeze", x, axes=(1,)), fixed([3, 1, 1])),
    "tile": lambda b, x: b.add("Tile", x, fixed([2, 3, 2])),
    "concat": lambda b, x: b.add("Concat", x, x, axis=1),
    "split": lambda b, x: b.node("Split", x, fixed([5, 0, 31]), axis=2, count=3).outputs,
    "pad": lambda b, x: b.add("Pad", x, fixed([0, 2, -1, 1, 0, 3]), value=-1 if x.type.dtype.kind != "b" else 1),
    "reflect": lambda b, x: b.add("Pad", x, fixed([0, 2, 0, 0, 3, 0]), mode="reflect"),
    "shuffle": lambda b, x: b.add("ChannelShuffle", x, groups=3, axis=-1),
    "gather": lambda b, x: b.add("Gather", x, fixed([[8, -1], [0, 0]]), axis=1),
    "paired": lambda b, x: b.add("GatherPaired", x, fixed([[8, 1, 2], [0, 0, -3]], "i4"), axis=1),
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int8", "bool"])
@pytest.mark.parametrize("move", MOVES)
def test_moves_are_exact(agree, move, dtype):
    x = (30 * noise(2, 9, 36)).round()
    if dtype == "float16":
        agree(MOVES[move], x, tolerance=0, precision="float16")
    else:
        agree(MOVES[move], (x * 2**40 + 5 if dtype == "int64" else x).astype(dtype), tolerance=0)


def test_a_transpose_of_many_axes(agree):
    agree(lambda b, x: b.add("Transpose", x, perm=tuple(reversed(range(8)))), noise(*[2] * 8), tolerance=0)


def test_neighbours_in_one_buffer_do_not_race(agree):
    def body(b, x, y):
        parts = b.node("Split", b.add("Concat", b.add("Relu", x), b.add("Neg", y), axis=0), axis=0, count=2).outputs
        return [b.add("Abs", part) for part in parts]

    agree(body, noise(3), noise(7))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize(agree, mode):
    sampling = Sampling(mode, "asymmetric")
    agree(lambda b, x: b.add("Resize", x, fixed([2.5, 0.6], "f4"), axes=(1, 2), sampling=sampling), noise(2, 5, 9, 3))


def test_a_filter_beyond_the_limit_on_loops_is_declined(on_vulkan, native):
    sampling, x = Sampling("linear", "half_pixel", antialias=True), noise(40_000)
    graph = graph_of(lambda b, x: b.add("Resize", x, fixed([1]), axes=(0,), sampling=sampling), x)
    with pytest.raises(UnsupportedError, match="at most 16,000 taps"):
        on_vulkan(graph, native)([x])


@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
def test_embedding_sums(agree, reduction):
    lengths = np.array([3, 0, 700, *[1, 2] * 150], np.int32)
    indices = np.arange(lengths.sum()) * 7 % 50

    def body(b, table, lengths, indices, weights):
        picked = b.add("Gather", table, indices)
        return [
            b.add("SegmentReduce", *xs, reduction=reduction)
            for xs in ((table, lengths, indices, weights), (picked, lengths))
        ]

    agree(body, noise(50, 6), lengths, indices, noise(len(indices)))


def test_embedding_sums_of_nothing_are_zero(agree):
    agree(lambda b, *xs: b.add("SegmentReduce", *xs), noise(5, 4), np.zeros(3, "i4"), np.zeros(0, "i8"))


@pytest.mark.parametrize(
    ("op", "bad", "message"),
    [
        ("Gather", [[0, 5]], "index 5 is out of range for an axis of size 5"),
        ("Gather", [[0, 2**32]], "index 4294967296 is out of range"),
        ("SegmentReduce", [[1, 1], [0, -1]], "index -1 is out of range"),
        ("SegmentReduce", [[3, -1], [0, 1]], "lengths must not be negative"),
        ("SegmentReduce", [[1, 2], [0, 1]], "the lengths add up to 3, but there are 2 entries"),
        ("SegmentReduce", [[1, 2**40], [0, 1]], "the lengths add up to at least"),
    ],
)
def test_bad_indices_are_reported_and_leave_no_trace(on_vulkan, device, op, bad, message):
    table, good = noise(5, 4), [np.array([1, 1])] * len(bad)
    executor = on_vulkan(graph_of(lambda b, *xs: b.add(op, fixed(table), *xs), *good), device)
    with pytest.raises(NodeError, match=message):
        executor([np.array(x) for x in bad])
    np.testing.assert_array_equal(executor(good)[0], table[[1, 1]])
