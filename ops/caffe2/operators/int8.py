"""Operators on quantized blobs. Where one only moves bytes, its float twin serves."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ....proto.tensors import QuantizedArray, shaped
from ...defs.quantized import Rounding
from ...defs.window import Window
from ...ir.builder import Builder
from ...ir.graph import Value, constant
from ...ir.schema import checked_axis, checked_count, require
from ...ir.types import FLOAT32, INT32, UINT8, Quantization
from ..arguments import Ints, require_argument
from ..table import Float, Index, LazyValue, Role, operator
from . import images, movement, normalization, shapes
from .common import as_matrix, as_vector, calculate, converted, merged, require_image, size_of
from .detection import RoiBins
from .geometry import Geometry
from .windows import filters_of

Int8 = Annotated[Value, Role((UINT8,))]
Filters = Annotated[Value, Role((UINT8,), is_weight=True)]
Bias = Annotated[Value, Role((INT32,), is_weight=True)]


@dataclass(frozen=True, kw_only=True)
class Result:
    """The quantization of an operator's output."""

    Y_scale: float | None = None
    Y_zero_point: int | None = None

    def quantization(self, default: Quantization | None = None) -> Quantization:
        scale, zero_point = default or (1.0, 0)
        scale = scale if self.Y_scale is None else self.Y_scale
        return Quantization(scale, zero_point if self.Y_zero_point is None else self.Y_zero_point)

    def rounding(self, relu: bool = False, default: Quantization | None = None) -> Rounding:
        to = _checked(self.quantization(default))
        return Rounding(to.zero_point, to.zero_point if relu else 0, label=to)

    def moved(self, b: Builder, x: Value, like: Value | None = None) -> Value:
        """`x` for an operator that keeps its input's quantization. Caffe2 aborts if it is asked for another."""
        return _requantized(b, x, _source(x), self.rounding(default=_source(like or x)))


def _factor(scale: float, rounding: Rounding) -> np.float32:
    """Turns multiples of `scale` into steps of the result."""
    assert rounding.label is not None
    with np.errstate(over="ignore"):
        return np.float32(scale / rounding.label.scale)


def _requantized(b: Builder, x: Value, source: Quantization, rounding: Rounding) -> Value:
    if source == rounding.label == x.type.quantization and not rounding.low:
        return x
    with np.errstate(all="ignore"):
        table = rounding.bytes_of((np.arange(256, dtype=FLOAT32) - source.zero_point) * _factor(source.scale, rounding))
    return b.add("Lookup", x, table=table.tobytes(), label=rounding.label)


def _operands(b: Builder, quantization: Quantization) -> tuple[Value, Value]:
    return b.constant(quantization.scale, FLOAT32), b.constant(quantization.zero_point, UINT8)


def _layer(b: Builder, op: str, x: Value, w: Value, bias: Value | None, rounding: Rounding, **geometry: Any) -> Value:
    sources = _source(x), _source(w)
    zeros = (b.constant(source.zero_point, UINT8) for source in sources)
    factor = b.constant(_factor(sources[0].scale * sources[1].scale, rounding))
    return b.add(op, x, w, bias, None, *zeros, factor, rounding=rounding, **geometry)


def _checked(quantization: Quantization) -> Quantization:
    require_argument(0 < quantization.scale < math.inf, f"the scale {quantization.scale} must be a positive number")
    require_argument(0 <= quantization.zero_point <= 255, f"the zero point {quantization.zero_point} must fit a byte")
    return quantization


def _source(x: Value) -> Quantization:
    require(x.type.quantization, "{0} has no scale and zero point: it must come from an Int8 operator", x.type)
    assert x.type.quantization is not None
    return _checked(x.type.quantization)


def _images(x: Value, geometry: Geometry) -> Value:
    require_argument(geometry.channels_last, "Int8 operators need the order NHWC")
    require_image(x, "NHWC")
    return x


@operator("Int8GivenTensorFill")
def given_bytes(b: Builder, *, result: Result, shape: Ints = (), values: bytes = b"") -> Value:
    return constant(QuantizedArray(shaped(np.frombuffer(values, UINT8), shape, "'values'"), *result.quantization()))


