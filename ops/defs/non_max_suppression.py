"""Non-maximum suppression as ONNX has it: one op that gives indices. Caffe2's kinds are in `suppression`.

The planner runs it as ChooseBoxes, a count and ListBoxes, each of which knows its result's size beforehand.
"""

import numpy as np

from ..ir.schema import elements, op, require, require_dtype
from ..ir.sizes import maximum, minimum, shapes_may_equal
from ..ir.types import FLOATS, INT32, INT64, TensorType


def _suppression_type(
    boxes: TensorType, scores: TensorType, limit: TensorType, *thresholds: TensorType, centered: bool
) -> TensorType:
    require_dtype((INT64,), limit)
    fits = scores.rank == 3 and shapes_may_equal(boxes.dims, (scores.dims[0], scores.dims[2], 4))
    require(fits, "boxes {0} must be [batch, box, 4] and scores {1} [batch, class, box]", boxes, scores)
    require(all(x.rank == 0 for x in (limit, *thresholds)), "the limit and the thresholds must be scalars")
    return TensorType(INT64, (None, 3))


@op("NonMaxSuppression", infer=_suppression_type, dtypes=FLOATS, data_inputs=slice(2))
def non_max_suppression(*inputs: np.ndarray, centered: bool) -> np.ndarray:
    """Rows of (image, class, box) for what ChooseBoxes chooses from the same inputs."""
    return list_boxes(choose_boxes(*inputs, centered=centered))


def _chosen_type(
    boxes: TensorType, scores: TensorType, limit: TensorType, *thresholds: TensorType, centered: bool
) -> TensorType:
    _suppression_type(boxes, scores, limit, *thresholds, centered=centered)
    [most] = elements(limit)
    return TensorType(INT32, (*scores.dims[:2], None if most is None else minimum(maximum(most, 0), scores.dims[2])))


@op("ChooseBoxes", infer=_chosen_type, dtypes=FLOATS, data_inputs=slice(2), shape_inputs=(2,))
def choose_boxes(
    boxes: np.ndarray,
    scores: np.ndarray,
    limit: np.ndarray,
    max_overlap: np.ndarray,
    min_score: np.ndarray,
    *,
    centered: bool,
) -> np.ndarray:
    """For each image and class, up to `limit` boxes, best first, none overlapping a better one too much.

    They are numbered from 1, and zeros follow them. A box is two opposite corners, or if `centered` its centre and its
    size. Overlap is intersection over union.
    """
    a, b = boxes[..., :2], boxes[..., 2:]
    lows, highs = (a - b / 2, a + b / 2) if centered else (np.minimum(a, b), np.maximum(a, b))
    areas = (highs - lows).prod(-1)
    chosen = np.zeros((*scores.shape[:2], min(max(limit.item(), 0), scores.shape[2])), INT32)
    for image, class_ in np.argwhere((scores > min_score).any(-1)).tolist():
        low, high, area, score = lows[image], highs[image], areas[image], scores[image, class_]
        left = np.flatnonzero(score > min_score)
        left = left[np.argsort(-score[left], kind="stable")]
        for rank in range(min(limit.item(), len(left))):
            best, left = left[0], left[1:]
            chosen[image, class_, rank] = best + 1
            shared = (np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])).clip(0).prod(-1)
            left = left[~(shared / (area[best] + area[left] - shared) > max_overlap)]
            if not len(left):
                break
    return chosen


def _listed_type(chosen: TensorType, count: TensorType) -> TensorType:
    return TensorType(INT64, (*elements(count), 3))


@op("ListBoxes", infer=_listed_type, dtypes=(INT32,), data_inputs=slice(1), shape_inputs=(1,))
def list_boxes(chosen: np.ndarray, count: np.ndarray | None = None) -> np.ndarray:
    """A row of (image, class, box) for each of the `count` boxes in a result of ChooseBoxes."""
    return np.stack([*chosen.nonzero()[:2], chosen[chosen != 0] - 1], axis=1).astype(INT64)
