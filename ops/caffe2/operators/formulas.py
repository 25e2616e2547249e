"""Elementwise operators that are short formulas in simpler ones."""

import math

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import checked_axis, checked_count, require_dtype
from ...ir.types import FLOAT16, FLOAT32, FLOAT64, INT64
from ..arguments import require_argument
from ..table import Float, Index, Number, Real, operator
from .common import calculate, converted, cut, one_per_row, row_shape, size_vector, stacked, with_trailing_axes

_HALF_MAX = float(np.finfo(FLOAT16).max)
_BOX_COX_FLOOR = 1e-6


@operator("Cube")
def cube(b: Builder, x: Number) -> Value:
    return b.add("Mul", b.add("Mul", x, x), x)


@operator("Cbrt")
def cube_root(b: Builder, x: Float) -> Value:
    return b.add("Mul", b.add("Sign", x), calculate(b, "Pow", b.add("Abs", x), 1 / 3))


@operator("Rsqrt")
def reciprocal_root(b: Builder, x: Float) -> Value:
    return b.add("Reciprocal", b.add("Sqrt", x))


@operator("Log1p")
def log_of_one_plus(b: Builder, x: Float) -> Value:
    """In float64, where the sum keeps the digits of a small x. One that is smaller still is its own result."""
    logarithm = converted(b, b.add("Log", calculate(b, "Add", converted(b, x, FLOAT64), 1)), FLOAT32)
    return b.add("Where", calculate(b, "Less", b.add("Abs", x), 2**-24), x, logarithm)


@operator("Logit")
def logit(b: Builder, x: Float, *, eps: float = 1e-6) -> Value:
    require_argument(0 < eps < 0.5, f"eps must be between 0 and 0.5, not {eps}")
    x = b.add("Clip", x, low=eps, high=float(1 - np.float32(eps)))
    return b.add("Log", b.add("Div", x, calculate(b, "Sub", 1, x)))


@operator("Gelu")
def gelu(b: Builder, x: Float, *, fast_gelu: bool = False) -> Value:
    return b.add("GeluTanh" if fast_gelu else "Gelu", x)


@operator("Mish")
def mish(b: Builder, x: Real) -> Value:
    return b.add("Mul", x, b.add("Tanh", b.add("Softplus", x)))


@operator("ReluN")
def capped_relu(b: Builder, x: Float, *, n: float = 6.0) -> Value:
    require_argument(n > 0, f"n must be positive, not {n}")
    return b.add("Clip", x, low=0.0, high=n)


@operator("ThresholdedRelu")
def thresholded_relu(b: Builder, x: Float, *, alpha: float = 1.0) -> Value:
    return calculate(b, "Where", calculate(b, "Greater", x, alpha), x, 0)


@operator("Glu")
def gated_linear_unit(b: Builder, x: Float, *, dim: int = -1) -> Value:
    values, gates = b.node("Split", x, axis=checked_axis(dim, x.type), count=2).outputs
    return b.add("Mul", values, b.add("Sigmoid", gates))


@operator("IsNaN")
def is_nan(b: Builder, x: Real) -> Value:
    return converted(b, b.add("Not", b.add("Equal", x, x)), np.dtype(np.uint8))


@operator("ReplaceNaN")
def replace_nan(b: Builder, x: Real, *, value: float = 0.0) -> Value:
    return calculate(b, "Where", b.add("Equal", x, x), x, value)


@operator("Mod")
def remainder(b: Builder, x: Index, *, divisor: int, sign_follow_divisor: bool = False) -> Value:
    require_argument(divisor != 0, "the divisor must not be 0")
    wide = b.add("Mod", converted(b, x, INT64), b.constant(divisor, INT64), truncated=not sign_follow_divisor)
    return converted(b, wide, x.type.dtype)


@operator("FloatToHalf")
def to_half(b: Builder, x: Float, *, clip: bool = False) -> Value:
    return converted(b, b.add("Clip", x, low=-_HALF_MAX, high=_HALF_MAX) if clip else x, FLOAT16)


@operator("HalfToFloat")
def from_half(b: Builder, x: Value) -> Value:
    require_dtype((FLOAT16,), x.type)
    return converted(b, x, FLOAT32)


@operator("RowMul")
def scale_rows(b: Builder, x: Float, factors: Float) -> Value:
    return b.add("Mul", x, with_trailing_axes(b, one_per_row(b, factors, x), x.type.rank - 1))


@operator("SquareRootDivide")
def divide_rows_by_root(b: Builder, x: Float, counts: Number) -> Value:
    """A count of 0 leaves its row as it is."""
    counts = converted(b, counts, FLOAT32)
    return scale_rows(b, x, reciprocal_root(b, calculate(b, "Where", calculate(b, "Equal", counts, 0), 1, counts)))


@operator("MakeTwoClass")
def two_classes(b: Builder, x: Float) -> Value:
    return stacked(b, calculate(b, "Sub", 1, x), x)


@operator("BatchBoxCox")
def box_cox(b: Builder, x: Real, powers: Real, shifts: Real) -> Value:
    powers, shifts = (b.add("Reshape", vector, row_shape(b, x)) for vector in (powers, shifts))
    shifted = calculate(b, "Max", b.add("Add", x, shifts), _BOX_COX_FLOOR)
    general = b.add("Div", calculate(b, "Sub", b.add("Pow", shifted, powers), 1), powers)
    return b.add("Where", calculate(b, "Equal", powers, 0), b.add("Log", shifted), general)


@operator("SinusoidPositionEncoding")
def encode_positions(
    b: Builder, positions: Index, *, embedding_size: int = 100, alpha: float = 10000.0, amplitude: float = 1.0
) -> Value:
    """Caffe2 reads only the first column, and repeats its result for the others."""
    require_rank(positions, 2)
    require_argument(embedding_size > 0 and alpha > 0, "embedding_size and alpha must be positive")
    channels = np.arange(checked_count(embedding_size))
    first = with_trailing_axes(b, converted(b, cut(b, positions, 1, 0, 1), FLOAT32), 1)
    angles = b.add("Mul", first, b.constant(alpha ** (-channels / embedding_size), FLOAT32))
    waves = b.add("Sin", b.add("Add", angles, b.constant(channels % 2 * math.pi / 2, FLOAT32)))
    return b.add("Expand", calculate(b, "Mul", waves, amplitude), size_vector(b, b.add("Shape", positions), [1]))
