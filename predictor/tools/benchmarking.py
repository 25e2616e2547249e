"""Latency percentiles for each level, device and thread count."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...proto.saved import ModelArgument
from ..config import PredictorConfig
from ..devices.choice import DeviceChoice
from ..predictor import Predictor
from ..session import Inputs
from .peer import PEER, Peer, blamed_on_peer
from .timing import time_calls
from .varying import VaryingInputs

_LEAST_RUNS = 5


@dataclass(frozen=True)
class Latency:
    """Times are in seconds."""

    level: int | None
    """None for ONNX Runtime, whose device is "onnxruntime"."""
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
    onnxruntime: ModelArgument | None = None,
) -> list[Latency]:
    """Call each combination for `seconds`. The defaults are the config's; for open `threads`, one and all cores.

    Each combination goes through `VaryingInputs` from their start. Making them is not timed.

    onnxruntime: the model's file, to time the real ONNX Runtime too, with its defaults and each count of threads.
    """
    counts = threads or dict.fromkeys([config.threads or 1, config.thread_count])
    combinations = itertools.product(levels or [config.optimization], devices or [config.device], counts)
    configs = [replace(config, optimization=level, device=device, threads=n) for level, device, n in combinations]
    peer = None if onnxruntime is None else Peer(onnxruntime, config.net.interface)
    results = [_measure(each, inputs, seconds) for each in configs]
    return results + [_measure_peer(peer, count, inputs, seconds) for count in counts if peer]


def _measure(config: PredictorConfig, inputs: Inputs | VaryingInputs, seconds: float) -> Latency:
    series = _series(inputs)
    with Predictor(config) as predictor:
        first = next(series)
        first_call, _warming = time_calls(predictor, first, 2)
        ran_on = sorted({step.device for step in predictor.plan(first).steps})
        plans_before = predictor.plans_made
        runs, percentiles = _sampled(predictor, series, seconds)
        plans = predictor.plans_made - plans_before
    device = config.device if isinstance(config.device, str) else ",".join(config.device)
    return Latency(config.level, device, config.thread_count, ran_on, first_call, runs, plans, *percentiles)


def _measure_peer(peer: Peer, threads: int, inputs: Inputs | VaryingInputs, seconds: float) -> Latency:
    series = map(peer.feeds, _series(inputs))
    first, start = next(series), time.perf_counter()
    call = functools.partial(peer.session(threads).run, peer.output_names)
    opening = time.perf_counter() - start  # which is when it optimizes and plans
    with blamed_on_peer():
        first_call, _warming = time_calls(call, first, 2)
        runs, percentiles = _sampled(call, series, seconds)
    return Latency(None, PEER, threads, ["cpu"], opening + first_call, runs, 0, *percentiles)


def _series(inputs: Inputs | VaryingInputs) -> Iterator[Inputs]:
    return iter(inputs) if isinstance(inputs, VaryingInputs) else itertools.repeat(inputs)


def _sampled(call: Callable[[Any], object], series: Iterator[Any], seconds: float) -> tuple[int, list[float]]:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < _LEAST_RUNS or time.perf_counter() < deadline:
        samples += time_calls(call, next(series), 1)
    return len(samples), np.percentile(samples, [0, 50, 90, 99]).tolist()
