"""The standard's Attention, and the pieces that it shares with other operators."""

import math

from ...ir.builder import Builder
from ...ir.fragments import HEADS_FIRST, count_to, parted, require_rank
from ...ir.graph import Value
from ...ir.sizes import are_same
from ...ir.types import BOOL, FLOAT32
from ..table import operator
from .common import cut, index, like, size, transpose, unsqueeze, vector

_FARTHEST = 2**30


def joined(b: Builder, x: Value) -> Value:
    return b.add("MergeAxes", b.add("Transpose", x, perm=HEADS_FIRST), start=2, stop=4)


def reach_of(b: Builder, slots: Value, before: int, after: int, lengths: Value | None) -> Value:
    """Of the queries at `slots` [batch, query], which see so many keys on each side, or all if that is negative."""
    before, after = (n if 0 <= n < _FARTHEST else _FARTHEST for n in (before, after))
    reach = b.add("Add", unsqueeze(b, slots, [2]), index([-before, after + 1]))
    return b.add("Min", reach, unsqueeze(b, lengths, [1, 2])) if lengths else reach


def is_within(b: Builder, reach: Value, keys: Value) -> Value:
    """[batch, 1, query, key], for so many `keys`."""
    first, stop = (unsqueeze(b, cut(b, reach, 2, at, at + 1), [1]) for at in (0, 1))
    slots = count_to(b, keys)
    return b.add("And", b.add("LessOrEqual", first, slots), b.add("Less", slots, stop))


def without_blind(b: Builder, y: Value, heads: int, mask: Value, reach: Value | None, hidden: float) -> Value:
    """With zeros for each query whose `mask` is at most `hidden` for all keys in reach. The mask has four axes."""
    if reach:
        mask = b.add("Where", is_within(b, reach, size(b, mask, 3)), mask, like(mask, -math.inf))
    is_blind = b.add("LessOrEqual", b.add("ReduceMax", mask, axes=(3,)), like(mask, hidden))
    # With positions before heads, as the next layer wants them, so that the transposes cancel.
    is_blind, rows = (transpose(b, x, HEADS_FIRST) for x in (is_blind, y if y.type.rank == 4 else parted(b, y, heads)))
    rows = b.add("Where", is_blind, like(y, 0), rows)
    return transpose(b, rows, HEADS_FIRST) if y.type.rank == 4 else b.add("MergeAxes", rows, start=2, stop=4)


def _added_mask(b: Builder, mask: Value, keys: Value, may_be_short: bool) -> Value:
    if mask.type.dtype == BOOL:
        mask = b.add("Where", mask, *(b.constant(n, FLOAT32) for n in (0, -math.inf)))
    mask = unsqueeze(b, mask, range(4 - mask.type.rank))
    if not may_be_short or are_same(mask.type.dims[3:], keys.type.dims[-2:-1]):
        return mask
    missing = b.add("Max", b.add("Sub", size(b, keys, -2), size(b, mask, 3)), index(0))
    return b.add("Pad", mask, vector(b, *[0] * 7, missing), value=-math.inf)


@operator("Attention", widens=True)
def attention(
    b: Builder,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    past_k: Value | None = None,
    past_v: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int,
    softcap: float,
    opset: int,
    output_count: int,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softmax_precision: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Value, Value, Value] | None:
    """Rare forms, and faulty ones, are left to the definition."""
    if mask and (mask.type.dtype not in (BOOL, FLOAT32) or not 1 <= mask.type.rank <= 4):
        return None
    is_plain = not (softcap or output_count > 3) and softmax_precision == 1 and q.type.dtype == FLOAT32
    is_alike = all((x.type.dtype, x.type.rank) == (FLOAT32, q.type.rank) for x in (k, v)) and q.type.rank in (3, 4)
    has_one_cache = bool(past_k) == bool(past_v) and not (past_k and lengths)
    if not (is_plain and is_alike and has_one_cache) or min(left_window_size, right_window_size) < -1:
        return None
    heads, kv_heads = (q_num_heads, kv_num_heads) if q.type.rank == 3 else (b.size(q, 1), b.size(k, 1))
    if min(heads, kv_heads) < 1 or q_num_heads not in (0, heads) or kv_num_heads not in (0, kv_heads):
        return None
    keys, values = (x if x.type.rank == 4 else parted(b, x, kv_heads) for x in (k, v))
    count, reach = size(b, q, -2), None
    slots = unsqueeze(b, count_to(b, count), [0])
    if past_k and past_v:
        k = keys = b.add("Concat", past_k, keys, axis=2)
        v = values = b.add("Concat", past_v, values, axis=2)
        slots = b.add("Add", slots, size(b, past_k, 2))
    elif lengths:
        require_rank(lengths, 1)
        slots = b.add("Add", slots, unsqueeze(b, b.add("Sub", lengths, count), [1]))
    if is_causal or lengths or max(left_window_size, right_window_size) >= 0:
        reach = reach_of(b, slots, left_window_size, 0 if is_causal else right_window_size, lengths)
    if scale is None:
        scale = max(b.size(q, -1) // (heads if q.type.rank == 3 else 1), 1) ** -0.5
    mask = mask and _added_mask(b, mask, k, may_be_short=opset >= 24)
    y = b.add("Attention", q, k, v, mask, None, reach, heads=heads, kv_heads=kv_heads, scale=scale)
    if mask and reach:  # a single column stands for all keys
        mask = b.add("Expand", mask, vector(b, size(b, k, -2)))
    return without_blind(b, y, heads, mask, reach, -math.inf) if mask else y, keys, values
