"""Sequences and optionals, which exist only while lowering: a sequence is a list of values of a known length."""

from typing import Any

from ....proto.base.limits import OPERATOR_COUNT
from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import checked_axis, require
from ..table import operator
from .common import index, known_number, unsqueeze


def _items(sequence: Any) -> list[Value]:
    require(isinstance(sequence, list), "its first input must be a sequence")
    return sequence


def _position(b: Builder, position: Value, length: int, end: int) -> int:
    chosen = int(known_number(b, position))
    require(-length <= chosen < end, f"position {chosen} is out of range for a sequence of {length}")
    return chosen + length if chosen < 0 else chosen


@operator("SequenceConstruct", "SequenceEmpty")
def construct(b: Builder, *items: Value) -> list[Value]:
    return list(items)


@operator("SequenceLength", takes_containers=True)
def length(b: Builder, sequence: Any) -> Value:
    return index(len(_items(sequence)))


@operator("SequenceAt", takes_containers=True)
def at(b: Builder, sequence: Any, position: Value) -> Value:
    return _items(sequence)[_position(b, position, len(sequence), len(sequence))]


@operator("SequenceInsert", takes_containers=True)
def insert(b: Builder, sequence: Any, item: Value, position: Value | None = None) -> list[Value]:
    count = len(_items(sequence))
    place = _position(b, position, count, count + 1) if position else count
    return [*sequence[:place], item, *sequence[place:]]


@operator("SequenceErase", takes_containers=True)
def erase(b: Builder, sequence: Any, position: Value | None = None) -> list[Value]:
    count = len(_items(sequence))
    place = _position(b, position or index(-1), count, count)
    return sequence[:place] + sequence[place + 1 :]


@operator("SplitToSequence")
def split_to_sequence(b: Builder, x: Value, split: Value | None = None, *, axis: int, keepdims: int) -> list[Value]:
    lengths = split
    if lengths is None or lengths.type.rank == 0:
        whole, part = b.size(x, checked_axis(axis, x.type)), int(known_number(b, split)) if split else 1
        require(part >= 1, f"split must be at least 1, not {part}")
        OPERATOR_COUNT.check(whole // part, "its sequence expands to")
        lengths = index(min(part, whole - start) for start in range(0, whole, part))
    count = b.size(lengths, 0)
    parts = b.node("Split", x, lengths, axis=axis, count=count).outputs if count else ()
    return [part if split or keepdims else b.add("Squeeze", part, axes=(axis,)) for part in parts]


@operator("ConcatFromSequence", takes_containers=True)
def concat_from_sequence(b: Builder, sequence: Any, *, axis: int, new_axis: int) -> Value:
    require(_items(sequence), "the sequence is empty")
    return b.add("Concat", *(unsqueeze(b, x, [axis] if new_axis else []) for x in sequence), axis=axis)


@operator("Optional", takes_containers=True)
def optional(b: Builder, x: Any = None) -> Any:
    return x


@operator("OptionalHasElement", takes_containers=True)
def has_element(b: Builder, x: Any = None) -> Value:
    return b.constant(x is not None)


@operator("OptionalGetElement", takes_containers=True)
def get_element(b: Builder, x: Any) -> Any:
    require(x is not None, "the optional is empty")
    return x
