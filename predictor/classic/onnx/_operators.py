"""ONNX's operators as Caffe2's: those of common vision models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from ....ops.onnx.tensors import decode, dtype_of
from ....proto.base.wording import listing
from ....proto.writing import DATA_TYPES, make_operator
from ._writer import Writer, require

Ints = Sequence[int]
_SAME, _CAFFE_POOLING = 2, 3  # Caffe2's legacy_pad

CONVERTERS: dict[str, Callable[..., None]] = {}
"""Each takes the writer, the inputs, and after `*` the attributes that it can express."""


def _converts(function: Callable[..., None]) -> Callable[..., None]:
    CONVERTERS[function.__name__.title().replace("_", "")] = function
    return function


def _renamed(kind: str, *attributes: str, **fixed: Any) -> Callable[..., None]:
    def convert(w: Writer, *inputs: str, **given: Any) -> None:
        require(given.keys() <= {*attributes, "consumed_inputs"}, f"with {listing(given)}")
        w.add(kind, *inputs, **fixed | {name: given[name] for name in attributes if name in given})

    return convert


_SAME_NAME = "Abs Ceil Cos Erf Exp Floor Log Max Mean Min Relu Shape Sigmoid Sin Softsign Sqrt Sum Tanh"
CONVERTERS |= {name: _renamed(name) for name in _SAME_NAME.split()}
CONVERTERS |= {name: _renamed(name, "broadcast", "axis") for name in ("Add", "Sub", "Mul", "Div")}
CONVERTERS |= {
    "Elu": _renamed("Elu", "alpha"),
    "Flatten": _renamed("Flatten", "axis"),
    "Gather": _renamed("Gather", "axis", wrap_indices=1),
    "GlobalAveragePool": _renamed("AveragePool", global_pooling=1),
    "GlobalMaxPool": _renamed("MaxPool", global_pooling=1),
    "HardSigmoid": _renamed("HardSigmoid", "alpha", "beta"),
    "Identity": _renamed("Copy"),
    "InstanceNormalization": _renamed("InstanceNorm", "epsilon"),
    "LRN": _renamed("LRN", "size", "alpha", "beta", "bias", alpha=1e-4, beta=0.75),
    "LeakyRelu": _renamed("LeakyRelu", "alpha"),
    "Neg": _renamed("Negative"),
}


@_converts
def conv(
    w: Writer,
    x: str,
    filters: str,
    bias: str = "",
    *,
    kernel_shape: Ints | None = None,
    group: int = 1,
    strides: Ints | None = None,
    pads: Ints | None = None,
    dilations: Ints | None = None,
    auto_pad: bytes = b"NOTSET",
) -> None:
    require(kernel_shape or filters in w.constants, "without kernel_shape")
    kernels = kernel_shape or w.constants[filters].shape[2:]
    padding = _padding(auto_pad, pads, kernels, strides, dilations)
    w.add("Conv", x, filters, bias, group=group, kernels=kernels, strides=strides, dilations=dilations, **padding)


def _padding(
    auto_pad: bytes, pads: Ints | None, kernels: Ints, strides: Ints | None, dilations: Ints | None = None
) -> dict[str, Any]:
    # With a longer stride the padding can be negative, and Caffe2 then crops the start where ONNX does not.
    never_crops = all(stride <= size + 1 for stride, size in zip(strides or (), kernels, strict=False))
    if auto_pad == b"SAME_UPPER" and max(dilations or [1]) == 1 and never_crops:
        return {"legacy_pad": _SAME}
    require(auto_pad in (b"NOTSET", b"VALID"), f"with auto_pad={auto_pad.decode()}")
    return {"pads": pads}


@_converts
def conv_transpose(
    w: Writer,
    *inputs: str,
    kernel_shape: Ints,
    group: int = 1,
    strides: Ints | None = None,
    pads: Ints | None = None,
    output_padding: Ints | None = None,
    dilations: Ints = (1,),
) -> None:
    require(max(dilations) == 1 and len(kernel_shape) == 2, "with dilation, or not in two dimensions")
    w.add("ConvTranspose", *inputs, group=group, kernels=kernel_shape, strides=strides, pads=pads, adjs=output_padding)


def _pool(kind: str) -> Callable[..., None]:
    def convert(
        w: Writer,
        x: str,
        *,
        kernel_shape: Ints,
        strides: Ints | None = None,
        pads: Ints | None = None,
        dilations: Ints = (1,),
        auto_pad: bytes = b"NOTSET",
        ceil_mode: int = 0,
        count_include_pad: int | None = None,
        storage_order: int = 0,
    ) -> None:
        require(max(dilations) == 1, "with dilation")
        padding = _padding(auto_pad, pads, kernel_shape, strides)
        if ceil_mode and auto_pad == b"NOTSET":
            is_plain = not any(pads or ()) and not count_include_pad and max(strides or [1]) <= min(kernel_shape)
            require(is_plain, "with ceil_mode and padding")
            padding = {"legacy_pad": _CAFFE_POOLING}
        w.add(kind, x, kernels=kernel_shape, strides=strides, count_include_pad=count_include_pad, **padding)

    return convert


CONVERTERS |= {name: _pool(name) for name in ("AveragePool", "MaxPool")}


def _reduction(kind: str) -> Callable[..., None]:
    def convert(
        w: Writer, x: str, fed: str = "", *, axes: Ints | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> None:
        axes = w.known(fed, axes)
        require(axes or not noop_with_empty_axes, "over no axes")
        w.add(kind, x, axes=axes, keepdims=keepdims)

    return convert


CONVERTERS |= {name: _reduction(name) for name in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")}


@_converts
def batch_normalization(
    w: Writer, *inputs: str, epsilon: float = 1e-5, spatial: int = 1, training_mode: int = 0, **for_training: Any
) -> None:
    require(spatial and not training_mode, "in training mode or with spatial=0")
    w.add("SpatialBN", *inputs, epsilon=epsilon, is_test=1)


@_converts
def dropout(w: Writer, x: str, ratio: str = "", training: str = "", /, **for_training: Any) -> None:
    require(not w.known(training), "in training mode")
    w.outputs = w.outputs[:1]  # exporters name the mask without using it
    w.add("Copy", x)


@_converts
def gemm(
    w: Writer,
    a: str,
    b: str,
    c: str = "",
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> None:
    has_bias = {b, c} <= w.constants.keys() and w.constants[c].shape == w.constants[b].shape[:1]
    if has_bias and (alpha, beta, transA, transB) == (1, 1, 0, 1):
        w.add("FC", a, b, c)
    else:
        product = w.inner("Scale", w.inner("MatMul", a, b, trans_a=transA, trans_b=transB), scale=alpha)
        w.add("Add" if c else "Copy", product, c and w.inner("Scale", c, scale=beta))


@_converts
def mat_mul(w: Writer, a: str, b: str) -> None:
    if w.ranks.get(a) == w.ranks.get(b) == 1:  # Caffe2's product of two vectors keeps an axis
        w.add("Squeeze", w.inner("BatchMatMul", a, b, broadcast=1), dims=[0])
    else:
        w.add("BatchMatMul", a, b, broadcast=1)


@_converts
def softmax(w: Writer, x: str, *, axis: int | None = None) -> None:
    if w.opset < 13 or axis in (None, -1):
        w.add("Softmax", x, axis=axis if w.opset < 13 else -1)
    else:
        order = list(range(w.rank(x)))
        order[axis or 0], order[-1] = order[-1], order[axis or 0]
        w.add("Transpose", w.inner("Softmax", w.inner("Transpose", x, axes=order), axis=-1), axes=order)


@_converts
def log_softmax(w: Writer, x: str, *, axis: int | None = None) -> None:
    """As x - max - log(sum(exp(x - max))), since log(softmax(x)) underflows."""
    rank = w.rank(x)
    first = (axis if axis is not None else 1 if w.opset < 13 else -1) % rank
    axes = list(range(first, rank if w.opset < 13 else first + 1))
    shifted = w.inner("Sub", x, w.inner("ReduceMax", x, axes=axes))
    w.add("Sub", shifted, w.inner("Log", w.inner("ReduceSum", w.inner("Exp", shifted), axes=axes)))


@_converts
def p_relu(w: Writer, x: str, slopes: str) -> None:
    require(slopes in w.constants, "with computed slopes")
    array = w.constants[slopes]
    aligned = (1,) * (w.rank(x) - array.ndim) + array.shape
    require(array.size == 1 or w.opset < 7 or aligned[1:2] == (array.size,), "with slopes that are not per channel")
    w.add("PRelu", x, slopes)


@_converts
def clip(
    w: Writer, x: str, low: str = "", high: str = "", *, min: float | None = None, max: float | None = None
) -> None:
    w.add("Clip", x, min=w.known(low, min), max=w.known(high, max))


@_converts
def cast(w: Writer, x: str, *, to: int) -> None:
    require(dtype_of(to) in DATA_TYPES, f"to {dtype_of(to)}")
    w.add("Cast", x, to=DATA_TYPES[dtype_of(to)])


@_converts
def constant(w: Writer, *, value: onnx.TensorProto) -> None:
    w.constants[w.outputs[0]] = decode(value, None)
    w.ranks[w.outputs[0]] = len(value.dims)


@_converts
def concat(w: Writer, *inputs: str, axis: int = 1) -> None:
    w.add("Concat", *inputs, axis=axis, side_output=True)


@_converts
def split(w: Writer, x: str, lengths: str = "", *, axis: int = 0, split: Ints | None = None) -> None:
    w.net.op.append(make_operator("Split", [x], w.outputs, axis=axis, split=w.known(lengths, split)))


@_converts
def reshape(w: Writer, x: str, target: str = "", *, shape: Ints | None = None, allowzero: int = 0) -> None:
    require(not allowzero or 0 not in w.known(target), "with allowzero")
    w.add("Reshape", x, target, shape=shape, side_output=True)


@_converts
def transpose(w: Writer, x: str, *, perm: Ints | None = None) -> None:
    w.add("Transpose", x, axes=perm)


@_converts
def squeeze(w: Writer, x: str, fed: str = "", *, axes: Ints | None = None) -> None:
    require(axes := w.known(fed, axes), "without axes")
    w.add("Squeeze", x, dims=sorted(axis + w.rank(x) if axis < 0 else axis for axis in axes))


@_converts
def unsqueeze(w: Writer, x: str, fed: str = "", *, axes: Ints = ()) -> None:
    axes = w.known(fed, axes)
    w.add("ExpandDims", x, dims=sorted(axis + w.rank(x) + len(axes) if axis < 0 else axis for axis in axes))


@_converts
def pad(
    w: Writer,
    x: str,
    fed: str = "",
    filler: str = "",
    *,
    pads: Ints = (),
    mode: bytes = b"constant",
    value: float = 0.0,
) -> None:
    pads = w.known(fed, pads)
    is_image = len(pads) == 8 and not any([*pads[:2], *pads[4:6]]) and min(pads) >= 0
    require(is_image and mode != b"wrap", "of anything but a picture's edges")
    w.add("PadImage", x, pads=[*pads[2:4], *pads[6:]], mode=mode, value=float(np.ravel(w.known(filler, value))[0]))


@_converts
def upsample(w: Writer, x: str, fed: str = "", *, scales: Sequence[float] = (), mode: bytes = b"nearest") -> None:
    scales = w.known(fed, scales)
    is_whole = len(scales) == 4 and list(scales[:2]) == [1, 1] and all(scale == int(scale) for scale in scales)
    require(mode == b"nearest" and is_whole, "other than nearest by whole factors")
    w.add("ResizeNearest", x, height_scale=scales[2], width_scale=scales[3])


@_converts
def resize(
    w: Writer,
    x: str,
    *fed: str,
    mode: bytes = b"nearest",
    coordinate_transformation_mode: bytes = b"half_pixel",
    nearest_mode: bytes = b"round_prefer_floor",
    cubic_coeff_a: float = 0.0,
) -> None:
    sampling = coordinate_transformation_mode, nearest_mode
    repeats = sampling in ((b"asymmetric", b"floor"), (b"half_pixel", b"round_prefer_floor"))
    require(repeats and len(fed) <= 2, "other than nearest by whole factors")
    upsample(w, x, fed[-1], mode=mode)
