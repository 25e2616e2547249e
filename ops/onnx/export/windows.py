"""Forms of convolution and pooling. Every padding mode becomes explicit pads where those hold for any size."""

from collections.abc import Sequence
from typing import Any

from ...defs.convolution import transposed_axis
from ...defs.reduction import lowest
from ...defs.window import Window, spatial
from ...ir.graph import Value
from .layers import finished
from .writer import NeedsSizesError, NoFormError, Wire, Writer, form, size_of

Pads = list[int] | str
"""All heads and then all tails, of which negative ones crop; or a value of ONNX's `auto_pad`."""


def pads_of(x: Value, kernel: Sequence[int], window: Window, channels_last: bool) -> Pads:
    """The pads with which whole windows give just the outputs that `window` has."""
    sizes, rank = spatial(x.type.shape, channels_last), len(kernel)
    pairs = []
    for index, (size, stride) in enumerate(zip(sizes, window.strides, strict=True)):
        head, tail = window.pads[index], window.pads[rank + index]
        span = (kernel[index] - 1) * window.dilations[index] + 1
        tail = head if window.padding == "caffe" else tail
        if window.padding == "explicit":
            pairs.append((head, tail))
        elif size is not None or (stride == 1 and "same" in window.padding):
            axis = window.axis(index, size or span, kernel[index])
            pairs.append((axis.head, axis.tail if axis.head < 0 else max(axis.tail, 0)))
        elif window.padding in ("ceil", "caffe") and tail < span:
            # Rounding up is a tail longer by stride - 1. No window starts in a tail that is shorter than it.
            drops_last = head > 0 or window.padding == "ceil"
            pairs.append((head, min(tail + stride - 1, span - 1) if drops_last else tail + stride - 1))
        elif "same" in window.padding and max(window.dilations) == 1 and all(map(int.__le__, window.strides, kernel)):
            return "SAME_LOWER" if window.padding == "same_lower" else "SAME_UPPER"
        else:
            raise NeedsSizesError(x)
    return [pair[side] for side in (0, 1) for pair in pairs]


def _padded(w: Writer, x: Wire, pads: Sequence[int], value: float = 0) -> Wire:
    rank = len(pads) // 2
    return w.op("Pad", x, [0, 0, *pads[:rank], 0, 0, *pads[rank:]], value) if any(pads) else x


def geometry(w: Writer, x: Wire, pads: Pads, window: Window) -> tuple[Wire, dict[str, Any]]:
    """The channels-first `x` after any cropping, and the attributes that place the windows on it."""
    attrs = {"strides": window.strides, "dilations": window.dilations if max(window.dilations) > 1 else None}
    if isinstance(pads, str):
        return x, attrs | {"auto_pad": pads}
    return _padded(w, x, [min(pad, 0) for pad in pads]), attrs | {"pads": [max(pad, 0) for pad in pads]}


def kernel_of(filters: Value) -> list[int]:
    return [size_of(filters, axis) for axis in range(2, filters.type.rank)]


@form("Conv")
def conv(
    w: Writer,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    window: Window,
    group: int,
    channels_last: bool,
    **_: Any,
) -> Wire:
    kernel = kernel_of(filters)
    pads = pads_of(x, kernel, window, channels_last)
    images, attrs = geometry(w, w.channels_first(x, x.type.rank, channels_last), pads, window)
    y = w.op("Conv", images, filters, bias, kernel_shape=kernel, group=group, **attrs)
    return finished(w, w.channels_back(y, x.type.rank, channels_last), residual)


def transposed_conv(w: Writer, images: Wire, filters: Wire, kernel: list[int], bias: Wire | None, **attrs: Any) -> Wire:
    """The transposed convolution of channels-first `images`."""
    window, extra = attrs["window"], attrs["output_padding"]
    # What is cut from the ends of the full result does not depend on the input's size.
    axes = [transposed_axis(window, index, 1, size, extra) for index, size in enumerate(kernel)]
    cuts = [axis.head for axis in axes] + [axis.span - axis.head - axis.count for axis in axes]
    placing = {"strides": window.strides, "dilations": window.dilations, "pads": [max(cut, 0) for cut in cuts]}
    grown = [max(-cut, 0) for cut in cuts]
    inner_bias = None if any(grown) else bias
    y = w.op("ConvTranspose", images, filters, inner_bias, kernel_shape=kernel, group=attrs.get("group", 1), **placing)
    if bias is inner_bias or bias is None:
        return _padded(w, y, grown)
    return w.op("Add", _padded(w, y, grown), w.unsqueeze(bias, range(1, len(kernel) + 1)))


