"""Circular functions on vectors, accurate to a few units in the last place for every float32."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from .machine import LANES
from .transcendental import polynomial
from .values import DOUBLES, FLOATS, Vec, call_llvm, emit
from .vector import Register, any_lane, when, where

_INVERSE_PI = 0x517CC1B727220A94FE13ABE8FA9A6EE06DB14ACC9E21C820FF
"""The first 200 bits after the point."""
_PIECES = [math.ldexp((_INVERSE_PI >> 200 - end) % 2**28, -end) for end in range(28, 200, 28)]
"""They add up to 1 / pi, and each is so short that its product with a float32 is exact as a double."""
_FEW_PIECES = [_PIECES[0], math.fsum(_PIECES[1:])]
"""Enough below 2**24."""


def _doubles(number: float) -> Any:
    return DOUBLES([ir.DoubleType()(number)] * LANES)


def _nearest(x: Any) -> Any:
    return call_llvm(f"llvm.rint.v{LANES}f64", DOUBLES, x)


def _modulo_two(x: Any) -> Any:
    """From -1 to 1."""
    b = emit()
    return b.fsub(x, b.fmul(_nearest(b.fmul(x, _doubles(0.5))), _doubles(2)))


def _sine_by(pieces: Sequence[float], x: Vec, phase: float) -> Vec:
    """With x / pi + phase == whole + rest, the sine is sin(pi * rest), negated if `whole` is odd."""
    b = emit()
    wide, whole, rest = b.fpext(x.llvm, DOUBLES), _doubles(0), _doubles(phase)
    for piece in pieces:
        rest = b.fadd(rest, _modulo_two(b.fmul(wide, _doubles(piece))))
        carry = _nearest(rest)
        whole, rest = b.fadd(whole, carry), b.fsub(rest, carry)
    square, series = b.fmul(rest, rest), _doubles(0)
    for k in reversed(range(7)):
        term = (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1)
        series = call_llvm(f"llvm.fmuladd.v{LANES}f64", DOUBLES, series, square, _doubles(term))
    sine, parity = (Vec(b.fptrunc(y, FLOATS)) for y in (b.fmul(series, rest), _modulo_two(whole)))
    return where(parity.equals(0), sine, -sine)


def _shifted_sine(x: Vec, phase: float) -> Vec:
    """sin(x + pi * phase). A lane's result does not depend on its neighbours."""
    result, is_huge = Register(_sine_by(_FEW_PIECES, x, phase)), abs(x) > 2.0**24
    with when(any_lane(is_huge)):
        result.value = where(is_huge, _sine_by(_PIECES, x, phase), result.value)
    return result.value


def sin(x: Vec) -> Vec:
    return where(x.equals(0), x, _shifted_sine(x, 0))


def cos(x: Vec) -> Vec:
    return _shifted_sine(x, 0.5)


def tan(x: Vec) -> Vec:
    return sin(x) / cos(x)


def atan(x: Vec) -> Vec:
    """Taylor's series around the nearest of 0, 45 and 90 degrees."""
    size = abs(x)
    is_low, is_high = size < math.tan(math.pi / 8), size > math.tan(3 * math.pi / 8)
    t = where(is_low, size, where(is_high, -1, size - 1) / where(is_high, size, size + 1))
    start = where(is_low, 0, where(is_high, math.pi / 2, math.pi / 4))
    return (start + t * polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(9)])).apply("copysign", x)


def asin(x: Vec) -> Vec:
    return atan(x / ((1 - x) * (1 + x)).apply("sqrt"))


def acos(x: Vec) -> Vec:
    return 2 * atan(((1 - x) / (1 + x)).apply("sqrt"))
