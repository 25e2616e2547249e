"""Convolutions of bytes. They run on the float kernels, in parts so small that no sum is ever rounded."""

import itertools
from typing import Any

import numpy as np

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require_dtype
from ...ir.types import BYTES, FLOAT32, FLOAT64, INT32, INT64
from ..table import operator
from .common import cast, cut, scalar
from .convolution import check_kernel
from .elementwise import variadic
from .quantization import broadcastable, centered, saturated
from .windows import window_of

EXACT_LIMIT = 2**24
"""float32 holds every integer up to here."""


@operator("ConvInteger")
def conv_integer(
    b: Builder, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **attributes: Any
) -> Value:
    return _total(b, _partial_sums(b, x, w, x_zero, w_zero, **attributes))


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
    parts = _partial_sums(b, x, w, x_zero, w_zero, **attributes)
    terms = [*parts, broadcastable(b, bias, parts[0], 1)] if bias else parts
    is_bias_small = bias is None or (bias.is_constant and np.all(np.abs(bias.array, dtype=FLOAT64) <= EXACT_LIMIT))
    if len(terms) <= 2 and parts[0].type.dtype == FLOAT32 and is_bias_small:  # one addition rounds as the cast would
        sums = _sealed(b, variadic(b, *(cast(b, term, FLOAT32) for term in terms), operator="Sum"))
    else:
        sums = cast(b, _total(b, terms), FLOAT32)
    factor = b.fold("Div", b.fold("Mul", scalar(b, x_scale), broadcastable(b, w_scale, sums, 1)), scalar(b, y_scale))
    return saturated(b, b.add("Mul", sums, factor), scalar(b, y_zero), y_zero.type.dtype)


def _total(b: Builder, terms: list[Value]) -> Value:
    """In int32, which wraps around if it overflows."""
    integers = (cast(b, cast(b, term, INT64) if term.type.dtype == FLOAT64 else term, INT32) for term in terms)
    return variadic(b, *integers, operator="Sum")


def _sealed(b: Builder, whole: Value) -> Value:
    """This changes no whole number, but keeps the optimizer from folding later steps into earlier ones."""
    return b.add("Round", whole)


def _partial_sums(
    b: Builder,
    x: Value,
    w: Value,
    x_zero: Value | None,
    w_zero: Value | None,
    *,
    group: int,
    kernel_shape: tuple[int, ...] = (),
    **attributes: Any,
) -> list[Value]:
    """Whole numbers in floats, which add up to the convolution."""
    for operands in (x, x_zero), (w, w_zero):
        require_dtype(BYTES, *(operand.type for operand in operands if operand))
    check_kernel(w, kernel_shape)
    window_of(x, **attributes).output_sizes(x.type, w.type.dims[2:], channels_last=False)
    filters = centered(b, w, w_zero, 0, FLOAT32)
    bounds = _channel_bounds(filters.array, group) if filters.is_constant else None
    if bounds is None:
        return [_exact_conv(b, centered(b, x, x_zero, 1, FLOAT64), cast(b, filters, FLOAT64), group, attributes)]
    pixels = centered(b, x, x_zero, 1, FLOAT32)
    if len(bounds) == 2:
        return [_exact_conv(b, pixels, filters, group, attributes)]
    stretches = list(itertools.pairwise(bounds))
    lengths = b.constant([stop - start for start, stop in stretches], INT64)
    images = b.node("Split", pixels, lengths, axis=1, count=len(stretches)).outputs
    return [
        _exact_conv(b, image, cut(b, filters, 1, *stretch), group, attributes)
        for image, stretch in zip(images, stretches, strict=True)
    ]


def _channel_bounds(filters: np.ndarray, group: int) -> list[int] | None:
    """Where to cut the input channels, so that no bytes can take a part's sums past the limit. None if nowhere."""
    reaches = 255 * np.abs(filters).sum(tuple(range(2, filters.ndim)), FLOAT64)
    if np.all(reaches.sum(1) <= EXACT_LIMIT):
        return [0, filters.shape[1]]
    if group > 1 or np.any(reaches > EXACT_LIMIT):
        return None
    bounds, reached = [0], np.zeros(len(filters))
    for channel, reach in enumerate(reaches.T):
        reached += reach
        if np.any(reached > EXACT_LIMIT):
            bounds, reached = [*bounds, channel], reach.copy()
    return [*bounds, filters.shape[1]]


def _exact_conv(b: Builder, x: Value, filters: Value, group: int, attributes: dict[str, Any]) -> Value:
    return _sealed(b, b.add("Conv", x, filters, window=window_of(x, **attributes), group=group, exact_products=True))
