"""What ONNX Runtime's quantizer makes of the fused embedding and attention of BERT and GPT-2."""

from typing import Literal

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import OpError, require
from ...ir.types import FLOAT32, INT32, INT64
from ..table import Lazy, operator
from .attention import joined, parted
from .common import cast, index, like, size, unsqueeze, vector
from .integer_layers import matmul_integer_to_float
from .normalization import layer_norm
from .quantization import dequantize, single


@operator("com.microsoft.QEmbedLayerNormalization")
def embed_and_normalize(
    b: Builder,
    tokens: Value,
    segments: Value | None = None,
    token_table: Value | None = None,
    position_table: Value | None = None,
    segment_table: Value | None = None,
    scale: Value | None = None,
    shift: Value | None = None,
    mask: Value | None = None,
    *quantization: Value | None,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Value, Lazy]:
    """`quantization` has the scales of the five weights, then their zero points. Also counts each row's tokens."""
    require(len(quantization) == 10, "it needs five scales and five zero points")
    require_rank(tokens, 2)

    def real(which: int, stored: Value | None, rows: Value | None = None) -> Value:
        step, zero = quantization[which::5]
        if not (stored and step and zero):
            raise OpError("each weight needs a scale and a zero point")
        stored = b.add("Gather", stored, rows, wrap=False) if rows else stored
        return dequantize(b, stored, single(b, step), single(b, zero))

    def lengths() -> Value:
        counted = cast(b, b.add("Equal", mask or tokens, like(mask or tokens, 1)), INT32)
        counts = b.add("ReduceSum", counted, axes=(1,), keepdims=False)
        return counts if mask else b.add("Mul", counts, like(counts, 0))

    total = b.add("Add", real(0, token_table, tokens), real(1, position_table, count_to(b, size(b, tokens, 1))))
    total = b.add("Add", total, real(2, segment_table, segments)) if segments else total
    return layer_norm(b, total, real(3, scale), real(4, shift), epsilon=epsilon)[0], lengths


def _is_seen(b: Builder, mask: Value, batch: Value, keys: Value) -> Value:
    """To broadcast against [batch, head, query, key], from each row's length or from flags."""
    require(1 <= mask.type.rank <= 3, "the mask {0} must have 1, 2 or 3 axes", mask.type)
    if mask.type.rank == 1:
        lengths = b.add("ExpectShape", cast(b, mask, INT64), vector(b, batch), reason="to hold each row's length")
        return b.add("Less", keys, unsqueeze(b, lengths, [1, 2, 3]))
    return unsqueeze(b, b.add("Greater", mask, like(mask, 0)), range(1, 5 - mask.type.rank))


@operator("com.microsoft.QAttention")
def quantized_attention(
    b: Builder,
    x: Value,
    w: Value,
    bias: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> tuple[Value, Lazy]:
    """One integer layer for queries, keys and values, and then attention in floats."""
    require_rank(x, 3)
    projected = cast(b, matmul_integer_to_float(b, x, w, x_scale, w_scale, x_zero, w_zero, bias), FLOAT32)
    q, k, v = (parted(b, part, num_heads) for part in b.node("Split", projected, axis=2, count=3).outputs)
    if past:
        k, v = (
            b.add("Concat", b.add("Gather", cast(b, past, FLOAT32), index(which)), new, axis=2)
            for which, new in enumerate((k, v))
        )
    keys, count = count_to(b, size(b, k, 2)), size(b, q, 2)
    addend = mask and b.add("Where", _is_seen(b, mask, size(b, x, 0), keys), like(q, 0), like(q, mask_filter_value))
    if unidirectional:
        slots = b.fold("Add", count_to(b, count), b.fold("Sub", size(b, k, 2), count))
        is_earlier = b.add("LessOrEqual", keys, unsqueeze(b, slots, [1]))
        addend = b.add("Where", is_earlier, addend or like(q, 0), like(q, np.finfo(FLOAT32).min))
    y = b.add("Attention", q, k, v, addend, heads=num_heads, kv_heads=num_heads, scale=scale or b.size(q, 3) ** -0.5)

    def present() -> Value:
        return cast(b, b.add("Concat", unsqueeze(b, k, [0]), unsqueeze(b, v, [0]), axis=0), bias.type.dtype)

    return cast(b, joined(b, y), bias.type.dtype), present
