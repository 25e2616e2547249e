"""Linear models and support vector machines, which take any input as float32."""

from typing import Literal

import numpy as np

from ....ir.builder import Builder
from ....ir.fragments import require_rank
from ....ir.graph import Value, constant
from ....ir.types import FLOAT32, FLOAT64, INT32
from ...table import NO_LIST, operator
from ..common import cast, cut, given_list, like, require_of_model, transpose
from .scores import Transform, best_label, both_classes, label_by_sign, rows_of, transformed

KernelType = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]
_LEAST_CHANCE = 1e-7


def _matrix(listed: np.ndarray, rows: int, name: str) -> np.ndarray:
    fits = 0 < rows <= len(listed) and len(listed) % rows == 0
    require_of_model(fits, f"the {len(listed)} {name} do not make {rows} rows")
    return listed.reshape(rows, -1)


def _linear(b: Builder, x: Value, coefficients: np.ndarray, count: int, intercepts: np.ndarray = NO_LIST) -> Value:
    """If the number of features is known, spare coefficients are left out. ONNX Runtime's own example has some."""
    weights = constant(_matrix(coefficients[: count * (x.type.shape[1] or len(coefficients))], count, "coefficients"))
    return b.add("Dense", x, weights, *([constant(intercepts)] if len(intercepts) == count else []))


@operator("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: np.ndarray,
    intercepts: np.ndarray = NO_LIST,
    targets: int,
    post_transform: Transform,
) -> Value:
    return transformed(b, _linear(b, rows_of(b, x), coefficients, targets, intercepts), post_transform)


@operator("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: np.ndarray,
    intercepts: np.ndarray = NO_LIST,
    classlabels_ints: np.ndarray = NO_LIST,
    classlabels_strings: np.ndarray = NO_LIST,
    post_transform: Transform,
) -> tuple[Value, Value]:
    labels = given_list(classlabels_ints, classlabels_strings)
    count = len(intercepts) or len(labels)
    scores = _linear(b, rows_of(b, x), coefficients, count, intercepts)
    label = label_by_sign(b, labels, scores) if count == 1 else best_label(b, labels, scores)
    if (count, len(labels)) == (1, 2):
        return label, both_classes(b, scores, post_transform, is_probability=True)
    return label, transformed(b, scores, post_transform)


def _similarities(b: Builder, x: Value, vectors: np.ndarray, kernel: KernelType, parameters: np.ndarray) -> Value:
    """Of each row to each support vector."""
    require_of_model(len(parameters) in (0, 3), f"kernel_params must hold three numbers, not {len(parameters)}")
    gamma, offset, degree = parameters.tolist() or (0, 0, 0)
    if kernel == "RBF":
        distances = b.add("SquaredDistances", x, transpose(b, constant(vectors), (1, 0)))
        return b.add("Exp", b.add("Mul", distances, like(x, -gamma)))
    products = b.add("Dense", x, constant(vectors))
    if kernel == "LINEAR":
        return products
    moved = b.add("Add", b.add("Mul", products, like(x, gamma)), like(x, offset))
    return b.add("Tanh", moved) if kernel == "SIGMOID" else b.add("Pow", moved, like(x, degree))


@operator("ai.onnx.ml.SVMRegressor")
def svm_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: np.ndarray,
    rho: np.ndarray,
    support_vectors: np.ndarray = NO_LIST,
    kernel_params: np.ndarray = NO_LIST,
    kernel_type: KernelType,
    n_supports: int,
    one_class: int,
) -> Value:
    """Its post_transform has no effect."""
    x = rows_of(b, x)
    if n_supports:
        x = _similarities(b, x, _matrix(support_vectors, n_supports, "support_vectors"), kernel_type, kernel_params)
    y = _linear(b, x, coefficients[: n_supports or None], 1, rho[:1])
    return b.add("Where", b.add("Greater", y, like(y, 0)), like(y, 1), like(y, -1)) if one_class else y


