"""Rotary position embeddings, of the standard and of the domain com.microsoft."""

from typing import Literal

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import INT64
from ..table import operator
from .common import cast, cut, index, move_axis, reshape, scalar, size, unsqueeze, vector


def rotary_tables(b: Builder, cosines: Value, sines: Value, places: Value | None, interleaved: int) -> list[Value]:
    """As Rotary takes them, from an angle for each pair. With `places` [batch, position], those rows of matrices."""
    tables = []
    for table in cosines, sines:
        require_rank(table, 2 if places else 3)
        rows = b.add("Gather", table, places, wrap=False) if places else table
        pairs = unsqueeze(b, rows, [3]) if interleaved else rows
        doubled = b.add("Concat", pairs, pairs, axis=pairs.type.rank - 1)
        tables.append(b.add("MergeAxes", doubled, start=2, stop=4) if interleaved else doubled)
    return tables


@operator("RotaryEmbedding", widens=True)
def rotary_embedding(
    b: Builder,
    x: Value,
    cosines: Value,
    sines: Value,
    places: Value | None = None,
    *,
    interleaved: int,
    rotary_embedding_dim: int,
    num_heads: int = 0,
) -> Value:
    require_rank(x, 3, 4)
    require(num_heads > 0 or x.type.rank == 4, "{0} has three axes, so it needs num_heads", x.type)
    heads = b.size(x, 1) if x.type.rank == 4 else num_heads
    half = (rotary_embedding_dim or b.size(x, -1) // (1 if x.type.rank == 4 else heads)) // 2
    sizes = vector(b, *[-1] * (cosines.type.rank - 1), half)
    cosines, sines = (
        b.add("ExpectShape", cut(b, table, table.type.rank - 1, 0, half), sizes, reason="to turn each pair")
        for table in (cosines, sines)
    )
    tables = rotary_tables(b, cosines, sines, places, interleaved)
    return b.add("Rotary", x, *tables, heads=heads, interleaved=bool(interleaved))


@operator("com.microsoft.RotaryEmbedding", widens=True)
def vendor_rotary_embedding(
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
    heads = b.size(x, 1) if x.type.rank == 4 else num_heads or b.size(x, 2) // max(2 * b.size(cosines, 1), 1)
    if places.type.rank < 2:
        places = unsqueeze(b, b.add("Add", count_to(b, size(b, x, -2)), scalar(b, places)), [0])
    else:
        places = b.add("ExpectShape", places, vector(b, -1, size(b, x, -2)), reason="to give each token a position")
    tables = rotary_tables(b, cosines, sines, places, interleaved)
    return b.add("Rotary", x, *tables, heads=heads, interleaved=bool(interleaved))


@operator("com.microsoft.MRotaryEmbedding", widens=True)
def multimodal_rotary_embedding(
    b: Builder,
    x: Value,
    places: Value,
    cosines: Value,
    sines: Value,
    *,
    mrope_section: tuple[int, ...],
    mrope_layout: Literal[0, 1] = 0,
    interleaved: Literal[0, 1] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
    is_packed_batching: Literal[0] = 0,
) -> Value:
    """`places` has each token's time, row and column. Each turns a section of the pairs: a run, or every third."""
    require_rank(x, 3, 4)
    require_rank(cosines, 2)
    half = b.size(cosines, 1)
    fits = len(mrope_section) == 3 and min(mrope_section) >= 0 and sum(mrope_section) == half > 0
    require(fits and rotary_embedding_dim in (0, 2 * half), "mrope_section must part the width of {0}", cosines.type)
    turn, source = np.divmod(np.arange(half), 3)
    sources = source * (turn < np.take(mrope_section, source)) if mrope_layout else np.repeat(range(3), mrope_section)
    places = b.add("ExpectShape", places, vector(b, 3, -1, size(b, x, -2)), reason="to give each token three positions")
    rows = b.add("Gather", move_axis(b, cast(b, places, INT64), 0, 2), index(sources), axis=2)
    cells = b.add("Add", b.add("Mul", rows, index(half)), index(range(half)))
    chosen = [b.add("Gather", reshape(b, table, -1), cells, wrap=False) for table in (cosines, sines)]
    heads = b.size(x, 1) if x.type.rank == 4 else num_heads or b.size(x, 2) // (2 * half)
    tables = rotary_tables(b, chosen[0], chosen[1], None, interleaved)
    return b.add("Rotary", x, *tables, heads=heads, interleaved=bool(interleaved))
