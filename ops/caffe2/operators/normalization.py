"""Normalizations, softmax and dropout."""

import functools

from ...ir.builder import Builder
from ...ir.fragments import sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis
from ...ir.types import BOOL, FLOAT32
from ..arguments import Order, require_argument
from ..table import Float, LazyValue, Real, RealWeight, Weight, operator
from ..training import BATCH_STATISTICS_NORM, training_mode
from .common import (
    as_matrix,
    as_vector,
    calculate,
    channel_axis,
    merged,
    reduced,
    require_image,
    reshaped,
    size_of,
    spatial_axes,
)
from .images import to_channels_first, to_channels_last
from .reduction import moments

_SMALLEST_NORM = 1e-12


@operator("Dropout", side_outputs=1, refusal=training_mode)
def dropout(b: Builder, x: Float) -> tuple[Value, LazyValue]:
    """Caffe2 leaves the mask unfilled. Ours says that every element was kept."""
    return x, lambda: b.add("Expand", b.constant(True, BOOL), b.add("Shape", x))


@operator("AffineChannel")
def affine_channel(b: Builder, x: Float, scale: Weight, bias: Weight, *, order: Order = "NCHW") -> Value:
    return b.add("ChannelAffine", x, as_vector(b, scale), as_vector(b, bias), axis=channel_axis(x, order))


@operator("SpatialBN", refusal=training_mode)
def batch_norm(
    b: Builder,
    x: Float,
    scale: Weight,
    bias: Weight,
    mean: Weight,
    variance: Weight,
    *,
    epsilon: float = 1e-5,
    order: Order = "NCHW",
) -> Value:
    """(x - mean) / deviation * scale + bias == x * factor + (bias - mean * factor)."""
    scale, bias, mean, variance = (as_vector(b, vector) for vector in (scale, bias, mean, variance))
    deviation = b.fold("Sqrt", b.fold("Add", variance, b.constant(epsilon, FLOAT32)))
    factor = b.fold("Div", scale, deviation, broadcast="neither")
    shift = b.fold("Sub", bias, b.fold("Mul", mean, factor, broadcast="neither"), broadcast="neither")
    return affine_channel(b, x, factor, shift, order=order)


@operator(BATCH_STATISTICS_NORM)
def batch_statistics_norm(
    b: Builder, x: Float, scale: Weight, bias: Weight, *, epsilon: float = 1e-5, order: Order = "NCHW"
) -> Value:
    axes = tuple(axis for axis in range(x.type.rank) if axis != channel_axis(x, order))
    mean, variance = moments(b, x, axes=axes)
    return batch_norm(b, x, scale, bias, mean, variance, epsilon=epsilon, order=order)


@operator("ElementwiseLinear")
def elementwise_linear(b: Builder, x: Float, scale: Weight, bias: Weight, *, axis: int = 1) -> Value:
    rows = affine_channel(b, as_matrix(b, x, checked_axis(axis, x.type)), scale, bias)
    return b.add("Reshape", rows, b.add("Shape", x))


def _deviation(b: Builder, rows: Value, epsilon: float) -> Value:
    """Of the last axis, which is kept."""
    return b.add("Sqrt", calculate(b, "Add", moments(b, rows, axes=(-1,))[1], epsilon))


@operator("LayerNorm", side_outputs=2)
def layer_norm(
    b: Builder,
    x: Real,
    scale: RealWeight | None = None,
    bias: RealWeight | None = None,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    elementwise_affine: bool = False,
) -> tuple[Value, LazyValue, LazyValue]:
    require_argument(bias or not elementwise_affine, "elementwise_affine=1 needs a scale and a bias")
    rows = merged(b, x, checked_axis(axis, x.type))
    affine = [as_vector(b, vector) for vector in (scale, bias) if vector and elementwise_affine]
    y = b.add("Reshape", b.add("LayerNorm", rows, *affine, epsilon=epsilon), b.add("Shape", x))
    return y, lambda: moments(b, rows, axes=(-1,))[0], lambda: _deviation(b, rows, epsilon)


