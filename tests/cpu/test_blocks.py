"""Products and lookups on weights that stay packed."""

import numpy as np
import pytest
from graphs import assert_kernels_agree, assert_kernels_match, fixed, graph_of, noise, on_cpu, on_reference, random
from samples import sampled

from recaffe.ops.defs.blocks import pack
from recaffe.ops.defs.epilogue import Activation
from recaffe.ops.ir.graph import NodeError

FORMAT = "bits", "block_size", "depth", "zeros", "precision"
FORMATS = [
    (4, 32, 96, False, np.float16),
    (4, 128, 301, True, np.float32),
    (4, 35, 71, True, np.float32),
    (2, 16, 50, True, np.float16),
    (8, 77, 77, False, np.float32),
]


def matrix(rows, bits, block_size, depth, zeros, precision):
    shape = rows, -(-depth // block_size)
    codes = random.integers(0, 2**bits, (rows, depth), np.uint8)
    codes[0] = 2**bits - 1
    floats = [noise(*shape), random.uniform(0, 2**bits, shape)][: 1 + zeros]
    sizes = {"bits": bits, "block_size": block_size, "depth": depth}
    return fixed(pack(codes, bits)), [fixed(each.astype(precision), np.float32) for each in floats], sizes


@pytest.mark.parametrize(FORMAT, sampled(FORMATS, every=5))
@pytest.mark.parametrize("rounds", [False, True])
def test_dense(bits, block_size, depth, zeros, precision, rounds):
    codes, floats, sizes = matrix(75, bits, block_size, depth, zeros, precision)
    attrs, bias = sizes | {"rounds_input": rounds, "activation": Activation("Relu")}, fixed(noise(75))
    for rows in 1, 6, 131:
        x = noise(rows, depth)
        x[0] = 3  # by the first output's codes, the largest sums there are
        x[1:5, 32:] *= np.float32([np.nan, np.inf, 0, 1e-39][: rows - 1])[:, None]
        x[5:6, 40] = np.inf
        assert_kernels_agree(
            lambda b, x, r: b.add("BlockDense", x, codes, bias, r, *floats, **attrs), x, noise(rows, 75)
        )


def test_rounding_takes_each_block_to_127_steps():
    identity = fixed(pack(np.eye(4, dtype=np.uint8) + 8, 4)), None, None, fixed(np.ones((4, 2), np.float32))
    x = np.float32([[127, 2.5, 0.3, -254]])
    graph = graph_of(
        lambda b, x: b.add("BlockDense", x, *identity, bits=4, block_size=2, depth=4, rounds_input=True), x
    )
    assert on_reference(graph)([x])[0].tolist() == [[127, 2, 0, -254]]


@pytest.mark.parametrize(FORMAT, FORMATS)
def test_gather(bits, block_size, depth, zeros, precision):
    codes, floats, sizes = matrix(75, bits, block_size, depth, zeros, precision)
    indices = np.arange(-75, 75).reshape(3, 50)
    assert_kernels_match(lambda b, at: b.add("BlockGather", codes, at, *floats, **sizes), indices)
    with pytest.raises(NodeError, match="index 75 is out of range"):
        on_cpu(graph_of(lambda b, at: b.add("BlockGather", codes, at, *floats, **sizes), indices))([indices + 1])


@pytest.mark.parametrize("rounds", [False, True])
def test_one_plan_and_one_set_of_panels_serve_a_tied_table(rounds):
    codes, floats, sizes = matrix(75, 4, 32, 96, False, np.float16)

    def body(b, at):
        rows = b.add("BlockGather", codes, at, *floats, **sizes)
        return b.add("BlockDense", rows, codes, None, None, *floats, rounds_input=rounds, **sizes)

    executor = on_cpu(graph_of(body, np.arange(3)), threads=2)
    for count in 3, 1, 70, 2:
        executor([np.arange(count)])
    assert executor.plans_made == 1
    assert len(codes.constant.packed) == 1
