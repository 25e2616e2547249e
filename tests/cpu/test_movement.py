import itertools

import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, graph_of, noise, on_cpu

from recaffe.ops.ir.graph import NodeError


@pytest.fixture(params=[np.float32, np.int64, np.int16, np.uint8])
def x(request):
    return (noise(3, 17, 1, 70) * 2**30).astype(np.int64).astype(request.param)


def assert_exact(body, *arrays):
    assert_kernels_agree(body, *arrays, tolerance=0)


def test_every_transpose(x):
    for perm in itertools.permutations(range(4)):
        assert_exact(lambda b, x, perm=perm: b.add("Transpose", x, perm=perm), x)


@pytest.mark.parametrize("shape", [(2, 37), (4, 1029), (3, 5000), (5000, 3), (130, 260), (2, 4099)])
def test_large_transposes(shape):
    assert_exact(lambda b, x: b.add("Transpose", x, perm=(1, 0)), noise(*shape))


@pytest.mark.parametrize("axis", range(4))
def test_concat_and_split(x, axis):
    ones = fixed(np.ones_like(x))
    assert_exact(lambda b, x, y: b.add("Concat", x, ones, y, x, axis=axis), x, x + 1)
    lengths = fixed([1, 0, x.shape[axis] - 1])
    assert_exact(lambda b, x: b.node("Split", x, lengths, axis=axis, count=3).outputs, x)


@pytest.mark.parametrize("steps", [(1, 1), (2, 3), (-1, -2)])
def test_slices(x, steps):
    bounds = ([1, 2], [-1, 1000]) if steps[0] > 0 else ([-1, 60], [-1000, 3])
    assert_exact(lambda b, x: b.add("Slice", x, *map(fixed, bounds), axes=(1, 3), steps=steps), x)


def test_expand_and_tile(x):
    assert_exact(lambda b, x: b.add("Expand", x, fixed([2, 1, 1, 5, 1])), x)
    assert_exact(lambda b, x: b.add("Expand", x, fixed([33])), x[..., :1])
    assert_exact(lambda b, x: b.add("Tile", x, fixed([2, 1, 3, 2])), x)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[0, 2, 0, 0, 0, 3, 1, 0], [1, 0, 0, 4, 0, -2, 0, 1]])
def test_pads(x, mode, pads):
    assert_exact(lambda b, x: b.add("Pad", x, fixed(pads), mode=mode), x)


@pytest.mark.parametrize("pads", [[0, 2, 0, 0, 0, 3, 1, 0], [1, -4, 0, 4, 0, 2, 0, -9], [0, 0, -1, 0, 0, 0, 2, 0]])
def test_pads_with_a_value(x, pads):
    assert_exact(lambda b, x: b.add("Pad", x, fixed(pads), value=7), x)


def test_channel_shuffles():
    assert_exact(lambda b, x: b.add("ChannelShuffle", x, groups=3, axis=1), noise(2, 12, 5, 7) > 0)
    assert_exact(lambda b, x: b.add("ChannelShuffle", x, groups=3, axis=1), noise(2, 12, 5, 7))
    assert_exact(lambda b, x: b.add("ChannelShuffle", x, groups=4, axis=3), noise(2, 5, 7, 136))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 3])
def test_gather(x, axis, index_type):
    assert_exact(lambda b, *inputs: b.add("Gather", *inputs, axis=axis), x, np.array([[2, -1], [0, -3]], index_type))


@pytest.mark.parametrize("index", [50, -51, 2**40])
def test_a_bad_index_is_reported_and_the_next_call_works(index):
    table, indices = noise(50, 64), np.arange(4000) % 50
    executor = on_cpu(graph_of(lambda b, *inputs: b.add("Gather", *inputs), table, indices), threads=2)
    with pytest.raises(NodeError, match=f"index {index} is out of range"):
        executor([table, np.append(indices[1:], index)])
    np.testing.assert_array_equal(executor([table, indices])[0], table[indices])
