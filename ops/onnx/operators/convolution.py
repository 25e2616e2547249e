"""Convolution, its transpose, and the adding of blocks into an image."""

import math
from typing import Any

import numpy as np

from ...defs.window import taps
from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import checked_count, require
from ...ir.sizes import product, shapes_may_equal
from ...ir.types import INT64
from ..table import operator
from .common import cut, index, known_integers, reshape, size, zeros
from .windows import Numbers, window_of


def check_kernel(w: Value, kernel_shape: Numbers) -> None:
    fits = not kernel_shape or shapes_may_equal(w.type.shape[2:], kernel_shape)
    require(fits, f"kernel_shape {list(kernel_shape)} does not fit weights {{0}}", w.type)


@operator("Conv")
def conv(
    b: Builder, x: Value, w: Value, bias: Value | None = None, *, group: int, kernel_shape: Numbers = (), **window: Any
) -> Value:
    check_kernel(w, kernel_shape)
    return b.add("Conv", x, w, bias, window=window_of(x, **window), group=group)


@operator("ConvTranspose")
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
    window.check(x.type, w.type.dims[2:])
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


@operator("Col2Im", widens=True)
def col2im(b: Builder, x: Value, image_shape: Value, block_shape: Value, **attributes: Any) -> Value:
    require_rank(x, 3)
    sizes, block = known_integers(b, image_shape), known_integers(b, block_shape)
    image = zeros(b, x, 1, 1, *sizes)
    window, area = window_of(image, **attributes), math.prod(sizes)
    if isinstance(cells := product((*block, *window.output_sizes(image.type, block, channels_last=False))), int):
        checked_count(cells)
    # Each element's pixel. Those on the padding go to one more pixel, which is cut off again.
    pixels = np.arange(checked_count(area)).reshape(1, *sizes, 1)
    places = np.stack([seen.ravel() for _, seen in taps(pixels, window.axes(sizes, block), area)])
    batch, channels = size(b, x, 0), b.fold("Div", size(b, x, 1), index(len(places)))
    x = b.add("ExpectShape", x, index([-1, -1, places.shape[1]]), reason="for these blocks")
    terms = reshape(b, x, batch, channels, places.size)
    targets = b.add("Expand", b.constant(places.ravel(), INT64), b.add("Shape", terms))
    y = b.add("ScatterElements", zeros(b, x, batch, channels, area + 1), targets, terms, axis=2, reduction="add")
    return reshape(b, cut(b, y, 2, 0, area), batch, channels, *sizes)
