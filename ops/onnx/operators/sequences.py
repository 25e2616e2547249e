"""Sequences and optionals. Members whose positions are known while lowering stay values of their own, at no cost."""

import functools
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from ....proto.base.limits import OPERATOR_COUNT
from ...ir.builder import Builder
from ...ir.fragments import count_to
from ...ir.graph import Value
from ...ir.schema import checked_axis, require, require_dtype
from ...ir.types import INDICES, INT64
from ..dynamic.branching import either, for_each_case
from ..dynamic.looping import looped
from ..dynamic.packing import Computed, MemberRun, Packed, Piece, pack, width_for
from ..dynamic.values import Maybe, TensorSequence, before_loop, contents
from ..dynamic.varying import Tensor
from ..table import GraphAttribute, operator
from .common import (
    cast,
    cut,
    index,
    known_if_possible,
    move_axis,
    reshape,
    scalar,
    size,
    squeeze,
    unsqueeze,
    vector,
    with_sizes,
    zeros,
)


def _sequence(b: Builder, x: Any) -> TensorSequence:
    x = contents(b, x)
    require(isinstance(x, TensorSequence), "its first input must be a sequence")
    return x


def _index(b: Builder, number: Value) -> Value:
    """As an int64 scalar, which is a constant if it can be."""
    require_dtype(INDICES, number.type)
    number = cast(b, scalar(b, number), INT64)
    return number if (known := known_if_possible(b, number)) is None else b.constant(known)


def _unrolled_place(sequence: TensorSequence, position: Value, beyond: int = 0) -> int | None:
    """The piece at a position, if no run lies between it and the end from which it counts."""
    if not position.is_constant:
        return None
    at, length = position.array.item(), len(sequence.pieces)
    singles = takewhile(lambda piece: isinstance(piece, Tensor), sequence.pieces[:: -1 if at < 0 else 1])
    reach = len(list(singles))
    if -reach <= at < reach + beyond:
        return at + length if at < 0 else at
    require(not sequence.is_unrolled, f"position {at} is out of range for a sequence of {length}")
    return None


def _from_front(b: Builder, position: Value, count: Value, beyond: int = 0) -> Value:
    place = b.add("Where", b.fold("Less", position, index(0)), b.add("Add", position, count), position)
    fits = b.add("And", b.add("Less", index(-1), place), b.add("Less", place, b.fold("Add", count, index(beyond))))
    return b.add("Expect", place, fits, fact="the position is out of range for the sequence")


def _member(b: Builder, sequence: TensorSequence, place: Value) -> Any:
    """A run at the front may be long and grow in each round of a loop, so it is read where it lies."""
    require(sequence.pieces, "the sequence is empty")
    first, *others = sequence.pieces
    if not isinstance(first, MemberRun):
        return sequence.packed(b).member(b, place) if others else first
    if not others:
        return first.member(b, place)
    count, rest = first.count(b), TensorSequence(tuple(others))
    is_within = b.add("Less", place, count)
    return either(b, is_within, lambda: first.member(b, place), lambda: _member(b, rest, b.add("Sub", place, count)))


def _spliced(b: Builder, sequence: TensorSequence, position: Value, new: Sequence[Piece]) -> TensorSequence:
    """With a `new` member before a position, or else without the member there."""
    pieces, dropped = sequence.pieces, 1 - len(new)
    if (at := _unrolled_place(sequence, position, len(new))) is not None:
        return TensorSequence((*pieces[:at], *new, *pieces[at + dropped :]))
    if not pieces:
        require(new, "the sequence is empty")
        return TensorSequence(tuple(new))
    whole, count = sequence.packed(b), sequence.count(b)
    place = _from_front(b, position, count, len(new))
    parts = whole.between(b, index(0), place), *new, whole.between(b, b.add("Add", place, index(dropped)), count)
    return TensorSequence((pack(b, parts),))


@operator("SequenceConstruct", "SequenceEmpty")
def construct(b: Builder, *items: Value) -> TensorSequence:
    return TensorSequence(items)


@operator("SequenceLength", takes_containers=True)
def length(b: Builder, sequence: Any) -> Value:
    return _sequence(b, sequence).count(b)


@operator("SequenceAt", takes_containers=True)
def at(b: Builder, sequence: Any, position: Value) -> Any:
    sequence, position = _sequence(b, sequence), _index(b, position)
    if (place := _unrolled_place(sequence, position)) is not None:
        return sequence.pieces[place]
    return _member(b, sequence, _from_front(b, position, sequence.count(b)))


