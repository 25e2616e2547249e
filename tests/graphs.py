"""Run small graphs on chosen back ends."""

import numpy as np

from recaffe.ops.cpu.backend import CpuBackend
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Value, constant
from recaffe.ops.ir.types import TensorType
from recaffe.ops.reference import ReferenceBackend
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.executing.planner import Planner

random = np.random.default_rng(0)
"""It begins anew for each test, so that no test's data depend on those that ran before it."""


def reseed():
    random.bit_generator.state = np.random.PCG64(0).state


def noise(*shape):
    return random.standard_normal(shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def window(rank=2, stride=1, dilation=1, pad=0, padding="explicit"):
    pads = (pad,) * 2 * rank if isinstance(pad, int) else pad
    return Window((stride,) * rank, (dilation,) * rank, pads, padding)


def fixed(array, dtype=None):
    return constant(np.asarray(array, dtype))


def graph_of(body, *arrays):
    """`body(builder, *inputs)` gives the output, or a list of them."""
    builder = Builder()
    inputs = [Value(f"x{index}", TensorType(x.dtype, (None,) * x.ndim)) for index, x in enumerate(arrays)]
    outputs = body(builder, *inputs)
    return builder.graph(inputs, outputs if isinstance(outputs, list | tuple) else [outputs])


def on_cpu(graph, threads=1, **options):
    return Executor(graph, Planner([CpuBackend(threads, **options)]))


def on_reference(graph):
    return Executor(graph, Planner([ReferenceBackend()]))


def assert_kernels_agree(body, *arrays, tolerance=1e-5, **options):
    """Numba kernels alone give the reference's answer, and the same bits on any number of threads."""
    graph = graph_of(body, *arrays)
    alone, together = (on_cpu(graph, threads, **options)(arrays) for threads in (1, 3))
    for got, again, want in zip(alone, together, on_reference(graph)(arrays), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        peak = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * peak)
        np.testing.assert_array_equal(got, again)


def assert_kernels_match(body, *arrays):
    """Like `assert_kernels_agree`, but exactly, and for any dtype."""
    graph = graph_of(body, *arrays)
    wanted = on_reference(graph)(arrays)
    for threads in 1, 3:
        for got, want in zip(on_cpu(graph, threads)(arrays), wanted, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def awkward(dtype):
    """More than a vector of values, with the dtype's extremes among them."""
    dtype = np.dtype(dtype)
    small = [0, 1, -1, 2, -2, 3, -7, 7, 8, 15, 16, 31, 32, 63, 64, 100, -100]
    if dtype.kind == "b":
        return np.arange(19) % 3 == 1
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        extremes = np.array([limits.min, limits.max, limits.min + 1, limits.max // 3], dtype)
        return np.concatenate([extremes, np.array(small).astype(dtype)])
    limits = np.finfo(dtype)
    special = [np.nan, np.inf, -np.inf, -0.0, limits.max, limits.min, limits.smallest_subnormal]
    with np.errstate(over="ignore"):
        return np.array([*special, *small, 0.5, -0.9, 1.5, 2.5, 255.9, 2.0**31, -(2.0**31), 3e9, 1e19]).astype(dtype)


def assert_calls_match(graph, *calls, plans=1):
    """Kernels alone give the reference's bits in each call, with so many plans. Returns an executor that has them."""
    with np.errstate(all="ignore"):
        wanted = list(map(on_reference(graph), calls))
    for threads in 1, 3:
        executor = on_cpu(graph, threads)
        for arrays, results in zip(calls, wanted, strict=True):
            for got, want in zip(executor(arrays), results, strict=True):
                np.testing.assert_array_equal(got, want, strict=True)
        assert executor.plans_made == plans
    return executor
