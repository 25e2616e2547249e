"""Forms of the ops on quantized bytes. They round at the same steps as the ops do, and weights stay bytes."""

import math
from typing import Any

import numpy as np

from ...defs.quantized import Rounding
from ...defs.window import Window
from ...ir.graph import Value, constant
from ...ir.types import BYTES, FLOAT32, INT8, INT32, INT64, UINT8
from .layers import finished, transposed
from .windows import averaged, geometry, kernel_of, pads_of, transposed_conv
from .writer import Wire, Writer, form, size_of

_ONE = np.float32(1)


def _clipped(w: Writer, y: Wire, rounding: Rounding) -> Wire:
    return y if (rounding.low, rounding.high) == (0, 255) else w.op("Clip", y, rounding.low, rounding.high)


def _bytes_of(w: Writer, steps: Wire, rounding: Rounding) -> Wire:
    return _clipped(w, w.op("QuantizeLinear", steps, _ONE, np.uint8(rounding.zero_point)), rounding)


def _centred(w: Writer, x: Wire, zero_point: int) -> Wire:
    return w.op("Sub", w.cast(x, FLOAT32), zero_point)


def _linear(w: Writer, operator: str, x: Value, scale: Value, zero: Value, axis: int, block_size: int) -> Wire:
    """ONNX wants the scale and the zero point in one shape."""
    if block_size or zero.type.dtype.itemsize == 2:
        w.needs_opset(21)
    pair: list[Wire] = [scale, zero]
    if scale.is_constant and zero.is_constant and scale.type.shape != zero.type.shape:
        pair = [w.constant(each.copy()) for each in np.broadcast_arrays(scale.array, zero.array)]
    elif scale.type.rank != zero.type.rank:
        pair = [w.op("Expand", one, w.op("Shape", other)) for one, other in ((scale, zero), (zero, scale))]
    is_spread = scale.type.rank or zero.type.rank
    return w.op(operator, x, *pair, **{"axis": axis, "block_size": block_size or None} if is_spread else {})


@form("Quantize")
def quantize(
    w: Writer,
    x: Value,
    scale: Value,
    zero: Value,
    *,
    axis: int,
    block_size: int,
    bounds: tuple[int, int] | None,
    **_: Any,
) -> Wire:
    y = _linear(w, "QuantizeLinear", x, scale, zero, axis, block_size)
    return w.cast(w.op("Clip", y if w.dtype(y) in BYTES else w.widened(y), *bounds), zero.type.dtype) if bounds else y


@form("Dequantize")
def dequantize(w: Writer, x: Value, scale: Value, zero: Value, *, axis: int, block_size: int) -> Wire:
    if x.type.dtype != INT32 or block_size or (zero.is_constant and not zero.array.any()):
        return _linear(w, "DequantizeLinear", x, scale, zero, axis, block_size)
    # ONNX gives int32 no zero point.
    trailing = range(1, x.type.rank - axis % max(x.type.rank, 1))
    factor, middle = (w.unsqueeze(each, trailing if each.type.rank else ()) for each in (scale, zero))
    return w.op("Mul", w.op("Sub", w.cast(x, FLOAT32), w.cast(middle, FLOAT32)), factor)


@form("DynamicQuantize")
def dynamic_quantize(w: Writer, x: Value) -> list[str]:
    return w.multiple("DynamicQuantizeLinear", 3, x)


@form("Lookup")
def lookup(w: Writer, x: Value, *, table: bytes, to: np.dtype, **_: Any) -> Wire:
    """A negative byte counts from the table's end, which is where its bits point."""
    return w.op("Gather", np.frombuffer(table, to), w.cast(x, INT32))


def _shifted_bytes(w: Writer, steps: Wire, offset: float, rounding: Rounding) -> Wire:
    return _bytes_of(w, w.op("Add", steps, offset) if offset else steps, rounding)


@form("QuantizedSum")
def quantized_sum(
    w: Writer,
    *xs: Value,
    zero_points: tuple[int, ...],
    factors: tuple[float, ...],
    rounding: Rounding,
    offset: float,
    **_: Any,
) -> Wire:
    terms = [
        w.op("Mul", _centred(w, x, zero), factor) for x, zero, factor in zip(xs, zero_points, factors, strict=True)
    ]
    return _shifted_bytes(w, w.op("Sum", *terms), offset, rounding)


@form("QuantizedProduct")
def quantized_product(
    w: Writer, a: Value, b: Value, *, zero_points: tuple[int, int], factor: float, rounding: Rounding, offset: float
) -> Wire:
    product = w.op("Mul", _centred(w, a, zero_points[0]), _centred(w, b, zero_points[1]))
    return _shifted_bytes(w, w.op("Mul", product, factor), offset, rounding)


@form("QuantizedAveragePool")
def average_pool(
    w: Writer,
    x: Value,
    *,
    kernel: tuple[int, ...],
    window: Window,
    zero_point: int,
    scales: tuple[float, float],
    rounding: Rounding,
    divisor: str,
    channels_last: bool,
) -> Wire:
    rank = x.type.rank
    images = _centred(w, w.channels_first(x, rank, channels_last), zero_point)
    sizes = w.op("Shape", images, start=2)
    if kernel:
        pads = pads_of(x, kernel, window, channels_last)

        def total(cells: Wire) -> Wire:
            return w.op("Round", w.op("Mul", averaged(w, cells, kernel, window, pads, "window"), math.prod(kernel)))

        sums, counts = total(images), w.constant(np.array(math.prod(kernel), FLOAT32))
        if divisor != "window":
            ones = w.full(w.op("Concat", [1, 1], sizes, axis=0), 1, FLOAT32)
            counts = w.op("Round", w.op("Div", total(ones), averaged(w, ones, kernel, window, pads, divisor)))
    else:  # float32 would round in a large image
        sums = w.op("ReduceSum", w.cast(images, INT64), list(range(2, rank)))
        counts = w.op("ReduceProd", sizes)
    factors = w.op("Div", scales[0], w.op("Mul", w.cast(counts, FLOAT32), scales[1]))
    return w.channels_back(_bytes_of(w, w.op("Mul", w.cast(sums, FLOAT32), factors), rounding), rank, channels_last)


