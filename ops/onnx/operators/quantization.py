"""Quantized forms. ONNX passes scales and zero points as inputs, so these are plain arithmetic on integers."""

import numpy as np

from ....proto.base.errors import UnsupportedError
from ...ir.builder import Builder
from ...ir.fragments import count_to
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ...ir.types import FLOAT32, INTEGERS, UINT8
from ..table import operator
from ..tensors import dtype_of
from .common import along, cast, index, like, rounded, scalar, size, squeeze
from .matrix import as_matrices


def broadcastable(b: Builder, parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point for the whole tensor, for each position along `axis` or for each block, to fit `x`."""
    if parameter.type.shape in ((), (1,)):
        return scalar(b, parameter)
    axis = checked_axis(axis, x.type)
    if not block_size:
        require(parameter.type.rank == 1, "without a block size, {0} must be a scalar or a vector", parameter.type)
        return along(b, parameter, axis, x.type.rank)
    places = b.constant(np.arange(x.type.sizes[axis])) if x.is_constant else count_to(b, size(b, x, axis))
    return b.fold("Gather", parameter, b.fold("Div", places, index(block_size)), axis=axis)


def centered(b: Builder, x: Value, zero: Value | None, axis: int, dtype: np.dtype, block_size: int = 0) -> Value:
    wide = cast(b, x, dtype)
    return b.fold("Sub", wide, broadcastable(b, cast(b, zero, dtype), x, axis, block_size)) if zero else wide


def saturated(b: Builder, scaled: Value, zero: Value | None, dtype: np.dtype) -> Value:
    """Rounded to even, moved by the zero point and saturated."""
    if dtype not in INTEGERS:
        raise UnsupportedError(f"recaffe does not quantize to {dtype.name}")
    y = b.fold("Round", scaled)
    if zero:
        y = b.fold("Add", y, cast(b, zero, y.type.dtype))
    limits = np.iinfo(dtype)
    return cast(b, b.fold("Clip", y, low=float(limits.min), high=float(limits.max)), dtype)


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear", takes_any_dtype=True)
def quantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
) -> Value:
    dtype = zero.type.dtype if zero else dtype_of(output_dtype) if output_dtype else UINT8

    def real(value: Value) -> Value:
        wide = cast(b, value, FLOAT32)
        return cast(b, rounded(b, wide, dtype_of(precision)), FLOAT32) if precision else wide

    scaled = real(b.fold("Div", real(x), broadcastable(b, real(scale), x, axis, block_size)))
    zero = zero and broadcastable(b, cast(b, zero, FLOAT32), x, axis, block_size)
    return saturated(b, scaled, zero, dtype)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear", takes_any_dtype=True)
def dequantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    """Weights become floats here and now, so that the layers which read them see constants."""
    factor = broadcastable(b, cast(b, scale, FLOAT32), x, axis, block_size)
    y = b.fold("Mul", centered(b, x, zero, axis, FLOAT32, block_size), factor)
    return cast(b, y, dtype_of(output_dtype) if output_dtype else scale.type.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    every = {"axes": tuple(range(x.type.rank)), "keepdims": False}
    low = b.add("Min", b.add("ReduceMin", x, **every), like(x, 0))
    span = b.add("Sub", b.add("Max", b.add("ReduceMax", x, **every), like(x, 0)), low)
    is_flat = b.add("Sub", like(x, 1), b.add("Sign", span))  # all zeros get the scale 1 rather than 0
    scale = b.add("Add", b.add("Div", span, like(x, 255)), is_flat)
    zero = b.add("Clip", b.add("Round", b.add("Div", b.add("Neg", low), scale)), low=0.0, high=255.0)
    return saturated(b, b.add("Div", x, scale), zero, UINT8), scale, cast(b, zero, UINT8)


def _by_row(b: Builder, parameter: Value, x: Value) -> Value:
    return broadcastable(b, parameter, x, -2) if parameter.type.rank == 1 else parameter


def _by_column(b: Builder, parameter: Value) -> Value:
    return scalar(b, parameter) if parameter.type.shape == (1,) else parameter


@operator("MatMulInteger")
def matmul_integer(b: Builder, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None) -> Value:
    x, w, added = as_matrices(b, x, w)
    zeros = _by_row(b, x_zero or like(x, 0), x), _by_column(b, w_zero or like(w, 0))
    product = b.add("MatMulInteger", x, w, *zeros)
    return squeeze(b, product, added)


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
    sums = cast(b, matmul_integer(b, x, w, x_zero, w_zero), FLOAT32)
    factor = b.fold("Div", b.fold("Mul", _by_row(b, x_scale, sums), w_scale), _by_row(b, y_scale, sums))
    return squeeze(b, saturated(b, b.add("Mul", sums, factor), _by_row(b, y_zero, sums), y_zero.type.dtype), added)
