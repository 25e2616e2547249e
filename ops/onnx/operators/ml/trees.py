"""Tree ensembles. Doubles are compared and summed as doubles, and all else in float32."""

from typing import Literal

import numpy as np

from .....proto.base.errors import ModelError
from ....ir.builder import Builder
from ....ir.graph import Value, constant
from ....ir.types import FLOAT32, FLOAT64, STRING
from ...table import operator
from ..common import cast, cut, like, require_of_model, squeeze
from .scores import Transform, best_label, both_classes, label_by_sign, rows_of, transformed
from .tree_attributes import Forest, read_classifier, read_ensemble, read_regressor


def _scores(b: Builder, x: Value, forest: Forest, combination: str = "sum") -> Value:
    dtype = FLOAT64 if x.type.dtype == FLOAT64 else FLOAT32
    x, (thresholds, *table) = rows_of(b, x, dtype), forest.table
    needed, width = int(forest.table.features.max(initial=-1)) + 1, x.type.shape[1]
    if width is not None and width < needed and not x.type.is_sized:  # so the width is the model's, not a call's
        raise ModelError(f"its trees read feature {needed - 1}, but its input {x!r} has {width} features")
    with np.errstate(all="ignore"):
        nearest = thresholds.astype(dtype)
        bounds = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)  # no x lies between
    arrays = bounds, like(x, forest.weights).array, *table, *([] if forest.targets is None else [forest.targets])
    counts = {"feature_count": needed, "target_count": forest.target_count}
    return b.add("TreeEnsemble", x, *map(constant, arrays), combination=combination, **counts)


def _plus(b: Builder, scores: Value, base_values: np.ndarray) -> Value:
    return b.add("Add", scores, like(scores, base_values)) if base_values.any() else scores


@operator("ai.onnx.ml.TreeEnsembleRegressor", reads=read_regressor)
@operator("ai.onnx.ml.TreeEnsemble", reads=read_ensemble)
def regressor(
    b: Builder,
    x: Value,
    *,
    operator: str,
    forest: Forest,
    base_values: np.ndarray,
    aggregate_function: Literal["AVERAGE", "SUM", "MIN", "MAX"],
    post_transform: Transform,
) -> Value:
    is_extreme = aggregate_function in ("MIN", "MAX")
    y = _scores(b, x, forest, "max" if is_extreme else "sum")
    if is_extreme:
        is_unvoted = b.add("Equal", y, like(y, -np.inf))
        y = b.add("Where", is_unvoted, like(y, 0), b.add("Neg", y) if aggregate_function == "MIN" else y)
    if aggregate_function == "AVERAGE":
        y = b.add("Div", y, like(y, len(forest.table.roots)))
    y = _plus(b, y, base_values)
    if operator.endswith("Regressor"):
        return transformed(b, cast(b, y, FLOAT32), post_transform)
    return cast(b, transformed(b, y, post_transform), x.type.dtype)


@operator("ai.onnx.ml.TreeEnsembleClassifier", reads=read_classifier)
def classifier(
    b: Builder,
    x: Value,
    *,
    forest: Forest,
    labels: np.ndarray,
    base_values: np.ndarray,
    post_transform: Transform,
    voted: np.ndarray,
    voters: Forest | None,
    has_negative: bool,
) -> tuple[Value, Value]:
    """`voted` marks the classes that have any weight. If only some rows meet one, `voters` counts them."""
    classes, scores = len(labels), _scores(b, x, forest)
    require_of_model(
        len(base_values) <= max(classes, 2), f"there are {len(base_values)} base values for {classes} classes"
    )
    is_voted = b.add("Greater", _scores(b, x, voters), like(scores, 0)) if voters else constant(voted[None])
    if classes == 1:
        scores = _plus(b, scores, base_values[-1:])
        return label_by_sign(b, labels, scores), transformed(b, cast(b, scores, FLOAT32), post_transform)
    if classes == 2:
        return _binary(b, scores, labels, base_values, post_transform, is_voted, voted.sum() == 1, has_negative)
    ranked = scores = _plus(b, scores, np.pad(base_values, (0, classes - len(base_values))))
    has_base = np.arange(classes) < len(base_values)
    if not (has_base if voters else has_base | voted).all():  # a class without a vote cannot win
        ranked = b.add("Where", b.fold("Or", is_voted, constant(has_base)), scores, like(scores, -np.inf))
    return best_label(b, labels, ranked), transformed(b, cast(b, scores, FLOAT32), post_transform)


def _binary(
    b: Builder,
    scores: Value,
    labels: np.ndarray,
    base: np.ndarray,
    transform: Transform,
    is_voted: Value,
    is_one_sided: bool,
    has_negative: bool,
) -> tuple[Value, Value]:
    """Converters put the second class's score in the first column. It is a probability unless a weight is negative."""
    is_probability = is_one_sided and not has_negative
    first, second = (cut(b, scores, 1, column, column + 1) for column in (0, 1))
    if not is_one_sided and labels.dtype != STRING:
        labels = np.arange(2, dtype=labels.dtype)

    def if_voted(score: Value) -> Value:
        return b.add("Where", cut(b, is_voted, 1, 0, 1), score, like(score, 0))

    def outputs(has_second: bool) -> tuple[Value, Value]:
        if has_second and len(base) == 2:
            deciding = _plus(b, first, base[1:])
            pair = if_voted(b.add("Neg", deciding)), deciding
        elif has_second:
            deciding, pair = second, (if_voted(_plus(b, first, base)), second)
        else:
            deciding = _plus(b, first, base[:1])
            pair = deciding, second
        label = label_by_sign(b, labels, deciding, 0.5 * is_probability)
        if has_second or len(base) == 2:
            return label, transformed(b, cast(b, b.add("Concat", *pair, axis=1), FLOAT32), transform)
        return label, both_classes(b, cast(b, deciding, FLOAT32), transform, is_probability)

    has_second = cut(b, is_voted, 1, 1, 2)
    if has_second.is_constant:
        return outputs(has_second.array.item())
    (label, y), (other_label, other_y) = outputs(True), outputs(False)
    return b.add("Where", squeeze(b, has_second, [1]), label, other_label), b.add("Where", has_second, y, other_y)
