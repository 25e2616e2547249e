"""Random tensors. Without a seed they are drawn afresh at every run; with one they follow from it and a position.

The position is a few integers: the number of earlier calls, and then the round of each loop around the node. The
generator is SplitMix64, whose n-th word needs none before it, so a kernel draws the same on any number of threads.
"""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir.schema import elements, op, require, require_dtype
from ..ir.sizes import may_be_size
from ..ir.types import FLOAT32, FLOAT64, INDICES, INT64, TensorType

GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _random_type(shape: TensorType, *position: TensorType, dtype: np.dtype, seed: float | None) -> TensorType:
    require_dtype(INDICES, shape)
    require_dtype((INT64,), *position)
    require(dtype in (FLOAT32, FLOAT64), f"numbers are drawn in float32 or float64, not in {dtype}")
    sizes = elements(shape)
    require(all(map(may_be_size, sizes)), f"shape {list(shape.content or ())} has a negative size")
    return TensorType(dtype, sizes)


def seed_bits(seed: float | None) -> np.uint64:
    """ONNX's seeds may be negative or fractional."""
    return np.frombuffer(os.urandom(8), np.uint64)[0] if seed is None else np.float64(seed).view(np.uint64)


def mixed(words: Any) -> Any:
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def _fractions(seed: float | None, position: Sequence[np.ndarray], count: int, bits: int) -> np.ndarray:
    key = mixed(seed_bits(seed) + GAMMA)
    for number in position:
        key = mixed(key + (number.reshape(()) + 1).astype(np.uint64) * GAMMA)
    return (mixed(key + np.arange(1, count + 1, dtype=np.uint64) * GAMMA) >> np.uint64(64 - bits)) * 2.0**-bits


@op("RandomUniform", infer=_random_type, data_inputs=slice(0), shape_inputs=(0,), deterministic=False)
def random_uniform(
    shape: np.ndarray, *position: np.ndarray, dtype: np.dtype = FLOAT32, seed: float | None = None
) -> np.ndarray:
    """From 0 up to but not including 1, in float32 or float64."""
    sizes = shape.ravel().tolist()
    return _fractions(seed, position, math.prod(sizes), 52 if dtype == FLOAT64 else 24).astype(dtype).reshape(sizes)


@op("RandomNormal", infer=_random_type, data_inputs=slice(0), shape_inputs=(0,), deterministic=False)
def random_normal(
    shape: np.ndarray, *position: np.ndarray, dtype: np.dtype = FLOAT32, seed: float | None = None
) -> np.ndarray:
    """With mean 0 and variance 1, in float32 or float64. Box and Muller's method makes them in pairs."""
    sizes = shape.ravel().tolist()
    count = math.prod(sizes)
    tails, turns = _fractions(seed, position, count + count % 2, 52).reshape(-1, 2).T
    points = np.sqrt(-2 * np.log(1 - tails)) * np.exp(2j * np.pi * turns)
    return points.view(FLOAT64)[:count].astype(dtype).reshape(sizes)
