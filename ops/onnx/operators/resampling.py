"""Resizing, and reading an image at given coordinates."""

from typing import Literal

from ...defs.resize import Aspect, Coordinates, NearestRule, Sampling
from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import checked_axes, require
from ...ir.types import BYTES, FLOAT32, FLOATS, INDICES
from ..table import operator
from .common import cast, like, real
from .crops import resized_crop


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
    nearest_mode: NearestRule = "floor",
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
    require(targets[-1].type.dtype in FLOATS + INDICES, "{0} must hold scales or sizes", targets[-1].type)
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
        return _resized(b, x, targets[-1], axes, sampling)
    is_simple = mode == "nearest" or (mode == "linear" and x.type.dtype in FLOATS and not antialias)
    if roi and not roi.is_constant and targets[-1] is sizes and is_simple and keep_aspect_ratio_policy == "stretch":
        return resized_crop(
            b, x, roi, targets[-1], axes, nearest_mode if mode == "nearest" else None, extrapolation_value
        )
    region = tuple(b.known(roi).ravel().tolist()) if roi else ()
    require(len(region) == 2 * len(axes), f"roi must hold a start and an end for each of {len(axes)} axes")
    sampling = sampling._replace(region=region)
    ones = b.add("Expand", b.constant(1, FLOAT32), b.add("Shape", x))
    inside = b.add("Resize", ones, targets[-1], axes=axes, sampling=sampling._replace(mode="linear"))
    y = _resized(b, x, targets[-1], axes, sampling)
    return b.add("Where", b.add("Greater", inside, like(inside, 0.5)), y, like(x, extrapolation_value))


def _resized(b: Builder, x: Value, target: Value, axes: tuple[int, ...], sampling: Sampling) -> Value:
    """Bytes are interpolated as floats, for which there are kernels."""
    if x.type.dtype not in BYTES or sampling.mode == "nearest":
        return b.add("Resize", x, target, axes=axes, sampling=sampling)
    coding = b.constant(1, FLOAT32), like(x, 0)
    y = b.add("Resize", b.add("Dequantize", x, *coding), target, axes=axes, sampling=sampling)
    return b.add("Quantize", y, *coding)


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


@operator("GridSample", "com.microsoft.GridSample", widens=True)
def grid_sample(
    b: Builder,
    x: Value,
    grid: Value,
    *,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: int = 0,
) -> Value:
    attrs = {"mode": mode.removeprefix("bi"), "padding": padding_mode, "align_corners": bool(align_corners)}
    return cast(b, b.add("GridSample", real(b, x), grid, **attrs), x.type.dtype)
