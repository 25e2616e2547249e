"""GroupQueryAttention of the domain com.microsoft."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import OpError, require
from ...ir.types import INT64
from ..table import operator
from .common import cast, cut, index, like, reshape, scalar, size, squeeze, unsqueeze, vector, zeros
from .vendor_rotary import joined, parted, rotated


def _caches(
    b: Builder, pasts: Sequence[Value], news: Sequence[Value], starts: Value, ends: Value, keys: Value, count: Value
) -> list[Value]:
    """For each pair, a cache with the slots `keys`: the past before `starts`, the new until `ends`, and then zeros.

    The bounds are [batch, 1, 1]. What else a past holds is never read, for it may be anything, even NaN.
    """
    # Rows are taken from a pool of one blank, `count` new and all past ones. In this order, layers can share `sources`.
    batch, heads, first_past = size(b, news[0], 0), size(b, news[0], 1), b.add("Add", count, index(1))
    sources = b.add("Where", b.add("Less", keys, ends), b.add("Sub", b.add("Add", keys, index(1)), starts), index(0))
    sources = b.add("Where", b.add("Less", keys, starts), b.add("Add", keys, first_past), sources)
    stride = b.add("Add", first_past, size(b, pasts[0], 2))
    blanks = b.add("Mul", count_to(b, b.add("Mul", batch, heads)), stride)
    rows = b.add("Add", reshape(b, blanks, batch, heads, 1), sources)
    pools = (
        b.add("Concat", zeros(b, new, batch, heads, 1, size(b, new, 3)), new, past, axis=2)
        for past, new in zip(pasts, news, strict=True)
    )
    return [b.add("Gather", b.add("MergeAxes", pool, start=0, stop=3), rows, wrap=False) for pool in pools]


def _given_places(b: Builder, places: Value, count: Value, is_first: Value) -> Value:
    """A first prompt counts on from the very first of `places`, in all sequences."""
    require_rank(places, 2)
    fits = b.add("Or", is_first, b.add("Equal", size(b, places, 1), count))
    places = b.add("Verify", places, fits, fact="position_ids must hold a position for each new token")
    counted = b.add("Add", cut(b, cut(b, places, 0, 0, 1), 1, 0, 1), count_to(b, count))
    return b.add("Where", is_first, counted, cut(b, places, 1, 0, count))


def _seen_slots(b: Builder, slots: Value, lengths: Value, keys: Value, window: int) -> Value:
    """Whether the token at each of `slots`[batch, 1, query] attends to each slot of the cache."""
    slots, lengths = unsqueeze(b, slots, [3]), unsqueeze(b, lengths, [3])
    last = b.add("Min", slots, b.add("Sub", lengths, index(1)))
    if window < 0:
        return b.add("LessOrEqual", keys, last)
    first = b.add("Sub", slots, index(window - 1))
    # Padding whose window holds no token sees one slot of zeros, since seeing nothing would give NaN.
    return b.add("And", b.add("LessOrEqual", first, keys), b.add("LessOrEqual", keys, b.add("Max", first, last)))


def _biased_attention(b: Builder, q: Value, k: Value, v: Value, is_seen: Value, bias: Value, **attrs: Any) -> Value:
    """A query from which `bias` hides every key, as left padding is, gives zeros. NaN would spread in later layers."""
    require_rank(bias, 4)
    total = size(b, k, 2)
    bias = b.add("ExpectShape", cut(b, bias, 3, 0, total), vector(b, -1, -1, -1, total), reason="as attention_bias")
    mask = b.add("Where", is_seen, bias, like(q, -math.inf))
    is_blind = b.add("LessOrEqual", b.add("ReduceMax", mask, axes=(3,)), like(q, np.finfo(q.type.dtype).min))
    return b.add("Where", is_blind, like(q, 0), b.add("Attention", q, k, v, mask, **attrs))


@operator("com.microsoft.GroupQueryAttention", widens=True)
def group_query_attention(
    b: Builder,
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    past_k: Value | None = None,
    past_v: Value | None = None,
    last_places: Value | None = None,
    total: Value | None = None,
    cosines: Value | None = None,
    sines: Value | None = None,
    places: Value | None = None,
    bias: Value | None = None,
    head_sink: None = None,
    k_scale: None = None,
    v_scale: None = None,
    q_norm_weight: None = None,
    k_norm_weight: None = None,
    query_seqlens: None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    do_rotary: Literal[0, 1] = 0,
    rotary_interleaved: Literal[0, 1] = 0,
    local_window_size: int = -1,
    causal: Literal[1] = 1,
    softcap: Literal[0] = 0,
    smooth_softmax: Literal[0, -1] = 0,
    qk_output: Literal[0] = 0,
    sliding_window_cache: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
    kv_cache_bit_width: Literal[0] = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 1e-6,
    k_norm_epsilon: float = 1e-6,
) -> tuple[Value, Value, Value]:
    """Causal attention over a cache, into which each sequence's new keys go so as to end at its `last_places`.

    The epsilons belong to the norm weights, and mean nothing without them.
    """
    if not (last_places and total):
        raise OpError("it needs the sequences' lengths")
    require(bool(k) == bool(v) and bool(past_k) == bool(past_v), "it needs both keys and values, or neither")
    require(local_window_size != 0, "with local_window_size=0, a token would not even see itself")
    batch, count = size(b, q, 0), size(b, q, 1)
    if k and v:
        sizes = vector(b, batch, count, -1)
        k, v = (b.add("ExpectShape", x, sizes, reason="to go with the queries") for x in (k, v))
        q, k, v = parted(b, q, num_heads), parted(b, k, kv_num_heads), parted(b, v, kv_num_heads)
    else:
        counts = index([num_heads, kv_num_heads, kv_num_heads])
        q, k, v = b.node("Split", parted(b, q, num_heads + 2 * kv_num_heads), counts, axis=1, count=3).outputs
    past_k, past_v = past_k or cut(b, k, 2, 0, 0), past_v or cut(b, v, 2, 0, 0)
    total, stored = scalar(b, cast(b, total, INT64)), size(b, past_k, 2)
    past_v = b.add("ExpectShape", past_v, vector(b, -1, -1, stored, -1), reason="to go with the past keys")
    is_first = b.add("Equal", count, total)
    lengths = b.add("Add", reshape(b, cast(b, last_places, INT64), batch, 1, 1), index(1))
    # A first prompt starts at 0 even where it is padded.
    starts = b.add("Where", is_first, index(0), b.add("Sub", lengths, count))
    bounds = (index(0), starts), (index(1), lengths), (lengths, total)
    fits = functools.reduce(functools.partial(b.add, "And"), (b.add("LessOrEqual", *pair) for pair in bounds))
    starts = b.add("Verify", starts, fits, fact="seqlens_k does not fit the new tokens and the total length")
    v = b.add("Verify", v, b.add("LessOrEqual", starts, stored), fact="seqlens_k counts more tokens than the cache has")
    slots = b.add("Add", starts, count_to(b, count))
    if do_rotary:
        if not (cosines and sines):
            raise OpError("do_rotary needs the tables of cosines and sines")
        places = _given_places(b, places, count, is_first) if places else squeeze(b, slots, [1])
        q, k = (rotated(b, x, places, cosines, sines, rotary_interleaved) for x in (q, k))

    # A prompt's padding goes into the cache, but no query reads it.
    keys, pasts = count_to(b, total), (past_k, past_v)
    filled = _caches(b, pasts, (k, v), starts, b.add("Add", starts, count), keys, count)
    k, v = _caches(b, pasts, (k, v), starts, lengths, keys, count)
    is_seen = _seen_slots(b, slots, lengths, keys, local_window_size)
    attrs = {"heads": num_heads, "kv_heads": kv_num_heads, "scale": scale or b.size(q, 3) ** -0.5}
    if bias:
        y = _biased_attention(b, q, k, v, is_seen, bias, **attrs)
    else:
        y = b.add("Attention", q, k, v, b.add("Where", is_seen, like(q, 0), like(q, -math.inf)), **attrs)
    spare = vector(b, 0, 0, 0, 0, 0, 0, b.add("Max", b.add("Sub", stored, total), index(0)), 0)
    return joined(b, y), b.add("Pad", filled[0], spare), b.add("Pad", filled[1], spare)
