"""From the tensors at a model's edge to the values that they stand for, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...proto.base.errors import UnsupportedError
from ..adapters import NO_AXIS, Adapter
from ..ir.builder import Builder
from ..ir.graph import Value
from ..ir.types import FLOAT32
from ..model import Declared
from .dynamic.branching import for_each_case
from .dynamic.packing import from_table, no_members
from .dynamic.values import Maybe, TensorSequence, contents
from .dynamic.varying import Tensor, padded_of, shapes_of
from .operators.common import cut, index, known_integers, reshape


@dataclass(frozen=True)
class Map:
    """Two vectors of one length."""

    keys: Value
    values: Value


def from_tensors(b: Builder, adapter: Adapter, tensors: Sequence[Value]) -> Any:
    if adapter.is_optional and not b.known(tensors[-1]):
        return None
    if adapter.form == "sequence":
        return _sequence(b, *tensors[:3])
    return Map(*tensors[:2]) if adapter.form == "map" else tensors[0]


def _sequence(b: Builder, elements: Value, table: Value, ranks: Value) -> TensorSequence:
    """The table is a constant only if an operator cannot do without the sizes of a member."""
    if known_integers(b, ranks) and not table.is_constant:
        return TensorSequence((from_table(b, elements, table, known_integers(b, ranks)),))
    members, end = [], 0
    for row in table.array.tolist() if table.is_constant else ():
        shape = [size for size in row if size != NO_AXIS]
        start, end = end, end + math.prod(shape)
        members.append(reshape(b, cut(b, elements, 0, start, end), *shape))
    return TensorSequence(tuple(members))


def to_tensors(b: Builder, name: str, adapter: Adapter, value: Any, declared: Declared) -> list[Value]:
    dtype = FLOAT32 if declared.dtype is None else declared.dtype
    if adapter.is_optional:
        if value is None:
            return [*(b.constant(np.empty(0, dtype)) for _ in adapter.tensors(name)[1:]), b.constant(False)]
        is_there, value = (value.is_there, value.value) if isinstance(value, Maybe) else (b.constant(True), value)
        return [*to_tensors(b, name, Adapter(adapter.form), value, declared), is_there]
    value = contents(b, value)
    if adapter.form == "sequence" and isinstance(value, TensorSequence):
        whole = value.packed(b) if value.pieces else no_members(dtype, {0: ()})
        return [whole.elements, whole.table, index(sorted(whole.shapes))]
    if adapter.form == "map" and isinstance(value, Map):
        return [value.keys, value.values]
    if adapter.form in ("tensor", "scores") and isinstance(value, Tensor):
        return [_in_own_rank(b, value)]
    raise UnsupportedError(f"the output {name} is not declared as the sequence, map or optional that it is")


def _in_own_rank(b: Builder, y: Tensor) -> Value:
    if len(shapes := shapes_of(y)) == 1:
        return padded_of(y)
    return for_each_case(b, y, lambda plain: b.add("AnyRank", plain, rank=max(shapes)))
