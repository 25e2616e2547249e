"""Operators that copy, join, cut and repeat tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.builder import Builder
from ...ir.fragments import END, sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ...ir.types import INT32, INT64
from ..arguments import Ints, Order, require_argument
from ..table import Index, LazyValue, Lengths, operator
from .common import as_vector, calculate, converted, reduced, reshaped, size_of, size_vector


@operator("Alias", "AliasWithName", "Copy", "EnsureDense", "StopGradient")
@operator("CopyCPUToGPU", "CopyGPUToCPU", "CopyFromCPUInput", "EnsureCPUOutput")
def identity(b: Builder, x: Value) -> Value:
    return x


@operator("Transpose")
def transpose(b: Builder, x: Value, *, axes: Ints = ()) -> Value:
    require_argument(sorted(axes) == list(range(len(axes))), f"axes {list(axes)} are not a permutation")
    return b.add("Transpose", x, perm=axes or tuple(reversed(range(x.type.rank))))


@dataclass(frozen=True, kw_only=True)
class Seam:
    """Where tensors are joined or cut: along `axis`, or else along the channels of 4-D images."""

    axis: int | None = None
    add_axis: bool = False
    order: Order | None = None

    def __post_init__(self) -> None:
        require_argument(self.axis is None or self.order is None, "'axis' and 'order' exclude each other")

    @property
    def stacks(self) -> bool:
        """Whether the parts lack that axis. Caffe2 reads `add_axis` only along with `axis`."""
        return self.add_axis and self.axis is not None

    def position(self, x: Value, extra: int = 0) -> int:
        return checked_axis((3 if self.order == "NHWC" else 1) if self.axis is None else self.axis, x.type, extra)


@operator("Concat", "DepthConcat", side_outputs=1)
def concat(b: Builder, first: Value, *others: Value, seam: Seam) -> tuple[Value, LazyValue]:
    axis = seam.position(first, extra=seam.stacks)
    parts = [b.fold("Unsqueeze", x, axes=(axis,)) if seam.stacks else x for x in (first, *others)]

    def lengths() -> Value:
        return b.add("Cast", size_vector(b, *(sizes_of(b, part, [axis]) for part in parts)), to=INT32)

    return b.add("Concat", *parts, axis=axis), lengths


@operator("Split", "DepthSplit", outputs=math.inf)
def split_up(
    b: Builder, x: Value, lengths: Index | None = None, *, seam: Seam, split: Ints = (), output_count: int
) -> list[Value]:
    require_argument(not (split and lengths), "the lengths are given both by an argument and by an input")
    axis = seam.position(x)
    lengths = size_vector(b, split) if split else lengths and as_vector(b, lengths)
    parts = b.node("Split", x, lengths, axis=axis, count=output_count).outputs
    return [b.add("Squeeze", part, axes=(axis,)) if seam.stacks else part for part in parts]


@operator("SplitByLengths", outputs=math.inf)
def split_by_lengths(
    b: Builder, x: Value, lengths: Lengths, *, seam: Seam, use_scaling_lengths: bool = False, output_count: int
) -> Sequence[Value]:
    """Each part takes an equal share of the lengths. Scaling stretches them all by one factor, to cover the axis."""
    axis = seam.position(x)
    sizes = reduced(b, "ReduceSum", reshaped(b, converted(b, lengths, INT64), (output_count, -1)), 1)
    if use_scaling_lengths:
        factor = b.add("Div", size_of(b, x, axis), calculate(b, "Max", reduced(b, "ReduceSum", sizes), 1))
        sizes = b.add("Mul", sizes, factor)
    return b.node("Split", x, sizes, axis=axis, count=output_count).outputs


@operator("Append")
def append(b: Builder, rows: Value, more: Value) -> Value:
    return b.add("Concat", rows, more, axis=0)


def _slice_bounds(b: Builder, bounds: Value) -> Value:
    """Caffe2's -1 is the position past the last element, so each negative bound is one further on than Python's."""
    from_end = b.fold("Add", bounds, b.constant(1, INT64))
    shifted = b.fold("Where", b.fold("Less", bounds, b.constant(0, INT64)), from_end, bounds)
    return b.fold("Where", b.fold("Equal", bounds, b.constant(-1, INT64)), b.constant(END, INT64), shifted)


def _with_ordered_bounds(b: Builder, x: Value, starts: Value, ends: Value, count: int) -> Value:
    """`x`, where no start may lie before the beginning or after its end. Python would make such a slice empty."""
    if starts.is_constant and ends.is_constant:
        pairs = zip(starts.array.tolist(), ends.array.tolist(), strict=False)
        if all(start >= 0 and (end == -1 or end >= start) for start, end in pairs):
            return x
    sizes, zero = sizes_of(b, x, range(count)), b.constant(0, INT64)

    def position(bounds: Value) -> Value:
        from_end = b.add("Add", b.add("Add", bounds, b.constant(1, INT64)), sizes, broadcast="neither")
        return b.add("Min", b.add("Where", b.add("Less", bounds, zero), from_end, bounds), sizes)

    first, last = position(starts), position(ends)
    is_wrong = b.add("Or", b.add("Less", first, zero), b.add("Less", last, first))
    is_fine = b.add("Or", b.add("Not", is_wrong), b.add("Equal", sizes, zero))
    return b.add("Expect", x, is_fine, fact="a start lies before the beginning of {0}, or after its end")


@operator("Slice")
def slice_(
    b: Builder,
    x: Value,
    fed_starts: Index | None = None,
    fed_ends: Index | None = None,
    *,
    starts: Ints = (),
    ends: Ints = (),
) -> Value:
    require_argument(
        (fed_starts is None) == (fed_ends is None), "starts and ends must be both inputs or both arguments"
    )
    first, last = size_vector(b, fed_starts or starts), size_vector(b, fed_ends or ends)
    require(first.type.rank == last.type.rank == 1, "{0} and {1} must be vectors", first.type, last.type)
    count = b.size(first, 0)
    require(count <= x.type.rank, f"there are {count} starts, which is more than {{0}} has axes", x.type)
    x = _with_ordered_bounds(b, x, first, last, count)
    return b.add(
        "Slice", x, _slice_bounds(b, first), _slice_bounds(b, last), axes=tuple(range(count)), steps=(1,) * count
    )


@operator("Tile")
def tile(
    b: Builder,
    x: Value,
    fed_tiles: Index | None = None,
    fed_axis: Index | None = None,
    *,
    tiles: int = 1,
    axis: int = 0,
) -> Value:
    if fed_axis is not None:
        axes = b.known(fed_axis)
        require(axes.size == 1, "axis {0} must be a single number", fed_axis.type)
        axis = axes.item()
    elif fed_tiles is not None and fed_tiles.type.dtype == INT64:
        axis = 0  # a slip that Caffe2 kept, because models had come to rely on it
    axis = checked_axis(axis, x.type)
    count = as_vector(b, fed_tiles) if fed_tiles else [tiles]
    return b.add("Tile", x, size_vector(b, [1] * axis, count, [1] * (x.type.rank - 1 - axis)))


@operator("NumpyTile")
def numpy_tile(b: Builder, x: Value, repeats: Index) -> Value:
    return b.add("Tile", x, repeats)


@operator("Expand")
def expand(b: Builder, x: Value, shape: Index) -> Value:
    """A size below 1 keeps the input's."""
    return b.add("Expand", x, b.fold("Max", shape, b.constant(1, shape.type.dtype)))
