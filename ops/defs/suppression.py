"""Non-maximum suppression, in two ops, of which only the second has results whose size depends on the data.

Scores are [row, class], and boxes [row, class or 1, 4 or 5]. `lengths` says how many rows each image has.
"""

from typing import Literal, NamedTuple

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import may_be_one_of, may_equal
from ..ir.types import FLOAT32, INT64, TensorType
from .segments import check_lengths, run_starts


class Suppression(NamedTuple):
    """Within an image and a class, boxes are taken best first, and each puts down those that it overlaps."""

    overlap: float
    """The most intersection over union that goes unpunished."""
    plus_one: bool = False
    threshold: float = -np.inf
    """What a score must exceed to take part."""
    candidates: int = 0
    limit: int = 0
    """How many of the best take part, and how many may survive, in the "hard" method. Zero is any number."""
    method: Literal["hard", "linear", "gaussian"] = "hard"
    """The soft methods lower a box's score, and drop it only below `floor`."""
    sigma: float = 0.5
    floor: float = 0.0


def _corners(boxes: np.ndarray) -> np.ndarray:
    """Of rotated boxes, as complex numbers, in the order that keeps the inside on the left."""
    x, y, width, height, degrees = boxes.astype(np.float64).T[..., None]
    upright = np.array([1, -1, -1, 1]) * width / 2 + np.array([1j, 1j, -1j, -1j]) * height / 2
    return x + 1j * y + upright * np.exp(-1j * np.radians(degrees))


def _rotated_intersections(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """In the frame in which `box` is upright, clamping an outline to it leaves the outline of the intersection."""
    x, y, width, height, degrees = box.astype(np.float64)
    starts = (_corners(others) - (x + 1j * y)) * np.exp(1j * np.radians(degrees))
    edges = np.roll(starts, -1, axis=1) - starts
    # A clamped edge is straight between the points where it crosses the lines of the box's sides.
    crossings = [(side * width / 2 - starts.real) / edges.real for side in (-1, 1)]
    crossings += [(side * height / 2 - starts.imag) / edges.imag for side in (-1, 1)]
    shares = np.sort(np.nan_to_num(np.stack([np.zeros(starts.shape), *crossings], -1)).clip(0, 1))
    points = (starts[..., None] + shares * edges[..., None]).reshape(len(others), 20)
    outline = points.real.clip(-width / 2, width / 2) + 1j * points.imag.clip(-height / 2, height / 2)
    areas = np.abs((outline.conj() * np.roll(outline, -1, axis=1)).imag.sum(1) / 2)
    # The outline of a box that lies apart runs to and fro along the sides, and encloses only rounding errors.
    return np.where(areas < 1e-12 * width * height, 0, areas).astype(FLOAT32)


def _overlaps(box: np.ndarray, others: np.ndarray, plus_one: bool) -> np.ndarray:
    if len(box) == 5:
        shared, areas = _rotated_intersections(box, others), box[2] * box[3] + others[:, 2] * others[:, 3]
    else:
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + plus_one
        shared = np.maximum(sides, 0).prod(1)
        areas = (box[2:] - box[:2] + plus_one).prod() + (others[:, 2:] - others[:, :2] + plus_one).prod(1)
    return shared / (areas - shared)


def _survivors(scores: np.ndarray, boxes: np.ndarray, rule: Suppression) -> np.ndarray:
    scores, survivors = scores.copy(), np.full_like(scores, np.nan)
    pending = np.flatnonzero(scores > np.float32(rule.threshold))
    if rule.method == "hard" and rule.candidates:
        pending = pending[np.argsort(-scores[pending], kind="stable")[: rule.candidates]]
    pending = pending[~np.isnan(boxes[pending, 0])]
    for _ in range((rule.method == "hard" and rule.limit) or len(pending)):
        if not len(pending):
            break
        best = pending[scores[pending].argmax()]
        survivors[best], pending = scores[best], pending[pending != best]
        overlaps = _overlaps(boxes[best], boxes[pending], rule.plus_one)
        if rule.method == "hard":
            pending = pending[overlaps <= rule.overlap]
            continue
        linear = np.where(overlaps > rule.overlap, 1 - overlaps, 1)
        scores[pending] *= linear if rule.method == "linear" else np.exp(-overlaps * overlaps / rule.sigma)
        pending = pending[scores[pending] >= rule.floor]
    return survivors


def _suppress_type(scores: TensorType, boxes: TensorType, lengths: TensorType, **_: object) -> TensorType:
    check_lengths(lengths)
    fits = scores.rank == 2 and boxes.rank == 3 and may_equal(boxes.dims[0], scores.dims[0])
    fits = fits and (boxes.dims[1] == 1 or may_equal(boxes.dims[1], scores.dims[1], is_strict=False))
    require(fits and may_be_one_of(boxes.dims[2], 4, 5), "{0} is not a box for each of the scores {1}", boxes, scores)
    return scores.with_shape(scores.dims)


@op("Suppress", infer=_suppress_type, dtypes=(FLOAT32,), data_inputs=slice(2))
def suppress(scores: np.ndarray, boxes: np.ndarray, lengths: np.ndarray, *, rule: Suppression) -> np.ndarray:
    """The survivors' last scores, and NaN for the others. Of equals the first wins, and a box of NaN never does."""
    survivors, boxes = np.empty_like(scores), np.broadcast_to(boxes, (*scores.shape, boxes.shape[2]))
    for start, length in zip(run_starts(lengths, len(scores)), lengths, strict=True):
        rows = slice(start, start + length)
        for class_ in range(scores.shape[1]):
            survivors[rows, class_] = _survivors(scores[rows, class_], boxes[rows, class_], rule)
    return survivors


def _detections_type(scores: TensorType, boxes: TensorType, lengths: TensorType, *, limit: int) -> list[TensorType]:
    _suppress_type(scores, boxes, lengths)
    found = [TensorType(FLOAT32, (None,)), TensorType(FLOAT32, (None, boxes.dims[2]))]
    return [
        *found,
        *(TensorType(INT64, (None,)) for _ in range(3)),
        TensorType(INT64, (*lengths.dims, scores.dims[1])),
    ]


@op("Detections", infer=_detections_type, dtypes=(FLOAT32,), data_inputs=slice(2))
def detections(scores: np.ndarray, boxes: np.ndarray, lengths: np.ndarray, *, limit: int = 0) -> list[np.ndarray]:
    """The entries that are not NaN, by image, class and falling score; with a `limit`, each image's best so many.

    The results are their scores, boxes, images, classes and rows within the image, and their counts by image and class.
    """
    starts, class_count = run_starts(lengths, len(scores)), scores.shape[1]
    classes, rows = np.nonzero(~np.isnan(scores.T))
    images, found = np.searchsorted(starts, rows, "right") - 1, scores[rows, classes]
    order = np.lexsort((-found, images))
    if limit:
        order = order[np.arange(len(order)) - np.searchsorted(images[order], images[order]) < limit]
    groups = images * class_count + classes
    order = order[np.argsort(groups[order], kind="stable")]
    counts = np.bincount(groups[order], minlength=len(lengths) * class_count).reshape(len(lengths), class_count)
    rows, classes, images = rows[order], classes[order], images[order]
    return [found[order], boxes[rows, classes % boxes.shape[1]], images, classes, rows - starts[images], counts]
