"""A convolution whose taps are moved by offsets."""

import math
from typing import Any

import numpy as np

from ...defs.window import Window
from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import checked_count, require
from ...ir.types import INT64
from ..table import operator
from .common import along, cast, cut, flip, index, like, move_axis, reshape, size, vector
from .convolution import check_kernel, conv
from .windows import Numbers, window_of


def _corners(b: Builder, x: Value, window: Window, kernel: list[int]) -> Value:
    """[axis, *windows]: where each window begins."""
    rank, lines = len(kernel), []
    for axis, (stride, dilation) in enumerate(zip(window.strides, window.dilations, strict=True)):
        stop = b.fold("Add", size(b, x, axis + 2), index(window.pads[rank + axis] - (kernel[axis] - 1) * dilation))
        lines.append(b.add("Range", index(-window.pads[axis]), stop, index(stride)))
    sizes = vector(b, 1, *(size(b, line, 0) for line in lines))
    planes = (b.add("Expand", along(b, line, axis, rank), sizes) for axis, line in enumerate(lines))
    return b.add("Concat", *planes, axis=0)


@operator("DeformConv", widens=True)
def deform_conv(
    b: Builder,
    x: Value,
    w: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Numbers = (),
    **attributes: Any,
) -> Value:
    """Each tap of each window is sampled, and becomes a channel of a pointwise convolution."""
    check_kernel(w, kernel_shape)
    require_rank(w, x.type.rank)
    require(group >= 1, f"group must be at least 1, not {group}")
    window, rank = window_of(x, **attributes), x.type.rank - 2
    kernel = [b.size(w, axis) for axis in range(2, x.type.rank)]
    window.check(x.type, kernel)
    batch, channels, taps = size(b, x, 0), b.size(w, 1) * group, checked_count(math.prod(kernel))
    is_even = offset_group >= 1 and channels % offset_group == 0
    require(is_even, f"{channels} channels do not form {offset_group} groups")
    extents, images = cut(b, b.add("Shape", x), 0, 2, x.type.rank), b.fold("Mul", batch, index(offset_group))
    x = b.add("ExpectShape", x, vector(b, -1, channels, extents), reason="for these weights")

    corners = _corners(b, x, window, kernel)
    sizes = cut(b, b.add("Shape", corners), 0, 1, rank + 1)
    offsets = b.add("ExpectShape", offsets, vector(b, batch, offset_group * taps * rank, sizes), reason="as offsets")
    steps = (np.indices(kernel).reshape(rank, taps).T * window.dilations).reshape(taps, rank, *[1] * rank)
    regular = cast(b, b.add("Add", corners, b.constant(steps, INT64)), x.type.dtype)
    places = move_axis(b, b.add("Add", reshape(b, offsets, images, taps, rank, sizes), regular), 2, -1)

    halves = b.fold("Mul", cast(b, extents, x.type.dtype), like(x, 0.5))
    grid = b.add("Sub", b.add("Div", b.add("Add", places, like(x, 0.5)), halves), like(x, 1))
    grid = b.add("MergeAxes", flip(b, grid, rank + 2), start=1, stop=3)
    planes = reshape(b, x, images, channels // offset_group, extents)
    samples = b.add("GridSample", planes, grid, mode="linear", padding="zeros", align_corners=False)
    if mask:
        mask = b.add("ExpectShape", mask, vector(b, batch, offset_group * taps, sizes), reason="as a mask")
        samples = b.add("Mul", samples, reshape(b, mask, images, 1, cut(b, b.add("Shape", samples), 0, 2, rank + 2)))
    filters = reshape(b, w, size(b, w, 0), channels // group * taps, *[1] * rank)
    return conv(b, reshape(b, samples, batch, channels * taps, sizes), filters, bias, group=group)
