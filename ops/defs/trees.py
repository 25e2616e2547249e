"""Ensembles of decision trees.

All trees share one table of nodes. A branch sends a row to its child at `links`, or to the node after that if the row's
feature is above the threshold. Children follow their parents in the table, so every walk ends. A leaf has the feature
-1, and its link is its position among the leaves.
"""

from typing import Any, Literal

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import may_be_size
from ..ir.types import FLOAT32, FLOAT64, TensorType

Combination = Literal["sum", "max"]
NOTHING = {"sum": 0.0, "max": -np.inf}
"""The score of a target that no leaf weighs."""

_WALKS_AT_ONCE = 2**18


def _scores_type(x: TensorType, *_: TensorType | None, feature_count: int, target_count: int, **__: Any) -> TensorType:
    require(x.rank == 2, "{0} must be a matrix", x)
    require(may_be_size(x.dims[1] - feature_count), f"the trees read {feature_count} features, but {{0}} has fewer", x)
    return TensorType(x.dtype, (x.dims[0], target_count))


@op("TreeEnsemble", infer=_scores_type, dtypes=(FLOAT32, FLOAT64), data_inputs=slice(3))
def tree_ensemble(
    x: np.ndarray,
    thresholds: np.ndarray,
    weights: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    links: np.ndarray,
    nan_is_above: np.ndarray,
    targets: np.ndarray | None = None,
    *,
    feature_count: int,
    target_count: int,
    combination: Combination = "sum",
) -> np.ndarray:
    """The weights of the leaves that each row reaches, combined tree after tree.

    A leaf has a row of weights, or else one weight for the one of `targets`.
    """
    combine = np.add if combination == "sum" else np.maximum
    scores = np.full((len(x), target_count), NOTHING[combination], x.dtype)
    every_row, step = np.arange(len(x)), max(_WALKS_AT_ONCE // max(len(x), 1), 1)
    for first in range(0, len(roots), step):
        nodes = np.repeat(roots[first : first + step, None], len(x), 1)
        trees, rows = np.nonzero(features[nodes] >= 0)
        while len(rows):
            at = nodes[trees, rows]
            values = x[rows, features[at]]
            nodes[trees, rows] = at = links[at] + np.where(np.isnan(values), nan_is_above[at], values > thresholds[at])
            trees, rows = trees[features[at] >= 0], rows[features[at] >= 0]
        for leaves in links[nodes]:
            place = ... if targets is None else (every_row, targets[leaves])
            scores[place] = combine(scores[place], weights[leaves])
    return scores