@operator("Int8GivenIntTensorFill")
def given_integers(b: Builder, *, result: Result, shape: Ints = (), values: Ints = ()) -> Value:
    return constant(QuantizedArray(shaped(np.array(values).astype(INT32), shape, "'values'"), *result.quantization()))


@operator("Int8Quantize")
def quantize(b: Builder, x: Float, *, result: Result) -> Value:
    to = _checked(result.quantization())
    return b.add("Quantize", x, *_operands(b, to), label=to)


@operator("Int8Dequantize")
def dequantize(b: Builder, x: Int8) -> Value:
    return b.add("Dequantize", x, *_operands(b, _source(x)))


@operator("Int8FC")
def fully_connected(
    b: Builder, x: Int8, w: Filters, bias: Bias | None = None, *, result: Result, axis: int = 1
) -> Value:
    operands = merged(b, x, checked_axis(axis, x.type)), as_matrix(b, w, 1), bias and as_vector(b, bias)
    return _layer(b, "QuantizedDense", *operands, result.rounding())


@operator("Int8ConvTranspose")
def conv_transpose(
    b: Builder, x: Int8, w: Filters, bias: Bias | None = None, *, result: Result, geometry: Geometry, group: int = 1
) -> Value:
    window, adj = geometry.transposed_window(2)
    attrs = {"window": window, "output_padding": adj, "group": group, "channels_last": True}
    x, w = _images(x, geometry), filters_of(b, w, geometry)
    return _layer(b, "QuantizedConvTranspose", x, w, bias, result.rounding(), **attrs)


def _register_with_and_without_relu(suffix: str) -> None:
    relu = bool(suffix)

    @operator(f"Int8Conv{suffix}")
    def conv(
        b: Builder, x: Int8, w: Filters, bias: Bias | None = None, *, result: Result, geometry: Geometry, group: int = 1
    ) -> Value:
        attrs = {"window": geometry.window(2), "group": group, "channels_last": True}
        x, w = _images(x, geometry), filters_of(b, w, geometry)
        return _layer(b, "QuantizedConv", x, w, bias, result.rounding(relu), **attrs)

    @operator(f"Int8Add{suffix}", f"Int8Sum{suffix}")
    def total(b: Builder, first: Int8, *others: Int8, result: Result) -> Value:
        sources, rounding = list(map(_source, (first, *others))), result.rounding(relu)
        zero_points = tuple(source.zero_point for source in sources)
        factors = tuple(float(_factor(source.scale, rounding)) for source in sources)
        return b.add(
            "QuantizedSum",
            first,
            *others,
            zero_points=zero_points,
            factors=factors,
            rounding=rounding,
            broadcasts=False,
        )

    @operator(f"Int8MaxPool{suffix}")
    def max_pool(b: Builder, x: Int8, *, result: Result, geometry: Geometry, global_pooling: bool = False) -> Value:
        if global_pooling:
            peaks = b.add("ReduceMax", _images(x, geometry), axes=(1, 2))
        else:
            attrs = {"kernel": geometry.kernel_sizes, "window": geometry.pooling_window(), "channels_last": True}
            peaks = b.add("MaxPool", _images(x, geometry), **attrs)
        return _requantized(b, peaks, _source(x), result.rounding(relu, _source(x)))

    @operator(f"Int8AveragePool{suffix}")
    def average_pool(b: Builder, x: Int8, *, result: Result, geometry: Geometry, global_pooling: bool = False) -> Value:
        kernel, window = ((), Window.unit(2)) if global_pooling else (geometry.kernel_sizes, geometry.pooling_window())
        (scale, zero_point), rounding = _source(x), result.rounding(relu)
        scaling = {"zero_point": zero_point, "scales": (scale, result.quantization().scale), "rounding": rounding}
        attrs = {"kernel": kernel, "window": window, "divisor": "window", "channels_last": True}
        return b.add("QuantizedAveragePool", _images(x, geometry), **scaling, **attrs)


_register_with_and_without_relu("")
_register_with_and_without_relu("Relu")


@operator("Int8Relu")
def relu(b: Builder, x: Int8, *, result: Result) -> Value:
    return _requantized(b, x, _source(x), result.rounding(True, _source(x)))


