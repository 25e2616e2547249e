"""Caches of keys and values. ExtendCache makes a new one. The other ops write in place, to a *store* that is kept.

The store is an input, float32 [blocks, floats], with a block for each `BLOCK_POSITIONS` positions, so it grows at its
end. Each cached tensor has a shelf in every block. These ops take the `length` that the cache had before the call. They
write only positions from there on, and read those only within the same op. So their order does not matter, and a call
that fails leaves no trace unless its caller raises the length.
"""

from typing import Any, NamedTuple

import numpy as np

from ..ir.rounding import round_up
from ..ir.schema import OPS, elements, op, require, require_dtype
from ..ir.sizes import Dim, Size, agreed, maximum, may_equal, shapes_may_equal
from ..ir.types import FLOAT32, FLOATS, INT64, TensorType
from .attention import attention, heads_first, sizes_by_head

BLOCK_POSITIONS = 128
STORE_OPS = ("ReadCache", "WriteCache", "CachedAttention")
"""Their last two inputs are the store and the length. The store must reach them itself, and never as a copy."""


class Shelf(NamedTuple):
    """The place of a tensor [1, heads, positions, features] in each block.

    How it lies there is up to the back end of the op that writes it, so CachedAttention's shelves are its alone.
    """

    offset: int
    heads: int
    features: int

    @property
    def head_size(self) -> int:
        """With room for whole panels."""
        return BLOCK_POSITIONS * round_up(self.features, 32)

    @property
    def stop(self) -> int:
        return self.offset + self.heads * self.head_size

    def view(self, store: np.ndarray) -> np.ndarray:
        """[block, head, position in the block, feature]"""
        own = store[:, self.offset : self.stop].reshape(len(store), self.heads, BLOCK_POSITIONS, -1)
        return own[..., : self.features]


def _length(store: TensorType, length: TensorType, shelf: Shelf, more: Dim = 0) -> Any:
    """Of the cache with so many `more` positions, or None."""
    require_dtype((FLOAT32,), store)
    require_dtype((INT64,), length)
    require(store.rank == 2 and length.rank == 0, "{0} must be a matrix, and {1} a scalar", store, length)
    (before,) = elements(length)
    if store.is_sized and before is not None and Size not in (type(before), type(more)):
        fits = before >= 0 and before + more <= store.sizes[0] * BLOCK_POSITIONS and shelf.stop <= store.sizes[1]
        require(fits, f"{{0}} has no room for {before} + {more} positions", store)
    return None if before is None else before + more


def _read_type(store: TensorType, length: TensorType, *, shelf: Shelf) -> TensorType:
    return TensorType(FLOAT32, (1, shelf.heads, _length(store, length, shelf), shelf.features))


@op("ReadCache", infer=_read_type, data_inputs=slice(1), shape_inputs=(1,), deterministic=False)
def read_cache(store: np.ndarray, length: np.ndarray, *, shelf: Shelf) -> np.ndarray:
    blocks, within = np.divmod(np.arange(int(length)), BLOCK_POSITIONS)
    return shelf.view(store)[blocks, :, within].swapaxes(0, 1)[None]


def _written_type(x: TensorType, store: TensorType, length: TensorType, *, shelf: Shelf) -> TensorType:
    fits = shapes_may_equal(x.dims, (1, shelf.heads, None, shelf.features))
    require(fits, f"{{0}} must be [1, {shelf.heads}, positions, {shelf.features}], as the cache is", x)
    if x.is_sized:
        require(x.sizes[2] <= (store.shape[0] or x.sizes[2]) * BLOCK_POSITIONS, "{1} has no room for {0}", x, store)
    _length(store, length, shelf)
    return TensorType(INT64, ())


def _append(store: np.ndarray, length: int, shelf: Shelf, new: np.ndarray) -> None:
    blocks, within = np.divmod(length + np.arange(new.shape[2]), BLOCK_POSITIONS)
    shelf.view(store)[blocks, :, within] = new[0].swapaxes(0, 1)


@op("WriteCache", infer=_written_type, dtypes=(FLOAT32,), data_inputs=slice(2), shape_inputs=(2,), deterministic=False)
def write_cache(x: np.ndarray, store: np.ndarray, length: np.ndarray, *, shelf: Shelf) -> np.ndarray:
    """`x` holds the cache's positions and then new ones. The result is their number, which keeps the node alive."""
    _append(store, int(length), shelf, x[:, :, int(length) :])
    return np.array(x.shape[2], INT64)


