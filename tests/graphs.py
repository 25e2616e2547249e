"""Run small graphs on chosen back ends."""

import numpy as np

from recaffe.ops.cpu import CpuBackend
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Value, constant
from recaffe.ops.ir.types import TensorType
from recaffe.ops.reference import ReferenceBackend
from recaffe.predictor.executor import Executor
from recaffe.predictor.runner import Runner

_random = np.random.default_rng(0)


def noise(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def fixed(array, dtype=None):
    return constant(np.asarray(array, dtype))


def graph_of(body, *arrays):
    """`body(builder, *inputs)` gives the output, or a list of them."""
    builder = Builder()
    inputs = [Value(f"x{index}", TensorType(x.dtype, (None,) * x.ndim)) for index, x in enumerate(arrays)]
    outputs = body(builder, *inputs)
    return builder.graph(inputs, outputs if isinstance(outputs, list | tuple) else [outputs])


def on_cpu(graph, threads=1, **options):
    return Executor(graph, Runner([CpuBackend(threads, **options)]))


def on_reference(graph):
    return Executor(graph, Runner([ReferenceBackend()]))


def assert_kernels_agree(body, *arrays, tolerance=1e-5, **options):
    """Numba kernels alone give the reference's answer, and the same bits on any number of threads."""
    graph = graph_of(body, *arrays)
    alone, together = (on_cpu(graph, threads, **options)(arrays) for threads in (1, 3))
    for got, again, want in zip(alone, together, on_reference(graph)(arrays), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        peak = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * peak)
        np.testing.assert_array_equal(got, again)
