"""Latency percentiles for each level, device and thread count."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..config import PredictorConfig
from ..devices import DeviceChoice
from ..predictor import Predictor
from ..session import Inputs
from .profiling import time_calls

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
    least: float
    p50: float
    p90: float
    p99: float


def bench(
    config: PredictorConfig,
    inputs: Inputs,
    *,
    levels: Sequence[int] = (),
    devices: Sequence[DeviceChoice] = (),
    threads: Sequence[int] = (),
    seconds: float = 1.0,
) -> list[Latency]:
    """Call each combination for `seconds`. The defaults are the config's; for open `threads`, one and all cores."""
    counts = threads or dict.fromkeys([config.threads or 1, config.thread_count])
    combinations = itertools.product(levels or [config.optimization], devices or [config.device], counts)
    configs = [replace(config, optimization=level, device=device, threads=n) for level, device, n in combinations]
    return [_measure(each, inputs, seconds) for each in configs]


def _measure(config: PredictorConfig, inputs: Inputs, seconds: float) -> Latency:
    with Predictor(config) as predictor:
        first_call, _warming = time_calls(predictor, inputs, 2)
        samples, deadline = time_calls(predictor, inputs, _LEAST_RUNS), time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            samples += time_calls(predictor, inputs, 1)
        ran_on = sorted({step.device for step in predictor.plan(inputs).steps})
    device = config.device if isinstance(config.device, str) else ",".join(config.device)
    percentiles = np.percentile(samples, [0, 50, 90, 99]).tolist()
    return Latency(config.level, device, config.thread_count, ran_on, first_call, len(samples), *percentiles)
