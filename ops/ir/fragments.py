"""Small pieces of graph that every front end builds."""

import numpy as np

from .builder import Builder
from .graph import Value
from .schema import require
from .types import INT64

END = int(np.iinfo(INT64).max)
"""A bound past the end of any axis."""


def require_rank(x: Value, *ranks: int) -> None:
    axes = "axis" if ranks == (1,) else "axes"
    require(x.type.rank in ranks, f"{{0}} must have {' or '.join(map(str, ranks))} {axes}", x.type)


def count_to(b: Builder, stop: Value) -> Value:
    """0, 1, 2... up to the int64 scalar `stop`."""
    return b.add("Range", b.constant(0, INT64), stop, b.constant(1, INT64))