@operator("SequenceInsert", takes_containers=True)
def insert(b: Builder, sequence: Any, item: Value, position: Value | None = None) -> TensorSequence:
    sequence = _sequence(b, sequence)
    return _spliced(b, sequence, _index(b, position), [item]) if position else TensorSequence((*sequence.pieces, item))


@operator("SequenceErase", takes_containers=True)
def erase(b: Builder, sequence: Any, position: Value | None = None) -> TensorSequence:
    return _spliced(b, _sequence(b, sequence), _index(b, position or index(-1)), [])


@operator("SplitToSequence")
def split_to_sequence(b: Builder, x: Value, split: Value | None = None, *, axis: int, keepdims: int) -> TensorSequence:
    """The standard ignores `keepdims` beside a `split`. But PyTorch's `unbind` has a split of 1, and needs it."""
    axis = checked_axis(axis, x.type)
    whole, lengths, keeps_axis = x.type.shape[axis], split, True
    if lengths is None or lengths.type.rank == 0:
        part = _index(b, split or index(1))
        keeps_axis = bool(keepdims) or (part.is_constant and part.type.content != (1,))
        if whole is None or not part.is_constant:
            return _equal_parts(b, x, axis, part, keeps_axis)
        require((step := part.array.item()) >= 1, f"split must be at least 1, not {step}")
        OPERATOR_COUNT.check(whole // step, "its sequence expands to")
        lengths = index(min(step, whole - start) for start in range(0, whole, step))
    if (count := lengths.type.shape[0]) is None:
        return _parts_of_lengths(b, x, axis, cast(b, lengths, INT64))
    parts = b.node("Split", x, lengths, axis=axis, count=count).outputs if count else ()
    return TensorSequence(tuple(y if keeps_axis else b.add("Squeeze", y, axes=(axis,)) for y in parts))


def _computed(b: Builder, count: Value, member: Any) -> TensorSequence:
    return TensorSequence((Computed(count, member, member(b, count)),))


def _equal_parts(b: Builder, x: Value, axis: int, part: Value, keeps_axis: bool) -> TensorSequence:
    def member(b: Builder, position: Value) -> Value:
        if part.type.content == (1,):
            return b.add("Gather", x, vector(b, position) if keeps_axis else position, axis=axis)
        start = b.add("Mul", position, part)
        return squeeze(b, cut(b, x, axis, start, b.add("Add", start, part)), [] if keeps_axis else [axis])

    step = b.add("Expect", part, b.add("Less", index(0), part), fact="split must be at least 1")
    return _computed(b, b.add("Div", b.add("Add", size(b, x, axis), b.add("Sub", step, index(1))), step), member)


def _parts_of_lengths(b: Builder, x: Value, axis: int, lengths: Value) -> TensorSequence:
    edges = b.add("Accumulate", vector(b, 0, lengths), axis=0)
    adds_up = b.add("Equal", b.add("Gather", edges, index([-1])), size(b, x, axis))
    fits = vector(b, adds_up, b.add("Less", index(-1), lengths))
    edges = b.add("Verify", edges, fits, fact=f"the lengths do not add up to axis {axis} of its input")

    def member(b: Builder, position: Value) -> Value:
        start, end = (b.add("Gather", edges, at) for at in (position, b.add("Add", position, index(1))))
        return cut(b, x, axis, start, end)

    return _computed(b, size(b, lengths, 0), member)


@operator("ConcatFromSequence", takes_containers=True)
def concat_from_sequence(b: Builder, sequence: Any, *, axis: int, new_axis: int) -> Any:
    sequence = _sequence(b, sequence)
    require(sequence.pieces, "the sequence is empty")
    if all(isinstance(x, Value) for x in sequence.pieces):
        return b.add("Concat", *(unsqueeze(b, x, [axis] if new_axis else []) for x in sequence.pieces), axis=axis)
    whole = sequence.packed(b)
    first = b.add("Expect", index(0), b.add("Less", index(0), whole.count(b)), fact="the sequence is empty")
    join = functools.partial(_stacked if new_axis else _concatenated, b, whole, first, axis)
    return for_each_case(b, whole.member(b, first), join)


def _shared_sizes(b: Builder, whole: Packed, first: Value, rank: int, free_axis: int | None = None) -> list[Value]:
    """Those of the first member, which all must have."""
    row, width = b.add("Gather", whole.table, first), width_for(whole.shapes)
    is_free = b.constant([column - width + rank == free_axis for column in range(width)], bool)
    agree = b.add("Or", b.add("Equal", whole.table, row), b.add("And", is_free, b.add("Less", index(-1), whole.table)))
    row = b.add("Verify", row, agree, fact="the members of the sequence do not fit each other")
    return [b.add("Gather", row, index(column)) for column in range(width - rank, width)]


def _stacked(b: Builder, whole: Packed, first: Value, axis: int, example: Value) -> Value:
    count = b.add("Sub", whole.count(b), first)
    sizes = whole.fixed_shape or _shared_sizes(b, whole, first, example.type.rank)
    stack = with_sizes(b, reshape(b, whole.elements, count, *sizes), (None, *example.type.shape))
    return move_axis(b, stack, 0, axis)


def _concatenated(b: Builder, whole: Packed, first: Value, axis: int, example: Value) -> Value:
    rank, axis = example.type.rank, checked_axis(axis, example.type)
    if whole.fixed_shape:
        return b.add("MergeAxes", _stacked(b, whole, first, axis, example), start=axis, stop=axis + 2)
    sizes = _shared_sizes(b, whole, first, rank, axis)
    lengths = b.add("Gather", whole.table, index(axis - rank), axis=1)
    sizes[axis] = b.add("ReduceSum", lengths, axes=(0,), keepdims=False)
    elements = whole.elements
    if any(known != 1 for known in example.type.shape[:axis]):
        multiply = functools.partial(b.add, "Mul")
        outer, inner = (functools.reduce(multiply, part, index(1)) for part in (sizes[:axis], sizes[axis + 1 :]))
        rows = reshape(b, elements, multiply(outer, sizes[axis]), inner)
        elements = b.add("Gather", rows, _interleaved(b, outer, lengths, sizes[axis]))
    known = (*example.type.shape[:axis], None, *example.type.shape[axis + 1 :])
    return with_sizes(b, reshape(b, elements, *sizes), known)


def _interleaved(b: Builder, outer: Value, lengths: Value, total: Value) -> Value:
    """Members of [outer, length] rows lie end to end. Where each row of their join, [outer, total], is among those."""
    ends, ones = b.add("Accumulate", lengths, axis=0), b.add("Expand", index(1), b.add("Shape", lengths))
    marks = b.add("ScatterElements", zeros(b, ends, b.add("Add", total, index(1))), ends, ones, axis=0, reduction="add")
    owners = cut(b, b.add("Accumulate", marks, axis=0), 0, 0, total)
    starts, strides = (b.add("Gather", x, owners) for x in (b.add("Sub", ends, lengths), lengths))
    first_row = b.add("Add", b.add("Mul", starts, b.add("Sub", outer, index(1))), count_to(b, total))
    return b.add("Add", first_row, b.add("Mul", unsqueeze(b, count_to(b, outer), [1]), strides))


@operator("SequenceMap", takes_containers="anywhere")
def sequence_map(b: Builder, *inputs: Any, body: GraphAttribute, output_count: int) -> tuple[TensorSequence, ...]:
    """Inputs that are tensors go to the body as they are."""
    count = _sequence(b, inputs[0]).count(b)
    operands = [before_loop(b, contents(b, x)) for x in inputs]
    sequences = [x for x in operands if isinstance(x, TensorSequence)]
    same = vector(b, *(b.add("Equal", x.count(b), count) for x in sequences))
    count = b.add("Expect", count, same, fact="the sequences differ in length")

    def appended(position: Value, so_far: Sequence[TensorSequence]) -> list[TensorSequence]:
        results = body([at(b, x, position) if isinstance(x, TensorSequence) else x for x in operands])
        are_tensors = len(results) == output_count and all(isinstance(y, Tensor) for y in results)
        require(are_tensors, f"its body must give {output_count} tensors")
        return [TensorSequence((*x.pieces, y)) for x, y in zip(so_far, results, strict=True)]

    results = [TensorSequence()] * output_count
    if any(x.is_unrolled and not x.pieces for x in sequences) or all(x.is_unrolled for x in sequences):
        for position in range(min(len(x.pieces) for x in sequences)):
            results = appended(index(position), results)
        return tuple(results)
    yes = b.constant(True)
    return tuple(looped(b, count, yes, results, lambda position, so_far: [yes, *appended(position, so_far)]))


@operator("Optional", takes_containers=True)
def optional(b: Builder, x: Any = None) -> Any:
    return x


@operator("OptionalHasElement", takes_containers=True)
def has_element(b: Builder, x: Any = None) -> Value:
    return x.is_there if isinstance(x, Maybe) else b.constant(x is not None)


@operator("OptionalGetElement", takes_containers=True)
def get_element(b: Builder, x: Any) -> Any:
    require(x is not None, "the optional is empty")
    return contents(b, x)
