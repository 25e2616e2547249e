"""The elementwise ops on vectors, by name. Each takes its operands, then its attributes in the order of their names."""

import math
import operator
from collections.abc import Callable

from ..jit import transcendental, trigonometry
from ..jit.values import Vec
from ..jit.vector import clamp, fma, maximum, minimum, where


def gelu(x: Vec) -> Vec:
    tail = transcendental.normal_tail(abs(x))
    return x * where(x < 0, tail, 1 - tail)


def gelu_tanh(x: Vec) -> Vec:
    """1 + tanh(u) is 2 * sigmoid(2u)."""
    return x * transcendental.sigmoid(x * fma(x * x, 0.044715, 1) * (2 * math.sqrt(2 / math.pi)))


def leaky(x: Vec, slope: Vec) -> Vec:
    return where(x < 0, x * slope, x)


MAPS: dict[str, Callable[..., Vec]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Neg": operator.neg,
    "Abs": abs,
    "Max": maximum,
    "Min": minimum,
    "Pow": transcendental.power,
    "Ceil": lambda x: x.apply("ceil"),
    "Floor": lambda x: x.apply("floor"),
    "Round": lambda x: x.apply("rint"),
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "Sqrt": lambda x: x.apply("sqrt"),
    "Reciprocal": lambda x: 1 / x,
    "Exp": transcendental.exp,
    "Log": transcendental.log,
    "Expm1": lambda x: where(x > 80, transcendental.exp(x), transcendental.expm1(x)),
    "Log1p": transcendental.log1p,
    "Sin": trigonometry.sin,
    "Cos": trigonometry.cos,
    "Tan": trigonometry.tan,
    "Asin": trigonometry.asin,
    "Acos": trigonometry.acos,
    "Atan": trigonometry.atan,
    "Sinh": transcendental.sinh,
    "Cosh": transcendental.cosh,
    "Asinh": transcendental.asinh,
    "Acosh": transcendental.acosh,
    "Atanh": transcendental.atanh,
    "Erf": transcendental.erf,
    "Tanh": transcendental.tanh,
    "Sigmoid": transcendental.sigmoid,
    "Softplus": transcendental.softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Relu": lambda x: where(x < 0, 0, x),
    "Clip": lambda x, high, low: clamp(x, low, high),
    "LeakyRelu": leaky,
    "PRelu": leaky,
    "Elu": lambda x, alpha, gamma: gamma * where(x < 0, alpha * transcendental.expm1(x), x),
    "HardSigmoid": lambda x, alpha, beta: clamp(fma(x, alpha, beta), 0, 1),
    "HardSwish": lambda x: x * clamp(fma(x, 1 / 6, 0.5), 0, 1),
    "Silu": lambda x: x * transcendental.sigmoid(x),
    "Gelu": gelu,
    "GeluTanh": gelu_tanh,
}
