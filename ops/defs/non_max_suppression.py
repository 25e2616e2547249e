"""Non-maximum suppression as ONNX has it: one op that gives indices. Caffe2's kinds are in `suppression`."""

import numpy as np

from ..ir.schema import op, require, require_dtype
from ..ir.sizes import shapes_may_equal
from ..ir.types import FLOATS, INT64, TensorType


def _suppression_type(
    boxes: TensorType, scores: TensorType, limit: TensorType, *thresholds: TensorType, centered: bool
) -> TensorType:
    require_dtype((INT64,), limit)
    fits = scores.rank == 3 and shapes_may_equal(boxes.dims, (scores.dims[0], scores.dims[2], 4))
    require(fits, "boxes {0} must be [batch, box, 4] and scores {1} [batch, class, box]", boxes, scores)
    require(all(x.rank == 0 for x in (limit, *thresholds)), "the limit and the thresholds must be scalars")
    return TensorType(INT64, (None, 3))


@op("NonMaxSuppression", infer=_suppression_type, dtypes=FLOATS, data_inputs=slice(2))
def non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    limit: np.ndarray,
    max_overlap: np.ndarray,
    min_score: np.ndarray,
    *,
    centered: bool,
) -> np.ndarray:
    """Rows of (image, class, box): up to `limit` for each class, best first, none overlapping a better one too much.

    A box is two opposite corners, or if `centered` its centre and its size. Overlap is intersection over union.
    """
    a, b = boxes[..., :2], boxes[..., 2:]
    lows, highs = (a - b / 2, a + b / 2) if centered else (np.minimum(a, b), np.maximum(a, b))
    areas = (highs - lows).prod(-1)
    chosen = []
    for image, class_ in np.argwhere((scores > min_score).any(-1)).tolist():
        low, high, area, score = lows[image], highs[image], areas[image], scores[image, class_]
        left = np.flatnonzero(score > min_score)
        left = left[np.argsort(-score[left], kind="stable")]
        for _ in range(min(limit.item(), len(left))):
            best, left = left[0], left[1:]
            chosen.append((image, class_, best))
            shared = (np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])).clip(0).prod(-1)
            left = left[~(shared / (area[best] + area[left] - shared) > max_overlap)]
            if not len(left):
                break
    return np.array(chosen, INT64).reshape(-1, 3)
