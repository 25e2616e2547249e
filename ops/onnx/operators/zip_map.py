"""ZipMap. The graph gives its scores, and the output's adapter puts the labels to them."""

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ..table import operator
from .common import index, unsqueeze


@operator("ai.onnx.ml.ZipMap")
def zip_map(
    b: Builder, x: Value, *, classlabels_int64s: tuple[int, ...] = (), classlabels_strings: tuple[str, ...] = ()
) -> Value:
    require(bool(classlabels_int64s) != bool(classlabels_strings), "it needs labels, either as strings or as integers")
    require_rank(x, 1, 2)
    shape = index([-1, len(classlabels_strings or classlabels_int64s)])
    return b.add("ExpectShape", unsqueeze(b, x, range(2 - x.type.rank)), shape, reason="to have a score for each label")
