"""Between real numbers and the integers that stand for them: real = (stored - zero) * scale.

A scale and its zero point are scalars, or vectors along `axis`. With a `block_size` they have the tensor's rank, and
one entry for each block along `axis`. Numbers of fewer than 8 bits are held in bytes.
"""

from typing import Any

import numpy as np

from ..ir.schema import checked_axis, op, require, require_dtype
from ..ir.sizes import may_equal, shapes_may_equal
from ..ir.types import FLOAT32, INTEGERS, UINT8, Quantization, TensorType


def _check_parameters(x: TensorType, scale: TensorType, zero: TensorType, axis: int, block_size: int) -> None:
    require_dtype((FLOAT32,), scale)
    require(block_size >= 0, f"the block size {block_size} must not be negative")
    for parameter in scale, zero:
        if parameter.rank == 0:
            continue
        along = checked_axis(axis, x)
        if block_size:
            blocks = (*x.dims[:along], (x.dims[along] + block_size - 1) // block_size, *x.dims[along + 1 :])
            fact = f"{{0}} must have one entry for each block of {block_size} along axis {axis} of {{1}}"
            require(shapes_may_equal(parameter.dims, blocks), fact, parameter, x)
        else:
            fits = parameter.rank == 1 and (may_equal(parameter.dims[0], x.dims[along]) or parameter.dims[0] == 1)
            require(
                fits, f"{{0}} must be one number, or one for each position along axis {axis} of {{1}}", parameter, x
            )


def _spread(parameter: np.ndarray, x: np.ndarray, axis: int, block_size: int) -> np.ndarray:
    """So that it broadcasts against `x`."""
    if parameter.ndim == 0:
        return parameter
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def saturated(steps: np.ndarray, zero: Any, low: int, high: int, dtype: np.dtype) -> np.ndarray:
    """Halves round to even, and NaN becomes `low`."""
    whole = np.rint(steps) if dtype.itemsize < 4 else np.rint(steps).astype(np.float64)
    return np.fmin(np.fmax(whole + np.asarray(zero, whole.dtype), low), high).astype(dtype)


def _quantized_type(
    x: TensorType,
    scale: TensorType,
    zero: TensorType,
    *,
    axis: int,
    block_size: int,
    bounds: tuple[int, int] | None,
    label: Quantization | None,
) -> TensorType:
    require_dtype(INTEGERS, zero)
    _check_parameters(x, scale, zero, axis, block_size)
    return TensorType(zero.dtype, x.dims, None, label)


def bounds_of(dtype: np.dtype) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@op("Quantize", infer=_quantized_type, dtypes=(FLOAT32,), data_inputs=slice(1))
def quantize(
    x: np.ndarray,
    scale: np.ndarray,
    zero: np.ndarray,
    *,
    axis: int = 0,
    block_size: int = 0,
    bounds: tuple[int, int] | None = None,
    label: Quantization | None = None,
) -> np.ndarray:
    """To the dtype of `zero`, within `bounds` if those are narrower. A Caffe2 blob carries a `label`."""
    scale, zero = (_spread(parameter, x, axis, block_size) for parameter in (scale, zero))
    return saturated(np.asarray(x) / scale, zero, *bounds or bounds_of(zero.dtype), zero.dtype)


def _dequantized_type(x: TensorType, scale: TensorType, zero: TensorType, *, axis: int, block_size: int) -> TensorType:
    require_dtype(INTEGERS, x, zero)
    _check_parameters(x, scale, zero, axis, block_size)
    return TensorType(FLOAT32, x.dims)


@op("Dequantize", infer=_dequantized_type, dtypes=INTEGERS, data_inputs=slice(1))
def dequantize(x: np.ndarray, scale: np.ndarray, zero: np.ndarray, *, axis: int = 0, block_size: int = 0) -> np.ndarray:
    scale, zero = (_spread(parameter, x, axis, block_size) for parameter in (scale, zero))
    return (np.asarray(x).astype(FLOAT32) - zero.astype(FLOAT32)) * scale


def _dynamic_types(x: TensorType) -> tuple[TensorType, ...]:
    return TensorType(UINT8, x.dims), TensorType(FLOAT32, ()), TensorType(UINT8, ())


@op("DynamicQuantize", infer=_dynamic_types, dtypes=(FLOAT32,))
def dynamic_quantize(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bytes that span the range of `x` and 0, with their scale and zero point. A NaN makes the scale NaN."""
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray(np.float32(1) if low == high else (high - low) / np.float32(255))
    zero = saturated(-low / scale, 0, 0, 255, UINT8)
    return quantize(x, scale, zero), scale, zero
