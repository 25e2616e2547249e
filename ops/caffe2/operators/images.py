"""Operators on batches of images: padding, resizing, reordering channels, and the style transfer codecs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...defs.resize import Sampling
from ...ir.builder import Builder
from ...ir.fragments import require_rank, sizes_of
from ...ir.graph import Value
from ...ir.schema import require_dtype
from ...ir.types import FLOAT32, INT64, UINT8
from ..arguments import Order, require_argument
from ..table import Float, Weight, operator
from .common import (
    ANY,
    as_vector,
    calculate,
    channel_axis,
    expect_shape,
    merged,
    require_image,
    reshaped,
    row_shape,
    size_of,
    size_vector,
    spatial_axes,
)
from .geometry import Geometry


@operator("PadImage")
def pad_image(
    b: Builder,
    x: Float,
    *,
    geometry: Geometry,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    value: float = 0.0,
) -> Value:
    require_image(x, geometry.order)
    require_argument(not geometry.legacy_pad, "only explicit pads are allowed, not legacy_pad")
    sides = geometry.padding(2)
    require_argument(len(sides) == 4, f"pads {list(sides)} must be four numbers: top, left, bottom and right")
    pads = np.zeros((2, 4), INT64)
    pads[:, spatial_axes(x, geometry.order)] = np.reshape(sides, (2, 2))
    return b.add("Pad", x, b.constant(pads.ravel()), mode=mode, value=value)


@dataclass(frozen=True, kw_only=True)
class Scales:
    """The factors of a resize, unless a second input gives them."""

    height_scale: float = 1.0
    width_scale: float = 1.0

    def __post_init__(self) -> None:
        require_argument(self.height_scale > 0 and self.width_scale > 0, "the scales must be positive")


def _resize(b: Builder, x: Value, fed: Value | None, scales: Scales, order: Order, sampling: Sampling) -> Value:
    require_image(x, order)
    factors = fed or b.constant([scales.height_scale, scales.width_scale], FLOAT32)
    return b.add("Resize", x, factors, axes=spatial_axes(x, order), sampling=sampling)


@operator("ResizeNearest")
def resize_nearest(b: Builder, x: Float, fed: Float | None = None, *, scales: Scales, order: Order = "NCHW") -> Value:
    return _resize(b, x, fed, scales, order, Sampling("nearest", "asymmetric"))


@operator("UpsampleBilinear")
def upsample_bilinear(b: Builder, x: Float, fed: Float | None = None, *, scales: Scales) -> Value:
    return _resize(b, x, fed, scales, "NCHW", Sampling("linear", "align_corners"))


@operator("ResizeNearest3D")
def resize_nearest_3d(b: Builder, x: Float, *, scales: Scales, temporal_scale: float = 1.0) -> Value:
    require_rank(x, 5)
    factors = b.constant([temporal_scale, scales.height_scale, scales.width_scale], FLOAT32)
    return b.add("Resize", x, factors, axes=(2, 3, 4), sampling=Sampling("nearest", "asymmetric"))


@dataclass(frozen=True, kw_only=True)
class Blocks:
    """Each position in a block of pixels becomes a batch of its own. Caffe2 reads no side's pad but the top's."""

    block_size: int = 2
    pad: int = 0
    pad_t: int | None = None
    order: Literal["NCHW"] = "NCHW"

    def __post_init__(self) -> None:
        require_argument(self.block_size > 0, f"block_size must be positive, not {self.block_size}")

    @property
    def pads(self) -> np.ndarray:
        return np.array(
            [0, 0, self.pad if self.pad_t is None else self.pad_t, self.pad, 0, 0, self.pad, self.pad], INT64
        )


@operator("SpaceToBatch")
def space_to_batch(b: Builder, x: Float, *, blocks: Blocks) -> Value:
    require_image(x, "NCHW")
    x, side = b.add("Pad", x, b.constant(blocks.pads)), blocks.block_size
    down, across = (calculate(b, "Div", size_of(b, x, axis), side) for axis in (2, 3))
    divided = reshaped(b, x, sizes_of(b, x, (0, 1)), down, [side], across, [side])
    return merged(b, b.add("Transpose", divided, perm=(3, 5, 0, 1, 2, 4)), 0, 3)


@operator("BatchToSpace")
def batch_to_space(b: Builder, x: Float, *, blocks: Blocks) -> Value:
    require_image(x, "NCHW")
    side = blocks.block_size
    divided = reshaped(b, x, (side, side), calculate(b, "Div", size_of(b, x), side * side), row_shape(b, x))
    joined = merged(b, merged(b, b.add("Transpose", divided, perm=(2, 3, 4, 0, 5, 1)), 4), 2, 4)
    return b.add("Pad", joined, b.constant(-blocks.pads))


@operator("IntegralImage")
def integral_image(b: Builder, x: Float) -> Value:
    require_image(x, "NCHW")
    sums = b.add("Accumulate", b.add("Accumulate", x, axis=3), axis=2)
    return b.add("Pad", sums, size_vector(b, (0, 0, 1, 1), (0, 0, 0, 0)))


@operator("NormalizePlanarYUV")
def normalize_planes(b: Builder, x: Float, mean: Weight, deviation: Weight) -> Value:
    require_image(x, "NCHW")
    mean, deviation = (reshaped(b, vector, size_of(b, x, 1), (1, 1)) for vector in (mean, deviation))
    return b.add("Div", b.add("Sub", x, mean), deviation)


@operator("NCHW2NHWC")
def to_channels_last(b: Builder, x: Float) -> Value:
    return b.add("Transpose", x, perm=(0, *spatial_axes(x, "NCHW"), 1))


@operator("NHWC2NCHW")
def to_channels_first(b: Builder, x: Float) -> Value:
    return b.add("Transpose", x, perm=(0, x.type.rank - 1, *spatial_axes(x, "NHWC")))


@operator("ChannelShuffle")
def channel_shuffle(b: Builder, x: Float, *, group: int = 1, order: Order = "NCHW") -> Value:
    return b.add("ChannelShuffle", x, groups=group, axis=channel_axis(x, order))


def _colour_means(b: Builder, mean: Value) -> Value:
    return b.fold("Reshape", mean, size_vector(b, (3, 1, 1)))


@operator("PackedInt8BGRANHWCToNCHWCStylizerPreprocess")
def stylizer_preprocess(
    b: Builder, pixels: Value, mean: Weight, *, noise_std: float = 10.0, noise_size: int = 491
) -> Value:
    require_dtype((UINT8,), pixels.type)
    pixels = expect_shape(b, pixels, size_vector(b, (ANY, ANY, ANY, 4)), "to be BGRA images in NHWC order")
    colours = b.add("Slice", pixels, size_vector(b, [0]), size_vector(b, [3]), axes=(3,), steps=(1,))
    x = b.add("Sub", to_channels_first(b, b.add("Cast", colours, to=FLOAT32)), _colour_means(b, mean))
    if noise_std == 0:
        return x
    # Like Caffe2, repeat one short stretch of noise. A fixed seed gives every level and device the same answer.
    require_argument(0 < noise_size <= 2**24, f"noise_size {noise_size} is out of range")
    stretch = b.constant(np.random.default_rng(0).standard_normal(noise_size) * noise_std, FLOAT32)
    shortfall = b.add("Sub", b.add("Shape", as_vector(b, x)), size_vector(b, [noise_size]))
    noise = b.add("Pad", stretch, size_vector(b, [0], shortfall), mode="wrap")
    return b.add("Add", x, b.add("Reshape", noise, b.add("Shape", x)))


@operator("BRGNCHWCToPackedInt8BGRAStylizerDeprocess")
def stylizer_deprocess(b: Builder, x: Float, mean: Weight) -> Value:
    x = expect_shape(b, x, size_vector(b, (ANY, 3, ANY, ANY)), "to be BGR images in NCHW order")
    colours = to_channels_last(b, b.add("Clip", b.add("Add", x, _colour_means(b, mean)), low=0.0, high=255.0))
    opaque = b.add("Pad", colours, size_vector(b, (0, 0, 0, 0), (0, 0, 0, 1)), value=255.0)
    return b.add("Cast", opaque, to=UINT8)
