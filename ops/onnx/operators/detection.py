"""Pooling inside boxes, and the suppression of boxes that overlap."""

import math
from typing import Literal

from ...defs.regions import Bins
from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import FLOAT32, INT64
from ..table import operator
from .common import cast, index, like, scalar, unsqueeze


@operator("RoiAlign", widens=True)
def roi_align(
    b: Builder,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    mode: Literal["avg", "max"],
    output_height: int,
    output_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "output_half_pixel",
) -> Value:
    regions = b.add("Concat", unsqueeze(b, cast(b, images, FLOAT32), [1]), cast(b, boxes, FLOAT32), axis=1)
    bins, aligned = Bins(output_height, output_width, spatial_scale), coordinate_transformation_mode == "half_pixel"
    sampling = {"samples": sampling_ratio, "aligned": aligned, "takes_maxima": mode == "max"}
    y = b.add("RegionAlign", cast(b, x, FLOAT32), regions, bins=bins, **sampling)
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
