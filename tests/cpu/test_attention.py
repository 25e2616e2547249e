import numpy as np
import pytest
from graphs import assert_kernels_agree, graph_of, noise, on_cpu, on_reference

from recaffe.ops.defs.attention import attention
from recaffe.ops.defs.key_cache import Shelf


def attend(heads, kv_heads):
    return lambda b, *inputs: b.add("Attention", *inputs, heads=heads, kv_heads=kv_heads, scale=0.3)


@pytest.mark.parametrize("mask", [None, (2, 1, 1, 45), (31, 45), (2, 3, 31, 1), ()])
def test_masks_broadcast(mask):
    masks = [] if mask is None else [np.asarray(noise(*mask))]
    assert_kernels_agree(attend(3, 3), noise(2, 31, 3 * 13), noise(2, 45, 3 * 13), noise(2, 45, 3 * 37), *masks)


@pytest.mark.parametrize("queries", [1, 50])
def test_heads_share_cached_keys(queries):
    keys, values = noise(2, 2, 70, 16), noise(2, 2, 70, 16)
    assert_kernels_agree(attend(4, 2), noise(2, queries, 64), keys, values)
    assert_kernels_agree(attend(4, 2), noise(2, 4, queries, 16), keys, values)


def test_operands_are_read_where_a_merged_product_left_them():
    def body(b, x):
        return attend(2, 2)(b, *b.node("Split", x, axis=2, count=3).outputs)

    assert_kernels_agree(body, noise(2, 19, 3 * 40))


def test_fully_masked_rows_are_as_in_the_reference():
    mask = np.zeros((5, 5), np.float32)
    mask[1], mask[2], mask[3, 2:] = -np.inf, np.finfo(np.float32).min, -np.inf
    assert_kernels_agree(attend(1, 1), noise(1, 5, 8), noise(1, 5, 8), noise(1, 5, 8), mask)


def reaching(heads, kv_heads, **attrs):
    def body(b, q, k, v, mask, reach):
        return b.add("Attention", q, k, v, mask, None, reach, heads=heads, kv_heads=kv_heads, scale=0.3, **attrs)

    return body


@pytest.mark.parametrize("queries", [1, 3, 40])
@pytest.mark.parametrize("window", [1, 37, 1000])
def test_queries_see_only_what_they_reach(queries, window):
    stops = np.array([[300], [170]]) - np.arange(queries)[::-1]
    reach, keys, values = np.stack([stops - window, stops], -1), noise(2, 2, 300, 20), noise(2, 2, 300, 70)
    keys[1, :, 170:] = values[1, :, 170:] = np.nan
    arrays = noise(2, queries, 6 * 20), keys, values, noise(2, 1, 1, 300), reach
    assert np.isfinite(on_reference(graph_of(reaching(6, 2), *arrays))(arrays)).all()
    assert_kernels_agree(reaching(6, 2), *arrays)


@pytest.mark.parametrize("zeroes_nans", [False, True])
@pytest.mark.parametrize("repeats", [1, 5])
def test_parts_and_rows_without_a_key(repeats, zeroes_nans):
    mask, reach = np.zeros((2, 1, 3, 300), np.float32), np.tile([0, 300], (2, 3, 1))
    mask[0, 0, 0, :256], mask[0, 0, 1], mask[0, 0, 2, 200] = -np.inf, -np.inf, np.nan
    reach[1] = (9, 9), (400, -(2**62)), (-5, 2**62)
    arrays = (
        noise(2, 3 * repeats, 8),
        noise(2, 300, 8),
        noise(2, 300, 8),
        mask.repeat(repeats, 2),
        reach.repeat(repeats, 1),
    )
    assert_kernels_agree(reaching(1, 1, zeroes_nans=zeroes_nans), *arrays)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_cache_is_appended_in_place(threads):
    shelves = Shelf(0, 2, 20), Shelf(Shelf(0, 2, 20).stop, 2, 40)
    attrs = {"heads": 6, "kv_heads": 2, "scale": 0.3}

    def body(b, q, k, v, reach, store, length):
        return b.add("CachedAttention", q, k, v, None, None, reach, store, length, shelves=shelves, **attrs)

    q, k, v = noise(1, 290, 120), noise(1, 290, 40), noise(1, 290, 80)
    reach = np.stack([np.zeros(290, np.int64), np.arange(1, 291)], -1)[None]
    want = attention(q, k, v, None, None, reach, **attrs)
    graph = graph_of(body, q, k, v, reach, noise(1, 1), np.array(0))
    for executor in on_cpu(graph, threads), on_reference(graph):
        store = np.full((3, shelves[1].stop), np.nan, np.float32)
        for start, stop in (0, 100), (100, 101), (101, 135), (127, 129), (129, 289), (289, 290):
            [y] = executor([*(x[:, start:stop] for x in (q, k, v, reach)), store, np.array(start)])
            np.testing.assert_allclose(y, want[:, start:stop], atol=1e-5)
        assert executor.plans_made == 1


@pytest.mark.parametrize(("queries", "keys"), [(1, 9), (1, 300), (20, 300)])
def test_weights_that_become_zeros_let_a_nan_value_through(queries, keys):
    k, v = noise(1, keys, 8), noise(1, keys, 8)
    k[0, 3], v[0, -1, 2] = np.nan, np.nan
    attrs = {"heads": 1, "kv_heads": 1, "scale": 1.0, "zeroes_nans": True}
    assert_kernels_agree(lambda b, *xs: b.add("Attention", *xs, **attrs), noise(1, queries, 8), k, v)
