"""Operators that scale, fill in, encode, pick and join features."""

from typing import Any, Literal

import numpy as np

from ....defs.text import encoded
from ....ir.builder import Builder
from ....ir.fragments import require_rank
from ....ir.graph import Value, constant
from ....ir.schema import require, require_dtype
from ....ir.types import FLOAT32, FLOAT64, INT64, NUMBERS, STRING
from ...table import NO_LIST, operator
from ..common import cast, cut, given_list, like, positions_among, require_of_model, size, unsqueeze, zeros


def _as_floats(b: Builder, x: Value) -> Value:
    """Doubles stay."""
    require_dtype(NUMBERS, x.type)
    return x if x.type.dtype == FLOAT64 else cast(b, x, FLOAT32)


@operator("ai.onnx.ml.Scaler")
def scaler(b: Builder, x: Value, *, offset: np.ndarray = NO_LIST, scale: np.ndarray = NO_LIST) -> Value:
    x = _as_floats(b, x)
    for op, numbers in ("Sub", offset), ("Mul", scale):
        x = b.add(op, x, like(x, numbers), broadcast="second") if len(numbers) else x
    return cast(b, x, FLOAT32)


@operator("ai.onnx.ml.Normalizer")
def normalizer(b: Builder, x: Value, *, norm: Literal["MAX", "L1", "L2"]) -> Value:
    """MAX divides by the largest element, not by the largest size. A row whose norm is 0 stays."""
    require_rank(x, 1, 2)
    x = cast(b, _as_floats(b, x), FLOAT32)
    if norm == "MAX":
        total = b.add("ReduceMax", x, axes=(-1,))
    else:
        total = b.add("ReduceSum", b.add("Abs", x) if norm == "L1" else b.add("Mul", x, x), axes=(-1,))
        total = b.add("Sqrt", total) if norm == "L2" else total
    return b.add("Div", x, b.add("Where", b.add("Equal", total, like(x, 0)), like(x, 1), total))


@operator("ai.onnx.ml.Binarizer")
def binarizer(b: Builder, x: Value, *, threshold: float) -> Value:
    measure = _as_floats(b, x)
    return cast(b, b.add("Greater", measure, like(measure, threshold)), x.type.dtype)


@operator("ai.onnx.ml.Imputer")
def imputer(
    b: Builder,
    x: Value,
    *,
    imputed_value_floats: np.ndarray = NO_LIST,
    imputed_value_int64s: np.ndarray = NO_LIST,
    replaced_value_float: float,
    replaced_value_int64: int,
) -> Value:
    """Unless there is a value for each feature, the first serves for all."""
    require_dtype(NUMBERS, x.type)
    is_float = x.type.dtype.kind == "f"
    values, replaced = (
        (imputed_value_floats, replaced_value_float) if is_float else (imputed_value_int64s, replaced_value_int64)
    )
    require(len(values) and x.type.rank, "it has no values to impute in {0}", x.type)
    filling = like(x, values if len(values) == 1 or len(values) == b.size(x, -1) else values[0])
    if np.isnan(replaced):
        return b.add("Where", b.add("Equal", x, x), x, filling)
    return b.add("Where", b.add("Equal", x, like(x, replaced)), filling, x)


@operator("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(
    b: Builder, x: Value, *, cats_int64s: np.ndarray = NO_LIST, cats_strings: np.ndarray = NO_LIST, zeros: int
) -> Value:
    categories = given_list(cats_int64s, cats_strings)
    require_of_model(len(categories), "it has no categories")
    found = positions_among(b, categories, x if x.type.dtype == STRING else cast(b, x, INT64))
    if not zeros:
        fact = "its input holds a category that it does not know"
        found = b.add("Verify", found, b.add("GreaterOrEqual", found, like(found, 0)), fact=fact)
    return cast(b, b.add("OneHot", found, like(found, len(categories))), FLOAT32)


