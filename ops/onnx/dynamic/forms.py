"""A form holds any one of several values in the same tensors, so that these can pass through an If or a Loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import TensorType, blank
from .packing import MemberRun, Packed, Piece, dtype_in, no_members, pack, shapes_in
from .values import Maybe, TensorSequence
from .varying import Shapes, Tensor, Varying, by_rank, padded_to, rank_of


class Form(ABC):
    @abstractmethod
    def tensors(self, b: Builder, value: Any) -> list[Value]: ...

    @abstractmethod
    def rebuilt(self, tensors: Iterator[Value]) -> Any:
        """Takes as many as it gives."""


def form_of(values: Sequence[Any], may_share: bool = True) -> Form:
    """may_share: what they all have in common comes from outside the branch or the loop, and may stay there."""
    if all(x is values[0] for x in values) and (may_share or values[0] is None):
        return _Shared(values[0])
    if any(x is None or isinstance(x, Maybe) for x in values):
        present = [x.value if isinstance(x, Maybe) else x for x in values if x is not None]
        return _Optional(form_of(present, may_share=False), present[0])
    if all(isinstance(x, Tensor) for x in values):
        shapes = shapes_in(values)
        return _Plain(max(shapes)) if len(shapes) == 1 else _ByRank(shapes)
    require(all(isinstance(x, TensorSequence) for x in values), "a value must be a tensor always, or always a sequence")
    return _sequence_form([x.pieces for x in values], may_share)


def _sequence_form(sequences: Sequence[Sequence[Piece]], may_share: bool) -> Form:
    def is_shared_run(pieces: Sequence[Piece]) -> bool:
        return may_share and isinstance(pieces[0], MemberRun) and all(x is pieces[0] for x in pieces)

    places = list(zip(*sequences, strict=False))
    are_aligned = all(len(pieces) == len(places) for pieces in sequences)
    if are_aligned and all(is_shared_run(place) or all(isinstance(x, Tensor) for x in place) for place in places):
        return _Unrolled([form_of(place, may_share) for place in places])
    head = tuple(place[0] for place in takewhile(is_shared_run, places))
    rest = [piece for pieces in sequences for piece in pieces[len(head) :]]
    return _Tail(head, dtype_in(rest[0]), shapes_in(rest))


@dataclass
class _Shared(Form):
    value: Any

    def tensors(self, b: Builder, value: Any) -> list[Value]:
        return []

    def rebuilt(self, tensors: Iterator[Value]) -> Any:
        return self.value


@dataclass
class _Plain(Form):
    rank: int

    def tensors(self, b: Builder, value: Tensor) -> list[Value]:
        return [padded_to(b, value, self.rank)]

    def rebuilt(self, tensors: Iterator[Value]) -> Value:
        return next(tensors)


@dataclass
class _ByRank(Form):
    shapes: Shapes

    def tensors(self, b: Builder, value: Tensor) -> list[Value]:
        return [padded_to(b, value, max(self.shapes)), rank_of(b, value)]

    def rebuilt(self, tensors: Iterator[Value]) -> Varying:
        return by_rank(next(tensors), next(tensors), self.shapes)


@dataclass
class ByCase(Form):
    """For the results of branches, whose own key tells which of them it is."""

    key: Value
    types: Mapping[int, TensorType]

    def tensors(self, b: Builder, value: Value) -> list[Value]:
        return [padded_to(b, value, max(type_.rank for type_ in self.types.values()))]

    def rebuilt(self, tensors: Iterator[Value]) -> Varying:
        return Varying(next(tensors), self.key, self.types)


@dataclass
class _Unrolled(Form):
    pieces: list[Form]

    def tensors(self, b: Builder, value: TensorSequence) -> list[Value]:
        return flattened(b, self.pieces, value.pieces)

    def rebuilt(self, tensors: Iterator[Value]) -> TensorSequence:
        return TensorSequence(tuple(form.rebuilt(tensors) for form in self.pieces))


@dataclass
class _Tail(Form):
    """Only what follows the shared `head` is packed, so that appending in a branch or an inner loop copies no more."""

    head: tuple[Piece, ...]
    dtype: np.dtype
    shapes: Shapes

    def tensors(self, b: Builder, value: TensorSequence) -> list[Value]:
        return pack(b, value.pieces[len(self.head) :] or [no_members(self.dtype, self.shapes)], self.shapes).tensors

    def rebuilt(self, tensors: Iterator[Value]) -> TensorSequence:
        return TensorSequence((*self.head, Packed(next(tensors), next(tensors), next(tensors), self.shapes)))


@dataclass
class _Optional(Form):
    contents: Form
    example: Any = field(compare=False)

    def tensors(self, b: Builder, value: Any) -> list[Value]:
        if isinstance(value, Maybe):
            return [value.is_there, *self.contents.tensors(b, value.value)]
        if value is not None:
            return [b.constant(True), *self.contents.tensors(b, value)]
        types = [x.type for x in self.contents.tensors(b, self.example)]
        return [b.constant(False), *(b.constant(blank(type_.shape, type_.dtype)) for type_ in types)]

    def rebuilt(self, tensors: Iterator[Value]) -> Maybe:
        return Maybe(next(tensors), self.contents.rebuilt(tensors))


def flattened(b: Builder, forms: Sequence[Form], values: Sequence[Any]) -> list[Value]:
    return [x for form, value in zip(forms, values, strict=True) for x in form.tensors(b, value)]
