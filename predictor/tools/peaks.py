"""How fast a device can compute and read, measured with recaffe's own kernels."""

import functools
import time
from dataclasses import dataclass

import numpy as np

from ...ops.backend import Run, Step, Storage
from ...ops.ir.builder import Builder
from ...ops.ir.costs import flops, traffic
from ...ops.ir.graph import Node, Value
from ...ops.ir.types import FLOAT32, TensorType
from ..devices.backends import open_backends
from ..executing.executor import Executor
from ..executing.planner import Planner

_MEASURING_SECONDS = 0.2


@dataclass(frozen=True)
class Peak:
    flops_per_second: float
    bytes_per_second: float


def _seconds(run: Run) -> float:
    """A step's seconds, by the device's own clock where it has one."""
    start = time.perf_counter()
    on_device = run()
    return time.perf_counter() - start if on_device is None else on_device


@functools.cache
def measure_peak(device: str, threads: int) -> Peak:
    """A product whose weights stay in cache gives the FLOP/s, and one row times 128 MiB of weights the bandwidth."""
    square, square_seconds = _best_product(device, threads, rows=768 * threads, depth=512, width=384)
    tall, tall_seconds = _best_product(device, threads, rows=1, depth=4096, width=8192)
    return Peak(flops(square) / square_seconds, traffic(tall) / tall_seconds)


def _best_product(device: str, threads: int, rows: int, depth: int, width: int) -> tuple[Node, float]:
    builder, x = Builder(), Value("x", TensorType(FLOAT32, (rows, depth)))
    weights, bias = builder.constant(np.ones((width, depth), FLOAT32)), builder.constant(np.zeros(width, FLOAT32))
    product = builder.node("Dense", x, weights, bias)
    executor = Executor(builder.graph([x], product.outputs), Planner(open_backends(device, threads)))
    samples: list[float] = []

    def observer(step: Step, run: Run, storage: Storage) -> None:
        seconds = _seconds(run)
        if step.op == "Dense":
            samples.append(seconds)

    arrays = [np.ones((rows, depth), FLOAT32)]
    while len(samples) < 3 or sum(samples) < _MEASURING_SECONDS:
        executor(arrays, observer)
    return product, min(samples)
