import numpy as np
import pytest
from graphs import assert_kernels_match, fixed, graph_of, noise, on_cpu

from recaffe.ops.ir.graph import NodeError


def rotary(heads, interleaved):
    return lambda b, *inputs: b.add("Rotary", *inputs, heads=heads, interleaved=interleaved)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("x", "tables"),
    [
        ((1, 1, 3 * 64), (1, 1, 64)),
        ((2, 300, 3 * 45), (1, 300, 38)),
        ((2, 3, 5, 7), (2, 5, 2)),
        ((2, 3, 5, 8), (2, 1, 8)),
    ],
)
def test_rotary(x, tables, interleaved):
    assert_kernels_match(rotary(3, interleaved), noise(*x), noise(*tables), noise(*tables))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_turns_the_parts_of_a_merged_product(interleaved):
    def body(b, x, *tables):
        parts = b.node("Split", b.add("Neg", x), axis=2, count=3).outputs
        return b.add("Concat", parts[2], *(rotary(2, interleaved)(b, x, *tables) for x in parts[:2]), axis=1)

    assert_kernels_match(body, noise(2, 5, 3 * 44), noise(2, 5, 20), noise(2, 5, 20))


def extension(b, past, *others):
    return b.add("ExtendCache", b.add("ExpectShape", past, fixed([-1, 3, -1, -1]), reason="here"), *others)


@pytest.mark.parametrize(
    ("stored", "new", "starts", "total"),
    [(0, 70, [0, 0], 70), (200, 1, [200, 63], 201), (300, 5, [126, 0], 131), (4, 130, [4, 1], 140)],
)
@pytest.mark.parametrize("is_merged", [False, True])
def test_a_cache_is_extended(stored, new, starts, total, is_merged):
    added = noise(2, new, 3 * 21) if is_merged else noise(2, 3, new, 21)
    assert_kernels_match(extension, noise(2, 3, stored, 21), added, np.array(starts), np.array(total))


@pytest.mark.parametrize(
    ("start", "complaint"), [(-1, "-1 earlier"), (6, "cache has 5"), (2**63 - 1, "cache has 5"), (5, "length is 6")]
)
def test_a_bad_start_is_refused(start, complaint):
    arrays = noise(2, 3, 5, 4), noise(2, 3, 2, 4), np.array([0, start]), np.array(6)
    with pytest.raises(NodeError, match=complaint):
        on_cpu(graph_of(extension, *arrays))(arrays)
