"""Boxes from a detector's regression outputs.

An upright box is (x1, y1, x2, y2), and a rotated one (centre x, centre y, width, height, degrees anticlockwise).
A row of `images` is (height, width, scale).
"""

import math
from typing import NamedTuple

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import Dim, may_be_one_of, may_equal, product, shapes_may_equal
from ..ir.types import FLOAT32, TensorType

MAX_LOG_GROWTH = math.log(1000 / 16)


class BoxCoding(NamedTuple):
    """How deltas move and stretch a box."""

    weights: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    plus_one: bool = False
    """Whether the far edges name the last pixel inside, rather than the first outside."""
    angles: tuple[int, int] | None = None
    """The range that angles are brought back into."""
    upright_angle: float = 1.0
    """A rotated box is clipped to the image only within this many degrees of upright."""

    def decode(self, boxes: np.ndarray, deltas: np.ndarray, image_sizes: np.ndarray) -> np.ndarray:
        """The moved boxes, clipped to `image_sizes`, which are (width, height). Leading axes broadcast."""
        one, is_upright = np.float32(self.plus_one), boxes.shape[-1] == 4
        sizes = boxes[..., 2:] - boxes[..., :2] + one if is_upright else boxes[..., 2:4]
        centres = boxes[..., :2] + 0.5 * sizes if is_upright else boxes[..., :2]
        steps = deltas[..., :4] / np.array(self.weights, FLOAT32)
        centres = steps[..., :2] * sizes + centres
        sizes = np.exp(np.minimum(steps[..., 2:], MAX_LOG_GROWTH)) * sizes

        def clipped(corners: np.ndarray) -> np.ndarray:
            return np.maximum(np.minimum(corners, image_sizes - one), 0)

        if is_upright:
            return np.concatenate([clipped(centres - 0.5 * sizes), clipped(centres + 0.5 * sizes - one)], -1)
        angles = deltas[..., 4:] * 180 / math.pi + boxes[..., 4:]
        if self.angles:
            low, high = self.angles
            angles = np.where(
                angles < low, angles + (high - low), np.where(angles > high, angles - (high - low), angles)
            )
        near, far = clipped(centres - (sizes - one) / 2), clipped(centres + (sizes - one) / 2)
        free, inside = np.concatenate([centres, sizes], -1), np.concatenate([(near + far) / 2, far - near + one], -1)
        return np.concatenate([np.where(np.abs(angles) <= self.upright_angle, inside, free), angles], -1)


def check_regions(regions: TensorType, box_size: int) -> None:
    fits = regions.rank == 2 and may_be_one_of(regions.dims[1], box_size, box_size + 1)
    require(fits, f"regions {{0}} must have {box_size} columns, or an image's index before those", regions)


def split_regions(regions: np.ndarray, box_size: int, image_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each region's image, and its box."""
    images = regions[:, 0] if regions.shape[1] > box_size else np.zeros(len(regions))
    for bad in images[~((images >= 0) & (images < image_count))][:1]:
        require(False, f"a region belongs to image {bad:g}, but there are {image_count} images")
    return images.astype(np.int64), regions[:, -box_size:]


def _check_images(images: TensorType, count: "Dim | None") -> None:
    fact = "image information {0} must be a row of height, width and scale for each image"
    require(shapes_may_equal(images.dims, (count, 3)), fact, images)


def _refine_type(
    regions: TensorType, deltas: TensorType, images: TensorType, *, box_size: int, **_: object
) -> TensorType:
    check_regions(regions, box_size)
    _check_images(images, 1 if regions.dims[1] == box_size else None)
    fits = deltas.rank == 2 and may_equal(deltas.dims[0], regions.dims[0]) and not (deltas.shape[1] or 0) % box_size
    require(fits, f"deltas {{0}} must hold {box_size} numbers for each class, for each of {{1}}", deltas, regions)
    return deltas.with_shape(deltas.dims)


@op("RefineBoxes", infer=_refine_type, dtypes=(FLOAT32,))
def refine_boxes(
    regions: np.ndarray, deltas: np.ndarray, images: np.ndarray, *, box_size: int, coding: BoxCoding, rescale: bool
) -> np.ndarray:
    """A box for each region and class, in the image as it was before scaling, unless `rescale`."""
    owners, boxes = split_regions(regions, box_size, len(images))
    scales = images[owners, None, 2:]
    factors = np.where(np.arange(box_size) < 4, scales, 1)  # angles do not scale
    sizes = np.trunc((images[owners, None, 1::-1] / scales).astype(np.float64) + 0.5).astype(FLOAT32)
    by_class = deltas.reshape(len(deltas), deltas.shape[1] // box_size, box_size)
    moved = coding.decode(boxes[:, None] / factors, by_class, sizes)
    return (moved * factors if rescale else moved).reshape(deltas.shape)


def _propose_type(anchors: TensorType, deltas: TensorType, images: TensorType, **_: object) -> TensorType:
    require(anchors.rank == 2 and may_be_one_of(anchors.dims[1], 4, 5), "anchors {0} must have 4 or 5 columns", anchors)
    fits = deltas.rank == 4 and may_equal(deltas.dims[1], product(anchors.dims))
    require(fits, "deltas {0} must be NCHW, with a channel for each number in anchors {1}", deltas, anchors)
    _check_images(images, deltas.dims[0])
    return TensorType(FLOAT32, (deltas.dims[0], anchors.dims[0], *deltas.dims[2:], anchors.dims[1]))


@op("ProposeBoxes", infer=_propose_type, dtypes=(FLOAT32,))
def propose_boxes(
    anchors: np.ndarray, deltas: np.ndarray, images: np.ndarray, *, coding: BoxCoding, stride: float, min_size: float
) -> np.ndarray:
    """[image, anchor, row, column, box]. A box is NaN if it is too small, or its centre is past the image."""
    (count, _, height, width), box_size = deltas.shape, anchors.shape[1]
    cells = np.moveaxis(np.indices((height, width), FLOAT32)[::-1], 0, -1) * np.float32(stride)
    shifts = np.concatenate([cells, cells if box_size == 4 else np.zeros((height, width, 3), FLOAT32)], -1)
    by_anchor = np.moveaxis(deltas.reshape(count, len(anchors), box_size, height, width), 2, -1)
    images = images[:, None, None, None]
    boxes = coding.decode(anchors[:, None, None] + shifts, by_anchor, np.trunc(images[..., 1::-1]))
    sizes = boxes[..., 2:] - boxes[..., :2] + coding.plus_one if box_size == 4 else boxes[..., 2:4]
    centres = boxes[..., :2] + sizes / 2 if box_size == 4 else boxes[..., :2]
    is_fit = (sizes >= min_size * images[..., 2:]) & (centres < images[..., 1::-1])
    return np.where(is_fit.all(-1, keepdims=True), boxes, np.nan)
