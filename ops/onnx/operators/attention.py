"""The standard's Attention, and the pieces that it shares with other operators."""

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.types import FLOAT32
from ..table import operator
from .common import index, size, unsqueeze

_HEADS_FIRST = (0, 2, 1, 3)
_FARTHEST = 2**30


def parted(b: Builder, x: Value, heads: int) -> Value:
    """[batch, position, heads * features] as [batch, head, position, feature]."""
    require_rank(x, 3)
    return b.add("Transpose", b.add("Reshape", x, index([0, 0, heads, -1]), zero_copies=True), perm=_HEADS_FIRST)


def joined(b: Builder, x: Value) -> Value:
    return b.add("MergeAxes", b.add("Transpose", x, perm=_HEADS_FIRST), start=2, stop=4)


def reach_of(b: Builder, slots: Value, before: int, after: int, lengths: Value | None) -> Value:
    """Of the queries at `slots` [batch, query], which see so many keys on each side, or all if that is negative."""
    before, after = (n if 0 <= n < _FARTHEST else _FARTHEST for n in (before, after))
    reach = b.add("Add", unsqueeze(b, slots, [2]), index([-before, after + 1]))
    return b.add("Min", reach, unsqueeze(b, lengths, [1, 2])) if lengths else reach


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
    output_count: int,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softmax_precision: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Value, Value, Value] | None:
    """The forms in which positions alone decide what a query sees. The optimizer finds the others in the definition."""
    is_plain = not (mask or softcap or output_count > 3) and softmax_precision == 1 and q.type.dtype == FLOAT32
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
    return b.add("Attention", q, k, v, None, None, reach, heads=heads, kv_heads=kv_heads, scale=scale), keys, values
