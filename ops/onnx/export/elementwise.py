"""Forms of the elementwise ops."""

import math
from typing import Any

import numpy as np

from ...ir.graph import Value
from ...ir.types import BOOL, STRING
from .writer import NoFormError, Wire, Writer, form


@form("Abs", "Neg", "Sign", "Add", "Sub", "Mul", "Div", "Pow", "Ceil", "Floor", "Round", "Reciprocal")
@form("Exp", "Log", "Sqrt", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Not", "And", "Or", "Xor")
@form("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", "Sigmoid", "Softplus", "Softsign", "PRelu")
@form("LeakyRelu", "HardSigmoid", "HardSwish")
def same(w: Writer, *xs: Value, broadcast: str = "both", **attrs: float) -> Wire:
    return w.op(w.node.op, *xs, **{name: float(number) for name, number in attrs.items()})


@form("Max", "Min")
def extreme(w: Writer, a: Value, b: Value, **_: Any) -> Wire:
    return w.cast(w.op(w.node.op, w.widened(a), w.widened(b)), a.type.dtype)


@form("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
def compare(w: Writer, *xs: Value, **_: Any) -> Wire:
    if xs[0].type.dtype == STRING:
        w.needs_opset(19)
    return w.op(w.node.op, *map(w.widened, xs))


@form("BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(w: Writer, *xs: Value, **_: Any) -> Wire:
    return w.op(w.node.op.removeprefix("Bitwise") if xs[0].type.dtype == BOOL else w.node.op, *xs)


@form("ShiftLeft", "ShiftRight")
def shift(w: Writer, x: Value, bits: Value, **_: Any) -> Wire:
    return w.op("BitShift", x, bits, direction=w.node.op.removeprefix("Shift").upper())


@form("Mod")
def mod(w: Writer, a: Value, b: Value, *, truncated: bool, **_: Any) -> Wire:
    if a.type.dtype.kind != "f":
        # Runtimes take fmod through floats, which loses the low bits of a large integer.
        return w.op("Sub", a, w.op("Mul", w.op("Div", a, b), b)) if truncated else w.op("Mod", a, b)
    rest = w.op("Mod", a, b, fmod=1)
    if truncated:
        return rest
    return w.op("Where", w.op("Less", w.op("Mul", rest, w.op("Sign", b)), 0), w.op("Add", rest, b), rest)


@form("Expm1")
def expm1(w: Writer, x: Value) -> Wire:
    """tanh(x / 2) * (exp(x) + 1), which keeps its precision near zero."""
    return w.op("Mul", w.op("Tanh", w.op("Mul", x, 0.5)), w.op("Add", w.op("Exp", x), 1))


@form("Log1p")
def log1p(w: Writer, x: Value) -> Wire:
    """Near zero, what rounding took from 1 + x is put back."""
    rounded = w.op("Add", x, 1)
    log, lost = w.op("Log", rounded), w.op("Div", w.op("Sub", x, w.op("Sub", rounded, 1)), rounded)
    return w.op("Where", w.op("Less", w.op("Abs", x), 0.5), w.op("Add", log, lost), log)


@form("Relu")
def relu(w: Writer, x: Value) -> Wire:
    return w.op("Relu", x) if x.type.dtype.kind == "f" else w.op("Max", x, 0)


@form("Clip")
def clip(w: Writer, x: Value, *, low: float, high: float) -> Wire:
    return w.op("Clip", x, min(low, high), high)


@form("Elu")
def elu(w: Writer, x: Value, *, alpha: float, gamma: float) -> Wire:
    return w.op("Elu", x, alpha=float(alpha)) if gamma == 1 else w.op("Selu", x, alpha=float(alpha), gamma=float(gamma))


@form("Silu")
def silu(w: Writer, x: Value) -> Wire:
    return w.op("Mul", x, w.op("Sigmoid", x))


@form("Gelu", "GeluTanh")
def gelu(w: Writer, x: Value) -> Wire:
    if w.node.op == "Gelu":
        step = w.op("Erf", w.op("Div", x, math.sqrt(2)))
    else:
        cubic = w.op("Add", x, w.op("Mul", w.op("Pow", x, 3), 0.044715))
        step = w.op("Tanh", w.op("Mul", cubic, math.sqrt(2 / math.pi)))
    return w.op("Mul", w.op("Mul", x, w.op("Add", step, 1)), 0.5)


@form("Where")
def where(w: Writer, condition: Value, a: Value, b: Value) -> Wire:
    return w.cast(w.op("Where", condition, w.widened(a), w.widened(b)), a.type.dtype)


@form("Cast")
def cast(w: Writer, x: Value, *, to: np.dtype) -> Wire:
    if to == STRING and x.type.dtype.kind not in "iu":
        raise NoFormError(f"from {x.type.dtype} to string")
    return w.cast(x, to)


@form("ChannelAffine")
def channel_affine(w: Writer, x: Value, scale: Value, shift: Value, *, axis: int) -> Wire:
    trailing = range(1, x.type.rank - axis % x.type.rank)
    return w.op("Add", w.op("Mul", x, w.unsqueeze(scale, trailing)), w.unsqueeze(shift, trailing))


@form("RandomUniform", "RandomNormal")
def random(w: Writer, shape: Value, *position: Value, dtype: np.dtype, seed: float | None) -> Wire:
    """An ONNX runtime keeps the position itself. Its seeds are float32, to which large ones would round alike."""
    if seed is not None:
        seed = float(seed if float(np.float32(seed)) == seed else seed % 2**24)
    return w.op(f"{w.node.op}Like", w.full(w.vector(shape), 0, dtype), seed=seed)
