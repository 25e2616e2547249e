"""Ops that look at images inside boxes. See `boxes` for how those are written."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..ir.schema import op, require, require_room
from ..ir.sizes import may_equal
from ..ir.types import FLOAT32, TensorType
from .boxes import check_regions, split_regions
from .epilogue import channel_axis
from .window import from_channels_last, image_shape, to_channels_last

MAX_COORDINATE = 2**20
"""In cells of the feature map. A box beyond this is a fault, and would take for ever to sample."""
MAX_PEAK_SHIFT = 1.5
MIN_CURVATURE = 1e-4


class Bins(NamedTuple):
    """The grid that each region is pooled into."""

    rows: int
    columns: int
    scale: float
    """From a box's coordinates to the feature map's."""


def _pooled_type(
    x: TensorType, regions: TensorType, *, bins: Bins, channels_last: bool, rotated: bool = False, **_: Any
) -> TensorType:
    require(x.rank == 4 and 0 not in x.dims[1:], "input {0} must be a batch of images that are not empty", x)
    require(min(bins) > 0, "the pooled sizes and the spatial scale must be positive")
    check_regions(regions, 4 + rotated)
    channels = x.dims[channel_axis(4, channels_last)]
    return TensorType(x.dtype, image_shape(regions.dims[0], channels, bins[:2], channels_last))


def _scaled_regions(
    regions: np.ndarray, box_size: int, image_count: int, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    images, boxes = split_regions(regions, box_size, image_count)
    boxes = boxes * np.where(np.arange(box_size) < 4, np.float32(scale), 1)
    require(np.all(np.abs(boxes) < MAX_COORDINATE), "a region's coordinates are not numbers, or lie far from any image")
    return images, boxes


def _samples(side: np.float32, count: int, ratio: int) -> np.ndarray:
    """[bin, sample]: evenly spread positions from 0 to `side`."""
    step = side / np.float32(count)
    samples = ratio if ratio > 0 else math.ceil(step)
    require_room(TensorType(FLOAT32, (count, samples)), "a region's samples")
    return (np.arange(count)[:, None] + (np.arange(samples) + 0.5) / samples) * step


def _neighbours(positions: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two cells around each position, with their weights. More than a cell outside, those are zero."""
    is_near, clamped = (positions >= -1) & (positions <= size), positions.clip(0, size - 1)
    below = clamped.astype(np.int64)
    return [(below, (below + 1 - clamped) * is_near), (np.minimum(below + 1, size - 1), (clamped - below) * is_near)]


def _aligned_type(x: TensorType, regions: TensorType, *, bins: Bins, samples: int, **attrs: Any) -> TensorType:
    y = _pooled_type(x, regions, bins=bins, **attrs)
    require_room(TensorType(FLOAT32, (*bins[:2], *[max(samples, 1)] * 2)), "a region's samples")
    return y


@op("RegionAlign", infer=_aligned_type, dtypes=(FLOAT32,))
def region_align(
    x: np.ndarray,
    regions: np.ndarray,
    *,
    bins: Bins,
    samples: int,
    aligned: bool,
    rotated: bool = False,
    takes_maxima: bool = False,
    channels_last: bool = False,
) -> np.ndarray:
    """RoIAlign: each bin's mean over `samples` squared interpolated points, or if that is 0, about one to a cell.

    Unless `aligned`, there is no half-pixel shift, and a region is at least one cell wide and high.
    With `takes_maxima`, a bin is the largest weighted cell of any of its points, as ONNX has it.
    """
    x = to_channels_last(x, channels_last)
    y = np.zeros((len(regions), bins.rows, bins.columns, x.shape[3]), x.dtype)
    for pooled, image, box in zip(y, *_scaled_regions(regions, 4 + rotated, len(x), bins.scale), strict=True):
        box[: 2 if rotated else 4] -= 0.5 * aligned
        width, height = np.maximum(box[2:4] if rotated else box[2:] - box[:2], -np.inf if aligned else 1)
        require(min(width, height) >= 0, "a region has a negative width or height")
        down, across = _samples(height, bins.rows, samples), _samples(width, bins.columns, samples)
        require_room(TensorType(x.dtype, (down.size, across.size, x.shape[3])), "a region's samples")
        points = across[None, :, None, :] + 1j * down[:, None, :, None]
        if rotated:
            points = (points - (width + 1j * height) / 2) * np.exp(-1j * math.radians(box[4]))
        pooled[...] = -np.inf if takes_maxima and points.size else 0
        for rows, row_weights in _neighbours(points.imag + box[1], x.shape[1]):
            for columns, column_weights in _neighbours(points.real + box[0], x.shape[2]):
                weights, cells = row_weights * column_weights, x[image, rows, columns]
                if takes_maxima:
                    np.maximum(pooled, (weights[..., None] * cells).max((2, 3), initial=-np.inf), out=pooled)
                else:
                    pooled += np.einsum("ijab,ijabc->ijc", weights / max(points[0, 0].size, 1), cells)
    return from_channels_last(y, channels_last)


