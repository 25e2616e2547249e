"""Operators that make tensors at random."""

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import require_rank, sizes_of
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import FLOAT32, FLOAT64, INT32
from ..arguments import require_argument
from ..table import Float, operator
from .common import as_scalar, as_vector, cut, shaped_like, size_of, size_vector
from .fills import Extent


def _spread(b: Builder, unit: Value, scale: Value, shift: Value) -> Value:
    return b.add("Add", b.add("Mul", unit, scale), shift)


@operator("GaussianFill")
def gaussian_fill(
    b: Builder,
    source: Value | None = None,
    *,
    extent: Extent,
    device_seed: int | None,
    mean: float = 0.0,
    std: float = 1.0,
) -> Value:
    require_argument(std >= 0, f"std {std} must not be negative")
    unit = b.draw("RandomNormal", extent.vector(b, source), device_seed)
    return _spread(b, unit, b.constant(std, FLOAT32), b.constant(mean, FLOAT32))


@operator("UniformFill")
def uniform_fill(
    b: Builder,
    source: Value | None = None,
    lower: Float | None = None,
    upper: Float | None = None,
    *,
    extent: Extent,
    device_seed: int | None,
    min: float = 0.0,
    max: float = 1.0,
) -> Value:
    low, high = _bounds(b, (lower, upper), (min, max), FLOAT32)
    return _spread(b, b.draw("RandomUniform", extent.vector(b, source), device_seed), b.fold("Sub", high, low), low)


@operator("UniformIntFill")
def uniform_int_fill(
    b: Builder,
    source: Value | None = None,
    lower: Value | None = None,
    upper: Value | None = None,
    *,
    extent: Extent,
    device_seed: int | None,
    min: int = 0,
    max: int = 1,
) -> Value:
    """Both bounds are included."""
    low, high = _bounds(b, (lower, upper), (min, max), FLOAT64)
    count = b.fold("Add", b.fold("Sub", high, low), b.constant(1, FLOAT64))
    unit = b.draw("RandomUniform", extent.vector(b, source), device_seed, FLOAT64)
    return b.add("Cast", b.add("Floor", _spread(b, unit, count, low)), to=INT32)


def _bounds(
    b: Builder, inputs: tuple[Value | None, Value | None], arguments: tuple[float, float], dtype: np.dtype
) -> list[Value]:
    given = [bound for bound in inputs if bound is not None]
    require_argument(len(given) != 1, "the bounds must be both inputs or both arguments")
    require_argument(given or arguments[0] <= arguments[1], "'min' must not exceed 'max'")
    return [b.fold("Cast", as_scalar(b, x), to=dtype) for x in given or map(b.constant, arguments)]


def _fan_scale(b: Builder, x: Value, axis: int, gain: float) -> Value:
    """sqrt(gain / fan), where the fan is the number of elements at each position along `axis`."""
    require(x.type.rank > axis, f"the fan of {{0}} is taken from axis {axis}, which it lacks", x.type)
    size, count = (b.add("Cast", n, to=FLOAT32) for n in (sizes_of(b, x, [axis]), b.add("Shape", as_vector(b, x))))
    return b.add("Sqrt", b.add("Div", b.add("Mul", size, b.constant(gain, FLOAT32)), count))


@operator("XavierFill")
def xavier_fill(b: Builder, source: Value | None = None, *, extent: Extent, device_seed: int | None) -> Value:
    signed = uniform_fill(b, source, extent=extent, device_seed=device_seed, min=-1.0, max=1.0)
    return b.add("Mul", signed, _fan_scale(b, signed, axis=0, gain=3))


@operator("MSRAFill")
def msra_fill(b: Builder, source: Value | None = None, *, extent: Extent, device_seed: int | None) -> Value:
    unit = b.draw("RandomNormal", extent.vector(b, source), device_seed)
    return b.add("Mul", unit, _fan_scale(b, unit, axis=1, gain=2))


@operator("WeightedSample", outputs=2)
def weighted_sample(
    b: Builder, weights: Float, values: Float | None = None, *, output_count: int, device_seed: int | None
) -> list[Value]:
    """One column of each row, drawn by weight, and the value there."""
    require_rank(weights, 2)
    require_argument(output_count == 1 + bool(values), "there must be as many outputs as inputs")
    sums = b.add("Accumulate", weights, axis=1)
    unit = b.draw("RandomUniform", size_vector(b, size_of(b, weights), [1]), device_seed)
    draws = b.add("Mul", unit, cut(b, sums, 1, -1))
    passed = b.add("Cast", b.add("LessOrEqual", cut(b, sums, 1, 0, -1), draws), to=INT32)
    columns = b.add("ReduceSum", passed, axes=(1,))
    return [columns, b.add("GatherElements", shaped_like(b, values, weights), columns, axis=1)] if values else [columns]
