"""What the classifiers and regressors share: rows in, and transformed scores and labels out."""

import math
from typing import Literal

import numpy as np

from ....ir.builder import Builder
from ....ir.fragments import require_rank
from ....ir.graph import Value, constant
from ....ir.schema import require_dtype
from ....ir.types import FLOAT32, INT64, NUMBERS, STRING
from ..common import cast, like, require_of_model, squeeze, unsqueeze

Transform = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

_WINITZKI = 0.147


def rows_of(b: Builder, x: Value, dtype: np.dtype = FLOAT32) -> Value:
    """A vector is one row."""
    require_dtype(NUMBERS, x.type)
    require_rank(x, 1, 2)
    return unsqueeze(b, cast(b, x, dtype), range(2 - x.type.rank))


def transformed(b: Builder, scores: Value, transform: Transform) -> Value:
    """Of a single column, only the probit is taken."""
    if transform == "PROBIT":
        return _probit(b, scores)
    if transform == "NONE" or scores.type.shape[1] == 1:
        return scores
    if transform == "SOFTMAX_ZERO":
        return _softmax_of_nonzero(b, scores)
    return b.add("Sigmoid", scores) if transform == "LOGISTIC" else b.add("Softmax", scores, axis=1)


def both_classes(b: Builder, score: Value, transform: Transform, is_probability: bool) -> Value:
    """Two columns from the second class's score. No softmax is taken."""
    is_complement = is_probability and transform != "LOGISTIC"
    first = b.add("Sub", like(score, 1), score) if is_complement else b.add("Neg", score)
    pair = b.add("Concat", first, score, axis=1)
    return transformed(b, pair, transform) if transform in ("LOGISTIC", "PROBIT") else pair


def best_label(b: Builder, labels: np.ndarray, scores: Value) -> Value:
    require_of_model(
        len(labels) >= b.size(scores, 1), f"there are {len(labels)} labels for {b.size(scores, 1)} classes"
    )
    return _labels_at(b, labels, b.add("ArgMax", scores, axis=1, keepdims=False))


def label_by_sign(b: Builder, labels: np.ndarray, score: Value, threshold: float = 0) -> Value:
    """The second of two labels where one column is above `threshold`. For any other number, they are 0 and 1."""
    if len(labels) != 2:
        labels = np.array([b"0", b"1"], STRING) if labels.dtype == STRING else np.arange(2, dtype=INT64)
    is_second = squeeze(b, b.add("Greater", score, like(score, threshold)), [1])
    return _labels_at(b, labels, cast(b, is_second, INT64))


def _labels_at(b: Builder, labels: np.ndarray, positions: Value) -> Value:
    return positions if np.array_equal(labels, np.arange(len(labels))) else b.add("Gather", constant(labels), positions)


def _softmax_of_nonzero(b: Builder, x: Value) -> Value:
    peak = b.add("ReduceMax", x, axes=(1,))
    counts = b.add("Greater", b.add("Abs", x), like(x, 1e-7))
    powers = b.add("Exp", b.add("Sub", x, peak))
    total = b.add("ReduceSum", b.add("Where", counts, powers, like(x, 0)), axes=(1,))
    return b.add("Div", b.add("Where", counts, powers, b.add("Mul", x, powers)), total)


def _probit(b: Builder, p: Value) -> Value:
    """By Winitzki's inverse of erf. It is right to three digits, but the standard's reference uses it too."""
    one = like(p, 1)
    x = b.add("Sub", b.add("Add", p, p), one)
    log = b.add("Log", b.add("Mul", b.add("Sub", one, x), b.add("Add", one, x)))
    v = b.add("Add", b.add("Mul", log, like(p, 0.5)), like(p, 2 / (math.pi * _WINITZKI)))
    root = b.add("Sqrt", b.add("Sub", b.add("Mul", v, v), b.add("Mul", log, like(p, 1 / _WINITZKI))))
    size = b.add("Sqrt", b.add("Mul", b.add("Sub", root, v), like(p, 2)))
    return b.add("Mul", b.add("Sign", x), size)