def _mapped(b: Builder, x: Value, keys: np.ndarray, values: np.ndarray, default: object) -> Value:
    """Of equal keys, the last counts. NaN is a key like any other."""
    require_of_model(len(keys) == len(values), f"it has {len(keys)} keys, but {len(values)} values")
    found = positions_among(b, keys, x)
    if keys.dtype.kind == "f" and np.isnan(keys).any():
        found = b.add("Where", b.add("Equal", x, x), found, like(found, np.flatnonzero(np.isnan(keys))[-1]))
    return b.add("Gather", constant(np.append(values, np.array(default, values.dtype))), found)  # -1 is the default


@operator("ai.onnx.ml.CategoryMapper")
def category_mapper(
    b: Builder, x: Value, *, cats_strings: np.ndarray, cats_int64s: np.ndarray, default_string: str, default_int64: int
) -> Value:
    if x.type.dtype == STRING:
        return _mapped(b, x, cats_strings, cats_int64s, default_int64)
    return _mapped(b, x, cats_int64s, cats_strings, encoded(default_string))


@operator("ai.onnx.ml.LabelEncoder")
def label_encoder(
    b: Builder,
    x: Value,
    *,
    classes_strings: np.ndarray | None = None,
    keys_tensor: np.ndarray = NO_LIST,
    keys_floats: np.ndarray = NO_LIST,
    keys_int64s: np.ndarray = NO_LIST,
    keys_strings: np.ndarray = NO_LIST,
    values_tensor: np.ndarray = NO_LIST,
    values_floats: np.ndarray = NO_LIST,
    values_int64s: np.ndarray = NO_LIST,
    values_strings: np.ndarray = NO_LIST,
    default_tensor: np.ndarray = NO_LIST,
    default_float: float = -0.0,
    default_int64: int,
    default_string: str,
) -> Value:
    """Opset 1 numbers its `classes_strings`. In later ones, the first of equal keys counts."""
    if classes_strings is not None:
        numbers = np.arange(len(classes_strings), dtype=INT64)
        defaults: dict[str, Any] = {"default_string": default_string, "default_int64": default_int64}
        return category_mapper(b, x, cats_strings=classes_strings, cats_int64s=numbers, **defaults)
    keys = given_list(keys_tensor, keys_floats, keys_int64s, keys_strings).ravel()
    values = given_list(values_tensor, values_floats, values_int64s, values_strings).ravel()
    default = {"f": default_float, "O": encoded(default_string)}.get(values.dtype.kind, default_int64)
    if default_tensor.size:
        require_of_model(default_tensor.dtype == values.dtype, "default_tensor must have the type of the values")
        default = default_tensor.flat[0]
    return _mapped(b, x, keys[::-1].copy(), values[::-1], default)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(b: Builder, x: Value, indices: Value) -> Value:
    """A vector is one row."""
    require(x.type.rank, "{0} must have at least one axis", x.type)
    listed = b.fold("MergeAxes", indices, start=0, stop=indices.type.rank)
    if x.type.rank == 1:
        return unsqueeze(b, b.add("Gather", x, listed, wrap=False), [0])
    return b.add("Gather", x, listed, axis=-1, wrap=False)


@operator("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(b: Builder, *inputs: Value, inputdimensions: np.ndarray) -> Value:
    """Each input's rows are cut to their width, or filled up with zeros."""
    fits = len(inputdimensions) == len(inputs) and inputdimensions.min() >= 0
    require_of_model(fits, f"inputdimensions must hold a width for each of {len(inputs)} inputs")
    parts = []
    for x, width in zip(inputs, inputdimensions.tolist(), strict=True):
        x = cast(b, _as_floats(b, x), FLOAT32)
        rows = (
            unsqueeze(b, x, range(2 - x.type.rank))
            if x.type.rank < 3
            else b.add("MergeAxes", x, start=1, stop=x.type.rank)
        )
        if rows.type.shape[1] != width:
            rows = cut(b, b.add("Concat", rows, zeros(b, x, size(b, rows, 0), width), axis=1), 1, 0, width)
        parts.append(rows)
    return b.add("Concat", *parts, axis=1)
