"""A tensor whose rank depends on the run. Each operator that reads it is lowered once for each case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import BOOL, TensorType
from ..operators.common import index, scalar, squeeze, unsqueeze, with_sizes

RANK_SPREAD = 8
"""Keeps the cases few where a loop adds an axis in each round, or a shape may have any length."""

Shape: TypeAlias = tuple[int | None, ...]
Shapes: TypeAlias = Mapping[int, Shape]
"""What is known of a shape, for each rank that it may have."""


@dataclass(eq=False, frozen=True)
class Varying:
    padded: Value
    """With axes of size 1 in front, up to the highest rank."""
    key: Value
    """A single int64 or boolean that tells the case. Values that share it are in the same case."""
    types: Mapping[int, TensorType]
    """Nothing in them refers to the sizes of other values."""

    def case(self, b: Builder, number: int) -> Value:
        """For nodes that run only in that case."""
        require(number in self.types, "no rank of its input fits")
        type_, lowest = self.types[number], min(each.rank for each in self.types.values())
        require(type_.rank <= lowest + RANK_SPREAD, f"a rank may vary by {RANK_SPREAD} at most")
        if type_.content is not None and None not in type_.content:
            return b.constant(np.array(type_.content, type_.dtype).reshape(type_.sizes))
        return with_sizes(b, padded_to(b, self, type_.rank), type_.shape)


Tensor: TypeAlias = Value | Varying


def by_rank(padded: Value, rank: Value, shapes: Shapes) -> Varying:
    return Varying(padded, rank, {number: padded.type.with_shape(shape) for number, shape in shapes.items()})


def is_case(b: Builder, key: Value, number: int) -> Value:
    if key.type.dtype == BOOL:
        return key if number else b.add("Not", key)
    return b.add("Equal", key, index(number))


def padded_of(x: Tensor) -> Value:
    return x if isinstance(x, Value) else x.padded


def padded_to(b: Builder, x: Tensor, rank: int) -> Value:
    """With axes of size 1 added in front, or taken from there."""
    padded = padded_of(x)
    return squeeze(b, unsqueeze(b, padded, range(rank - padded.type.rank)), range(padded.type.rank - rank))


def rank_of(b: Builder, x: Tensor) -> Value:
    if isinstance(x, Value):
        return index(x.type.rank)
    (_, first), *others = x.types.items()
    rank = index(first.rank)
    for number, type_ in others:
        rank = b.add("Where", is_case(b, scalar(b, x.key), number), index(type_.rank), rank)
    return rank


def shapes_of(x: Tensor) -> Shapes:
    return merged({type_.rank: type_.shape} for type_ in ([x.type] if isinstance(x, Value) else x.types.values()))


def merged(alternatives: Iterable[Shapes]) -> Shapes:
    found: dict[int, Shape] = {}
    for shapes in alternatives:
        for rank, shape in shapes.items():
            found[rank] = tuple(m if m == n else None for m, n in zip(found.get(rank, shape), shape, strict=True))
    return found
