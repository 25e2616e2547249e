"""Runs: stretches of a sequence whose number of members is not known while lowering."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ...adapters import NO_AXIS
from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.subgraphs import add_loop
from ...ir.types import INT64
from ..operators.common import cast, cut, index, size, unsqueeze, vector, with_sizes
from .varying import Shapes, Tensor, by_rank, merged, padded_of, padded_to, rank_of, shapes_of


@dataclass(eq=False, frozen=True)
class Packed:
    """Any members in three tensors, each of which grows at its end when one is appended."""

    elements: Value
    table: Value
    """A row of sizes for each member, with NO_AXIS in front up to the highest rank."""
    ends: Value
    """Where the elements of each member end."""
    shapes: Shapes

    @property
    def tensors(self) -> list[Value]:
        return [self.elements, self.table, self.ends]

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape of all members, if it is known."""
        shape, *others = self.shapes.values()
        return None if others or None in shape else tuple(size or 0 for size in shape)

    def count(self, b: Builder) -> Value:
        return size(b, self.ends, 0)

    def member(self, b: Builder, position: Value) -> Tensor:
        """`position` is an int64 scalar from 0 on, here and in all runs."""
        if (shape := self.fixed_shape) is not None:
            return b.add("Gather", b.fold("Reshape", self.elements, vector(b, self.count(b), *shape)), position)
        row, end = b.add("Gather", self.table, position), b.add("Gather", self.ends, position)
        sizes = b.add("Abs", row)
        start = b.add("Sub", end, b.add("ReduceProd", sizes, axes=(0,), keepdims=False))
        padded = b.add("Reshape", cut(b, self.elements, 0, start, end), sizes)
        if len(self.shapes) == 1:
            return with_sizes(b, padded, self.shapes[padded.type.rank])
        is_axis = cast(b, b.add("Greater", row, index(NO_AXIS)), INT64)
        return by_rank(padded, b.add("ReduceSum", is_axis, axes=(0,), keepdims=False), self.shapes)

    def between(self, b: Builder, start: Value, stop: Value) -> "Packed":
        edges = vector(b, 0, self.ends)
        first, last = (b.add("Gather", edges, position) for position in (start, stop))
        ends = b.add("Sub", cut(b, self.ends, 0, start, stop), first)
        return Packed(cut(b, self.elements, 0, first, last), cut(b, self.table, 0, start, stop), ends, self.shapes)


@dataclass(eq=False, frozen=True)
class Computed:
    """Members that are made only when they are asked for, such as the parts of a tensor."""

    length: Value
    member: Callable[[Builder, Value], Value]
    example: Value
    """Any one of them, for its type."""

    def count(self, b: Builder) -> Value:
        return self.length


MemberRun: TypeAlias = Packed | Computed
Piece: TypeAlias = Tensor | MemberRun


def shapes_in(pieces: Sequence[Piece]) -> Shapes:
    return merged(
        x.shapes if isinstance(x, Packed) else shapes_of(x.example if isinstance(x, Computed) else x) for x in pieces
    )


def dtype_in(piece: Piece) -> np.dtype:
    if isinstance(piece, Packed):
        return piece.elements.type.dtype
    return padded_of(piece.example if isinstance(piece, Computed) else piece).type.dtype


def width_for(ranks: Iterable[int]) -> int:
    """Of a table. One without columns would be empty, and an empty tensor needs a plan for each of its shapes."""
    return max(1, *ranks)


def no_members(dtype: np.dtype, shapes: Shapes) -> Packed:
    table = Builder.constant(np.empty((0, width_for(shapes)), INT64))
    return Packed(Builder.constant(np.empty(0, dtype)), table, index([]), shapes)


def from_table(b: Builder, elements: Value, table: Value, ranks: Sequence[int]) -> Packed:
    table = with_sizes(b, table, (None, width_for(ranks)))
    counts = b.add("ReduceProd", b.add("Abs", table), axes=(1,), keepdims=False)
    return Packed(elements, table, b.add("Accumulate", counts, axis=0), {rank: (None,) * rank for rank in ranks})


def pack(b: Builder, pieces: Sequence[Piece], shapes: Shapes | None = None) -> Packed:
    """At least one piece. `shapes` may allow for more than they have."""
    shapes = shapes or shapes_in(pieces)
    first, *others = runs = [_packed(b, piece, shapes) for piece in pieces]
    if not others:
        return first
    ends, filled = [first.ends], size(b, first.elements, 0)
    for run in others:
        ends.append(b.fold("Add", run.ends, filled))
        filled = b.fold("Add", filled, size(b, run.elements, 0))
    joined = functools.partial(b.fold, "Concat", axis=0)
    return Packed(joined(*(x.elements for x in runs)), joined(*(x.table for x in runs)), joined(*ends), shapes)


def _packed(b: Builder, piece: Piece, shapes: Shapes) -> Packed:
    width = width_for(shapes)
    if isinstance(piece, Packed):
        added = width - width_for(piece.shapes)
        table = b.add("Pad", piece.table, index([0, added, 0, 0]), value=NO_AXIS) if added else piece.table
        return replace(piece, table=table, shapes=shapes)
    if isinstance(piece, Computed):

        def append(position: Value, so_far: Sequence[Value]) -> list[Value]:
            elements, table, ends = so_far
            longer = pack(b, [Packed(elements, table, ends, shapes), piece.member(b, position)], shapes)
            return [b.constant(True), *longer.tensors]

        start = no_members(dtype_in(piece), shapes).tensors
        elements, table, ends = add_loop(b, piece.length, b.constant(True), start, append)
        return Packed(elements, table, ends, shapes)
    padded = padded_to(b, piece, width)
    row = index(padded.type.sizes) if padded.type.is_sized else b.add("Shape", padded)
    if min(shapes_of(piece)) < width:
        row = b.fold("Where", b.fold("Less", index(range(width - 1, -1, -1)), rank_of(b, piece)), row, index(NO_AXIS))
    elements = b.fold("MergeAxes", padded, start=0, stop=width)
    return Packed(elements, unsqueeze(b, row, [0]), vector(b, size(b, elements, 0)), shapes)
