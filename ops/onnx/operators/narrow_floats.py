"""bfloat16 and the floats of 8 bits or fewer. A value of such a type is a float32 that has been rounded to it."""

import math

import ml_dtypes
import numpy as np

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.types import FLOAT32, INT32
from ..tensors import COMPUTABLE
from .common import cast, like

_EXPONENT_BITS = 0x7F800000
_FAMILIES = "bfloat16", "float8_e4", "float8_e5", "float6_", "float4_"


def is_narrow_float(dtype: np.dtype) -> bool:
    """Not e8m0, which has no zero and a rounding of its own."""
    return dtype not in COMPUTABLE and dtype.name.startswith(_FAMILIES)


def as_float32(b: Builder, x: Value) -> Value:
    """A weight of such a type, for an operator that computes with it. Anything else stays as it is."""
    return cast(b, x, FLOAT32) if x.is_constant and is_narrow_float(x.type.dtype) else x


def narrowed(b: Builder, x: Value, to: np.dtype, saturate: bool = True) -> Value:
    """Rounded to even. bfloat16 never saturates, and a type without infinity or NaN always does."""
    limits, x = ml_dtypes.finfo(to), cast(b, x, FLOAT32)  # type: ignore[no-untyped-call]
    largest, overflow = float(limits.max), float(np.float32(math.inf).astype(to))
    exponent = b.fold("BitwiseAnd", b.fold("BitCast", x, to=INT32), b.constant(_EXPONENT_BITS, INT32))
    power = b.fold("Clip", b.fold("BitCast", exponent, to=FLOAT32), low=float(limits.smallest_normal), high=2.0**127)
    step = b.fold("Mul", power, like(x, float(limits.eps)))
    y = b.fold("Mul", b.fold("Round", b.fold("Div", x, step)), step)
    if to.itemsize > 1:  # it overflows where float32 does
        return y
    if saturate or math.isfinite(overflow):
        return b.fold("Clip", y, low=-largest, high=largest)
    is_beyond = b.fold("Greater", b.fold("Abs", y), like(x, largest))
    return b.fold("Where", is_beyond, b.fold("Mul", y, like(x, overflow)), y)
