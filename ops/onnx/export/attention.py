"""Forms of attention, and of what decoders do before it. The ops on a store have none: ONNX writes nothing in place."""

import numpy as np

from ...ir.fragments import END
from ...ir.graph import Value
from .writer import Wire, Writer, form, size_of


def _by_head(w: Writer, x: Value, heads: int | None) -> Wire:
    return x if x.type.rank == 4 else w.move_axis(w.op("Reshape", x, [0, 0, heads or 1, -1]), 4, 2, 1)


def _laid_out_like(w: Writer, y: Wire, x: Value) -> Wire:
    return y if x.type.rank == 4 else w.op("Reshape", w.move_axis(y, 4, 1, 2), [0, 0, -1])


@form("Attention")
def attention(
    w: Writer,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None = None,
    keep: Value | None = None,
    reach: Value | None = None,
    *,
    heads: int | None,
    kv_heads: int | None,
    scale: float,
    zeroes_nans: bool,
) -> Wire:
    keys, values = _by_head(w, k, kv_heads), _by_head(w, v, kv_heads)
    if heads and kv_heads and kv_heads != heads:
        keys, values = (
            w.op("Gather", x, np.arange(kv_heads).repeat(heads // kv_heads), axis=1) for x in (keys, values)
        )
    scores = w.op("Mul", w.op("MatMul", _by_head(w, q, heads), w.move_axis(keys, 4, 3, 2)), scale)
    zero = np.zeros((), q.type.dtype)
    if keep:
        scores = w.op("Where", w.op("Equal", keep, zero), zero, scores)
    scores = w.op("Add", scores, mask) if mask else scores
    if reach:
        first, stop = (w.op("Slice", w.unsqueeze(reach, [1]), [at], [at + 1], [3]) for at in (0, 1))
        slots = w.count_to(w.size(values, 2))
        is_seen = w.op("And", w.op("LessOrEqual", first, slots), w.op("Less", slots, stop))
        weights = w.op("Where", is_seen, w.op("Softmax", w.op("Where", is_seen, scores, -np.inf)), zero)
        is_read = w.cast(w.op("ReduceMax", w.widened(is_seen), [2]), bool)
        values = w.op("Where", w.move_axis(is_read, 4, 3, 2), values, zero)
    else:
        weights = w.op("Softmax", scores)
    if zeroes_nans:
        weights = w.op("Where", w.op("IsNaN", weights), zero, weights)
    return _laid_out_like(w, w.op("MatMul", weights, values), q)


@form("Rotary")
def rotary(w: Writer, x: Value, cosines: Value, sines: Value, *, heads: int, interleaved: bool) -> Wire:
    width, whole = size_of(cosines, 2), _by_head(w, x, heads)
    features = np.arange(width)
    partners = features ^ 1 if interleaved else np.roll(features, width // 2)
    signs = np.where(partners > features, -1, 1).astype(x.type.dtype)
    own = w.op("Mul", w.op("Slice", whole, [0], [width], [3]), w.unsqueeze(cosines, [1]))
    turned = w.op("Mul", w.op("Gather", whole, partners, axis=3), w.op("Mul", w.unsqueeze(sines, [1]), signs))
    y = w.op("Add", own, turned)
    if x.type.shape[-1] != width * (heads if x.type.rank == 3 else 1):
        y = w.op("Concat", y, w.op("Slice", whole, [width], [END], [3]), axis=3)
    return _laid_out_like(w, y, x)


@form("ExtendCache")
def extend_cache(w: Writer, past: Value, new: Value, starts: Value, total: Value, *, counter: str) -> Wire:
    """Each slot is taken from the past, the new positions and one blank, laid end to end."""
    added = _by_head(w, new, size_of(past, 1))
    stored, count, start = w.size(past, 2), w.size(added, 2), w.unsqueeze(starts, [1])
    pool = w.op("Pad", w.op("Concat", past, added, axis=2), [0, 0, 0, 0, 0, 0, 1, 0])
    slots = w.count_to(w.op("Max", stored, total))
    beyond = w.op("Add", stored, w.op("Min", w.op("Sub", slots, start), count))
    sources = w.unsqueeze(w.op("Where", w.op("Less", slots, start), slots, beyond), [1, 3])
    shape = w.op("Concat", [1], w.size(past, 1), [1], w.size(past, 3), axis=0)
    return w.op("GatherElements", pool, w.op("Expand", sources, shape), axis=2)
