"""The two layouts of attention's heads."""

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from .common import index

_HEADS_FIRST = (0, 2, 1, 3)


def parted(b: Builder, x: Value, heads: int) -> Value:
    """[batch, position, heads * features] as [batch, head, position, feature]."""
    require_rank(x, 3)
    return b.add("Transpose", b.add("Reshape", x, index([0, 0, heads, -1]), zero_copies=True), perm=_HEADS_FIRST)


def joined(b: Builder, x: Value) -> Value:
    return b.add("MergeAxes", b.add("Transpose", x, perm=_HEADS_FIRST), start=2, stop=4)
