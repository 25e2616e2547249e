"""Pooling over windows. Global pooling is a reduction."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..ir.schema import op
from ..ir.types import FLOATS, INT64, NUMBERS, TensorType
from .epilogue import channel_axis
from .reduction import lowest
from .window import Axis, Window, from_channels_last, image_shape, spatial, taps, to_channels_last

Divisor = Literal["input", "padded", "window"]
"""The cells of a window that an average counts: those on the input, also those on declared padding, or all."""


def _pool_type(x: TensorType, *, kernel: tuple[int, ...], window: Window, channels_last: bool, **_: Any) -> TensorType:
    sizes = window.output_sizes(x, kernel, channels_last)
    return x.with_shape(image_shape(x.dims[0], x.dims[channel_axis(x.rank, channels_last)], sizes, channels_last))


@op("MaxPool", infer=_pool_type, dtypes=NUMBERS)
def max_pool(x: np.ndarray, *, kernel: tuple[int, ...], window: Window, channels_last: bool = False) -> np.ndarray:
    axes = window.axes(spatial(x.shape, channels_last), kernel)
    seen = (cells for _, cells in taps(to_channels_last(x, channels_last), axes, lowest(x.dtype)))
    return from_channels_last(functools.reduce(np.maximum, seen), channels_last)


def _arg_max_pool_type(x: TensorType, **attrs: Any) -> TensorType:
    return TensorType(INT64, _pool_type(x, channels_last=False, **attrs).dims)


@op("ArgMaxPool", infer=_arg_max_pool_type, dtypes=NUMBERS)
def arg_max_pool(x: np.ndarray, *, kernel: tuple[int, ...], window: Window, column_major: bool) -> np.ndarray:
    """Where each window's first maximum is among all elements. `column_major` counts through each image that way."""
    axes, area = window.axes(x.shape[2:], kernel), math.prod(x.shape[2:])
    planes = np.arange(len(x) * x.shape[1]).reshape(*x.shape[:2], *[1] * len(axes))
    places = planes * area + np.arange(area).reshape(x.shape[2:], order="F" if column_major else "C")
    peaks = to_channels_last(max_pool(x, kernel=kernel, window=window), False)
    found = np.full(peaks.shape, -1, INT64)
    seen = taps(to_channels_last(x, False), axes, 0), taps(to_channels_last(places, False), axes, -1)
    for (_, cells), (_, where) in zip(*seen, strict=True):
        found = np.where((found < 0) & ((cells == peaks) | (cells != cells)), where, found)
    return from_channels_last(found, False)


def counted_cells(axes: Sequence[Axis], window: Window, divisor: Divisor) -> list[np.ndarray]:
    """Per axis, how many cells each window counts. A window's divisor is the product over the axes."""
    counts = []
    for index, axis in enumerate(axes):
        cells = np.add.outer(np.arange(axis.count) * axis.stride - axis.head, np.arange(axis.kernel) * axis.dilation)
        if divisor == "input":
            counted = (cells >= 0) & (cells < axis.size)
        elif divisor == "padded" and window.padding == "ceil":
            counted = cells < axis.size + window.pads[len(axes) + index]
        else:
            counted = np.ones(cells.shape, bool)
        counts.append(counted.sum(axis=1))
    return counts


@op("AveragePool", infer=_pool_type, dtypes=FLOATS)
def average_pool(
    x: np.ndarray, *, kernel: tuple[int, ...], window: Window, divisor: Divisor = "input", channels_last: bool = False
) -> np.ndarray:
    axes = window.axes(spatial(x.shape, channels_last), kernel)
    sums = sum(cells for _, cells in taps(to_channels_last(x, channels_last).astype(np.float64), axes, 0))
    counts = functools.reduce(np.multiply.outer, counted_cells(axes, window, divisor))
    return from_channels_last(sums / counts[..., None], channels_last).astype(x.dtype)
