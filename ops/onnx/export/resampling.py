"""Forms of resizing, and of reading images at coordinates or inside boxes."""

import numpy as np

from ...defs.regions import Bins
from ...defs.resize import Sampling
from ...ir.graph import Value
from ...ir.types import FLOAT32, FLOATS, INT64
from .writer import NoFormError, Wire, Writer, form, size_of


@form("Resize")
def resize(w: Writer, x: Value, target: Value, *, axes: tuple[int, ...], sampling: Sampling) -> Wire:
    if sampling.coordinates == "tf_half_pixel_for_nn":
        raise NoFormError(f"with the coordinates {sampling.coordinates}")
    if sampling.coordinates == "half_pixel_symmetric":
        w.needs_opset(19)
    is_scaled, dtype = target.type.dtype in FLOATS, x.type.dtype
    rounding = sampling.rounding if sampling.mode == "nearest" else "floor"
    if rounding == "outward":
        scales = target.type.content if is_scaled else None
        if not scales or None in scales or min(scales) < 1 < max(scales):
            raise NoFormError("whose rounding depends on the scale")
        rounding = "ceil" if min(scales) < 1 else "floor"
    y: Wire = w.op(
        "Resize",
        x if sampling.mode == "nearest" or dtype in FLOATS else w.cast(x, FLOAT32),
        np.array(sampling.region, FLOAT32) if sampling.region else None,
        *([w.cast(target, FLOAT32)] if is_scaled else [None, w.vector(target)]),
        axes=[axis % x.type.rank for axis in axes],
        mode=sampling.mode,
        coordinate_transformation_mode=sampling.coordinates,
        nearest_mode=rounding,
        cubic_coeff_a=float(sampling.cubic_a),
        exclude_outside=int(sampling.exclude_outside),
        antialias=int(sampling.antialias),
        keep_aspect_ratio_policy=sampling.aspect,
    )
    if w.dtype(y) != dtype:
        y = w.cast(w.op("Clip", w.op("Round", y), np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
    return y


@form("GridSample")
def grid_sample(w: Writer, x: Value, grid: Value, *, mode: str, padding: str, align_corners: bool) -> Wire:
    w.needs_opset(20)
    return w.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(align_corners))


def _with_images(w: Writer, regions: Value) -> Wire:
    """Each region as its image's number and its box."""
    return regions if size_of(regions, 1) == 5 else w.op("Pad", regions, [0, 1, 0, 0])


@form("RegionAlign")
def region_align(
    w: Writer,
    x: Value,
    regions: Value,
    *,
    bins: Bins,
    samples: int,
    aligned: bool,
    rotated: bool,
    takes_maxima: bool,
    channels_last: bool,
) -> Wire:
    if rotated:
        raise NoFormError("with rotated boxes")
    images, boxes = w.multiple("Split", 2, _with_images(w, regions), [1, 4], axis=1)
    y = w.op(
        "RoiAlign",
        w.channels_first(x, 4, channels_last),
        boxes,
        w.cast(w.op("Squeeze", images, [1]), INT64),
        mode="max" if takes_maxima else "avg",
        output_height=bins.rows,
        output_width=bins.columns,
        spatial_scale=float(bins.scale),
        sampling_ratio=max(samples, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    return w.channels_back(y, 4, channels_last)


@form("RegionMax")
def region_max(w: Writer, x: Value, regions: Value, *, bins: Bins, channels_last: bool) -> Wire:
    inputs = w.channels_first(x, 4, channels_last), _with_images(w, regions)
    y = w.op("MaxRoiPool", *inputs, pooled_shape=bins[:2], spatial_scale=float(bins.scale))
    return w.channels_back(y, 4, channels_last)
