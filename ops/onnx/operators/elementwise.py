"""Arithmetic, logic, activations and casts."""

import functools
from typing import Literal

import numpy as np

from ....proto.base.errors import UnsupportedError
from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import checked_axis, require_dtype
from ...ir.types import BOOL, FLOATS, NUMBERS
from ..left_out import NO_TRAINING
from ..table import Lazy, operator
from ..tensors import computable, dtype_of
from .common import along, cast, known_number, like, real, rounded, scalar
from .narrow_floats import as_float32, is_narrow_float, narrowed
from .quantization import NARROW_BOUNDS, wrapped


@operator("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Expm1", "Log", "Log1p")
@operator("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh")
@operator("Relu", "Sigmoid", "Softplus", "Softsign", "HardSwish", "Not", "Where")
@operator("BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def same_name(b: Builder, *inputs: Value, operator: str) -> Value:
    return b.add(operator, *inputs)


@operator("Add", "Sub", "Mul", "Div", "And", "Or", "Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
def binary(b: Builder, x: Value, y: Value, *, operator: str, broadcast: int = 0, axis: int | None = None) -> Value:
    """Before opset 7, `axis` says where the second input's axes start among the first's."""
    if broadcast and axis is not None:
        y = along(b, y, checked_axis(axis, x.type), x.type.rank)
    return b.add(operator, x, y)


@operator("Erf")
def erf(b: Builder, x: Value) -> Value:
    return cast(b, b.add("Erf", real(b, x)), x.type.dtype)


@operator("Pow")
def power(b: Builder, x: Value, y: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    """In the base's dtype if that holds the exponent, since rounding would turn an odd exponent into an even one."""
    require_dtype(NUMBERS, x.type)
    require_dtype(NUMBERS, y.type)
    is_held = y.is_constant and np.array_equal(like(x, y.array).array, y.array)
    dtype = x.type.dtype if is_held else np.promote_types(x.type.dtype, y.type.dtype)
    result = binary(b, cast(b, x, dtype), cast(b, y, dtype), operator="Pow", broadcast=broadcast, axis=axis)
    return cast(b, result, x.type.dtype)


@operator("Sum", "Max", "Min")
def variadic(b: Builder, *inputs: Value, operator: str) -> Value:
    return functools.reduce(functools.partial(b.add, "Add" if operator == "Sum" else operator), inputs)


@operator("Mean")
def mean(b: Builder, *inputs: Value) -> Value:
    return b.add("Div", variadic(b, *inputs, operator="Sum"), like(inputs[0], len(inputs)))


@operator("Mod")
def mod(b: Builder, x: Value, y: Value, *, fmod: Literal[0, 1]) -> Value:
    return b.add("Mod", x, y, truncated=bool(fmod))


@operator("BitShift")
def bit_shift(b: Builder, x: Value, y: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    return b.add(f"Shift{direction.title()}", x, y)


@operator("IsNaN")
def is_nan(b: Builder, x: Value) -> Value:
    return b.add("Not", b.add("Equal", x, x))


@operator("IsInf")
def is_inf(b: Builder, x: Value, *, detect_positive: int, detect_negative: int) -> Value:
    wanted = np.inf if detect_positive else np.nan, -np.inf if detect_negative else np.nan  # nothing equals NaN
    return b.add("Or", *(b.add("Equal", x, like(x, number)) for number in wanted))


@operator("Clip", widens=True)
def clip(b: Builder, x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    """An absent bound is the largest finite number, so no infinity passes."""
    if x.type.dtype in FLOATS:
        limits = np.finfo(x.type.dtype)
        min, max = min or like(x, limits.min), max or like(x, limits.max)
    bounds = {name: scalar(b, bound) for name, bound in (("low", min), ("high", max)) if bound}
    if x.type.dtype.kind == "f" and all(bound.is_constant for bound in bounds.values()):
        return b.add("Clip", x, **{name: float(bound.array) for name, bound in bounds.items()})
    for name, bound in bounds.items():
        x = b.add("Max" if name == "low" else "Min", x, cast(b, bound, x.type.dtype))
    return x


@operator("LeakyRelu", "Elu")
def with_slope(b: Builder, x: Value, *, operator: str, alpha: float) -> Value:
    return b.add(operator, x, alpha=alpha)


@operator("Selu")
def selu(b: Builder, x: Value, *, alpha: float, gamma: float) -> Value:
    return b.add("Elu", x, alpha=alpha, gamma=gamma)


# The standard's function bodies for Celu and Shrink depart from its formulas, for scalars and for integers.
@operator("Celu", widens=True)
def celu(b: Builder, x: Value, *, alpha: float) -> Value:
    curve = b.add("Mul", b.add("Expm1", b.add("Div", x, like(x, alpha))), like(x, alpha))
    return b.add("Add", b.add("Relu", x), b.add("Min", curve, like(x, 0)))


@operator("Shrink", widens=True)
def shrink(b: Builder, x: Value, *, lambd: float, bias: float) -> Value:
    measure = real(b, x)
    moved = x if bias.is_integer() else measure
    below, above = b.add("Less", measure, like(measure, -lambd)), b.add("Greater", measure, like(measure, lambd))
    raised, lowered = (b.add(op, moved, like(moved, bias)) for op in ("Add", "Sub"))
    return cast(b, b.add("Where", below, raised, b.add("Where", above, lowered, like(moved, 0))), x.type.dtype)


@operator("HardSigmoid")
def hard_sigmoid(b: Builder, x: Value, *, alpha: float, beta: float) -> Value:
    return b.add("HardSigmoid", x, alpha=alpha, beta=beta)


@operator("Gelu", "com.microsoft.Gelu", widens=True)
def gelu(b: Builder, x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return b.add("Gelu" if approximate == "none" else "GeluTanh", x)


@operator("PRelu")
def prelu(b: Builder, x: Value, slope: Value, *, opset: int) -> Value:
    per_channel = opset < 7 and slope.type.rank == 1 and x.type.rank > 1
    slope = along(b, slope, 1, x.type.rank) if per_channel else slope
    if x.type.dtype.kind == "f":
        return b.add("PRelu", x, slope)
    return b.add("Where", b.add("Less", x, like(x, 0)), b.add("Mul", x, slope, broadcast="second"), x)


@operator("Cast", takes_any_dtype=True)
def cast_to(b: Builder, x: Value, *, to: int, saturate: int = 1) -> Value:
    return _converted(b, x, dtype_of(to), saturate)


@operator("CastLike", takes_any_dtype=True)
def cast_like(b: Builder, x: Value, target: Value, *, saturate: int = 1) -> Value:
    return _converted(b, x, target.type.dtype, saturate)


def _converted(b: Builder, x: Value, to: np.dtype, saturate: int) -> Value:
    if to.name in NARROW_BOUNDS:
        return wrapped(b, as_float32(b, x), to)
    return narrowed(b, x, to, bool(saturate)) if is_narrow_float(to) else rounded(b, x, to)


@operator("BitCast")
def bit_cast(b: Builder, x: Value, *, to: int) -> Value:
    return b.add("BitCast", x, to=computable(dtype_of(to)))


@operator("Dropout")
def dropout(
    b: Builder, x: Value, ratio: Value | None = None, training_mode: Value | None = None, *, opset: int
) -> tuple[Value, Lazy]:
    if training_mode and known_number(b, training_mode) and (ratio is None or known_number(b, ratio)):
        raise UnsupportedError("recaffe does not run Dropout in training mode", NO_TRAINING)
    return x, lambda: b.add("Expand", b.constant(1, BOOL if opset >= 10 else x.type.dtype), b.add("Shape", x))
