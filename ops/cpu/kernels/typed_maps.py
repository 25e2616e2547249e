"""The elementwise ops on vectors of any dtype, by name. Chains of float32 have their own, in `maps`."""

import math
import operator
from collections.abc import Callable

import numpy as np

from ..jit.typed import Typed, select
from ..jit.vector import Register, loop


def maximum(a: Typed, b: Typed) -> Typed:
    """NaN if either is."""
    return select((a > b) | a.is_nan(), a, b)


def minimum(a: Typed, b: Typed) -> Typed:
    """NaN if either is."""
    return select((a < b) | a.is_nan(), a, b)


def _divided(a: Typed, b: Typed) -> Typed:
    """The CPU would trap on a division by zero, and on one of the lowest integer by -1."""
    if a.is_float:
        return a.instruction("fdiv", b)
    if a.dtype.kind == "u":
        return a.instruction("udiv", select(b.equals(0), 1, b))
    return select(b.equals(-1), -a, a.instruction("sdiv", select(b.equals(0) | b.equals(-1), 1, b)))


def _truncated_remainder(a: Typed, b: Typed) -> Typed:
    return a - _divided(a, b) * b


def _remainder(a: Typed, b: Typed) -> Typed:
    rest = _truncated_remainder(a, b)
    return select(~rest.equals(0) & ((rest ^ b) < 0), rest + b, rest)


def _power(base: Typed, exponent: Typed) -> Typed:
    """By squaring, for one integer."""
    is_inverse = exponent < 0
    bits = select(is_inverse, exponent & 1, exponent)
    result, square = Register(base.like(1)), Register(base)
    for bit in loop(select(bits < 16, 4, bits.like(8 * bits.dtype.itemsize)).as_int()):
        result.value = select(((bits >> bit) & 1).equals(1), result.value * square.value, result.value)
        square.value *= square.value
    return select(is_inverse & ~abs(base).equals(1), 0, result.value)


def _is_shifted_out(count: Typed) -> Typed:
    return count.viewed(np.dtype(f"u{count.dtype.itemsize}")) >= 8 * count.dtype.itemsize


TYPED_MAPS: dict[str, Callable[..., Typed]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divided,
    "Mod": _remainder,
    "TruncatedMod": _truncated_remainder,
    "Pow": _power,
    "Neg": operator.neg,
    "Abs": abs,
    "Max": maximum,
    "Min": minimum,
    "Relu": lambda x: select(x < 0, 0, x),
    "Sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "Ceil": lambda x: x.apply("ceil"),
    "Floor": lambda x: x.apply("floor"),
    "Round": lambda x: x.apply("rint"),
    "Sqrt": lambda x: x.apply("sqrt"),
    "Reciprocal": lambda x: _divided(x.like(1), x),
    **dict.fromkeys(("Not", "BitwiseNot"), operator.invert),
    **dict.fromkeys(("And", "BitwiseAnd"), operator.and_),
    **dict.fromkeys(("Or", "BitwiseOr"), operator.or_),
    **dict.fromkeys(("Xor", "BitwiseXor"), operator.xor),
    "ShiftLeft": lambda x, count: select(_is_shifted_out(count), 0, x << count),
    "ShiftRight": lambda x, count: select(_is_shifted_out(count), -(x < 0).to(x.dtype), x >> count),
    "Equal": Typed.equals,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Where": select,
    **dict.fromkeys(("Cast", "CheckFinite", "Verify"), lambda x: x),
}
"""Each result is converted to the dtype that it is stored in."""

FAULTS: dict[str, Callable[..., Typed]] = {
    **dict.fromkeys(("Div", "Mod", "TruncatedMod"), lambda a, b: b.equals(0) & (not b.is_float)),
    "CheckFinite": lambda x: ~(abs(x) < math.inf),
    "Verify": operator.invert,
}
"""Which operands an op refuses."""

ONE_BY_ONE = "Div", "Mod", "TruncatedMod", "Pow"
"""CPUs have no vector instructions for these on integers."""
