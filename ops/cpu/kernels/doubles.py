"""Functions of one double, as polynomials without branches, which LLVM turns into vector code inside a loop."""

import math

import numpy as np
from llvmlite import ir

from ..jit.decorators import helper, intrinsic
from ..jit.values import I64, Int, as_int, call_llvm, emit

_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in reversed(range(11)))
_COSINE = tuple((-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k) for k in reversed(range(11)))
_TWICE_ATANH = tuple(2 / (2 * k + 1) for k in reversed(range(11)))
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LN2 = math.log(2)


@helper
def series(x: float, coefficients: tuple[float, ...]) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@helper
def on_circle(turns: float) -> tuple[float, float]:
    """The cosine and sine of 0 to 1 turns, from those of half the angle to the opposite point."""
    x = turns - 0.5
    cosine, sine = series(x * x, _COSINE), x * series(x * x, _SINE)
    return (sine - cosine) * (sine + cosine), -2 * sine * cosine


@intrinsic
def root_of_bits(bits: np.int64) -> int:
    root = call_llvm("llvm.sqrt.f64", ir.DoubleType(), emit().bitcast(as_int(bits), ir.DoubleType()))
    return Int(emit().bitcast(root, I64))  # type: ignore[return-value]


@helper
def square_root(x: float) -> float:
    """numba's own calls the C library. Intrinsics take no doubles, so this passes its bits."""
    return np.int64(root_of_bits(np.float64(x).view(np.int64))).view(np.float64)


@helper
def logarithm(x: float) -> float:
    """Of a positive normal number."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    return np.int32(exponent) * _LN2 + s * series(s * s, _TWICE_ATANH)
