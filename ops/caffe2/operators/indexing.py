"""Reading and writing by index or by mask."""

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ...ir.types import BOOL, INT32, INT64
from ..arguments import require_argument
from ..table import Bool, Float, Index, LazyValue, operator
from .common import (
    as_vector,
    calculate,
    converted,
    count_of,
    expect_shape,
    filled,
    not_negative,
    one_per_row,
    reduced,
    reshaped,
    row_shape,
    rows_at,
    size_of,
    size_vector,
    stacked,
    true_positions,
    verified,
    with_rows_set,
)


@operator("Gather")
def gather(
    b: Builder, x: Value, indices: Index, *, axis: int = 0, wrap_indices: bool | None = None, match_outer: bool = False
) -> Value:
    wrap = axis == 0 if wrap_indices is None else wrap_indices
    axis = checked_axis(axis, x.type)
    require_argument(axis or not match_outer, "match_outer=1 needs an axis other than the first")
    return b.add("GatherPaired" if match_outer else "Gather", x, indices, axis=axis, wrap=wrap)


@operator("BatchGather")
def batch_gather(b: Builder, x: Value, indices: Index, *, match_outer: bool = False) -> Value:
    return gather(b, x, indices, axis=1, match_outer=match_outer)


@operator("BatchPermutation")
def batch_permutation(b: Builder, x: Float, indices: Index) -> Value:
    require_rank(indices, 1)
    return rows_at(b, x, one_per_row(b, indices, x))


@operator("GatherByKey")
def gather_by_key(b: Builder, keys: Index, first: Value, *others: Value) -> Value:
    """Undoes Partition: each key takes the next row of the part that its remainder names."""
    parts = first, *others
    owners = calculate(b, "Mod", as_vector(b, keys), len(parts))
    lengths, _, places = b.node("Group", owners, b.constant(len(parts), INT64)).outputs
    sizes = size_vector(b, *(size_of(b, part) for part in parts))
    places = verified(b, places, b.add("Equal", converted(b, lengths, INT64), sizes), "the keys do not match the parts")
    return rows_at(b, b.add("Concat", *parts, axis=0), b.add("Reshape", places, b.add("Shape", keys)))


@operator("Scatter")
def scatter(b: Builder, x: Value, indices: Index, updates: Value, *, axis: int = 1) -> Value:
    return b.add("ScatterElements", x, not_negative(b, indices), updates, axis=axis)


@operator("ScatterAssign")
def scatter_assign(b: Builder, x: Value, indices: Index, rows: Value) -> Value:
    return with_rows_set(b, x, as_vector(b, indices), reshaped(b, rows, count_of(b, indices), row_shape(b, x)))


@operator("CopyRowsToTensor")
def copy_row(b: Builder, x: Value, indices: Index, row: Value) -> Value:
    require_rank(x, 2)
    row = expect_shape(b, row, row_shape(b, x), f"to be a row of '{x.name}'")
    return scatter_assign(b, x, indices, b.add("Expand", row, size_vector(b, count_of(b, indices), [1])))


def _without(b: Builder, x: Value, indices: Value) -> Value:
    """The positions of the other rows."""
    dropped = filled(b, False, BOOL, count_of(b, indices))
    return true_positions(b, with_rows_set(b, filled(b, True, BOOL, size_of(b, x)), indices, dropped))


@operator("RemoveDataBlocks")
def remove_rows(b: Builder, x: Value, indices: Index) -> Value:
    require_rank(indices, 1)
    return rows_at(b, x, _without(b, x, indices))


@operator("BooleanMask", outputs=2)
def boolean_mask(b: Builder, x: Value, mask: Bool) -> tuple[Value, Value]:
    require_rank(mask, 1)
    positions = true_positions(b, one_per_row(b, mask, x))
    return rows_at(b, x, positions), positions


@operator("BooleanUnmask")
def boolean_unmask(b: Builder, first_mask: Bool, *rest: Value) -> Value:
    """The inputs are pairs of a mask and its values. A position takes the next value of its first mask."""
    require_argument(len(rest) % 2, "the inputs must be pairs of a mask and its values")
    masks, parts = stacked(b, first_mask, *rest[1::2]), rest[::2]
    require(masks.type.rank == 2, "mask {0} must be a vector", first_mask.type)
    owners = b.add("ArgMax", converted(b, masks, INT32), axis=1, keepdims=False)
    owners = verified(b, owners, reduced(b, "ReduceMax", masks, 1), "each position must be in one of the masks")
    return gather_by_key(b, owners, *parts)


@operator("Find")
def find(b: Builder, keys: Index, needles: Index, *, missing_value: int = -1) -> Value:
    positions = converted(b, b.add("Find", keys, needles), needles.type.dtype)
    return calculate(b, "Where", calculate(b, "Less", positions, 0), missing_value, positions)


@operator("Unique", outputs=2)
def unique(b: Builder, x: Index) -> tuple[Value, LazyValue]:
    """Caffe2 promises no order. Ours is rising."""
    require_rank(x, 1)
    distinct, _, inverse, _ = b.node("Unique", x).outputs
    return distinct, lambda: converted(b, inverse, INT32)


@operator("FindDuplicateElements")
def find_duplicates(b: Builder, x: Value) -> Value:
    """The positions of all but the first of equal elements."""
    require_rank(x, 1)
    return _without(b, x, b.node("Unique", x).outputs[1])
