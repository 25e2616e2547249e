"""What the passes for quantized graphs share: one scale and zero point for a whole tensor, and unsigned bytes."""

import math
from typing import NamedTuple

import numpy as np

from ...ops.defs.quantized import FLIP_SIGN, Rounding
from ...ops.ir.graph import Node, Value
from ...ops.ir.types import BYTES, FLOAT32, INT8, UINT8
from ..rewriting.draft import Draft
from ..rewriting.view import View
from .formulas import made_by

MAX_SCALE = 2.0**40
"""Between this and its inverse, a product or quotient of three scales is still a normal float32."""
EVERY_BYTE = np.arange(256, dtype=UINT8)


def is_per_tensor(node: Node) -> bool:
    """Of a Quantize or Dequantize."""
    return all(x.type.shape in ((), (1,)) for x in node.operands[1:]) and not node.attrs["block_size"]


def has_constant_parameters(node: Node) -> bool:
    return all(x.is_constant for x in node.operands[1:])


class Coding(NamedTuple):
    """real = (byte - zero) * scale, with a positive scale. Signed bytes count as greater by 128."""

    scale: float
    zero: int

    @classmethod
    def of(cls, node: Node | None) -> "Coding | None":
        """That of a Quantize or Dequantize, if it has just one."""
        if node is None or not (is_per_tensor(node) and has_constant_parameters(node)):
            return None
        scale, zero = (x.array for x in node.operands[1:])
        if zero.dtype not in BYTES or not 1 / MAX_SCALE <= scale.item() <= MAX_SCALE:
            return None
        return cls(scale.item(), zero.item() + 128 * (zero.dtype == INT8))


def dequantized(view: View, value: Value) -> tuple[Value, Coding] | None:
    """The bytes that `value` is made from, which may be signed, and their coding."""
    node = made_by(view, value, "Dequantize")
    return (node.operands[0], coding) if node and (coding := Coding.of(node)) else None


def in_dtype(draft: Draft, x: Value, dtype: np.dtype = UINT8) -> Value:
    """The bytes with their sign flipped, if they are not of `dtype`."""
    return x if x.type.dtype == dtype else draft.fold("Lookup", x, table=FLIP_SIGN, to=dtype)


def unclamped(view: View, value: Value) -> tuple[Value, float, float]:
    """(x, low, high), such that value == clip(x, low, high) and nothing else reads what lies between."""
    node = made_by(view, value, "Relu", "Clip")
    if node is None or not view.is_used_once(node.operands[0]) or any(map(math.isnan, node.attrs.values())):
        return value, -math.inf, math.inf
    low, high = (0, math.inf) if node.op == "Relu" else (node.attrs["low"], node.attrs["high"])
    return node.operands[0], min(low, high), high


def rounding_of(quantize: Node, coding: Coding, low: float = -math.inf, high: float = math.inf) -> Rounding:
    """quantize(clip(x, low, high)) == clip(quantize(x), quantize(low), quantize(high)), as unsigned bytes."""
    with np.errstate(over="ignore"):
        ends = np.array([low, high], FLOAT32)
    (bounds,) = quantize.evaluate([ends, *(x.array for x in quantize.operands[1:])])
    lowest, highest = (end + 128 * (bounds.dtype == INT8) for end in bounds.tolist())
    return Rounding(coding.zero, lowest, highest, quantize.attrs["label"])
