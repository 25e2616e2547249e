"""Normalizations and the softmax family."""

from typing import Any, Literal

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ...ir.sizes import shapes_may_equal
from ..table import Lazy, operator
from ..tensors import dtype_of
from .common import cast, like, positions, reshape, size, widened, with_bias


@operator("Softmax", "LogSoftmax", "Hardmax", widens=True)
def softmax(b: Builder, x: Value, *, operator: str, axis: int, opset: int) -> Value:
    """Before opset 13, all axes from `axis` on count as one."""
    axis = checked_axis(axis, x.type)
    merges = opset < 13 and axis < x.type.rank - 1
    rows = b.add("MergeAxes", x, start=axis, stop=x.type.rank) if merges else x
    if operator == "Softmax":
        y = b.add("Softmax", rows, axis=axis)
    elif operator == "Hardmax":
        y = cast(b, b.add("Equal", positions(b, rows, axis), b.add("ArgMax", rows, axis=axis)), x.type.dtype)
    else:
        shifted = b.add("Sub", rows, b.add("ReduceMax", rows, axes=(axis,)))
        y = b.add("Sub", shifted, b.add("Log", b.add("ReduceSum", b.add("Exp", shifted), axes=(axis,))))
    return b.add("Reshape", y, b.add("Shape", x)) if merges else y


@operator("BatchNormalization")
def batch_norm(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    output_names: tuple[str, ...],
    training_mode: int | None = None,
    is_test: int = 0,
) -> tuple[Value | Lazy, ...]:
    """In training mode it uses the batch's own statistics, as PyTorch does without running ones, and keeps nothing.

    Before opset 14, a node asks for that by having outputs for the statistics, even if nothing reads them.
    """
    for other in bias, mean, variance:
        fits = shapes_may_equal(other.type.shape, scale.type.shape)
        require(fits, "{0} and {1} must have the same shape", scale.type, other.type)
    wide = widened(b, x)
    if not (any(output_names[1:]) and not is_test if training_mode is None else training_mode):
        return (cast(b, _by_statistics(b, wide, scale, bias, mean, variance, epsilon), x.type.dtype),)
    axes = (0, *range(1 + scale.type.rank, x.type.rank))
    average = b.add("ReduceMean", wide, axes=axes)
    centered = b.add("Sub", wide, average)
    average = reshape(b, average, b.add("Shape", scale))
    spread = reshape(b, b.add("ReduceMean", b.add("Mul", centered, centered), axes=axes), b.add("Shape", scale))

    def running(old: Value, new: Value) -> Lazy:
        kept = b.add("Mul", cast(b, old, new.type.dtype), like(new, momentum))
        return lambda: cast(b, b.add("Add", kept, b.add("Mul", new, like(new, 1 - momentum))), old.type.dtype)

    def inverse_deviation() -> Value:
        """What ONNX Runtime and Caffe2 give as the saved variance."""
        return cast(b, b.add("Reciprocal", b.add("Sqrt", b.add("Add", spread, like(spread, epsilon)))), x.type.dtype)

    y = _by_statistics(b, centered, scale, bias, like(wide, 0), spread, epsilon)
    saved = cast(b, average, x.type.dtype), inverse_deviation
    return cast(b, y, x.type.dtype), running(mean, average), running(variance, spread), *saved


def _by_statistics(
    b: Builder, x: Value, scale: Value, bias: Value, mean: Value, variance: Value, epsilon: float
) -> Value:
    scale, bias, mean, variance = (cast(b, v, x.type.dtype) for v in (scale, bias, mean, variance))
    factor = b.fold("Div", scale, b.fold("Sqrt", b.fold("Add", variance, like(x, epsilon))))
    shift = b.fold("Sub", bias, b.fold("Mul", mean, factor))
    if scale.type.rank > 1 or x.type.rank == 1:  # statistics for each position, or no channel axis
        return b.add("Add", b.add("Mul", x, factor), shift)
    return b.add("ChannelAffine", x, factor, shift, axis=1)


