"""Measure the speeds by which `device="auto"` weighs a GPU against the CPU."""

import math
import time
from collections.abc import Callable

import numpy as np

from ...ops.backend import Backend
from ...ops.buffers import HOST
from ...ops.ir.builder import Builder
from ...ops.ir.costs import flops, traffic
from ...ops.ir.graph import Graph, Value
from ...ops.ir.types import FLOAT32, TensorType
from ...ops.vulkan import Speed
from ..planning import Course, make_plan, trace_stage
from ..runtime import Arena, Machine

_RUNS = 4
_MOST_REPEATS = 256
_LONG_ENOUGH_SECONDS = 0.01

Repeated = Callable[[int], Graph]
"""A graph that does one piece of work so many times."""


def measure_speed(backend: Backend) -> Speed:
    """Rounded to powers of two, so that measuring again seldom changes a choice."""
    tiny, large = _negations(4), _negations(2**22)
    speed = Speed(
        flops=flops(_products(1).nodes[0]) / _seconds_each(backend, _products),
        bytes=traffic(large(1).nodes[0]) / _seconds_each(backend, large),
        step_seconds=_seconds_each(backend, tiny),
    )
    if backend.memory != HOST:
        speed = speed._replace(
            sequence_flops=flops(_sequence(1).nodes[0]) / _seconds_each(backend, _sequence),
            copied_bytes=traffic(large(1).nodes[0]) / _seconds(backend, large(1)),
            round_trip_seconds=_seconds(backend, tiny(1)),
        )
    return Speed(*(2.0 ** round(math.log2(x)) if 0 < x < math.inf else x for x in speed))


def _seconds_each(backend: Backend, repeated: Repeated) -> float:
    """What one more repeat adds, once the repeats stand out from the copies and the call."""
    base, count = _seconds(backend, repeated(1)), 1
    while True:
        count *= 4
        seconds = _seconds(backend, repeated(count))
        if seconds - base > max(base / 2, min(4 * base, _LONG_ENOUGH_SECONDS)):
            return (seconds - base) / (count - 1)
        if count >= _MOST_REPEATS:
            return seconds / count


def _seconds(backend: Backend, graph: Graph) -> float:
    # Without an Engine, whose new lock would wait for a fork that itself waits for the planning under way.
    course, arrays = Course(graph), [np.ones(x.type.sizes, FLOAT32) for x in graph.inputs]
    machine = Machine(course.register_map, Arena())
    machine.feed(arrays)
    stage = trace_stage(course, 0, lambda number: machine.register(number).array())
    assert stage is not None
    executable = make_plan(stage, [backend]).executable
    assert executable is not None
    frame = machine.serving(0, [executable])
    assert frame is not None
    samples = []
    for _ in range(_RUNS):
        start = time.perf_counter()
        frame.run()
        samples.append(time.perf_counter() - start)
    return min(samples)


def _input(*shape: int) -> Value:
    return Value("x", TensorType(FLOAT32, shape))


def _negations(size: int) -> Repeated:
    def repeated(count: int) -> Graph:
        builder = Builder()
        x = y = _input(size)
        for _ in range(count):
            y = builder.add("Neg", y)
        return builder.graph([x], [y])

    return repeated


def _products(count: int) -> Graph:
    builder, width = Builder(), 512
    weights, bias = builder.constant(np.full((width, width), 1 / width), FLOAT32), np.zeros(width, FLOAT32)
    x = y = _input(1024, width)
    for _ in range(count):
        y = builder.add("Dense", y, weights, builder.constant(bias))
    return builder.graph([x], [y])


def _sequence(count: int) -> Graph:
    builder, units = Builder(), 256
    x, h = _input(16 * count, 1, 4 * units), _input(1, 1, units)
    weights, bias = (builder.constant(np.zeros(shape), FLOAT32) for shape in [(1, 4 * units, units), (1, 4 * units)])
    layer = builder.node("Recurrence", x, weights, bias, h, h, cell="lstm", units=units, backwards=(False,))
    return builder.graph([x, h], layer.outputs)
