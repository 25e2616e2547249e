"""Windows of an image laid out as columns, and the locally connected layers that are built on them."""

import itertools
import math
from dataclasses import replace

import numpy as np

from ....proto.base.limits import OPERATOR_COUNT
from ...ir.builder import Builder
from ...ir.fragments import END, count_to, sizes_of
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import FLOAT32
from ..arguments import Ints, require_argument
from ..table import Float, Weight, operator
from .common import (
    ANY,
    as_vector,
    calculate,
    channel_axis,
    count_of,
    cut,
    expect_shape,
    filled,
    merged,
    require_image,
    reshaped,
    size_of,
    size_vector,
    spatial_axes,
    with_rows_set,
)
from .geometry import Geometry


def _by_axis_first(geometry: Geometry) -> Geometry:
    """Unlike a convolution, Im2Col lets `kernel_h` and its like override `kernel`, one at a time."""

    def pair(name: str, default: int) -> Ints:
        shared, *own = (getattr(geometry, name + axis) for axis in ("", "_h", "_w"))
        return tuple(next(n for n in (number, shared, default) if n is not None) for number in own)

    return replace(geometry, kernels=pair("kernel", 0), strides=pair("stride", 1), dilations=pair("dilation", 1))


def _patches(b: Builder, x: Value, geometry: Geometry) -> Value:
    """An image with a channel for each channel and tap: by channel and then tap in NCHW, and the other way in NHWC."""
    kernel, axes, channels = geometry.kernel_sizes, spatial_axes(x, geometry.order), channel_axis(x, geometry.order)
    require_argument(min(kernel, default=0) >= 1, "the kernel sizes must be given, and be at least 1")
    require_argument(geometry.legacy_pad <= 1, "the padding must be explicit")
    require(len(kernel) == len(axes), f"input {{0}} does not fit the kernel {list(kernel)}", x.type)
    window, pads = geometry.window(len(kernel)), np.zeros((2, x.type.rank), np.int64)
    window.check(x.type, kernel)
    OPERATOR_COUNT.check(math.prod(kernel), "its window expands to")
    pads[:, axes] = np.reshape(window.pads, (2, -1))
    padded = b.add("Pad", x, b.constant(pads.ravel()))
    spans = (np.array(kernel) - 1) * window.dilations
    fits = b.add("Greater", sizes_of(b, padded, axes), b.constant(spans, np.int64))
    padded = b.add("Expect", padded, fits, fact=f"the padded input {{0}} is too small for a window of {list(kernel)}")
    tap_axis, views = channels + (not geometry.channels_last), []
    for tap in itertools.product(*map(range, kernel)):
        starts = np.multiply(tap, window.dilations)
        ends = [start - span or END for start, span in zip(starts, spans, strict=True)]
        view = b.add(
            "Slice", padded, size_vector(b, starts.tolist()), size_vector(b, ends), axes=axes, steps=window.strides
        )
        views.append(b.add("Unsqueeze", view, axes=(tap_axis,)))
    return merged(b, b.add("Concat", *views, axis=tap_axis), channels, channels + 2)


@operator("Im2Col")
def image_to_columns(b: Builder, x: Float, *, geometry: Geometry) -> Value:
    require_image(x, geometry.order)
    return _patches(b, x, _by_axis_first(geometry))


@operator("Col2Im")
def columns_to_image(b: Builder, columns: Float, like: Value, *, geometry: Geometry) -> Value:
    """Each element is added where Im2Col would have taken it from. Pixels count from 1, so that padding goes to 0."""
    require_image(like, geometry.order)
    numbers = b.add("Reshape", calculate(b, "Add", count_to(b, count_of(b, like)), 1), b.add("Shape", like))
    sources = _patches(b, numbers, _by_axis_first(geometry))
    columns = expect_shape(b, columns, b.add("Shape", sources), f"to be the columns of '{like.name}'")
    zeros = filled(b, 0, FLOAT32, calculate(b, "Add", count_of(b, like), 1))
    sums = with_rows_set(b, zeros, as_vector(b, sources), as_vector(b, columns), "add")
    return b.add("Reshape", cut(b, sums, 0, 1), b.add("Shape", like))


@operator("LC", "LC1D", "LC2D", "LC3D")
def locally_connected(
    b: Builder, x: Float, w: Weight, bias: Weight | None = None, *, geometry: Geometry, group: int = 1
) -> Value:
    """A convolution whose filters and bias differ at each position: both begin with the output's spatial axes."""
    require_argument(group == 1 or (group > 1 and not geometry.channels_last), "groups need the order NCHW")
    patches, rank = _patches(b, x, geometry), x.type.rank - 2
    axes, kernel = spatial_axes(x, geometry.order), geometry.kernel_sizes
    taps = (*kernel, ANY) if geometry.channels_last else (ANY, *kernel)
    w = expect_shape(b, w, size_vector(b, sizes_of(b, patches, axes), [ANY], taps), "for the output's positions")
    positions, batch = sizes_of(b, w, range(rank)), size_of(b, x)
    columns = b.add("Transpose", patches, perm=(*axes, channel_axis(x, geometry.order), 0))
    filters = reshaped(b, w, positions, (group, -1), size_of(b, merged(b, w, rank + 1), -1))
    depth = calculate(b, "Div", size_of(b, columns, rank), group)
    y = merged(b, b.add("MatMul", filters, reshaped(b, columns, positions, [group], depth, batch)), rank, rank + 2)
    if bias:
        y = b.add("Add", y, reshaped(b, bias, sizes_of(b, w, range(rank + 1)), [1]))
    inner = (*range(rank), rank) if geometry.channels_last else (rank, *range(rank))
    return b.add("Transpose", y, perm=(rank + 1, *inner))
