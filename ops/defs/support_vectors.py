"""What support vector machines and nearest neighbours need beyond products."""

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import may_equal
from ..ir.types import FLOAT32, FLOAT64, TensorType

COUPLING_ROUNDS, COUPLING_TOLERANCE = 100, 0.005
"""LIBSVM's. It stops well short of the optimum, so these decide the result."""


def _distances_type(x: TensorType, points: TensorType) -> TensorType:
    require(x.rank == points.rank == 2, "{0} and {1} must be matrices", x, points)
    fact = f"{{0}} has {x.dims[1]} features, but the points that it is compared with have {points.dims[0]}"
    require(may_equal(x.dims[1], points.dims[0]), fact, x)
    return TensorType(x.dtype, (x.dims[0], points.dims[1]))


@op("SquaredDistances", infer=_distances_type, dtypes=(FLOAT32, FLOAT64))
def squared_distances(x: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From each row of `x` to each column of `points`. By differences, since a product would cancel for near ones."""
    total = np.zeros((len(x), points.shape[1]), x.dtype)
    for feature, coordinates in zip(x.T, points, strict=True):
        total += np.square(feature[:, None] - coordinates)
    return total


def _coupled_type(wins: TensorType, *, classes: int) -> TensorType:
    fits = wins.rank == 2 and may_equal(wins.dims[1], classes * (classes - 1) // 2)
    require(fits, f"{{0}} must have a column for each pair of {classes} classes", wins)
    return TensorType(FLOAT32, (wins.dims[0], classes))


@op("CouplePairs", infer=_coupled_type, dtypes=(FLOAT32,))
def couple_pairs(wins: np.ndarray, *, classes: int) -> np.ndarray:
    """Each class's probability, from the chance that i wins over j for all i < j, by Wu, Lin and Weng's second method.

    It lowers p Q p, a class at a time, while p sums to one.
    """
    first, second = np.triu_indices(classes, 1)
    chances = np.zeros((len(wins), classes, classes), FLOAT32)
    chances[:, first, second], chances[:, second, first] = wins, 1 - wins
    q = -chances * chances.mT
    q[:, range(classes), range(classes)] = np.square(chances).sum(1)
    p = np.full((len(wins), classes), 1 / classes, FLOAT32)
    for _ in range(COUPLING_ROUNDS):
        qp = (q * p[:, None]).sum(-1)
        pqp = (p * qp).sum(-1, keepdims=True)
        is_open = (np.abs(qp - pqp) >= COUPLING_TOLERANCE / classes).any(-1, keepdims=True)
        if not is_open.any():
            break
        for i in range(classes):
            own, diagonal = qp[:, i, None], q[:, i, i, None]
            step = np.where(is_open, (pqp - own) / diagonal, 0)
            p[:, i, None] += step
            pqp = (pqp + step * (step * diagonal + 2 * own)) / (1 + step) / (1 + step)
            qp, p = (qp + step * q[:, i]) / (1 + step), p / (1 + step)
    return p