@operator("Int8LeakyRelu")
def leaky_relu(b: Builder, x: Int8, *, result: Result, alpha: float = 0.01) -> Value:
    return quantize(b, b.add("LeakyRelu", dequantize(b, x), alpha=alpha), result=result)


@operator("Int8Sigmoid")
def sigmoid(b: Builder, x: Int8, *, result: Result) -> Value:
    return quantize(b, b.add("Sigmoid", dequantize(b, x)), result=result)


@operator("Int8Softmax")
def softmax(b: Builder, x: Int8, *, result: Result) -> Value:
    return quantize(b, normalization.softmax(b, dequantize(b, x)), result=result)


@operator("Int8RoIAlign")
def align_regions(b: Builder, x: Int8, regions: Float, *, result: Result, pooling: RoiBins) -> Value:
    """A sample outside the image is the byte 0, not the real 0, so the zero point is taken off afterwards."""
    scale, zero_point = _source(x)
    y = pooling.align(b, b.add("Dequantize", x, *_operands(b, Quantization(scale, 0))), regions, "NHWC")
    return quantize(b, calculate(b, "Sub", y, zero_point * scale) if zero_point else y, result=result)


@operator("Int8Concat", side_outputs=1)
def concat(
    b: Builder, first: Int8, *others: Int8, result: Result, axis: int | None = None, order: str = ""
) -> tuple[Value, LazyValue]:
    """Unlike Concat, this joins along the first axis if it has neither argument."""
    axis = {"NHWC": 3, "NCHW": 1}.get(order, 0) if axis is None else axis
    return movement.concat(b, *(result.moved(b, x, first) for x in (first, *others)), seam=movement.Seam(axis=axis))


@operator("Int8ChannelShuffle")
def channel_shuffle(b: Builder, x: Int8, *, result: Result, group: int = 1) -> Value:
    return images.channel_shuffle(b, result.moved(b, x), group=group, order="NHWC")


@operator("Int8Flatten")
def flatten(b: Builder, x: Int8, *, result: Result, axis: int = 1) -> Value:
    return shapes.flatten(b, result.moved(b, x), axis=axis)


@operator("Int8Reshape", side_outputs=1)
def reshape(
    b: Builder, x: Int8, fed: Index | None = None, *, result: Result, shape: Ints | None = None
) -> tuple[Value, LazyValue]:
    return shapes.reshape(b, result.moved(b, x), fed, shape=shape)


@operator("Int8Transpose")
def transpose(b: Builder, x: Int8, *, result: Result, axes: Ints = ()) -> Value:
    return movement.transpose(b, result.moved(b, x), axes=axes)


@operator("Int8Slice")
def slice_(
    b: Builder,
    x: Int8,
    fed_starts: Index | None = None,
    fed_ends: Index | None = None,
    *,
    result: Result,
    starts: Ints = (),
    ends: Ints = (),
    dim: int | None = None,
    start_idx: int = 0,
    end_idx: int = -1,
) -> Value:
    if dim is not None and not starts:
        before = checked_axis(dim, x.type)
        starts, ends = (*[0] * before, start_idx), (*[-1] * before, end_idx)
    return movement.slice_(b, result.moved(b, x), fed_starts, fed_ends, starts=starts, ends=ends)


@operator("Int8ResizeNearest")
def resize_nearest(b: Builder, x: Int8, *, result: Result, scales: images.Scales, output_size: Ints = ()) -> Value:
    x = result.moved(b, x)
    if not output_size:
        return images.resize_nearest(b, x, scales=scales, order="NHWC")
    require_argument(len(output_size) == 2 and min(output_size) > 0, "output_size must be a height and a width")
    require_image(x, "NHWC")
    for axis, count in enumerate(output_size, 1):
        size = converted(b, size_of(b, x, axis), FLOAT32)
        positions = b.add("Div", b.constant(np.arange(checked_count(count)), FLOAT32), calculate(b, "Div", count, size))
        x = b.add("Gather", x, converted(b, b.add("Min", positions, calculate(b, "Sub", size, 1)), INT32), axis=axis)
    return x
