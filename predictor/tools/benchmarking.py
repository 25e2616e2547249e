"""Latency percentiles for each level, device and thread count."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..config import PredictorConfig
from ..devices import DeviceChoice
from ..predictor import Predictor
from ..session import Inputs
from .timing import time_calls
from .varying import VaryingInputs

_LEAST_RUNS = 5


@dataclass(frozen=True)
class Latency:
    """Times are in seconds."""

    level: int
    device: str
    threads: int
    ran_on: list[str]
    """The devices that got steps."""
    first_call: float
    """With optimizing, planning and any compiling."""
    runs: int
    plans: int
    """How many were made during those runs."""
    least: float
    p50: float
    p90: float
    p99: float


def bench(
    config: PredictorConfig,
    inputs: Inputs | VaryingInputs,
    *,
    levels: Sequence[int] = (),
    devices: Sequence[DeviceChoice] = (),
    threads: Sequence[int] = (),
    seconds: float = 1.0,
) -> list[Latency]:
    """Call each combination for `seconds`. The defaults are the config's; for open `threads`, one and all cores.

    Each combination goes through `VaryingInputs` from their start. Making them is not timed.
    """
    counts = threads or dict.fromkeys([config.threads or 1, config.thread_count])
    combinations = itertools.product(levels or [config.optimization], devices or [config.device], counts)
    configs = [replace(config, optimization=level, device=device, threads=n) for level, device, n in combinations]
    return [_measure(each, inputs, seconds) for each in configs]


def _measure(config: PredictorConfig, inputs: Inputs | VaryingInputs, seconds: float) -> Latency:
    series: Iterator[Inputs] = iter(inputs) if isinstance(inputs, VaryingInputs) else itertools.repeat(inputs)
    with Predictor(config) as predictor:
        first = next(series)
        first_call, _warming = time_calls(predictor, first, 2)
        ran_on = sorted({step.device for step in predictor.plan(first).steps})
        samples: list[float] = []
        plans_before, deadline = predictor.plans_made, time.perf_counter() + seconds
        while len(samples) < _LEAST_RUNS or time.perf_counter() < deadline:
            samples += time_calls(predictor, next(series), 1)
        plans = predictor.plans_made - plans_before
    device = config.device if isinstance(config.device, str) else ",".join(config.device)
    percentiles = np.percentile(samples, [0, 50, 90, 99]).tolist()
    return Latency(config.level, device, config.thread_count, ran_on, first_call, len(samples), plans, *percentiles)
