"""Forms of the ops on quantized bytes. They round at the same steps as the ops do."""

import math
from typing import Any

import numpy as np

from ...defs.quantized import UINT8, Rounding
from ...defs.window import Window
from ...ir.graph import Value
from ...ir.types import FLOAT32, INT32, Quantization
from .layers import transposed
from .windows import geometry, kernel_of, pads_of, pooled, transposed_conv
from .writer import Wire, Writer, form

Sources = tuple[Quantization, ...]


def _centred(w: Writer, x: Wire, source: Quantization) -> Wire:
    return w.op("Sub", w.cast(x, FLOAT32), source.zero_point)


def _bytes_of(w: Writer, steps: Wire, rounding: Rounding) -> Wire:
    shifted = w.op("Add", w.op("Round", steps), rounding.to.zero_point)
    return w.cast(w.op("Clip", shifted, rounding.lowest, 255), UINT8)


def _scaled(w: Writer, sums: Wire, sources: Sources, rounding: Rounding) -> Wire:
    factor = rounding.factor(sources[0].scale * sources[1].scale)
    return _bytes_of(w, w.op("Mul", w.cast(sums, FLOAT32), factor), rounding)


@form("Quantize")
def quantize(w: Writer, x: Value, *, rounding: Rounding) -> Wire:
    y = w.op("QuantizeLinear", x, np.float32(rounding.to.scale), np.uint8(rounding.to.zero_point))
    return w.op("Clip", y, rounding.lowest) if rounding.lowest else y


@form("Dequantize")
def dequantize(w: Writer, x: Value, *, source: Quantization) -> Wire:
    if x.type.dtype == UINT8:
        return w.op("DequantizeLinear", x, np.float32(source.scale), np.uint8(source.zero_point))
    return w.op("Mul", _centred(w, x, source), source.scale)


@form("QuantizedSum")
def quantized_sum(w: Writer, *xs: Value, sources: Sources, rounding: Rounding) -> Wire:
    terms = [w.op("Mul", _centred(w, x, q), rounding.factor(q.scale)) for x, q in zip(xs, sources, strict=True)]
    return _bytes_of(w, w.op("Sum", *terms), rounding)


@form("QuantizedDense")
def dense(w: Writer, x: Value, weights: Value, bias: Value | None, *, sources: Sources, rounding: Rounding) -> Wire:
    sums = w.op("MatMulInteger", x, transposed(w, weights), *(np.uint8(source.zero_point) for source in sources))
    return _scaled(w, w.op("Add", sums, bias) if bias else sums, sources, rounding)


@form("QuantizedConv")
def conv(
    w: Writer,
    x: Value,
    filters: Value,
    bias: Value | None,
    *,
    sources: Sources,
    rounding: Rounding,
    window: Window,
    group: int = 1,
) -> Wire:
    kernel = kernel_of(filters)
    images, attrs = geometry(w, w.channels_first(x, 4, True), pads_of(x, kernel, window, True), window)
    # All three scales go into the first, since a runtime may combine them with another rounding.
    factor, one = rounding.factor(sources[0].scale * sources[1].scale), np.float32(1)
    zeros = [np.uint8(quantization.zero_point) for quantization in (*sources, rounding.to)]
    inputs = images, factor, zeros[0], filters, one, zeros[1], one, zeros[2], bias
    y = w.op("QLinearConv", *inputs, kernel_shape=kernel, group=group, **attrs)
    return w.channels_back(w.op("Clip", y, rounding.lowest) if rounding.lowest else y, 4, True)


@form("QuantizedConvTranspose")
def conv_transpose(
    w: Writer, x: Value, filters: Value, bias: Value | None, *, sources: Sources, rounding: Rounding, **attrs: Any
) -> Wire:
    operands = _centred(w, w.channels_first(x, 4, True), sources[0]), _centred(w, filters, sources[1])
    sums = transposed_conv(w, *operands, kernel_of(filters), w.cast(bias, FLOAT32) if bias else None, **attrs)
    return w.channels_back(_scaled(w, sums, sources, rounding), 4, True)


@form("QuantizedPool")
def pool(
    w: Writer,
    x: Value,
    *,
    reduction: str,
    kernel: tuple[int, ...],
    window: Window,
    source: Quantization,
    rounding: Rounding,
) -> Wire:
    y, is_max = _centred(w, x, source), reduction == "max"
    factor: Wire = w.constant(np.asarray(rounding.factor(source.scale / (1 if is_max else math.prod(kernel)))))
    if kernel:
        operator, fill = ("MaxPool", -source.zero_point) if is_max else ("AveragePool", 0)
        y = pooled(w, operator, w.channels_first(y, 4, True), kernel, window, pads_of(x, kernel, window, True), fill)
        y = w.channels_back(y if is_max else w.op("Round", w.op("Mul", y, math.prod(kernel))), 4, True)
    elif is_max:
        y = w.op("ReduceMax", y, [1, 2])
    else:
        count = w.cast(w.op("ReduceProd", w.op("Shape", x, start=1, end=3)), np.float64)
        factor = w.cast(w.op("Div", w.op("Div", source.scale, count), rounding.to.scale), FLOAT32)
        y = w.cast(w.op("ReduceSum", w.cast(y, INT32), [1, 2]), FLOAT32)  # float32 would round in a large image
    return _bytes_of(w, w.op("Mul", y, factor), rounding)