@operator("InstanceNormalization", widens=True)
def instance_norm(b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Value:
    return b.add("InstanceNorm", x, scale, bias, epsilon=epsilon)


@operator("GroupNormalization", widens=True)
def group_norm(
    b: Builder, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float, opset: int
) -> Value:
    """Before opset 21, scale and bias are per group, not per channel."""
    require(num_groups >= 1, f"num_groups must be at least 1, not {num_groups}")
    y = b.add("LayerNorm", reshape(b, x, size(b, x, 0), num_groups, -1), epsilon=epsilon)
    if opset < 21:
        return b.add("Reshape", b.add("ChannelAffine", y, scale, bias, axis=1), b.add("Shape", x))
    return b.add("ChannelAffine", b.add("Reshape", y, b.add("Shape", x)), scale, bias, axis=1)


def _standardized(b: Builder, x: Value, scale: Value, bias: Value | None, axis: int, **attrs: float) -> Value:
    axis, rank = checked_axis(axis, x.type), x.type.rank
    scale, bias = cast(b, scale, x.type.dtype), bias and cast(b, bias, x.type.dtype)
    if axis == rank - 1 and all(v.type.rank == 1 and v.type.shape[0] not in (1, None) for v in (scale, bias) if v):
        return b.add("LayerNorm", x, scale, bias, **attrs)
    y = b.add("LayerNorm", b.add("MergeAxes", x, start=axis, stop=rank), **attrs)
    y = b.add("Mul", b.add("Reshape", y, b.add("Shape", x)), scale)
    return with_bias(b, y, bias)


def statistics(
    b: Builder, x: Value, axis: int, epsilon: float, *, centered: bool, stash_type: int
) -> tuple[Lazy, Lazy]:
    """The mean that a norm subtracts and the inverse deviation that it multiplies by, whatever the dtype of `x`."""
    axes = tuple(range(checked_axis(axis, x.type), x.type.rank))

    def mean() -> Value:
        average = b.add("ReduceMean", widened(b, x), axes=axes)
        return average if centered else b.add("Expand", like(average, 0), b.add("Shape", average))

    def inverse_deviation() -> Value:
        spread = b.add("Sub", widened(b, x), mean()) if centered else widened(b, x)
        variance = b.add("ReduceMean", b.add("Mul", spread, spread), axes=axes)
        return b.add("Reciprocal", b.add("Sqrt", b.add("Add", variance, like(spread, epsilon))))

    return lambda: cast(b, mean(), dtype_of(stash_type)), lambda: cast(b, inverse_deviation(), dtype_of(stash_type))


@operator("LayerNormalization", predates_standard=True)
def layer_norm(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int = 17,
    **_: Any,
) -> tuple[Value, Lazy, Lazy]:
    """Before opset 17 it is ONNX Runtime's, which gives the scale's dtype and passes over any other attribute."""
    dtype = scale.type.dtype if opset < 17 else x.type.dtype
    y = cast(b, _standardized(b, widened(b, x), scale, bias, axis, epsilon=epsilon), dtype)
    return y, *statistics(b, x, axis, epsilon, centered=True, stash_type=stash_type)


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    b: Builder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Value, Lazy]:
    y = cast(b, _standardized(b, widened(b, x), scale, None, axis, epsilon=epsilon, centered=False), scale.type.dtype)
    return y, statistics(b, x, axis, epsilon, centered=False, stash_type=stash_type)[1]


@operator("MeanVarianceNormalization", widens=True, predates_standard=True)
def mean_variance_norm(
    b: Builder,
    x: Value,
    *,
    axes: tuple[int, ...] | None = None,
    epsilon: float = 1e-9,
    across_channels: int = 0,
    normalize_variance: int = 1,
) -> Value:
    """The function bodies of older opsets subtract two mean squares, which cancel where the mean is large."""
    if axes is None:  # before opset 9
        axes = tuple(axis for axis in range(x.type.rank) if across_channels or axis != 1)
    axes = axes or tuple(range(x.type.rank))
    centered = b.add("Sub", x, b.add("ReduceMean", x, axes=axes))
    if not normalize_variance:
        return centered
    deviation = b.add("Sqrt", b.add("ReduceMean", b.add("Mul", centered, centered), axes=axes))
    return b.add("Div", centered, b.add("Add", deviation, like(x, epsilon)))


@operator("LpNormalization", widens=True)
def lp_norm(b: Builder, x: Value, *, axis: int, p: Literal[1, 2]) -> Value:
    total = b.add("ReduceSum", b.add("Abs", x) if p == 1 else b.add("Mul", x, x), axes=(axis,))
    norm = total if p == 1 else b.add("Sqrt", total)
    return b.add("Div", x, b.add("Where", b.add("Equal", norm, like(x, 0)), like(x, 1), norm))


@operator("LRN", widens=True)
def lrn(b: Builder, x: Value, *, size: int, alpha: float, beta: float, bias: float) -> Value:
    return b.add("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias, axis=1)
