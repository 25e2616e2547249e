"""Rotary position embeddings, as the domain com.microsoft has them."""

from typing import Literal

from ...ir.builder import Builder
from ...ir.fragments import END, count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ..table import operator
from .common import cut, index, scalar, size, unsqueeze, vector

_HEADS_FIRST = (0, 2, 1, 3)


def parted(b: Builder, x: Value, heads: int) -> Value:
    """[batch, position, heads * features] as [batch, head, position, feature]."""
    require_rank(x, 3)
    return b.add("Transpose", b.add("Reshape", x, index([0, 0, heads, -1]), zero_copies=True), perm=_HEADS_FIRST)


def joined(b: Builder, x: Value) -> Value:
    return b.add("MergeAxes", b.add("Transpose", x, perm=_HEADS_FIRST), start=2, stop=4)


def rotated(b: Builder, x: Value, places: Value, cosines: Value, sines: Value, interleaved: int) -> Value:
    """x[batch, head, position, feature] with its first pairs turned by the angles at places[batch, position]."""
    require_rank(cosines, 2)
    half = b.size(cosines, 1)
    cos, sin = (unsqueeze(b, b.add("Gather", table, places, wrap=False), [1]) for table in (cosines, sines))
    bounds = [(0, 2 * half, 2), (1, 2 * half, 2)] if interleaved else [(0, half, 1), (half, 2 * half, 1)]
    real, imaginary = (cut(b, x, 3, *bound) for bound in bounds)
    turned = [
        b.add("Sub", b.add("Mul", real, cos), b.add("Mul", imaginary, sin)),
        b.add("Add", b.add("Mul", real, sin), b.add("Mul", imaginary, cos)),
    ]
    if interleaved:
        pairs = b.add("Concat", *(unsqueeze(b, part, [4]) for part in turned), axis=4)
        turned = [b.add("MergeAxes", pairs, start=3, stop=5)]
    # An empty rest is left out, since a plan that holds one serves only a single number of positions.
    rest = [] if x.type.shape[3] == 2 * half else [cut(b, x, 3, 2 * half, END)]
    return b.add("Concat", *turned, *rest, axis=3)


@operator("com.microsoft.RotaryEmbedding", widens=True)
def rotary_embedding(
    b: Builder,
    x: Value,
    places: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: Literal[0, 1] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
    is_packed_batching: Literal[0] = 0,
) -> Value:
    """`places` is [batch, position], or just the first one."""
    require_rank(x, 3, 4)
    require_rank(cosines, 2)
    if rotary_embedding_dim:
        require(num_heads or x.type.rank == 4, "rotary_embedding_dim needs num_heads")
        # Which angles of a wider table count is not laid down, and ONNX Runtime does not take each row's first.
        fits = 2 * b.size(cosines, 1) == rotary_embedding_dim
        require(fits, f"with rotary_embedding_dim={rotary_embedding_dim}, {{0}} must be half that wide", cosines.type)
    by_head = x if x.type.rank == 4 else parted(b, x, num_heads or b.size(x, 2) // max(2 * b.size(cosines, 1), 1))
    if places.type.rank < 2:
        places = unsqueeze(b, b.add("Add", count_to(b, size(b, by_head, 2)), scalar(b, places)), [0])
    else:
        places = b.add(
            "ExpectShape", places, vector(b, -1, size(b, by_head, 2)), reason="to give each token a position"
        )
    y = rotated(b, by_head, places, cosines, sines, interleaved)
    return y if x.type.rank == 4 else joined(b, y)
