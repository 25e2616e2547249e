"""Normalizations that depend on the data. Batch norm does not, and is a ChannelAffine."""

from typing import Any

import numpy as np

from ..ir.schema import checked_axis, op, require
from ..ir.sizes import may_equal
from ..ir.types import FLOATS, TensorType
from .epilogue import Activation, channel_axis, finish, finished_type


def _along_axis_type(x: TensorType, *, axis: int, **_: Any) -> TensorType:
    checked_axis(axis, x)
    return TensorType(x.dtype, x.dims)


@op("Softmax", infer=_along_axis_type, dtypes=FLOATS)
def softmax(x: np.ndarray, *, axis: int = -1) -> np.ndarray:
    """exp(x), scaled to sum to one along `axis`."""
    e = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))  # `initial` admits an empty axis
    return (e / e.sum(axis, np.float64, keepdims=True)).astype(x.dtype)


def _lrn_type(x: TensorType, *, size: int, axis: int, **_: Any) -> TensorType:
    require(size >= 1, f"size must be at least 1, not {size}")
    return _along_axis_type(x, axis=axis)


@op("LRNScale", infer=_lrn_type, dtypes=FLOATS)
def lrn_scale(x: np.ndarray, *, size: int, alpha: float, bias: float, axis: int) -> np.ndarray:
    """bias + alpha * the mean square of `size` neighbours along `axis`, with zeros beyond its ends."""
    squares = np.moveaxis(x * x, axis, 0)
    sums = np.zeros_like(squares)
    for shift in range(max(-((size - 1) // 2), -len(sums)), min(size // 2, len(sums)) + 1):
        sums[max(-shift, 0) : len(sums) - max(shift, 0)] += squares[max(shift, 0) : len(sums) - max(-shift, 0)]
    return bias + alpha / size * np.moveaxis(sums, 0, axis)


@op("LRN", infer=_lrn_type, dtypes=FLOATS)
def lrn(x: np.ndarray, *, size: int, alpha: float, beta: float, bias: float, axis: int) -> np.ndarray:
    """Local response normalization."""
    return x * lrn_scale(x, size=size, alpha=alpha, bias=bias, axis=axis) ** -beta


def _standardized(x: np.ndarray, axes: tuple[int, ...], epsilon: float, centered: bool = True) -> np.ndarray:
    if x.size == 0:
        return x
    wide = x.astype(np.float64)
    if centered:
        wide -= wide.mean(axes, keepdims=True)
    return (wide / np.sqrt(np.square(wide).mean(axes, keepdims=True) + epsilon)).astype(x.dtype)


def _instance_norm_type(
    x: TensorType,
    scale: TensorType,
    bias: TensorType | None = None,
    residual: TensorType | None = None,
    *,
    epsilon: float,
    channels_last: bool,
    **epilogue: Any,
) -> TensorType:
    require(x.rank >= 3, "input {0} needs a batch axis, a channel axis and at least one spatial axis", x)
    axis = channel_axis(x.rank, channels_last)
    fits = scale.rank == 1 and may_equal(scale.dims[0], x.dims[axis])
    require(fits, f"input {{0}} has {x.dims[axis]} channels, but {{1}} is not one value for each", x, scale)
    return finished_type(TensorType(x.dtype, x.dims), axis, bias, residual, **epilogue)


@op("InstanceNorm", infer=_instance_norm_type, dtypes=FLOATS)
def instance_norm(
    x: np.ndarray,
    scale: np.ndarray,
    bias: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    *,
    epsilon: float,
    channels_last: bool = False,
    activation: Activation | None = None,
    exact_residual: bool = False,
) -> np.ndarray:
    """Each channel of each image gets mean zero and variance one, then its scale and bias."""
    axis = channel_axis(x.ndim, channels_last)
    y = _standardized(x, tuple(a for a in range(1, x.ndim) if a != axis), epsilon)
    return finish(y * scale.reshape(-1, *[1] * (x.ndim - 1 - axis)), axis, bias, residual, activation)


def _layer_norm_type(
    x: TensorType, scale: TensorType | None = None, bias: TensorType | None = None, **_: Any
) -> TensorType:
    require(x.rank >= 1, "input {0} must have at least one axis", x)
    for vector in scale, bias:
        if vector is not None:
            fits = vector.rank == 1 and may_equal(vector.dims[0], x.dims[-1])
            require(fits, "{1} must have one value for each feature of input {0}", x, vector)
    return TensorType(x.dtype, x.dims)


@op("LayerNorm", infer=_layer_norm_type, dtypes=FLOATS)
def layer_norm(
    x: np.ndarray,
    scale: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    *,
    epsilon: float,
    centered: bool = True,
) -> np.ndarray:
    """Standardize the last axis, then scale and shift it. Not `centered`, this is RMS norm."""
    y = _standardized(x, (-1,), epsilon, centered)
    y = y if scale is None else y * scale
    return y if bias is None else y + bias
