"""Convolution and its transpose, over any number of spatial axes. Filters do not depend on the data's layout."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import Dim, applied, maximum, may_equal
from ..ir.tracing import most
from ..ir.types import FLOATS, TensorType
from ..process import blas
from .epilogue import Activation, channel_axis, finish, finished_type
from .window import Axis, Window, from_channels_last, image_shape, require_window_room, spatial, taps, to_channels_last


def _check_filters(x: TensorType, w: TensorType, window: Window, group: int) -> None:
    require(w.rank >= 3, "weights {0} must have at least 3 axes", w)
    window.check(x, w.dims[2:])
    require(group >= 1, f"group must be at least 1, not {group}")
    require((w.shape[0] or 0) % group == 0, f"weights {{0}} do not divide into {group} groups", w)


def _check_channels(x: TensorType, w: TensorType, needed: Dim, group: int, channels_last: bool) -> None:
    channels = x.dims[channel_axis(x.rank, channels_last)]
    fact = f"input {{0}} has {channels} channels, but weights {{1}} with group={group} need {needed}"
    require(may_equal(channels, needed), fact, x, w)


def _conv_type(
    x: TensorType,
    w: TensorType,
    bias: TensorType | None = None,
    residual: TensorType | None = None,
    *,
    window: Window,
    group: int,
    channels_last: bool,
    **epilogue: Any,
) -> TensorType:
    _check_filters(x, w, window, group)
    _check_channels(x, w, w.dims[1] * group, group, channels_last)
    sizes = window.output_sizes(x, w.dims[2:], channels_last)
    y = TensorType(x.dtype, image_shape(x.dims[0], w.dims[0], sizes, channels_last))
    return finished_type(y, channel_axis(x.rank, channels_last), bias, residual, **epilogue)


def _by_tap(w: np.ndarray, group: int) -> np.ndarray:
    """w[group * a, b, *kernel] as [*kernel, group, a, b]."""
    return np.moveaxis(w.reshape(group, len(w) // group, *w.shape[1:]), (0, 1, 2), (-3, -2, -1))


def _grouped_product(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """x[..., group * in] times filters[group, in, out], as [..., group * out]."""
    group, depth, width = filters.shape
    pixels = int(np.prod(x.shape[:-1]))
    y = blas.matmul(x.reshape(pixels, group, depth).transpose(1, 0, 2), np.ascontiguousarray(filters))
    return y.transpose(1, 0, 2).reshape(*x.shape[:-1], group * width)


@op("Conv", infer=_conv_type, dtypes=FLOATS)
def conv(
    x: np.ndarray,
    w: np.ndarray,
    bias: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    *,
    window: Window,
    group: int = 1,
    channels_last: bool = False,
    activation: Activation | None = None,
    exact_residual: bool = False,
) -> np.ndarray:
    """Cross-correlation with filters [out channels, in channels / group, *kernel]."""
    axes = window.axes(spatial(x.shape, channels_last), w.shape[2:])
    filters = _by_tap(w, group).mT
    y = np.zeros((len(x), *(axis.count for axis in axes), len(w)), np.promote_types(x.dtype, np.float32))
    for tap, seen in taps(to_channels_last(x, channels_last).astype(y.dtype, copy=False), axes, 0):
        y += _grouped_product(seen, filters[tap])
    y = from_channels_last(y, channels_last).astype(x.dtype, copy=False)
    return finish(y, channel_axis(x.ndim, channels_last), bias, residual, activation)


def transposed_axis(window: Window, index: int, size: int, kernel: int, output_padding: Sequence[int]) -> Axis:
    stride, dilation = window.strides[index], window.dilations[index]
    head, tail = window.pads[index], window.pads[index + len(window.strides)]
    full = (size - 1) * stride + (kernel - 1) * dilation + 1 + output_padding[index]
    if window.padding == "explicit":
        return Axis(size, full - head - tail, kernel, stride, dilation, head)
    excess = full - size * stride
    return Axis(size, size * stride, kernel, stride, dilation, (excess + (window.padding == "same_lower")) // 2)


def _transposed_count(*geometry: Any) -> int:
    return most(transposed_axis(*geometry).count, 0)


def transposed_axes(
    window: Window, sizes: Sequence[int], kernel: Sequence[int], output_padding: Sequence[int]
) -> list[Axis]:
    pairs = enumerate(zip(sizes, kernel, strict=True))
    return [transposed_axis(window, index, size, k, output_padding) for index, (size, k) in pairs]


def _conv_transpose_type(
    x: TensorType,
    w: TensorType,
    bias: TensorType | None = None,
    residual: TensorType | None = None,
    *,
    window: Window,
    output_padding: tuple[int, ...],
    group: int,
    channels_last: bool,
    **epilogue: Any,
) -> TensorType:
    _check_filters(x, w, window, group)
    _check_channels(x, w, w.dims[0], group, channels_last)
    fits = len(output_padding) == w.rank - 2 and min(output_padding) >= 0
    require(fits, f"output padding {list(output_padding)} must be one non-negative number per spatial axis")
    sizes: list[Dim] = []
    for index, (size, k) in enumerate(zip(spatial(x.dims, channels_last), w.dims[2:], strict=True)):
        count = applied(_transposed_count, window, index, size, k, tuple(output_padding))
        require(size != 0 and count != 0, "input {0} is too small to give any output", x)
        sizes.append(maximum(count, 1))
    channels = w.dims[1] * group
    if x.is_sized and w.is_sized:
        axes = transposed_axes(window, spatial(x.sizes, channels_last), w.sizes[2:], output_padding)
        require_window_room(x, axes, [most(a.size * a.stride + a.span, a.head + a.count) for a in axes], channels)
    y = TensorType(x.dtype, image_shape(x.dims[0], channels, sizes, channels_last))
    return finished_type(y, channel_axis(x.rank, channels_last), bias, residual, **epilogue)


@op("ConvTranspose", infer=_conv_transpose_type, dtypes=FLOATS)
def conv_transpose(
    x: np.ndarray,
    w: np.ndarray,
    bias: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    *,
    window: Window,
    output_padding: tuple[int, ...],
    group: int = 1,
    channels_last: bool = False,
    activation: Activation | None = None,
    exact_residual: bool = False,
) -> np.ndarray:
    """Each input pixel adds a scaled copy of the filters [in channels, out channels / group, *kernel]."""
    axes = transposed_axes(window, spatial(x.shape, channels_last), w.shape[2:], output_padding)
    filters = _by_tap(w, group)
    pixels = to_channels_last(x, channels_last).astype(np.promote_types(x.dtype, np.float32), copy=False)
    margins = [max(-axis.head, 0) for axis in axes]
    room = [m + max((a.size - 1) * a.stride + a.span, a.head + a.count) for a, m in zip(axes, margins, strict=True)]
    y = np.zeros((len(x), *room, w.shape[1] * group), pixels.dtype)
    for tap in itertools.product(*(range(axis.kernel) for axis in axes)):
        starts = [m + t * axis.dilation for axis, m, t in zip(axes, margins, tap, strict=True)]
        cuts = [slice(s, s + (a.size - 1) * a.stride + 1, a.stride) for a, s in zip(axes, starts, strict=True)]
        y[(slice(None), *cuts)] += _grouped_product(pixels, filters[tap])
    kept = [slice(m + axis.head, m + axis.head + axis.count) for axis, m in zip(axes, margins, strict=True)]
    y = from_channels_last(y[(slice(None), *kept)], channels_last).astype(x.dtype, copy=False)
    return finish(y, channel_axis(x.ndim, channels_last), bias, residual, activation)
