"""Random tensors. Without a seed they are drawn afresh at every run; with one they follow from it and a position.

The position is a few integers: the number of earlier calls, and then the round of each loop around the node.
"""

from collections.abc import Sequence

import numpy as np

from ..ir.schema import elements, op, require, require_dtype
from ..ir.sizes import may_be_size
from ..ir.types import FLOAT32, INDICES, TensorType


def _random_type(shape: TensorType, *position: TensorType, dtype: np.dtype, seed: float | None) -> TensorType:
    require_dtype(INDICES, shape)
    sizes = elements(shape)
    require(all(map(may_be_size, sizes)), f"shape {list(shape.content or ())} has a negative size")
    return TensorType(dtype, sizes)


def _generator(seed: float | None, position: Sequence[np.ndarray]) -> np.random.Generator:
    if seed is None:
        return np.random.default_rng()
    bits = np.float64(seed).view(np.uint64).item()  # ONNX's seeds may be negative or fractional
    return np.random.default_rng(np.random.SeedSequence(bits, spawn_key=[x.item() for x in position]))


@op("RandomUniform", infer=_random_type, data_inputs=slice(1), shape_inputs=(0,), deterministic=False)
def random_uniform(
    shape: np.ndarray, *position: np.ndarray, dtype: np.dtype = FLOAT32, seed: float | None = None
) -> np.ndarray:
    """From 0 up to but not including 1, in float32 or float64."""
    return _generator(seed, position).random(shape.ravel().tolist(), dtype)


@op("RandomNormal", infer=_random_type, data_inputs=slice(1), shape_inputs=(0,), deterministic=False)
def random_normal(
    shape: np.ndarray, *position: np.ndarray, dtype: np.dtype = FLOAT32, seed: float | None = None
) -> np.ndarray:
    """With mean 0 and variance 1, in float32 or float64."""
    return _generator(seed, position).standard_normal(shape.ravel().tolist(), dtype)
