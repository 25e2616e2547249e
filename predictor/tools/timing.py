"""Time whole calls."""

import time
from collections.abc import Callable
from typing import Any


def time_calls(predictor: Callable[[Any], object], inputs: Any, runs: int) -> list[float]:
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        predictor(inputs)
        samples.append(time.perf_counter() - start)
    return samples