@operator("RMSNorm", side_outputs=1)
def rms_norm(
    b: Builder, x: Real, scale: RealWeight, bias: RealWeight, *, axis: int = 1, eps: float = 0.0
) -> tuple[Value, LazyValue]:
    rows = merged(b, x, checked_axis(axis, x.type))
    y = b.add("LayerNorm", rows, as_vector(b, scale), as_vector(b, bias), epsilon=eps, centered=False)

    def inverse_root() -> Value:
        mean_square = reduced(b, "ReduceMean", b.add("Mul", rows, rows), -1)
        return b.add("Reciprocal", b.add("Sqrt", calculate(b, "Add", mean_square, eps)))

    return b.add("Reshape", y, b.add("Shape", x)), inverse_root


@operator("GroupNorm", side_outputs=2)
def group_norm(
    b: Builder, x: Float, scale: Weight, bias: Weight, *, group: int = 32, epsilon: float = 1e-5, order: Order = "NCHW"
) -> tuple[Value, LazyValue, LazyValue]:
    require_argument(group > 0, f"group must be positive, not {group}")
    if order == "NHWC" and x.type.rank > 2:
        first = to_channels_first(b, x)
        y, mean, inverse_deviation = group_norm(b, first, scale, bias, group=group, epsilon=epsilon)
        return to_channels_last(b, y), mean, inverse_deviation
    per_group = calculate(b, "Div", size_of(b, x, channel_axis(x, "NCHW")), group)
    rows = merged(b, reshaped(b, x, size_of(b, x), [group], per_group, sizes_of(b, x, range(2, x.type.rank))), 2)
    y = b.add("Reshape", b.add("LayerNorm", rows, epsilon=epsilon), b.add("Shape", x))
    return (
        affine_channel(b, y, scale, bias),
        lambda: reduced(b, "ReduceMean", rows, 2),
        lambda: merged(b, b.add("Reciprocal", _deviation(b, rows, epsilon)), 1),
    )


@operator("InstanceNorm", side_outputs=2)
def instance_norm(
    b: Builder, x: Float, scale: Weight, bias: Weight, *, epsilon: float = 1e-5, order: Order = "NCHW"
) -> tuple[Value, LazyValue, LazyValue]:
    require_argument(epsilon >= 0, f"epsilon {epsilon} must not be negative")
    axes = spatial_axes(x, order)

    def inverse_deviation() -> Value:
        _, variance = moments(b, x, axes=axes, keepdims=False)
        return b.add("Reciprocal", b.add("Sqrt", calculate(b, "Add", variance, epsilon)))

    scale, bias = as_vector(b, scale), as_vector(b, bias)
    y = b.add("InstanceNorm", x, scale, bias, epsilon=epsilon, channels_last=order == "NHWC")
    return y, lambda: reduced(b, "ReduceMean", x, *axes), inverse_deviation


@operator("LRN", side_outputs=1)
def local_response_norm(
    b: Builder, x: Float, *, size: int, alpha: float = 0.0, beta: float = 0.0, bias: float = 1.0, order: Order = "NCHW"
) -> tuple[Value, LazyValue]:
    require_argument(size > 0 and size % 2 == 1, f"size must be a positive odd number, not {size}")
    require_image(x, order)
    add = functools.partial(b.add, size=size, alpha=alpha, bias=bias, axis=channel_axis(x, order))
    return add("LRN", x, beta=beta), lambda: add("LRNScale", x)


@operator("Normalize")
def normalize(b: Builder, x: Float, *, axis: int = -1) -> Value:
    norm = b.add("Sqrt", b.add("ReduceSum", b.add("Mul", x, x), axes=(checked_axis(axis, x.type),)))
    return b.add("Div", x, b.add("Max", norm, b.constant(_SMALLEST_NORM, FLOAT32)))


@operator("NormalizeL1")
def normalize_l1(b: Builder, x: Float, *, axis: int = -1) -> Value:
    norm = b.add("ReduceSum", b.add("Abs", x), axes=(checked_axis(axis, x.type),))
    return b.add("Div", x, calculate(b, "Where", calculate(b, "Equal", norm, 0), 1, norm))


@operator("Softmax")
def softmax(b: Builder, x: Float, *, axis: int = 1) -> Value:
    """Over all the axes from `axis` on, together."""
    axis = checked_axis(axis, x.type)
    if all(size == 1 for size in x.type.shape[axis + 1 :]):
        return b.add("Softmax", x, axis=axis)
    return b.add("Reshape", b.add("Softmax", merged(b, x, axis), axis=axis), b.add("Shape", x))
