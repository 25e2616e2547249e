"""Convolutions and matrix products of bytes by bytes."""

from typing import Any, NamedTuple

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require, require_dtype
from ...ir.types import BYTES, FLOAT32, INT32, UINT8
from ..table import operator
from .common import cast, like, squeeze, transpose, with_bias
from .convolution import check_kernel
from .matrix import as_matrices
from .quantization import (
    broadcastable,
    dynamic_quantize,
    rounding_to,
    saturated,
    scalar_if_single,
    signed_like,
    single,
    unsigned,
    unsigned_zero,
)
from .windows import Numbers, window_of


class Scaling(NamedTuple):
    """What becomes of the sums: int32 without `factors`, bytes with `y_zero`, and otherwise floats."""

    bias: Value | None = None
    factors: Value | None = None
    x_scale: Value | None = None
    y_zero: Value | None = None


def _layer(
    b: Builder, op: str, x: Value, w: Value, x_zero: Value, w_zero: Value, scaling: Scaling, **geometry: Any
) -> Value:
    bias, factors, x_scale, y_zero = scaling
    require_dtype(BYTES, x.type, x_zero.type)
    if x_zero.is_constant:
        x, x_zero = unsigned(b, x), b.constant(unsigned_zero(x_zero), UINT8)
    operands = x, w, bias, None, x_zero, w_zero, factors, x_scale
    if y_zero and y_zero.is_constant and factors and factors.is_constant:
        return signed_like(b, b.add(op, *operands, rounding=rounding_to(y_zero), **geometry), y_zero)
    y = b.add(op, *operands, **geometry)
    return saturated(b, y, y_zero) if y_zero else y


def _convolved(
    b: Builder,
    x: Value,
    w: Value,
    x_zero: Value | None,
    w_zero: Value | None,
    scaling: Scaling,
    *,
    group: int,
    kernel_shape: Numbers = (),
    **window: Any,
) -> Value:
    check_kernel(w, kernel_shape)
    zeros = single(b, x_zero or like(x, 0)), scalar_if_single(b, w_zero or like(w, 0))
    return _layer(b, "QuantizedConv", x, w, *zeros, scaling, window=window_of(x, **window), group=group)


@operator("ConvInteger")
def conv_integer(
    b: Builder, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **attributes: Any
) -> Value:
    return _convolved(b, x, w, x_zero, w_zero, Scaling(), **attributes)


@operator("QLinearConv")
def qlinear_conv(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    factors = b.fold("Div", b.fold("Mul", single(b, x_scale), scalar_if_single(b, w_scale)), single(b, y_scale))
    return _convolved(b, x, w, x_zero, w_zero, Scaling(bias, factors, y_zero=single(b, y_zero)), **attributes)


def _by_row(b: Builder, parameter: Value, x: Value) -> Value:
    return broadcastable(b, parameter, x, -2) if parameter.type.rank == 1 else parameter


def multiplied(b: Builder, x: Value, w: Value, x_zero: Value | None, w_zero: Value | None, scaling: Scaling) -> Value:
    """Of matrices. One layer, if `w` is a constant matrix and nothing differs from row to row."""
    x_zero, w_zero = _by_row(b, x_zero or like(x, 0), x), scalar_if_single(b, w_zero or like(w, 0))
    bias, factors, x_scale, y_zero = scaling
    if (
        w.is_constant
        and w.type.rank == 2
        and all(each.type.rank == 0 for each in (x_zero, x_scale, y_zero) if each)
        and all(each.type.rank <= 1 for each in (w_zero, factors) if each)
        and (bias is None or bias.type.shape == w.type.shape[1:])
    ):
        return _layer(b, "QuantizedDense", x, transpose(b, w, (1, 0)), x_zero, w_zero, scaling)
    y = b.add("MatMulInteger", x, w, x_zero, w_zero)
    if bias and bias.type.dtype == INT32:
        y, bias = b.add("Add", y, bias), None
    if factors:
        y = b.add("Mul", cast(b, y, FLOAT32), b.fold("Mul", x_scale, factors) if x_scale else factors)
    y = with_bias(b, y, bias)
    return saturated(b, y, y_zero) if y_zero else y


@operator("MatMulInteger")
def matmul_integer(b: Builder, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None) -> Value:
    x, w, added = as_matrices(b, x, w)
    return squeeze(b, multiplied(b, x, w, x_zero, w_zero, Scaling()), added)


@operator("QLinearMatMul")
def qlinear_matmul(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    x_scale, w_scale, y_scale = (cast(b, scale, FLOAT32) for scale in (x_scale, w_scale, y_scale))
    x, w, added = as_matrices(b, x, w)
    factors = b.fold("Div", b.fold("Mul", _by_row(b, x_scale, x), w_scale), _by_row(b, y_scale, x))
    if y_zero.type.rank <= 1:
        return squeeze(
            b, multiplied(b, x, w, x_zero, w_zero, Scaling(None, factors, None, scalar_if_single(b, y_zero))), added
        )
    whole = b.add("Round", multiplied(b, x, w, x_zero, w_zero, Scaling(factors=factors)))
    return squeeze(b, saturated(b, b.add("Add", whole, cast(b, y_zero, FLOAT32)), like(y_zero, 0)), added)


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
    factors, scale = (scalar_if_single(b, cast(b, each, FLOAT32)) for each in (w_scale, x_scale))
    bias = bias and cast(b, bias, FLOAT32)
    scaling = Scaling(bias, b.fold("Mul", scale, factors)) if scale.is_constant else Scaling(bias, factors, scale)
    y = multiplied(b, x, w, x_zero and single(b, x_zero), w_zero, scaling)
    return cast(b, squeeze(b, y, added), x_scale.type.dtype)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    b: Builder, x: Value, w: Value, w_scale: Value, w_zero: Value | None = None, bias: Value | None = None
) -> Value:
    stored, x_scale, x_zero = dynamic_quantize(b, x)
    return matmul_integer_to_float(b, stored, w, x_scale, w_scale, x_zero, w_zero, bias)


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
    factors = b.fold("Mul", b.fold("Mul", single(b, x_scale), like(x_scale, alpha)), scalar_if_single(b, w_scale))
    factors = b.fold("Div", factors, single(b, scale)) if scale else factors
    return multiplied(b, x, w, single(b, x_zero), w_zero, Scaling(bias, factors, y_zero=zero and single(b, zero)))