@operator("ai.onnx.ml.SVMClassifier")
def svm_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: np.ndarray,
    rho: np.ndarray,
    support_vectors: np.ndarray = NO_LIST,
    vectors_per_class: np.ndarray = NO_LIST,
    kernel_params: np.ndarray = NO_LIST,
    kernel_type: KernelType,
    prob_a: np.ndarray = NO_LIST,
    prob_b: np.ndarray = NO_LIST,
    classlabels_ints: np.ndarray = NO_LIST,
    classlabels_strings: np.ndarray = NO_LIST,
    post_transform: Transform,
) -> tuple[Value, Value]:
    """With support vectors, each pair of classes has a decision, and the class that wins the most is the label."""
    x, labels = rows_of(b, x), given_list(classlabels_ints, classlabels_strings)
    classes, pairs = len(labels), len(labels) * (len(labels) - 1) // 2
    if not vectors_per_class.any():
        scores = _linear(b, x, coefficients, classes, np.repeat(rho[:1], classes))
        label = best_label(b, labels, scores)
        if classes == 2 and not len(prob_a):  # the second also wins whenever the larger score is high enough
            test, bound = ("GreaterOrEqual", 0.5) if (coefficients >= 0).all() else ("Greater", 0)
            is_high = b.add(test, b.add("ReduceMax", scores, axes=(1,), keepdims=False), like(x, bound))
            label = b.add("Where", is_high, constant(labels[1:]), label)
        return label, transformed(b, scores, post_transform)

    fits = len(vectors_per_class) == classes > 1 and vectors_per_class.min() >= 0
    require_of_model(fits, f"vectors_per_class must hold a count for each of {classes} classes, and for at least two")
    require_of_model(len(rho) >= pairs, f"rho has {len(rho)} entries for {pairs} pairs of classes")
    vectors = _matrix(support_vectors, sum(vectors_per_class.tolist()), "support_vectors")
    weights = _matrix(coefficients[: (classes - 1) * len(vectors)], classes - 1, "coefficients")
    require_of_model(
        weights.shape[1] == len(vectors), f"there are too few coefficients for {len(vectors)} support vectors"
    )
    similarities = _similarities(b, x, vectors, kernel_type, kernel_params)
    # Large coefficients cancel, so this one sum is in doubles.
    wide = cast(b, similarities, FLOAT64), weights.astype(FLOAT64), vectors_per_class, rho[:pairs].astype(FLOAT64)
    decisions = cast(b, _decisions(b, *wide), FLOAT32)
    label = best_label(b, labels, _wins(b, decisions, classes))
    if len(prob_a):
        require_of_model(len(prob_a) == len(prob_b) >= pairs, f"prob_a and prob_b must have {pairs} entries each")
        odds = b.add("Sub", b.add("Mul", decisions, constant(-prob_a[:pairs])), constant(prob_b[:pairs]))
        chances = b.add("Clip", b.add("Sigmoid", odds), low=_LEAST_CHANCE, high=1 - _LEAST_CHANCE)
        return label, transformed(b, b.add("CouplePairs", chances, classes=classes), post_transform)
    if classes == 2:
        return label, both_classes(b, decisions, post_transform, is_probability=post_transform != "NONE")
    return label, transformed(b, decisions, post_transform)


def _decisions(b: Builder, similarities: Value, weights: np.ndarray, counts: np.ndarray, rho: np.ndarray) -> Value:
    """A class's vectors have a row of weights for each other class. A pair's decision sums its two classes' shares."""
    if len(counts) == 2:
        return b.add("Dense", similarities, constant(weights), constant(rho))
    stops = np.cumsum(counts).tolist()
    shares = [
        b.add("Dense", cut(b, similarities, 1, start, stop), constant(weights[:, start:stop].copy()))
        for start, stop in zip([0, *stops], stops, strict=False)
    ]
    joined, others = b.add("Concat", *shares, axis=1), len(weights)
    first, second = np.triu_indices(len(counts), 1)
    halves = [
        b.add("Gather", joined, constant(at), axis=1) for at in (first * others + second - 1, second * others + first)
    ]
    return b.add("Add", b.add("Add", *halves), constant(rho))


def _wins(b: Builder, decisions: Value, classes: int) -> Value:
    """For each class. A positive decision is for the first of its pair."""
    first, second = np.triu_indices(classes, 1)
    pairs = np.empty((classes, classes - 1), INT32)
    pairs[first, second - 1] = pairs[second, first] = np.arange(len(first))
    is_second = constant(np.tri(classes, classes - 1, -1, bool))
    is_positive = b.add("Greater", b.add("Gather", decisions, constant(pairs), axis=1), like(decisions, 0))
    return b.add("ReduceSum", cast(b, b.add("Xor", is_positive, is_second), FLOAT32), axes=(2,), keepdims=False)


@operator("com.microsoft.CDist")
def distances(
    b: Builder, x: Value, points: Value, *, metric: Literal["sqeuclidean", "euclidean"] = "sqeuclidean"
) -> Value:
    require_rank(points, 2)
    squares = b.add("SquaredDistances", x, transpose(b, points, (1, 0)))
    return b.add("Sqrt", squares) if metric == "euclidean" else squares
