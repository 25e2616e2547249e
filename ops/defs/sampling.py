"""Reading an image at coordinates that a tensor gives."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from ..ir.schema import op, require, require_dtype
from ..ir.sizes import may_equal
from ..ir.types import FLOATS, TensorType
from .resize import cubic_weights

GridMode = Literal["nearest", "linear", "cubic"]
GridPadding = Literal["zeros", "border", "reflection"]


def _grid_sample_type(x: TensorType, grid: TensorType, **_: Any) -> TensorType:
    require_dtype(FLOATS, grid)
    fits = x.rank == grid.rank >= 3 and may_equal(x.dims[0], grid.dims[0]) and may_equal(grid.dims[-1], x.rank - 2)
    require(fits and 0 not in x.dims[2:], "grid {1} does not hold coordinates in {0}", x, grid)
    return TensorType(x.dtype, (*x.dims[:2], *grid.dims[1:-1]))


def _reflected(x: np.ndarray, low: float, high: float) -> np.ndarray:
    span = high - low
    return high - np.abs((x - low) % (2 * span) - span) if span else np.zeros_like(x)


def _axis_taps(
    coordinates: np.ndarray, size: int, mode: GridMode, padding: GridPadding, align_corners: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(positions, weights) for each tap along one axis."""
    low, high = (0.0, size - 1.0) if align_corners else (-0.5, size - 0.5)
    centres = (coordinates + 1) / 2 * (high - low) + low
    if padding == "reflection" and mode != "cubic":
        centres = _reflected(centres, low, high)
    offsets = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode]
    taps = []
    for offset in offsets:
        places = (np.rint(centres) if mode == "nearest" else np.floor(centres)) + offset
        distances = np.abs(places - centres)
        weights = cubic_weights(distances, -0.75) if mode == "cubic" else 1 - distances * (mode == "linear")
        if padding == "zeros":
            weights = np.where((places >= 0) & (places < size), weights, 0)
        elif padding == "reflection":
            places = _reflected(places, low, high)
        taps.append((np.nan_to_num(places).clip(0, size - 1).astype(np.intp), weights))
    return taps


@op("GridSample", infer=_grid_sample_type, dtypes=FLOATS, data_inputs=slice(1))
def grid_sample(
    x: np.ndarray, grid: np.ndarray, *, mode: GridMode, padding: GridPadding, align_corners: bool
) -> np.ndarray:
    """x[batch, channel, *axes] at grid[batch, *places, coordinate]. Coordinates run from -1 to 1, last axis first."""
    axes = [_axis_taps(grid[..., -1 - a], size, mode, padding, align_corners) for a, size in enumerate(x.shape[2:])]
    pixels, images = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    y = np.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    for taps in itertools.product(*axes):
        positions, weights = zip(*taps, strict=True)
        weight = np.asarray(math.prod(weights))[..., None]
        y += np.where(weight, pixels[images, *positions] * weight, 0)  # a tap beyond the image must not read its NaNs
    return np.moveaxis(y, -1, 1)
