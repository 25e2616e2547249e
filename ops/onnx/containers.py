"""The values that are no tensors, which exist only while lowering, and their tensors at a model's edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..adapters import NO_AXIS, Adapter
from ..ir.builder import Builder
from ..ir.graph import Value
from ..ir.types import FLOAT32, INT64
from ..model import Declared
from .operators.common import cut, index, reshape, vector


@dataclass(frozen=True)
class Map:
    """Two vectors of one length."""

    keys: Value
    values: Value


def from_tensors(b: Builder, adapter: Adapter, tensors: Sequence[Value]) -> Any:
    if adapter.is_optional and not b.known(tensors[-1]):
        return None
    if adapter.form == "sequence":
        members, end = [], 0
        for row in b.known(tensors[1]):
            start, end = end, end + int(np.abs(row).prod())
            members.append(b.add("Reshape", cut(b, tensors[0], 0, start, end), index(row[row != NO_AXIS].tolist())))
        return members
    return Map(*tensors[:2]) if adapter.form == "map" else tensors[0]


def to_tensors(b: Builder, adapter: Adapter, value: Any, declared: Declared) -> list[Any]:
    dtype = declared.dtype or FLOAT32
    if adapter.is_optional:
        if value is None:
            return [b.constant(np.empty(0, dtype)) for _ in adapter.tensors("")[1:]] + [b.constant(False)]
        return [*to_tensors(b, Adapter(adapter.form), value, declared), b.constant(True)]
    if adapter.form == "sequence":
        ranks = sorted({x.type.rank for x in value})
        if not value:
            return [b.constant(np.empty(0, dtype)), b.constant(np.empty((0, 0), INT64)), index([])]
        rows = [vector(b, *[NO_AXIS] * (ranks[-1] - x.type.rank), b.add("Shape", x)) for x in value]
        elements = vector(b, *(reshape(b, x, -1) for x in value))
        return [elements, reshape(b, vector(b, *rows), len(value), ranks[-1]), index(ranks)]
    return [value.keys, value.values] if adapter.form == "map" else [value]