def unsigned(w: Writer, x: Value) -> Wire:
    """Signed bytes become greater by 128, since runtimes' sums of unsigned by signed bytes saturate on some CPUs."""
    if x.type.dtype != INT8:
        return x
    if x.is_constant:
        return constant(np.asarray(x.array.view(UINT8) ^ 128), x.name)
    return w.cast(w.op("Add", w.cast(x, INT32), 128), UINT8)


def one_for_all(zeros: Value) -> Value | None:
    if zeros.is_constant and len(distinct := np.unique(zeros.array)) == 1:
        return constant(distinct.reshape(()))
    return None if zeros.type.rank else zeros


def _result(w: Writer, sums: Wire, trailing_axes: int, channels_last: bool = False) -> Wire:
    """What the layer that is being written makes of its sums, which have `trailing_axes` after their channels."""
    bias, residual, factors, x_scale = map(w.node.input, (2, 3, 6, 7))

    def by_channel(x: Value) -> Wire:
        return w.unsqueeze(x, range(1, trailing_axes + 1) if x.type.rank else ())

    if bias and bias.type.dtype == INT32:
        sums, bias = w.op("Add", sums, by_channel(bias)), None
    if factors:
        scales = w.op("Mul", x_scale, by_channel(factors)) if x_scale else by_channel(factors)
        sums = w.op("Mul", w.cast(sums, FLOAT32), scales)
    y = w.op("Add", sums, by_channel(bias)) if bias else sums
    rounding = w.node.attrs["rounding"]
    y = _bytes_of(w, y, rounding) if rounding else y
    return finished(w, w.channels_back(y, trailing_axes + 2, channels_last), residual)


@form("QuantizedDense")
def dense(w: Writer, x: Value, weights: Value, *others: Any, **_: Any) -> Wire:
    x_zero, w_zeros = others[2:4]
    rows = unsigned(w, weights)
    columns = transposed(w, rows) if isinstance(rows, Value) else w.move_axis(rows, 2, 1, 0)
    zeros = unsigned(w, x_zero), unsigned(w, one_for_all(w_zeros) or w_zeros)
    return _result(w, w.op("MatMulInteger", unsigned(w, x), columns, *zeros), 0)


@form("QuantizedConv")
def conv(
    w: Writer,
    x: Value,
    filters: Value,
    bias: Value | None,
    residual: Value | None,
    x_zero: Value,
    w_zeros: Value,
    factors: Value | None = None,
    x_scale: Value | None = None,
    *,
    rounding: Rounding | None,
    window: Window,
    group: int,
    channels_last: bool,
    **_: Any,
) -> Wire:
    kernel, rank = kernel_of(filters), x.type.rank
    pads = pads_of(x, kernel, window, channels_last)
    images, attrs = geometry(w, w.channels_first(unsigned(w, x), rank, channels_last), pads, window)
    attrs |= {"kernel_shape": kernel, "group": group}
    middle, weights, common = unsigned(w, x_zero), unsigned(w, filters), one_for_all(w_zeros)
    if common is None:  # ONNX Runtime takes only one zero point, so each filter's is taken off afterwards
        sums = w.op("ConvInteger", images, weights, middle, **attrs)
        totals = w.op("ConvInteger", images, w.full(w.op("Shape", weights), 1, UINT8), middle, **attrs)
        zeros = w.unsqueeze(w.cast(unsigned(w, w_zeros), INT32), range(1, rank - 1))
        sums = w.op("Sub", sums, w.op("Mul", totals, zeros))
    elif rounding and not x_scale and (bias is None or bias.type.dtype == INT32):
        # All three scales go into that of the weights, since a runtime may combine them with another rounding.
        inputs = images, _ONE, middle, weights, factors, unsigned(w, common), _ONE, np.uint8(rounding.zero_point), bias
        return w.channels_back(_clipped(w, w.op("QLinearConv", *inputs, **attrs), rounding), rank, channels_last)
    else:
        sums = w.op("ConvInteger", images, weights, middle, unsigned(w, common), **attrs)
    return _result(w, sums, rank - 2, channels_last)


@form("QuantizedConvTranspose")
def conv_transpose(w: Writer, x: Value, filters: Value, *others: Any, channels_last: bool, **attrs: Any) -> Wire:
    """ONNX has none on integers. float32 holds the sums up to 2^24."""
    x_zero, w_zeros = others[2:4]
    kernel, rank, group = kernel_of(filters), x.type.rank, attrs["group"]
    zeros = w.cast(one_for_all(w_zeros) or w_zeros, FLOAT32)
    if not one_for_all(w_zeros):  # filters are [inputs, outputs of a group, ...]
        groups = np.arange(group).repeat(size_of(filters, 0) // group)
        zeros = w.op("Gather", w.reshape(zeros, [group, size_of(filters, 1), *[1] * len(kernel)]), groups)
    images = w.op("Sub", w.cast(w.channels_first(x, rank, channels_last), FLOAT32), w.cast(x_zero, FLOAT32))
    sums = transposed_conv(w, images, w.op("Sub", w.cast(filters, FLOAT32), zeros), kernel, None, **attrs)
    return _result(w, w.cast(sums, INT32), rank - 2, channels_last)
