"""Convolution and pooling."""

import math

from ...defs.window import Window
from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ..arguments import require_argument
from ..table import Float, Weight, operator
from .common import ANY, calculate, expect_shape, size_vector, spatial_axes
from .geometry import Geometry


def _with_ranks(name: str) -> list[str]:
    return [name, f"{name}1D", f"{name}2D", f"{name}3D"]


def filters_of(b: Builder, w: Value, geometry: Geometry) -> Value:
    """The weights, checked against the kernel arguments, with both channel axes first."""
    rank = w.type.rank
    require(rank >= 3, "weights {0} must have at least 3 axes", w.type)
    if kernel := geometry.kernel_sizes:
        require_argument(min(kernel) >= 1, f"kernel sizes {list(kernel)} must be at least 1")
        shape = (ANY, *kernel, ANY) if geometry.channels_last else (ANY, ANY, *kernel)
        w = expect_shape(b, w, size_vector(b, shape), f"for the kernel {list(kernel)} in {geometry.order} order")
    return b.fold("Transpose", w, perm=(0, rank - 1, *range(1, rank - 1))) if geometry.channels_last else w


@operator(*_with_ranks("Conv"))
def conv(b: Builder, x: Float, w: Weight, bias: Weight | None = None, *, geometry: Geometry, group: int = 1) -> Value:
    filters = filters_of(b, w, geometry)
    window = geometry.window(w.type.rank - 2)
    require_argument(window.padding == "explicit" or max(window.dilations) == 1, "legacy_pad excludes dilation")
    return b.add("Conv", x, filters, bias, window=window, group=group, channels_last=geometry.channels_last)


@operator("ConvRelu")
def conv_relu(
    b: Builder, x: Float, w: Weight, bias: Weight | None = None, *, geometry: Geometry, group: int = 1
) -> Value:
    return b.add("Relu", conv(b, x, w, bias, geometry=geometry, group=group))


@operator("ConvTranspose")
def conv_transpose(
    b: Builder, x: Float, w: Weight, bias: Weight | None = None, *, geometry: Geometry, group: int = 1
) -> Value:
    filters = filters_of(b, w, geometry)
    window, adj = geometry.transposed_window(w.type.rank - 2)
    return b.add(
        "ConvTranspose",
        x,
        filters,
        bias,
        window=window,
        output_padding=adj,
        group=group,
        channels_last=geometry.channels_last,
    )


def _pool(b: Builder, op: str, x: Value, geometry: Geometry, **attrs: str) -> Value:
    kernel, window = geometry.kernel_sizes, geometry.pooling_window()
    return b.add(op, x, kernel=kernel, window=window, channels_last=geometry.channels_last, **attrs)


def _global_pool(b: Builder, op: str, x: Value, geometry: Geometry) -> Value:
    axes = spatial_axes(x, geometry.order)
    window = geometry.window(len(geometry.kernel_sizes) or len(axes))
    is_plain = window._replace(padding="explicit") == Window.unit(len(window.strides))
    require_argument(is_plain, "global pooling takes no pads, strides or dilations")
    return b.add(op, x, axes=axes)


@operator(*_with_ranks("MaxPool"))
def max_pool(b: Builder, x: Float, *, geometry: Geometry, global_pooling: bool = False) -> Value:
    return _global_pool(b, "ReduceMax", x, geometry) if global_pooling else _pool(b, "MaxPool", x, geometry)


@operator(*_with_ranks("AveragePool"))
def average_pool(
    b: Builder, x: Float, *, geometry: Geometry, global_pooling: bool = False, count_include_pad: bool = False
) -> Value:
    if global_pooling:
        return _global_pool(b, "ReduceMean", x, geometry)
    return _pool(b, "AveragePool", x, geometry, divisor="window" if count_include_pad else "input")


@operator("LpPool")
def lp_pool(b: Builder, x: Float, *, geometry: Geometry, global_pooling: bool = False, p: float = 2.0) -> Value:
    require_argument(p != 0, "p must not be 0")
    powers = calculate(b, "Pow", b.add("Abs", x), p)
    if global_pooling:
        return calculate(b, "Pow", _global_pool(b, "ReduceSum", powers, geometry), 1 / p)
    means = _pool(b, "AveragePool", powers, geometry, divisor="window")
    return calculate(b, "Pow", calculate(b, "Mul", means, math.prod(geometry.kernel_sizes)), 1 / p)