@form("ConvTranspose")
def conv_transpose(
    w: Writer,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    channels_last: bool,
    **attrs: Any,
) -> Wire:
    y = transposed_conv(w, w.channels_first(x, x.type.rank, channels_last), filters, kernel_of(filters), bias, **attrs)
    return finished(w, w.channels_back(y, x.type.rank, channels_last), residual)


def _is_wide(pads: Pads, kernel: Sequence[int]) -> bool:
    """Runtimes refuse a pooling whose pads are as wide as its kernel."""
    return not isinstance(pads, str) and any(pad >= size for pad, size in zip(pads, [*kernel] * 2, strict=True))


def pooled(
    w: Writer, operator: str, images: Wire, kernel: Sequence[int], window: Window, pads: Pads, fill: float
) -> Wire:
    """A pooling of channels-first `images`, for which the padding holds `fill`."""
    if _is_wide(pads, kernel):
        assert not isinstance(pads, str)
        images, pads = _padded(w, images, pads, fill), [0] * len(pads)
    images, attrs = geometry(w, images, pads, window)
    return w.op(operator, images, kernel_shape=kernel, count_include_pad=operator == "AveragePool" or None, **attrs)


@form("MaxPool")
def max_pool(w: Writer, x: Value, *, kernel: tuple[int, ...], window: Window, channels_last: bool) -> Wire:
    images, pads = w.channels_first(x, x.type.rank, channels_last), pads_of(x, kernel, window, channels_last)
    y = pooled(w, "MaxPool", images, kernel, window, pads, lowest(x.type.dtype))
    return w.channels_back(y, x.type.rank, channels_last)


@form("ArgMaxPool")
def arg_max_pool(w: Writer, x: Value, *, kernel: tuple[int, ...], window: Window, column_major: bool) -> Wire:
    pads = pads_of(x, kernel, window, False)
    images, attrs = geometry(w, x, pads, window)
    if images is not x or _is_wide(pads, kernel):
        raise NoFormError("that crops, or pads as wide as its kernel")
    return w.multiple("MaxPool", 2, x, kernel_shape=kernel, storage_order=int(column_major), **attrs)[1]


@form("AveragePool")
def average_pool(
    w: Writer, x: Value, *, kernel: tuple[int, ...], window: Window, divisor: str, channels_last: bool
) -> Wire:
    images, pads = w.channels_first(x, x.type.rank, channels_last), pads_of(x, kernel, window, channels_last)
    return w.channels_back(averaged(w, images, kernel, window, pads, divisor), x.type.rank, channels_last)


def averaged(w: Writer, images: Wire, kernel: Sequence[int], window: Window, pads: Pads, divisor: str) -> Wire:
    """The average pooling of channels-first `images`."""
    if max(window.dilations) > 1:
        w.needs_opset(19)
    if divisor == "window" or (divisor == "padded" and window.padding != "ceil"):
        y = pooled(w, "AveragePool", images, kernel, window, pads, 0)
    elif (divisor == "padded" and any(window.pads)) or _is_wide(pads, kernel):
        # The mean of whole windows, over the share of each that counts.
        assert not isinstance(pads, str)
        counted = list(map(min, pads, window.pads)) if divisor == "padded" else [0] * len(pads)
        ones = w.full(w.op("Concat", [1, 1], w.op("Shape", images, start=2), axis=0), 1, w.dtype(images))
        rest = [pad - part for pad, part in zip(pads, counted, strict=True)]
        shares = pooled(w, "AveragePool", _padded(w, ones, counted, 1), kernel, window, rest, 0)
        y = w.op("Div", pooled(w, "AveragePool", images, kernel, window, pads, 0), shares)
    else:
        images, attrs = geometry(w, images, pads, window)
        y = w.op("AveragePool", images, kernel_shape=kernel, **attrs)
    return y
