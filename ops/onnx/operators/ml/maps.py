"""Operators that make a row of a map, or a map of each row."""

from typing import Any, Literal

import numpy as np

from ....ir.builder import Builder
from ....ir.fragments import require_rank
from ....ir.graph import Value, constant
from ....ir.schema import require
from ....ir.types import FLOAT32, INT64, STRING
from ...containers import Map
from ...table import NO_LIST, operator
from ..common import cut, given_list, index, like, positions_among, require_of_model, rounded, unsqueeze


def _placed(b: Builder, values: Value, places: Value, width: int, filling: object) -> Value:
    """With one spare place at the end, which is also -1."""
    return b.add("ScatterElements", b.add("Expand", like(values, filling), index([width + 1])), places, values, axis=0)


@operator("ai.onnx.ml.DictVectorizer", takes_containers=True)
def dict_vectorizer(
    b: Builder, x: Any, *, int64_vocabulary: np.ndarray = NO_LIST, string_vocabulary: np.ndarray = NO_LIST
) -> Value:
    require_of_model(isinstance(x, Map), "its input must be a map")
    vocabulary, zero = given_list(string_vocabulary, int64_vocabulary), b"" if x.values.type.dtype == STRING else 0
    row = _placed(b, x.values, positions_among(b, vocabulary, x.keys), len(vocabulary), zero)
    own_places = b.known(positions_among(b, vocabulary, constant(vocabulary)))  # a word may be listed twice
    return b.add("Gather", row, constant(own_places[None]))


@operator("ai.onnx.ml.CastMap", takes_containers=True)
def cast_map(
    b: Builder,
    x: Any,
    *,
    cast_to: Literal["TO_FLOAT", "TO_STRING", "TO_INT64"],
    map_form: Literal["DENSE", "SPARSE"],
    max_map: int,
) -> Value:
    """DENSE lists the values in the order of their keys. SPARSE puts each at its key, if that is below `max_map`."""
    require_of_model(isinstance(x, Map) and x.keys.type.dtype == INT64, "its input must be a map from int64")
    to = {"TO_FLOAT": FLOAT32, "TO_STRING": STRING, "TO_INT64": INT64}[cast_to]
    has_six_decimals = to == STRING != x.values.type.dtype
    values = b.add("Cast", x.values, to=to) if has_six_decimals else rounded(b, x.values, to)
    if map_form == "DENSE":
        return unsqueeze(b, b.add("Gather", values, b.node("Unique", x.keys).outputs[1]), [0])
    require_of_model(max_map > 0, f"max_map must be positive, but it is {max_map}")
    keys = b.add("Verify", x.keys, b.add("GreaterOrEqual", x.keys, index(0)), fact="a key of its map is negative")
    row = _placed(b, values, b.add("Min", keys, index(max_map)), max_map, b"0.f" if to == STRING else 0)
    return unsqueeze(b, cut(b, row, 0, 0, max_map), [0])


@operator("ai.onnx.ml.ZipMap")
def zip_map(
    b: Builder, x: Value, *, classlabels_int64s: tuple[int, ...] = (), classlabels_strings: tuple[str, ...] = ()
) -> Value:
    """The graph gives the scores, and the output's adapter puts the labels to them."""
    require(bool(classlabels_int64s) != bool(classlabels_strings), "it needs labels, either as strings or as integers")
    require_rank(x, 1, 2)
    shape = index([-1, len(classlabels_strings or classlabels_int64s)])
    return b.add("ExpectShape", unsqueeze(b, x, range(2 - x.type.rank)), shape, reason="to have a score for each label")
