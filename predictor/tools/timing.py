"""Time whole calls."""

import time

from ..predictor import Predictor
from ..session import Inputs


def time_calls(predictor: Predictor, inputs: Inputs, runs: int) -> list[float]:
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        predictor(inputs)
        samples.append(time.perf_counter() - start)
    return samples
