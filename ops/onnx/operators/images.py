"""Resampling and detection."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from ...builder import Builder
from ...defs.regions import Bins
from ...defs.resize import Aspect, Coordinates, Rounding, Sampling
from ...graph import Value
from ...schema import checked_axes, require
from ...types import FLOAT32, INT64
from ..table import operator
from .common import cast, index, like, real, scalar, unsqueeze


@operator("Resize", widens=True)
def resize(
    b: Builder,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    opset: int,
    mode: Literal["nearest", "linear", "bilinear", "cubic"],
    coordinate_transformation_mode: Coordinates = "asymmetric",
    nearest_mode: Rounding = "floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    keep_aspect_ratio_policy: Aspect = "stretch",
    axes: tuple[int, ...] | None = None,
) -> Value:
    if opset < 11:
        scales, nearest_mode = roi, "outward"
    targets = [v for v in (scales, sizes) if v and v.type.shape != (0,)]  # an empty input counts as absent
    require(targets, "it needs either scales or sizes")
    axes = checked_axes(axes or range(x.type.rank), x.type)
    sampling = Sampling(
        "linear" if mode == "bilinear" else mode,
        coordinate_transformation_mode,
        nearest_mode,
        cubic_coeff_a,
        bool(exclude_outside),
        bool(antialias),
        keep_aspect_ratio_policy,
    )
    if coordinate_transformation_mode != "tf_crop_and_resize":
        return b.add("Resize", x, targets[-1], axes=axes, sampling=sampling)
    region = tuple(b.known(roi).ravel().tolist()) if roi else ()
    require(len(region) == 2 * len(axes), f"roi must hold a start and an end for each of {len(axes)} axes")
    sampling = sampling._replace(region=region)
    ones = b.add("Expand", b.constant(1, FLOAT32), b.add("Shape", x))
    inside = b.add("Resize", ones, targets[-1], axes=axes, sampling=sampling._replace(mode="linear"))
    y = b.add("Resize", x, targets[-1], axes=axes, sampling=sampling)
    return b.add("Where", b.add("Greater", inside, like(inside, 0.5)), y, like(x, extrapolation_value))


@operator("Upsample", widens=True)
def upsample(
    b: Builder,
    x: Value,
    scales: Value | None = None,
    *,
    mode: Literal["nearest", "linear", "bilinear"],
    height_scale: float = 1.0,
    width_scale: float = 1.0,
) -> Value:
    return resize(b, x, scales or b.constant([1, 1, height_scale, width_scale], FLOAT32), opset=10, mode=mode)


@operator("GridSample", widens=True)
def grid_sample(
    b: Builder,
    x: Value,
    grid: Value,
    *,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"],
    padding_mode: Literal["zeros", "border", "reflection"],
    align_corners: int,
) -> Value:
    attrs = {"mode": mode.removeprefix("bi"), "padding": padding_mode, "align_corners": bool(align_corners)}
    return cast(b, b.add("GridSample", real(b, x), grid, **attrs), x.type.dtype)


def _takes_maxima(attributes: Mapping[str, Any]) -> str | None:
    return "with mode max" if attributes["mode"] == "max" else None


@operator("RoiAlign", widens=True, refusal=_takes_maxima)
def roi_align(
    b: Builder,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    mode: Literal["avg"],
    output_height: int,
    output_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "output_half_pixel",
) -> Value:
    regions = b.add("Concat", unsqueeze(b, cast(b, images, FLOAT32), [1]), cast(b, boxes, FLOAT32), axis=1)
    bins, aligned = Bins(output_height, output_width, spatial_scale), coordinate_transformation_mode == "half_pixel"
    y = b.add("RegionAlign", cast(b, x, FLOAT32), regions, bins=bins, samples=sampling_ratio, aligned=aligned)
    return cast(b, y, x.type.dtype)


@operator("MaxRoiPool", widens=True)
def max_roi_pool(b: Builder, x: Value, regions: Value, *, pooled_shape: tuple[int, ...], spatial_scale: float) -> Value:
    require(len(pooled_shape) == 2, "pooled_shape must be a height and a width")
    bins = Bins(pooled_shape[0], pooled_shape[1], spatial_scale)
    return cast(b, b.add("RegionMax", cast(b, x, FLOAT32), cast(b, regions, FLOAT32), bins=bins), x.type.dtype)


@operator("NonMaxSuppression")
def non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    max_overlap: Value | None = None,
    min_score: Value | None = None,
    *,
    center_point_box: Literal[0, 1],
) -> Value:
    numbers = cast(b, limit or index(0), INT64), max_overlap or like(boxes, 0), min_score or like(boxes, -math.inf)
    return b.add("NonMaxSuppression", boxes, scores, *(scalar(b, x) for x in numbers), centered=bool(center_point_box))
