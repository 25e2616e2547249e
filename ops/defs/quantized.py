"""Arithmetic from bytes to bytes, other than layers. Each op rounds at stated steps, so all back ends agree exactly."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import Dim, shapes_may_equal
from ..ir.types import BYTES, FLOAT32, INT64, UINT8, Quantization, TensorType
from .elementwise import broadcast_shape
from .epilogue import channel_axis
from .pooling import Divisor, counted_cells
from .quantization import saturated
from .window import Window, from_channels_last, image_shape, spatial, taps, to_channels_last


class Rounding(NamedTuple):
    """How a number of steps becomes an unsigned byte. Narrower bounds are a ReLU or a Clip."""

    zero_point: int
    low: int = 0
    high: int = 255
    label: Quantization | None = None
    """What a Caffe2 blob carries."""

    def bytes_of(self, steps: np.ndarray) -> np.ndarray:
        return saturated(steps, self.zero_point, self.low, self.high, UINT8)

    def type_of(self, shape: Sequence[Dim]) -> TensorType:
        return TensorType(UINT8, tuple(shape), None, self.label)


def _centred(x: np.ndarray, zero_point: int) -> np.ndarray:
    return np.asarray(x).astype(FLOAT32) - zero_point


def _combined_type(*xs: TensorType, rounding: Rounding, broadcasts: bool = True, **_: Any) -> TensorType:
    for x in () if broadcasts else xs[1:]:
        require(shapes_may_equal(xs[0].dims, x.dims), "{0} and {1} must have the same shape", xs[0], x)
    return rounding.type_of(broadcast_shape(*xs))


@op("QuantizedSum", infer=_combined_type, dtypes=(UINT8,), kind="elementwise")
def quantized_sum(
    *xs: np.ndarray,
    zero_points: tuple[int, ...],
    factors: tuple[float, ...],
    rounding: Rounding,
    offset: float = 0.0,
    broadcasts: bool = True,
) -> np.ndarray:
    """The sum of (x - zero_point) * factor, in order, and then `offset`. Each step rounds to float32."""
    terms = [_centred(x, zero) * np.float32(factor) for x, zero, factor in zip(xs, zero_points, factors, strict=True)]
    return rounding.bytes_of(sum(terms[1:], terms[0]) + np.float32(offset))


@op("QuantizedProduct", infer=_combined_type, dtypes=(UINT8,), kind="elementwise")
def quantized_product(
    a: np.ndarray,
    b: np.ndarray,
    *,
    zero_points: tuple[int, int],
    factor: float,
    rounding: Rounding,
    offset: float = 0.0,
) -> np.ndarray:
    product = _centred(a, zero_points[0]) * _centred(b, zero_points[1])
    return rounding.bytes_of(product * np.float32(factor) + np.float32(offset))


def _looked_up_type(x: TensorType, *, table: bytes, to: np.dtype, label: Quantization | None) -> TensorType:
    require(len(table) == 256 and to in BYTES, "a table must have a byte for each byte")
    return TensorType(to, x.dims, None, label)


@op("Lookup", infer=_looked_up_type, dtypes=BYTES, kind="elementwise")
def lookup(x: np.ndarray, *, table: bytes, to: np.dtype = UINT8, label: Quantization | None = None) -> np.ndarray:
    """Any function of a byte. Its bits, read as unsigned, are the position in `table`."""
    return np.frombuffer(table, to)[np.asarray(x).view(UINT8)]


FLIP_SIGN = bytes(byte ^ 128 for byte in range(256))
"""The table from signed bytes to unsigned ones that are greater by 128, and back."""


def _average_type(
    x: TensorType, *, kernel: tuple[int, ...], window: Window, channels_last: bool, rounding: Rounding, **_: Any
) -> TensorType:
    require(x.rank >= 3, "input {0} must have a batch, channels and at least one more axis", x)
    sizes = window.output_sizes(x, kernel, channels_last) if kernel else [1] * (x.rank - 2)
    return rounding.type_of(image_shape(x.dims[0], x.dims[channel_axis(x.rank, channels_last)], sizes, channels_last))


@op("QuantizedAveragePool", infer=_average_type, dtypes=(UINT8,))
def quantized_average_pool(
    x: np.ndarray,
    *,
    kernel: tuple[int, ...],
    window: Window,
    zero_point: int,
    scales: tuple[float, float],
    rounding: Rounding,
    divisor: Divisor = "input",
    channels_last: bool = False,
) -> np.ndarray:
    """Exact sums, times the input's scale / (the result's scale * cells). An empty `kernel` is the whole image."""
    centred = to_channels_last(np.asarray(x), channels_last).astype(INT64) - zero_point
    if kernel:
        axes = window.axes(spatial(x.shape, channels_last), kernel)
        sums: Any = sum(cells for _, cells in taps(centred, axes, 0))
        counts = functools.reduce(np.multiply.outer, counted_cells(axes, window, divisor))[..., None]
    else:
        sums = centred.sum(tuple(range(1, x.ndim - 1)), keepdims=True)
        counts = np.array(math.prod(centred.shape[1:-1]))
    factors = np.float32(scales[0]) / (np.float32(scales[1]) * counts.astype(FLOAT32))
    return from_channels_last(rounding.bytes_of(sums.astype(FLOAT32) * factors), channels_last)
