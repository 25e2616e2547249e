"""Operators that make a tensor from attributes and sizes."""

import numpy as np

from ...defs.text import encoded
from ...ir.builder import Builder
from ...ir.fragments import END, require_rank
from ...ir.graph import Value, constant
from ...ir.schema import require
from ...ir.types import FLOAT32, FLOAT64, INDICES, INT64, STRING
from ..dynamic.branching import for_each_length
from ..dynamic.varying import Tensor
from ..table import operator
from ..tensors import computable, dtype_of
from .common import cast, cut, index, like, positions, scalar, size, unsqueeze, vector, widened


@operator("Constant")
def constant_(
    b: Builder,
    *,
    value: np.ndarray | None = None,
    sparse_value: np.ndarray | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: tuple[int, ...] | None = None,
    value_string: str | None = None,
    value_strings: tuple[str, ...] | None = None,
) -> Value:
    arrays = [x for x in (value, sparse_value) if x is not None]
    arrays += [np.array(x, FLOAT32) for x in (value_float, value_floats) if x is not None]
    arrays += [np.array(x, INT64) for x in (value_int, value_ints) if x is not None]
    encode = np.vectorize(encoded, [STRING])
    arrays += [encode(np.array(x, STRING)) for x in (value_string, value_strings) if x is not None]
    require(len(arrays) == 1, f"it must have exactly one value, but it has {len(arrays)}")
    return constant(arrays[0])


@operator("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Value, *, value: np.ndarray | None = None) -> Tensor:
    fill = b.constant(np.float32(0) if value is None else value)
    computable(fill.type.dtype)
    return for_each_length(b, shape, lambda sizes: b.add("Expand", scalar(b, fill), sizes))


@operator("Range", widens=True)
def range_(b: Builder, start: Value, limit: Value, delta: Value) -> Value:
    return b.add("Range", scalar(b, start), scalar(b, limit), scalar(b, delta))


@operator("EyeLike")
def eye_like(b: Builder, x: Value, *, k: int, dtype: int | None = None) -> Value:
    require_rank(x, 2)
    diagonal = b.add("Equal", b.add("Add", positions(b, x, 0), index(k)), positions(b, x, 1))
    return cast(b, diagonal, dtype_of(dtype) if dtype else x.type.dtype)


def _drawn(
    b: Builder,
    op: str,
    source: Value,
    is_shape: bool,
    dtype: int | None,
    scale: float,
    shift: float,
    seed: float | None,
) -> Value:
    wanted = dtype_of(dtype) if dtype else source.type.dtype
    shape = source if is_shape else b.add("Shape", source)
    y = b.draw(op, shape, seed, FLOAT64 if wanted == FLOAT64 else FLOAT32)
    return cast(b, b.add("Add", b.add("Mul", y, like(y, scale)), like(y, shift)), wanted)


@operator("RandomNormal", "RandomNormalLike")
def random_normal(
    b: Builder,
    shape: Value,
    *,
    operator: str,
    mean: float,
    scale: float,
    dtype: int | None = None,
    seed: float | None = None,
) -> Value:
    return _drawn(b, "RandomNormal", shape, not operator.endswith("Like"), dtype, scale, mean, seed)


@operator("RandomUniform", "RandomUniformLike")
def random_uniform(
    b: Builder,
    shape: Value,
    *,
    operator: str,
    low: float,
    high: float,
    dtype: int | None = None,
    seed: float | None = None,
) -> Value:
    return _drawn(b, "RandomUniform", shape, not operator.endswith("Like"), dtype, high - low, low, seed)


@operator("Bernoulli")
def bernoulli(b: Builder, chances: Value, *, dtype: int | None = None, seed: float | None = None) -> Value:
    """The standard's function body compares the wrong way round, and gives a one with the chance of a zero."""
    draws = b.draw("RandomUniform", b.add("Shape", chances), seed, FLOAT64)
    return cast(b, b.add("Less", draws, cast(b, chances, FLOAT64)), dtype_of(dtype) if dtype else chances.type.dtype)


@operator("Multinomial")
def multinomial(b: Builder, logits: Value, *, sample_size: int, dtype: int, seed: float | None = None) -> Value:
    """A draw's class is the number of running sums of the chances that it reaches."""
    require_rank(logits, 2)
    require(dtype_of(dtype) in INDICES, "dtype must be int32 or int64")
    sums = b.add("Accumulate", cast(b, b.add("Softmax", widened(b, logits), axis=1), FLOAT64), axis=1)
    draws = b.draw("RandomUniform", vector(b, size(b, logits, 0), sample_size), seed, FLOAT64)
    draws = b.add("Mul", draws, cut(b, sums, 1, -1, END))  # rounding leaves the total near 1
    is_reached = b.add("LessOrEqual", unsqueeze(b, cut(b, sums, 1, 0, -1), [1]), unsqueeze(b, draws, [2]))
    return b.add("ReduceSum", cast(b, is_reached, dtype_of(dtype)), axes=(2,), keepdims=False)
