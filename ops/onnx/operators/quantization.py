"""Between real numbers and integers, and the pieces that the operators on bytes share."""

import numpy as np

from ....proto.base.errors import UnsupportedError
from ...defs.quantized import FLIP_SIGN, Rounding
from ...ir.builder import Builder
from ...ir.fragments import count_to
from ...ir.graph import Value, derived
from ...ir.schema import checked_axis, require, require_dtype
from ...ir.types import BYTES, FLOAT32, INT8, INT32, INTEGERS, UINT8
from ..table import operator
from ..tensors import dtype_of
from .common import along, cast, index, like, rounded, scalar, size
from .narrow_floats import is_narrow_float, narrowed

NARROW_BOUNDS = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}


def _held_as(dtype: np.dtype) -> np.dtype:
    if dtype.name not in NARROW_BOUNDS:
        return dtype
    return INT8 if NARROW_BOUNDS[dtype.name][0] else UINT8


def in_bytes(b: Builder, x: Value) -> Value:
    """Weights of 2 or 4 bits."""
    to = _held_as(x.type.dtype)
    if to == x.type.dtype:
        return x
    return derived("in bytes", [x], x.type.with_dtype(to), lambda: x.array.astype(to), b.constants)


def wrapped(b: Builder, x: Value, to: np.dtype) -> Value:
    """A Cast to 2 or 4 bits, held in bytes. As in ONNX Runtime, floats go to the nearest, and halves away from zero."""
    low, high = NARROW_BOUNDS[to.name]
    whole = cast(b, x, INT32)
    if x.type.dtype.kind == "f":
        rest = b.fold("Sub", x, cast(b, whole, x.type.dtype))
        whole = b.fold("Add", whole, cast(b, b.fold("Add", rest, rest), INT32))
    bits = b.fold("BitwiseAnd", b.fold("Sub", whole, like(whole, low)), like(whole, high - low))
    return cast(b, b.fold("Add", bits, like(whole, low)), _held_as(to))


def scalar_if_single(b: Builder, parameter: Value) -> Value:
    return scalar(b, parameter) if parameter.type.shape == (1,) else parameter


def single(b: Builder, parameter: Value) -> Value:
    fits = all(length in (1, None) for length in parameter.type.shape)
    require(fits, "the scale or zero point {0} must be a single number", parameter.type)
    return scalar(b, parameter)


def _fitted(b: Builder, parameter: Value, x: Value, axis: int) -> Value:
    """If `x` has no such axis, a vector of open length can only hold one number."""
    is_single = parameter.type.shape == (None,) and not -x.type.rank <= axis < x.type.rank
    return scalar(b, parameter) if is_single else scalar_if_single(b, parameter)


def broadcastable(b: Builder, parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point for the whole tensor, for each position along `axis` or for each block, to fit `x`."""
    parameter = _fitted(b, parameter, x, axis)
    if parameter.type.rank == 0:
        return parameter
    axis = checked_axis(axis, x.type)
    if not block_size:
        require(parameter.type.rank == 1, "without a block size, {0} must be a scalar or a vector", parameter.type)
        return along(b, parameter, axis, x.type.rank)
    places = b.constant(np.arange(x.type.sizes[axis])) if x.is_constant else count_to(b, size(b, x, axis))
    return b.fold("Gather", parameter, b.fold("Div", places, index(block_size)), axis=axis)


def _spacing(x: Value, scale: Value, zero: Value, axis: int, block_size: int) -> dict[str, int]:
    is_per_tensor = scale.type.rank == zero.type.rank == 0
    return {} if is_per_tensor else {"axis": checked_axis(axis, x.type), "block_size": block_size}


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
    saturate: int = 1,
) -> Value:
    dtype = zero.type.dtype if zero else dtype_of(output_dtype) if output_dtype else UINT8
    if is_narrow_float(dtype):
        x = cast(b, x, FLOAT32)
        steps = b.fold("Div", x, broadcastable(b, cast(b, scale, FLOAT32), x, axis, block_size))
        steps = b.fold("Add", steps, broadcastable(b, cast(b, zero, FLOAT32), x, axis, block_size)) if zero else steps
        return narrowed(b, steps, dtype, bool(saturate))
    if _held_as(dtype) not in INTEGERS:
        raise UnsupportedError(f"recaffe does not quantize to {dtype.name}")
    x, scale = cast(b, x, FLOAT32), _fitted(b, cast(b, scale, FLOAT32), x, axis)
    zero = _fitted(b, in_bytes(b, zero), x, axis) if zero else b.constant(0, _held_as(dtype))
    if precision and dtype_of(precision) != FLOAT32:

        def coarse(value: Value) -> Value:
            return cast(b, rounded(b, value, dtype_of(precision)), FLOAT32)

        x, scale = coarse(b.fold("Div", coarse(x), broadcastable(b, coarse(scale), x, axis, block_size))), like(x, 1)
    spacing = _spacing(x, scale, zero, axis, block_size)
    return b.fold("Quantize", x, scale, zero, bounds=NARROW_BOUNDS.get(dtype.name), **spacing)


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
    """Integer weights are not folded, so that the optimizer can give them to a layer as they are."""
    x, factor = in_bytes(b, x), _fitted(b, cast(b, scale, FLOAT32), x, axis)
    if x.type.dtype in INTEGERS:
        zero = _fitted(b, in_bytes(b, zero), x, axis) if zero else like(x, 0)
        y = b.add("Dequantize", x, factor, zero, **_spacing(x, factor, zero, axis, block_size))
    else:  # floats of 4 or 8 bits
        y = cast(b, x, FLOAT32)
        y = b.fold("Sub", y, broadcastable(b, cast(b, zero, FLOAT32), x, axis, block_size)) if zero else y
        y = b.fold("Mul", y, broadcastable(b, factor, x, axis, block_size))
    return cast(b, y, dtype_of(output_dtype) if output_dtype else scale.type.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(b: Builder, x: Value) -> tuple[Value, ...]:
    return b.node("DynamicQuantize", cast(b, x, FLOAT32)).outputs


def saturated(b: Builder, steps: Value, zero: Value) -> Value:
    """Rounded to even, moved by the zero point and saturated. A vector of zero points has one for each row."""
    return quantize(b, steps, like(steps, 1), zero, axis=-2)


def unsigned(b: Builder, x: Value) -> Value:
    """Signed bytes become greater by 128. The optimizer cancels this against the `signed_like` before it."""
    return b.fold("Lookup", x, table=FLIP_SIGN) if x.type.dtype == INT8 else x


def signed_like(b: Builder, y: Value, zero: Value) -> Value:
    """Unsigned bytes in the dtype of `zero`."""
    return b.add("Lookup", y, table=FLIP_SIGN, to=INT8) if zero.type.dtype == INT8 else y


def unsigned_zero(zero: Value) -> int:
    """A constant zero point, for the `unsigned` form of its tensor."""
    require_dtype(BYTES, zero.type)
    return int(zero.array) + 128 * (zero.type.dtype == INT8)


def rounding_to(zero: Value) -> Rounding:
    return Rounding(unsigned_zero(zero))
