"""What can be said about broadcasting before sizes are known."""

from ...ops.ir.graph import Node, Value
from ..rewriting.draft import Draft


def aligned_shape(value: Value, rank: int) -> tuple[int | None, ...]:
    """The shape of `value` as it broadcasts against `rank` axes."""
    return (1,) * (rank - value.type.rank) + value.type.shape


def with_rank(draft: Draft, value: Value, rank: int) -> Value:
    """`value` with the axes that broadcasting against `rank` axes would give it."""
    missing = tuple(range(rank - value.type.rank))
    return draft.fold("Unsqueeze", value, axes=missing) if missing else value


def broadcasts_freely(node: Node) -> bool:
    """Whether it may stretch any operand. Otherwise it checks shapes, and a rewrite would have to keep that check."""
    return node.attrs.get("broadcast", "both") == "both" and node.attrs.get("broadcasts", True)


def admits_stretching(binary: Node, operand: Value) -> bool:
    """Whether `binary` accepts `operand` in a smaller shape, so that dropping the node drops no check."""
    a, b = binary.operands
    mode = binary.attrs.get("broadcast", "both")
    return mode == "both" or (mode == "second" and operand is b) or (a.type.is_sized and a.type.shape == b.type.shape)


def keeps_shape(x: Value, other: Value) -> bool:
    """Whether broadcasting against `other` is sure to succeed and to leave the shape of `x` as it is."""
    pairs = zip(x.type.shape, aligned_shape(other, x.type.rank), strict=False)
    return other.type.rank <= x.type.rank and all(b == 1 or (b is not None and a == b) for a, b in pairs)
