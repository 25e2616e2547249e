"""Between lists of ids and dense tensors."""

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.types import FLOAT32, INT32, INT64
from ..arguments import Ints, require_argument
from ..table import Float, Index, LazyValue, Lengths, Number, operator
from .common import (
    as_matrix,
    as_scalar,
    as_vector,
    at,
    calculate,
    converted,
    cut,
    expect_shape,
    filled,
    not_negative,
    one_per_row,
    reduced,
    reshaped,
    row_shape,
    size_of,
    size_vector,
    stacked,
    with_rows_set,
)
from .runs import runs_in


def _coordinates(b: Builder, lengths: Value, ids: Value) -> Value:
    require_rank(ids, 1)
    return stacked(b, runs_in(b, lengths, ids)[0], converted(b, ids, INT64))


@operator("SparseToDense")
def sparse_to_dense(
    b: Builder, ids: Index, rows: Number, like: Value | None = None, *, output_first_dim: int = 0
) -> Value:
    """Rows with the same id add up."""
    require_rank(ids, 1)
    require_argument(not (like and output_first_dim > 0), "the size is given both by an argument and by an input")
    size = [output_first_dim] if output_first_dim > 0 else size_of(b, like or b.node("Group", ids).outputs[0])
    return with_rows_set(b, filled(b, 0, rows.type.dtype, size, row_shape(b, rows)), ids, rows, "add")


@operator("SparseToDenseMask", outputs=2)
def sparse_to_columns(
    b: Builder, ids: Index, values: Value, default: Value, lengths: Lengths | None = None, *, mask: Ints
) -> tuple[Value, LazyValue]:
    """A column for each id in `mask`, and which of them are present. Of a repeated id, the last value counts."""
    require_argument(mask and min(mask) >= 0 and len(set(mask)) == len(mask), "mask must list distinct ids from 0 up")
    values = expect_shape(
        b, values, size_vector(b, size_of(b, ids), b.add("Shape", default)), "for the ids and the default"
    )
    counts = lengths or size_vector(b, size_of(b, ids))
    # Ids that are not in the mask go to column -1, a spare one.
    places = _coordinates(b, counts, b.add("Find", b.constant(mask, INT64), converted(b, ids, INT64)))
    entries = b.add(
        "ScatterND", filled(b, -1, INT64, size_of(b, counts), [len(mask) + 1]), places, count_to(b, size_of(b, ids))
    )
    entries = cut(b, entries, 1, 0, -1)
    entries = entries if lengths else at(b, entries, 0, axis=0)
    source = b.add("Concat", values, b.fold("Unsqueeze", default, axes=(0,)), axis=0)
    return b.add("Gather", source, entries), lambda: calculate(b, "GreaterOrEqual", entries, 0)


@operator("BatchSparseToDense")
def lists_to_dense(
    b: Builder,
    lengths: Lengths,
    ids: Index,
    values: Float,
    like: Value | None = None,
    *,
    dense_last_dim: int = -1,
    default_value: float = 0.0,
) -> Value:
    require_argument(like or dense_last_dim > 0, "the width must be given, by dense_last_dim or by a fourth input")
    width = size_of(b, like, 1) if like else [dense_last_dim]
    dense = filled(b, default_value, FLOAT32, size_of(b, lengths), width)
    return with_rows_set(b, dense, _coordinates(b, lengths, ids), as_vector(b, values))


@operator("BatchDenseToSparse")
def dense_to_lists(b: Builder, lengths: Lengths, ids: Index, dense: Float) -> Value:
    require_rank(dense, 2)
    return b.add("GatherND", dense, not_negative(b, _coordinates(b, one_per_row(b, lengths, dense), ids)))


@operator("DenseVectorToIdList", outputs=2)
def dense_to_ids(b: Builder, x: Float) -> tuple[Value, Value]:
    """Caffe2 adds a half and truncates, to tell whether an element is set."""
    require_rank(x, 2)
    is_set = b.add("Or", calculate(b, "GreaterOrEqual", x, 0.5), calculate(b, "LessOrEqual", x, -1.5))
    columns = at(b, b.add("NonZero", is_set), 1, axis=0)
    return reduced(b, "ReduceSum", converted(b, is_set, INT32), 1), converted(b, columns, INT32)


@operator("SegmentOneHot")
def lists_to_one_hot(b: Builder, lengths: Lengths, ids: Index, width: Index) -> Value:
    zeros = filled(b, 0, FLOAT32, size_of(b, lengths), as_scalar(b, width))
    return with_rows_set(b, zeros, _coordinates(b, lengths, ids), filled(b, 1, FLOAT32, size_of(b, ids)))


@operator("OneHot")
def one_hot(b: Builder, ids: Index, width: Index) -> Value:
    return lists_to_one_hot(b, filled(b, 1, INT32, size_of(b, ids)), ids, width)


@operator("BatchOneHot")
def one_hot_of_columns(b: Builder, x: Index, lengths: Lengths, values: Index) -> Value:
    """Each column is compared with its own run of values."""
    x = as_matrix(b, x, 1)
    columns, _ = runs_in(b, reshaped(b, lengths, size_of(b, x, 1)), as_vector(b, values))
    return converted(b, b.add("Equal", b.add("Gather", x, columns, axis=1), as_vector(b, values)), x.type.dtype)
