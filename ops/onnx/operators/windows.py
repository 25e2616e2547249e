"""Convolution and pooling."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ...builder import Builder
from ...defs.window import Padding, Window, taps
from ...fragments import require_rank
from ...graph import Value
from ...schema import checked_count, require
from ...types import INT64, product, shapes_may_equal
from ..table import Lazy, operator
from .common import cut, index, known_integers, like, reshape, size, vector, zeros

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]
Numbers = tuple[int, ...]


def window_of(
    x: Value,
    *,
    auto_pad: AutoPad = "NOTSET",
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    ceil_mode: int = 0,
    **_: Any,
) -> Window:
    require(x.type.rank >= 3, "input {0} needs a batch axis, a channel axis and at least one spatial axis", x.type)
    unit = Window.unit(x.type.rank - 2)
    automatic: dict[str, Padding] = {"SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
    require(auto_pad in ("NOTSET", "", "VALID", *automatic), f"auto_pad cannot be {auto_pad!r}")
    padding = automatic.get(auto_pad, "ceil" if ceil_mode else "explicit")
    is_padded = pads and auto_pad in ("NOTSET", "")
    return Window(strides or unit.strides, dilations or unit.dilations, pads if is_padded else unit.pads, padding)


def check_kernel(w: Value, kernel_shape: Numbers) -> None:
    fits = not kernel_shape or shapes_may_equal(w.type.shape[2:], kernel_shape)
    require(fits, f"kernel_shape {list(kernel_shape)} does not fit weights {{0}}", w.type)


@operator("Conv", widens=True)
def conv(
    b: Builder, x: Value, w: Value, bias: Value | None = None, *, group: int, kernel_shape: Numbers = (), **window: Any
) -> Value:
    check_kernel(w, kernel_shape)
    return b.add("Conv", x, w, bias, window=window_of(x, **window), group=group)


@operator("ConvTranspose", widens=True)
def conv_transpose(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: Numbers = (),
    output_padding: Numbers = (),
    output_shape: Numbers = (),
    **attributes: Any,
) -> Value:
    check_kernel(w, kernel_shape)
    window, rank = window_of(x, **attributes), x.type.rank - 2
    window.check(x.type, w.type.shape[2:])
    extra = list(output_padding or (0,) * rank)
    if output_shape:  # the padding is whatever gives this shape
        require(len(output_shape) >= rank == len(extra), f"output_shape and output_padding must cover {rank} axes")
        pads = [0] * (2 * rank)
        for axis, wanted in enumerate(output_shape[-rank:]):
            reach = (b.size(w, axis + 2) - 1) * window.dilations[axis] + 1
            excess = (b.size(x, axis + 2) - 1) * window.strides[axis] + reach + extra[axis] - wanted
            extra[axis] += max(-excess, 0)
            pads[axis] = (max(excess, 0) + (window.padding != "same_upper")) // 2
            pads[rank + axis] = max(excess, 0) - pads[axis]
        window = window._replace(pads=tuple(pads), padding="explicit")
    return b.add("ConvTranspose", x, w, bias, window=window, output_padding=tuple(extra), group=group)


@operator("MaxPool")
def max_pool(
    b: Builder, x: Value, *, kernel_shape: Numbers, storage_order: int = 0, **window: Any
) -> tuple[Value, Lazy]:
    attrs = {"kernel": kernel_shape, "window": window_of(x, **window)}
    return b.add("MaxPool", x, **attrs), lambda: b.add("ArgMaxPool", x, column_major=bool(storage_order), **attrs)


def _has_disputed_divisor(attributes: Mapping[str, Any]) -> str | None:
    """Whether an overhang counts: PyTorch says no but has no dilations, and for these ONNX and its runtime differ."""
    is_dilated = any(dilation > 1 for dilation in attributes.get("dilations", ()))
    is_disputed = is_dilated and attributes["ceil_mode"] and attributes["count_include_pad"]
    return "with dilations, ceil_mode and count_include_pad all at once" if is_disputed else None


@operator("AveragePool", widens=True, refusal=_has_disputed_divisor)
def average_pool(b: Builder, x: Value, *, kernel_shape: Numbers, count_include_pad: int = 0, **window: Any) -> Value:
    divisor = "padded" if count_include_pad else "input"
    return b.add("AveragePool", x, kernel=kernel_shape, window=window_of(x, **window), divisor=divisor)


@operator("LpPool", widens=True)
def lp_pool(b: Builder, x: Value, *, kernel_shape: Numbers, p: int, **window: Any) -> Value:
    mean = b.add("AveragePool", _powers(b, x, p), kernel=kernel_shape, window=window_of(x, **window), divisor="window")
    return b.add("Pow", b.add("Mul", mean, like(x, math.prod(kernel_shape))), like(x, 1 / p))


@operator("GlobalAveragePool", "GlobalMaxPool", widens=True)
def global_pool(b: Builder, x: Value, *, operator: str) -> Value:
    return b.add("ReduceMax" if operator == "GlobalMaxPool" else "ReduceMean", x, axes=tuple(range(2, x.type.rank)))


@operator("GlobalLpPool", widens=True)
def global_lp_pool(b: Builder, x: Value, *, p: int) -> Value:
    return b.add("Pow", b.add("ReduceSum", _powers(b, x, p), axes=tuple(range(2, x.type.rank))), like(x, 1 / p))


def _powers(b: Builder, x: Value, p: int) -> Value:
    require(p >= 1, f"p must be at least 1, not {p}")
    return b.add("Pow", b.add("Abs", x), like(x, p))


@operator("MaxUnpool")
def max_unpool(
    b: Builder, x: Value, indices: Value, shape: Value | None = None, *, kernel_shape: Numbers, **attributes: Any
) -> Value:
    window, rank = window_of(x, **attributes), x.type.rank
    window.check(x.type, kernel_shape)
    sizes = [size(b, x, axis) for axis in range(rank)]
    for axis, (stride, kernel) in enumerate(zip(window.strides, kernel_shape, strict=True)):
        rest = kernel - stride - window.pads[axis] - window.pads[axis + rank - 2]
        sizes[axis + 2] = b.fold("Add", b.fold("Mul", sizes[axis + 2], index(stride)), index(rest))
    shape = shape or vector(b, *sizes)
    empty, places, updates = (b.add("MergeAxes", v, start=0, stop=rank) for v in (zeros(b, x, shape), indices, x))
    return b.add("Reshape", b.add("ScatterElements", empty, places, updates, axis=0), shape)


@operator("Col2Im", widens=True)
def col2im(b: Builder, x: Value, image_shape: Value, block_shape: Value, **attributes: Any) -> Value:
    require_rank(x, 3)
    sizes, block = known_integers(b, image_shape), known_integers(b, block_shape)
    image = zeros(b, x, 1, 1, *sizes)
    window, area = window_of(image, **attributes), math.prod(sizes)
    checked_count(math.prod(block) * (product(window.output_sizes(image.type, block, channels_last=False)) or 0))
    # Each element's pixel. Those on the padding go to one more pixel, which is cut off again.
    pixels = np.arange(checked_count(area)).reshape(1, *sizes, 1)
    places = np.stack([seen.ravel() for _, seen in taps(pixels, window.axes(sizes, block), area)])
    batch, channels = size(b, x, 0), b.fold("Div", size(b, x, 1), index(len(places)))
    x = b.add("ExpectShape", x, index([-1, -1, places.shape[1]]), reason="for these blocks")
    terms = reshape(b, x, batch, channels, places.size)
    targets = b.add("Expand", b.constant(places.ravel(), INT64), b.add("Shape", terms))
    y = b.add("ScatterElements", zeros(b, x, batch, channels, area + 1), targets, terms, axis=2, reduction="add")
    return reshape(b, cut(b, y, 2, 0, area), batch, channels, *sizes)