def _cached_attention_type(
    q: TensorType, k: TensorType, v: TensorType, *others: Any, shelves: tuple[Shelf, Shelf], **attrs: Any
) -> TensorType:
    *masks, store, length = others
    whole = []
    for new, shelf in zip((k, v), shelves, strict=True):
        batch, heads, count, features = sizes_by_head(new, attrs["kv_heads"])
        fits = shapes_may_equal((batch, heads, features), (1, shelf.heads, shelf.features))
        require(fits, f"{{0}} must be one sequence with {shelf.heads} heads of {shelf.features}, as the cache is", new)
        require(may_equal(count, q.dims[-2]), "{0} must have a position for each of {1}", new, q)
        whole.append(TensorType(FLOAT32, (1, shelf.heads, _length(store, length, shelf, count), shelf.features)))
    (y,) = OPS["Attention"].infer([q, *whole, *masks], attrs)
    require(may_equal(y.dims[0], 1), "{0} must be one sequence, as the cache is", y)
    return y


@op(
    "CachedAttention",
    infer=_cached_attention_type,
    dtypes=(FLOAT32,),
    data_inputs=slice(3),
    shape_inputs=(7,),
    deterministic=False,
)
def cached_attention(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    mask: np.ndarray | None,
    keep: np.ndarray | None,
    reach: np.ndarray | None,
    store: np.ndarray,
    length: np.ndarray,
    *,
    shelves: tuple[Shelf, Shelf],
    heads: int,
    kv_heads: int,
    scale: float,
    zeroes_nans: bool = False,
) -> np.ndarray:
    """Append `k` and `v` to their shelves, and then attend to all that those hold."""
    whole = []
    for new, shelf in zip((k, v), shelves, strict=True):
        _append(store, int(length), shelf, heads_first(new, kv_heads))
        whole.append(read_cache(store, length + q.shape[-2], shelf=shelf))
    attrs = {"heads": heads, "kv_heads": kv_heads, "scale": scale, "zeroes_nans": zeroes_nans}
    return attention(q, whole[0], whole[1], mask, keep, reach, **attrs)  # type: ignore[arg-type]


def _extended_type(
    past: TensorType, new: TensorType, starts: TensorType, total: TensorType, *, counter: str
) -> TensorType:
    require(past.rank == 4, "{0} must be [batch, head, position, feature]", past)
    require_dtype((INT64,), starts, total)
    batch, heads, _, features = sizes_by_head(new, past.shape[1])
    fits = shapes_may_equal((batch, heads, features), (*past.dims[:2], past.dims[3]))
    require(fits, "{0} and {1} must differ only in their positions", past, new)
    require(shapes_may_equal(starts.dims, (batch,)) and total.rank == 0, "{0} must have one entry a sequence", starts)
    (size,) = elements(total)
    batch, heads, features = agreed((batch, heads, features), (*past.dims[:2], past.dims[3]))
    return past.with_shape((batch, heads, None if size is None else maximum(past.dims[2], size), features))


def check_start(start: int, count: int, stored: int, positions: int, counter: str) -> None:
    require(0 <= start <= stored, f"{counter} counts {start} earlier tokens, but the cache has {stored}")
    require(start + count <= positions, f"{counter} makes {start + count} tokens, but the total length is {positions}")


@op("ExtendCache", infer=_extended_type, dtypes=FLOATS, data_inputs=slice(2), shape_inputs=(3,))
def extend_cache(
    past: np.ndarray, new: np.ndarray, starts: np.ndarray, total: np.ndarray, *, counter: str = "starts"
) -> np.ndarray:
    """For a cache that the caller holds: each sequence's past up to its start, then what is new, and then zeros.

    It has `total` positions, or as many as `past` if those are more. `new` is laid out in either way of Attention's.
    `counter` is the model's word for what the starts come from.
    """
    new, stored = heads_first(new, past.shape[1]), past.shape[2]
    y = np.zeros((*past.shape[:2], max(stored, int(total)), past.shape[3]), past.dtype)
    for at, start in enumerate(starts.tolist()):
        check_start(start, new.shape[2], stored, y.shape[2], counter)
        y[at, :, :start], y[at, :, start : start + new.shape[2]] = past[at, :, :start], new[at]
    return y
