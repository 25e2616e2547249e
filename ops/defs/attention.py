"""Scaled dot-product attention."""

import numpy as np

from ..ir.schema import OpError, op, require, require_dtype
from ..ir.sizes import Dim, may_equal, shapes_may_equal, share
from ..ir.types import FLOATS, INT64, TensorType
from ..process import blas
from .elementwise import broadcast_shape
from .normalization import softmax


def sizes_by_head(x: TensorType, heads: int | None) -> tuple[Dim, ...]:
    """The sizes of (batch, head, position, feature)."""
    if x.rank == 4:
        require(may_equal(x.dims[1], heads), f"{{0}} must have {heads} heads", x)
        return x.dims[0], heads or x.dims[1], *x.dims[2:]
    require((heads or 0) >= 0, f"there cannot be {heads} heads")
    require(
        x.rank == 3 and heads, "{0} must be [batch, position, heads * features] or [batch, head, position, feature]", x
    )
    require((x.shape[2] or 0) % (heads or 1) == 0, f"the last axis of {{0}} does not divide into {heads} heads", x)
    return x.dims[0], heads or 1, x.dims[1], share(x.dims[2], heads or 1)


def score_sizes(
    q: TensorType, k: TensorType, v: TensorType, mask: TensorType | None, heads: int | None, kv_heads: int | None
) -> tuple[Dim, ...]:
    """The sizes of (batch, head, query, key), to which the inputs broadcast."""
    queries, keys, values = sizes_by_head(q, heads), sizes_by_head(k, kv_heads), sizes_by_head(v, kv_heads)
    require(may_equal(queries[3], keys[3]), "queries {0} do not fit keys {1}", q, k)
    shapes = [(*queries[:3], 1), *((x[0], 1 if heads else x[1], 1, n) for x, n in ((keys, keys[2]), (values, 1)))]
    try:
        sizes = broadcast_shape(*map(q.with_shape, shapes), *([mask] if mask else []))
    except OpError:
        sizes = ()
    fact = "queries {0}, keys {1} and values {2} do not fit each other" + (" and mask {3}" if mask else "")
    fits = len(sizes) == 4 and may_equal(sizes[1], heads) and may_equal(sizes[3], values[2])
    require(fits, fact, q, k, v, *([mask] if mask else []))
    return sizes[0], heads or sizes[1], *sizes[2:]


def _attention_type(
    q: TensorType,
    k: TensorType,
    v: TensorType,
    mask: TensorType | None = None,
    keep: TensorType | None = None,
    reach: TensorType | None = None,
    *,
    heads: int | None,
    kv_heads: int | None,
    scale: float,
    zeroes_nans: bool,
) -> TensorType:
    if keep is not None:
        is_within = mask is not None and shapes_may_equal(broadcast_shape(keep, mask), mask.dims)
        require(is_within, "{0} must broadcast to the mask", keep)
    is_shared_evenly = heads and kv_heads and heads >= kv_heads >= 1 and heads % kv_heads == 0
    require(is_shared_evenly or heads is kv_heads is None, f"{heads} heads cannot share {kv_heads} keys")
    batch, count, queries, _ = score_sizes(q, k, v, mask, heads, kv_heads)
    if reach is not None:
        require_dtype((INT64,), reach)
        rows = TensorType(INT64, (batch, queries, 2))
        fits = (
            reach.rank == 3
            and may_equal(reach.dims[2], 2)
            and shapes_may_equal(broadcast_shape(reach, rows), rows.dims)
        )
        require(fits, "{0} must hold a first key and a stop for each query of {1}", reach, q)
    width = sizes_by_head(v, kv_heads)[3]
    return TensorType(q.dtype, (batch, count, queries, width) if q.rank == 4 else (batch, queries, count * width))


def heads_first(x: np.ndarray, heads: int | None) -> np.ndarray:
    return x if x.ndim == 4 or not heads else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


@op("Attention", infer=_attention_type, dtypes=FLOATS, data_inputs=slice(5))
def attention(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    mask: np.ndarray | None = None,
    keep: np.ndarray | None = None,
    reach: np.ndarray | None = None,
    *,
    heads: int | None,
    kv_heads: int | None,
    scale: float,
    zeroes_nans: bool = False,
) -> np.ndarray:
    """softmax(scale * q @ k.T + mask) @ v, for each head. Runs of query heads share one of the `kv_heads`.

    Each of q, k and v is [batch, position, heads * features] or [batch, head, position, feature], and
    the result is laid out like q. The mask broadcasts to [batch, head, query, key]. Where `keep` is 0, the mask
    takes the place of the score, which may be NaN there. With `zeroes_nans`, weights that are NaN become 0.

    `reach` broadcasts to [batch, query, 2]. A query sees only the keys from its first number to before its second, and
    gives zeros if those are none. Keys and values before or after all that a sequence reaches may even be NaN.

    Until sizes are known, the heads of four-axis inputs may be None, and q, k and v may broadcast as they would in
    the formula. Planning settles both, so a kernel sees neither.
    """
    shares = heads // kv_heads if heads and kv_heads else 1
    keys, values = (heads_first(x, kv_heads).repeat(shares, axis=1) for x in (k, v))
    scores = blas.matmul(heads_first(q, heads), keys.mT) * scale
    scores = scores if keep is None else np.where(keep, scores, 0)
    scores = scores if mask is None else scores + mask
    if reach is None:
        weights = softmax(scores)
    else:
        positions = np.arange(scores.shape[-1])
        is_seen = (reach[:, None, :, :1] <= positions) & (positions < reach[:, None, :, 1:])
        weights = np.where(is_seen, softmax(np.where(is_seen, scores, -np.inf)), 0)
        values = np.where(np.expand_dims(is_seen.any(2), -1), values, 0)
    y = blas.matmul(np.where(np.isnan(weights), 0, weights) if zeroes_nans else weights, values)
    return y if q.ndim == 4 else y.swapaxes(1, 2).reshape(len(y), y.shape[2], y.shape[1] * y.shape[3])
