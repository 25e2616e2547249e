"""Small pieces of graph that front ends and passes build alike."""

from collections.abc import Iterable

import numpy as np

from .builder import Builder
from .graph import Value
from .schema import require
from .types import INT64

END = int(np.iinfo(INT64).max)
"""A bound past the end of any axis."""

HEADS_FIRST = (0, 2, 1, 3)
"""From [batch, position, head, feature] to [batch, head, position, feature], and back."""


def require_rank(x: Value, *ranks: int) -> None:
    axes = "axis" if ranks == (1,) else "axes"
    require(x.type.rank in ranks, f"{{0}} must have {' or '.join(map(str, ranks))} {axes}", x.type)


def count_to(b: Builder, stop: Value) -> Value:
    """0, 1, 2... up to the int64 scalar `stop`."""
    return b.add("Range", b.constant(0, INT64), stop, b.constant(1, INT64))


def sizes_of(b: Builder, x: Value, axes: Iterable[int]) -> Value:
    """As a vector."""
    return b.add("Gather", b.add("Shape", x), b.constant(list(axes), INT64))


def parted(b: Builder, x: Value, heads: int, width: int = -1) -> Value:
    """[batch, position, heads * features] as [batch, head, position, feature]."""
    require_rank(x, 3)
    x = b.add("Reshape", x, b.constant([0, 0, heads, width], INT64), zero_copies=True)
    return b.add("Transpose", x, perm=HEADS_FIRST)
