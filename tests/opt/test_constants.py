"""Folded weights are shared between graphs, and freed with them."""

import gc
import pickle
import weakref

import numpy as np
import pytest

from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Value, constant
from recaffe.ops.ir.types import FLOAT32, TensorType
from recaffe.opt import ConstantCache, optimize


def folded_layer(w, cache, scale=2.0):
    """The weights and bias of a layer that is folded twice, from a fresh view and fresh small arrays."""
    net, x = Builder(), Value("x", TensorType(FLOAT32, (None, None)))
    w = net.fold("Transpose", constant(w), perm=(1, 0))
    scales = net.constant(np.full(w.type.shape[0], scale), FLOAT32)
    y = net.add("Dense", net.add("Mul", x, net.constant(3, FLOAT32)), w)
    (dense,) = optimize(net.graph([x], [net.add("ChannelAffine", y, scales, scales, axis=1)]), 1, constants=cache).nodes
    return dense.inputs[1].array, dense.inputs[2].array


@pytest.fixture
def w():
    return np.random.default_rng(0).standard_normal((200, 200), np.float32)


def test_graphs_share_folded_arrays(w):
    cache = ConstantCache()
    first = folded_layer(w, cache)
    gc.collect()
    second = folded_layer(w, cache)
    assert first[0] is second[0]
    np.testing.assert_array_equal(first[1], second[1])


def test_different_sources_give_different_results(w):
    cache = ConstantCache()
    cases = [(w, 2), (w, 5), (w.T, 2), (w[::-1], 2), (w[:100], 2), (w[100:], 2), (w + 1, 2)]
    results = [folded_layer(source, cache, scale)[0] for source, scale in cases]
    for result, (source, scale) in zip(results, cases, strict=True):
        np.testing.assert_allclose(result, source.T * scale * 3, rtol=1e-6)


def test_new_array_is_not_mistaken_for_a_freed_one():
    cache = ConstantCache()
    results = [folded_layer(np.full((200, 200), n, np.float32), cache)[0] for n in range(8)]
    assert [result[0, 0] for result in results] == [6 * n for n in range(8)]


def test_cache_keeps_nothing_alive(w):
    cache, source = ConstantCache(), w.copy()
    references = [weakref.ref(array) for array in (source, *folded_layer(source, cache))]
    del source
    assert [reference() for reference in references] == [None] * 3


def test_cache_pickles(w):
    cache = ConstantCache()
    weights, _ = folded_layer(w, cache)
    np.testing.assert_array_equal(folded_layer(w, pickle.loads(pickle.dumps(cache)))[0], weights)
