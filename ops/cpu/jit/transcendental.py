"""Transcendental functions on vectors, accurate to a few units in the last place."""

import math
from collections.abc import Sequence

from .values import Vec
from .vector import NO_FRACTION, clamp, fma, nearest_power_of_two, power_of_two, splat, split_exponent, where

_LN2_HIGH = 355 / 512  # few bits, so that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH


def polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    """The coefficients go from the constant term up."""
    result = splat(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def _rounded(x: Vec) -> Vec:
    """The nearest whole number."""
    return (x + NO_FRACTION) - NO_FRACTION


def _reduced_exp(x: Vec) -> tuple[Vec, Vec]:
    """(n, q) with exp(x) == 2**n * (1 + q)."""
    n = _rounded(x * math.log2(math.e))
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    return n, r * polynomial(r, [1 / math.factorial(k) for k in range(1, 8)])


def exp(x: Vec) -> Vec:
    vanishes = x < -104
    n, q = _reduced_exp(where(vanishes, 0, where(x > 89, 89, x)))
    half = _rounded(n * 0.5)  # two factors reach the denormals and infinity
    scale = power_of_two(half)
    return where(vanishes, 0, fma(q, scale, scale) * power_of_two(n - half))


def exp_of_negative(x: Vec) -> Vec:
    """A quicker `exp` for x <= 0, which gives zero in place of denormals."""
    vanishes = x < -87
    n, q = _reduced_exp(where(vanishes, 0, x))
    scale = power_of_two(n)
    return where(vanishes, 0, fma(q, scale, scale))


def _exp2(x: Vec) -> Vec:
    """2 ** x for x from -127, where it is 0, to 127. The polynomial is a minimax fit, within 1e-7."""
    n, scale = nearest_power_of_two(x)
    return scale * polynomial(x - n, [1, 0.693146978, 0.240222421, 0.0555073378, 0.00967151312, 0.00132647171])


def relative_weight(x: Vec) -> Vec:
    """exp(x) for x <= 0, within 2e-7 of the weight of x = 0. That is enough for the terms of a weighted mean."""
    power = x * math.log2(math.e)
    return _exp2(where(power < -125, -127, power))  # denormals would be slow


def normal_tail(x: Vec) -> Vec:
    """The chance that a standard normal variable exceeds x >= 0, within 2e-7. Its logarithm is a minimax fit."""
    fit = [-1, -1.15111686, -0.459082682, -0.0529268518, 0.00772414344, -0.000647796221, 1.77604751e-05]
    return _exp2(polynomial(where(x > 12.29, 12.29, x), fit))  # there, the fit reaches -127


def expm1(x: Vec) -> Vec:
    """exp(x) - 1, for x up to 88."""
    n, q = _reduced_exp(clamp(x, -87, 88))
    scale = power_of_two(n)
    return fma(q, scale, scale - 1)


def log(x: Vec) -> Vec:
    is_denormal = x < 2.0**-126
    m, e = split_exponent(where(is_denormal, x * 2.0**24, x))
    is_high = m > math.sqrt(2)
    m, e = where(is_high, m * 0.5, m), where(is_high, e + 1, e) - where(is_denormal, 24, 0)
    s = (m - 1) / (m + 1)
    log_m = s * polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])  # 2 * atanh(s)
    finite = fma(e, _LN2_HIGH, fma(e, _LN2_LOW, log_m))
    return where(x > 0, where(x < math.inf, finite, x), where(x.equals(0), -math.inf, math.nan))


def log1p(x: Vec) -> Vec:
    s = x / (2 + x)
    return where(abs(x) < 0.5, s * polynomial(s * s, [2 / k for k in range(1, 16, 2)]), log(1 + x))


def power(base: Vec, exponent: Vec) -> Vec:
    """As C's pow, with an error that grows with the logarithm of the result."""
    size = abs(base)
    magnitude = where(exponent.equals(0) | size.equals(1), 1, exp(exponent * log(size)))
    is_whole = exponent.apply("floor").equals(exponent)
    is_odd = is_whole & ~(exponent * 0.5).apply("floor").equals(exponent * 0.5)
    has_no_real_value = (base < 0) & (size < math.inf) & ~is_whole
    result = where(has_no_real_value, math.nan, where(is_odd, magnitude.apply("copysign", base), magnitude))
    return where(exponent.equals(2), base * base, where(exponent.equals(1), base, result))


def sigmoid(x: Vec) -> Vec:
    e = exp_of_negative(-abs(x))
    return where(x < 0, e, 1) / (1 + e)


def tanh(x: Vec) -> Vec:
    e = expm1(clamp(x, -10, 10) * 2)
    return e / (e + 2)


def cosh(x: Vec) -> Vec:
    root = exp(abs(x) * 0.5)  # exp(x) overflows before half of it does
    half = root * 0.5 * root
    return half + 0.25 / half


def sinh(x: Vec) -> Vec:
    e = expm1(abs(x))
    return where(abs(x) > 20, cosh(x), (e + e / (e + 1)) * 0.5).apply("copysign", x)


def asinh(x: Vec) -> Vec:
    size = abs(x)
    moderate = log1p(size + x * x / (1 + fma(x, x, 1).apply("sqrt")))
    return where(size > 1e4, log(size) + math.log(2), moderate).apply("copysign", x)


def acosh(x: Vec) -> Vec:
    moderate = log1p(x - 1 + (x - 1).apply("sqrt") * (x + 1).apply("sqrt"))
    return where(x > 1e4, log(x) + math.log(2), moderate)


def atanh(x: Vec) -> Vec:
    return (log1p(2 * abs(x) / (1 - abs(x))) * 0.5).apply("copysign", x)


def softplus(x: Vec) -> Vec:
    e = exp_of_negative(-abs(x))
    s = e / (2 + e)
    excess = s * polynomial(s * s, [2 / k for k in range(1, 16, 2)])  # log(1 + e) is 2 * atanh(s)
    return where(x > 0, x + excess, excess)


def erf(x: Vec) -> Vec:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(7)]
    return where(
        abs(x) < 0.6, x * polynomial(x * x, taylor), fma(normal_tail(abs(x) * math.sqrt(2)), -2, 1).apply("copysign", x)
    )
