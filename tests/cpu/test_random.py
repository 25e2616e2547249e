"""The kernel for random tensors."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import fixed, graph_of, on_cpu, on_reference

from recaffe.ops.defs.random import GAMMA, mixed

OPS = ["RandomUniform", "RandomNormal"]


def drawing(op, seed=None, dtype=np.float32):
    def body(b, shape, *position):
        shape.type = shape.type.with_shape([1])
        return b.add(op, shape, *position, dtype=np.dtype(dtype), seed=seed)

    return graph_of(body, np.array([1]), *[np.array(0)] * (0 if seed is None else 2))


def test_the_generator_is_splitmix64():
    words = mixed(np.arange(1, 4, dtype=np.uint64) * GAMMA)
    assert words.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", OPS)
def test_seeded_draws_are_the_references(op, dtype):
    graph = drawing(op, -1.5, dtype)
    alone, together = on_cpu(graph), on_cpu(graph, 3)
    for size in 7, 1, 2, 513, 40_001:
        arrays = np.array([size]), np.array(size % 5), np.array(3)
        [got], [want] = alone(arrays), on_reference(graph)(arrays)
        error = 0 if op == "RandomUniform" else np.finfo(dtype).eps
        np.testing.assert_allclose(got, want, rtol=error, atol=1e-14 if error else 0, strict=True)
        np.testing.assert_array_equal(together(arrays)[0], got)
    assert alone.plans_made == 1


@pytest.mark.parametrize("op", OPS)
def test_draws_have_their_distribution_and_no_correlation(op):
    count, executor = 100_000, on_cpu(drawing(op, 0))
    x, other = (executor([np.array([count]), np.array(call), np.array(0)])[0] for call in (0, 1))
    shares = np.sort(x) if op == "RandomUniform" else [(1 + math.erf(n / math.sqrt(2))) / 2 for n in np.sort(x)]
    assert np.abs(shares - np.arange(count) / count).max() < 2 / math.sqrt(count)
    for a, b in (x[1:], x[:-1]), (x[2:], x[:-2]), (x, other):
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / math.sqrt(count)


def test_a_scalar_is_drawn_by_the_kernel():
    graph = graph_of(lambda b: b.draw("RandomUniform", fixed([], np.int64), 3))
    np.testing.assert_array_equal(on_cpu(graph)([])[0], on_reference(graph)([])[0], strict=True)


def test_unseeded_draws_differ_between_calls_threads_and_executors():
    executors = [on_cpu(drawing("RandomNormal", dtype=np.float64), threads) for threads in (1, 3)]
    with ThreadPoolExecutor(4) as pool:
        draws = np.concatenate(list(pool.map(lambda n: executors[n % 2]([np.array([5000])])[0], range(40))))
    assert len(np.unique(draws)) == len(draws)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_unseeded_draws_differ_between_forked_processes():
    executor, (reading, writing) = on_cpu(drawing("RandomUniform")), os.pipe()
    executor([np.array([4])])
    for _ in range(2):
        if (child := os.fork()) == 0:
            try:
                os.write(writing, executor([np.array([4])])[0].tobytes())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        draws = {pipe.read(16), pipe.read(16), executor([np.array([4])])[0].tobytes()}
    assert list(map(len, draws)) == [16] * 3