def _cuts(first: int, last: int, count: int, size: int) -> list[slice]:
    edges = np.arange(count + 1, dtype=FLOAT32) * (np.float32(max(last - first + 1, 1)) / np.float32(count))
    starts, stops = ((first + rounded(edges).astype(np.int64)).clip(0, size) for rounded in (np.floor, np.ceil))
    return [slice(start, stop) for start, stop in zip(starts[:-1], stops[1:], strict=True)]


@op("RegionMax", infer=_pooled_type, dtypes=(FLOAT32,))
def region_max(x: np.ndarray, regions: np.ndarray, *, bins: Bins, channels_last: bool = False) -> np.ndarray:
    """RoIPool: the maximum over the whole cells of each bin, or 0 if there are none."""
    x = to_channels_last(x, channels_last)
    y = np.zeros((len(regions), bins.rows, bins.columns, x.shape[3]), x.dtype)
    for pooled, image, box in zip(y, *_scaled_regions(regions, 4, len(x), bins.scale), strict=True):
        left, top, right, bottom = (int(edge + math.copysign(0.5, edge)) for edge in box.tolist())
        for i, rows in enumerate(_cuts(top, bottom, bins.rows, x.shape[1])):
            for j, columns in enumerate(_cuts(left, right, bins.columns, x.shape[2])):
                cells = x[image, rows, columns]
                pooled[i, j] = cells.max((0, 1)) if cells.size else 0
    return from_channels_last(y, channels_last)


def _keypoints_type(heatmaps: TensorType, boxes: TensorType, *, with_probability: bool) -> TensorType:
    fits = heatmaps.rank == 4 and may_equal(*heatmaps.dims[2:]) and heatmaps.shape[2] not in (0, 1)
    require(fits, "heatmaps {0} must be [box, keypoint, size, size], with a size of at least 2", heatmaps)
    fits = boxes.rank == 2 and may_equal(boxes.dims[0], heatmaps.dims[0]) and boxes.shape[1] not in range(4)
    require(fits, "{0} is not a box for each of the heatmaps {1}", boxes, heatmaps)
    return TensorType(FLOAT32, (heatmaps.dims[0], 4, heatmaps.dims[1]))


@op("Keypoints", infer=_keypoints_type, dtypes=(FLOAT32,))
def keypoints(heatmaps: np.ndarray, boxes: np.ndarray, *, with_probability: bool) -> np.ndarray:
    """[box, (x, y, score, probability), keypoint]: the top of a quadratic through each map's highest cell."""
    size = heatmaps.shape[2]
    flat = heatmaps.reshape(*heatmaps.shape[:2], size * size).astype(np.float64)
    row, column = np.divmod(flat.argmax(2), size)

    def near(down: int, across: int) -> np.ndarray:
        moved = row + down, column + across
        i, j = (size - 1 - np.abs(size - 1 - np.abs(at)) for at in moved)  # mirrored at the edges
        return np.take_along_axis(flat, (i * size + j)[..., None], 2)[..., 0]

    peak, gx, gy = near(0, 0), (near(0, 1) - near(0, -1)) / 2, (near(1, 0) - near(-1, 0)) / 2
    xx, yy = near(0, -1) - 2 * peak + near(0, 1), near(-1, 0) - 2 * peak + near(1, 0)
    xy = (near(1, 1) - near(1, -1) - near(-1, 1) + near(-1, -1)) / 4
    determinant = xx * yy - xy * xy
    shift = np.where(
        np.abs(determinant) < MIN_CURVATURE, 0, np.stack([xy * gy - yy * gx, xy * gx - xx * gy]) / determinant
    )
    dx, dy = shift / np.maximum(np.abs(shift).max(0) / MAX_PEAK_SHIFT, 1)
    score = peak + gx * dx + gy * dy + (xx * dx * dx + yy * dy * dy) / 2 + xy * dx * dy
    left, top, right, bottom = boxes[:, :4].T[..., None]
    x = left + (column + 0.5 + dx) * np.maximum(right - left, 1) / size
    y = top + (row + 0.5 + dy) * np.maximum(bottom - top, 1) / size
    probability = 1 / np.exp(flat - peak[..., None]).sum(2) if with_probability else np.zeros_like(x)
    return np.stack([x, y, score, probability], 1).astype(FLOAT32)
