"""Embedding sums read every kind of table in place, and check what they are told to read."""

import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, graph_of, noise, on_cpu, random

from recaffe.ops.defs.tables import encode_rows
from recaffe.ops.ir.graph import NodeError

LENGTHS = np.array([0, 3, 40, 1, 0, 7], np.int32)


def summed(table, scales=None, **attrs):
    return lambda b, *inputs: b.add("SegmentReduce", fixed(table), *inputs, scales and fixed(scales[0]), **attrs)


@pytest.mark.parametrize("width", [4, 84])
@pytest.mark.parametrize("bits", [2, 4, 8, 16])
def test_tables_with_pruned_rows(bits, width):
    table = noise(20, width).astype(np.float16) if bits == 16 else encode_rows(noise(20, width), bits=bits)
    indices = random.integers(-1, 20, 51)
    assert_kernels_agree(summed(table, bits=bits, pruned=True), LENGTHS, indices, noise(51))


def test_separate_scales():
    table = random.integers(0, 256, (20, 3, 7), np.uint8)
    assert_kernels_agree(summed(table, [noise(20, 2)]), LENGTHS, random.integers(0, 20, 51), noise(51))


def test_every_kind_of_half():
    table = np.array([[0, -0.0, 6e-8, -65504, np.inf, np.nan, 1.5]], np.float16)
    assert_kernels_agree(
        summed(table), np.ones(1, np.int32), np.zeros(1, np.int64), np.ones(1, np.float32), tolerance=0
    )


@pytest.mark.parametrize(
    ("lengths", "indices", "words"),
    [
        ([2], [0, 20], "index 20"),
        ([2], [-1, 0], "index -1"),
        ([3], [0, 0], "add up to 3"),
        ([-1, 3], [0, 0], "negative"),
    ],
)
def test_faulty_data(lengths, indices, words):
    arrays = np.array(lengths, np.int32), np.array(indices), noise(2)
    with pytest.raises(NodeError, match=words):
        on_cpu(graph_of(summed(encode_rows(noise(20, 8), bits=4), bits=4), *arrays))(arrays)
