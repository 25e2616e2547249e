"""Operators of the domain com.microsoft that ONNX Runtime's quantizer puts into published models."""

import functools

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import OpError, require
from ...ir.types import FLOAT32
from ..table import operator
from .common import cast, index, like, scalar, size, squeeze, transpose
from .matrix import as_matrices
from .quantization import centered, dynamic_quantize, matmul_integer, quantize, saturated
from .vendor import with_bias


def _single(b: Builder, parameter: Value) -> Value:
    fits = all(length in (1, None) for length in parameter.type.shape)
    require(fits, "the scale or zero point {0} must be a single number", parameter.type)
    return scalar(b, parameter)


def _steps(b: Builder, x: Value, zero: Value | None) -> Value:
    """How far `x` lies from its zero point, as floats."""
    return centered(b, x, zero and _single(b, zero), 0, FLOAT32)


def _dequantized(b: Builder, x: Value, scale: Value, zero: Value | None) -> Value:
    return b.fold("Mul", _steps(b, x, zero), _single(b, scale))


def _requantized(b: Builder, y: Value, scale: Value, zero: Value | None, stored: Value) -> Value:
    return quantize(b, y, _single(b, scale), _single(b, zero or like(stored, 0)))


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    b: Builder,
    x: Value,
    w: Value,
    x_scale: Value,
    w_scale: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    """In float32 even where the scales are float16, which the sums would overflow."""
    x, w, added = as_matrices(b, x, w)
    sums = cast(b, matmul_integer(b, x, w, x_zero and _single(b, x_zero), w_zero), FLOAT32)
    y = b.add("Mul", sums, b.fold("Mul", cast(b, x_scale, FLOAT32), cast(b, w_scale, FLOAT32)))
    return cast(b, squeeze(b, with_bias(b, y, bias and cast(b, bias, FLOAT32)), added), x_scale.type.dtype)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    b: Builder, x: Value, w: Value, w_scale: Value, w_zero: Value | None = None, bias: Value | None = None
) -> Value:
    stored, x_scale, x_zero = dynamic_quantize(b, x)
    return matmul_integer_to_float(b, stored, w, x_scale, w_scale, x_zero, w_zero, bias)


@operator("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def qlinear_binary(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None = None,
    y: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    operator: str,
) -> Value:
    if not (y and y_scale and scale):
        raise OpError("it needs two inputs and three scales")
    x_scale, y_scale, scale = (_single(b, value) for value in (x_scale, y_scale, scale))
    left, right = _steps(b, x, x_zero), _steps(b, y, y_zero)
    # The scales meet first, so that where one is twice the other, a half step is exactly that.
    if operator.endswith("Add"):
        x_ratio, y_ratio = b.fold("Div", x_scale, scale), b.fold("Div", y_scale, scale)
        steps = b.add("Add", b.fold("Mul", left, x_ratio), b.fold("Mul", right, y_ratio))
    else:
        steps = b.add("Mul", b.add("Mul", left, right), b.fold("Div", b.fold("Mul", x_scale, y_scale), scale))
    # Unlike QuantizeLinear, these round after adding the zero point, which decides ties.
    steps = b.add("Add", steps, cast(b, _single(b, zero), FLOAT32)) if zero else steps
    return saturated(b, steps, None, x.type.dtype)


@operator("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu")
def qlinear_activation(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    operator: str,
    alpha: float = 0.01,
) -> Value:
    if not scale:
        raise OpError("it needs a scale for its result")
    real = _dequantized(b, x, x_scale, x_zero)
    y = b.add("Sigmoid", real) if operator.endswith("Sigmoid") else b.add("LeakyRelu", real, alpha=alpha)
    return _requantized(b, y, scale, zero, x)


@operator("com.microsoft.QLinearGlobalAveragePool")
def qlinear_global_average_pool(
    b: Builder, x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value, *, channels_last: int = 0
) -> Value:
    axes = tuple(range(1, x.type.rank - 1) if channels_last else range(2, x.type.rank))
    count = functools.reduce(functools.partial(b.fold, "Mul"), (size(b, x, axis) for axis in axes), index(1))
    factor = b.fold("Div", _single(b, x_scale), b.fold("Mul", _single(b, scale), cast(b, count, FLOAT32)))
    sums = b.add("ReduceSum", _steps(b, x, x_zero), axes=axes)  # of whole numbers, so that ties stay ties
    return saturated(b, b.add("Mul", sums, factor), _single(b, zero), zero.type.dtype)


@operator("com.microsoft.QLinearConcat")
def qlinear_concat(b: Builder, scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    require(triples and len(triples) % 3 == 0 and all(triples), "each input needs a scale and a zero point")
    parts = [_dequantized(b, *triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return _requantized(b, b.add("Concat", *parts, axis=axis), scale, zero, zero)


@operator("com.microsoft.QGemm")
def qgemm(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    require(bool(scale) == bool(zero), "its result needs both a scale and a zero point, or neither")
    x, w = (transpose(b, value, (1, 0)) if swaps else value for value, swaps in ((x, transA), (w, transB)))
    sums = cast(b, with_bias(b, matmul_integer(b, x, w, _single(b, x_zero), w_zero), bias), FLOAT32)
    factor = b.fold("Mul", b.fold("Mul", _single(b, x_scale), like(sums, alpha)), w_scale)
    if not (scale and zero):
        return b.add("Mul", sums, factor)
    steps = b.add("Mul", sums, b.fold("Div", factor, _single(b, scale)))
    return saturated(b, steps, _single(b, zero), zero.type.dtype)
