"""Activations, arithmetic, comparisons and casts."""

import functools
from dataclasses import dataclass

import numpy as np

from ....proto import TensorProto
from ...ir.builder import Builder
from ...ir.fragments import sizes_of
from ...ir.graph import Value
from ...ir.schema import require, require_dtype
from ...ir.types import BOOL, FLOAT32, INDICES
from ..arguments import Order, require_argument
from ..table import NUMBERS, REALS, Bool, Float, Number, Real, Weight, operator
from .common import as_scalar, as_vector, dtype_of, expect_shape, shaped_like, with_trailing_axes

_ACTIVATIONS = ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")
_TRIGONOMETRY = ("Acos", "Asin", "Atan", "Cos", "Cosh", "Sin", "Sinh", "Tan")
_FLOAT_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, kw_only=True)
class Broadcasting:
    """`broadcast=1` is the rule from before numpy's: B's axes line up with A's from `axis` on."""

    broadcast: bool = False
    axis: int = -1
    axis_str: str = ""
    order: str = "NCHW"

    def __post_init__(self) -> None:
        if not self.broadcast:
            return
        require_argument(self.axis == -1 or not self.axis_str, "'axis' and 'axis_str' exclude each other")
        is_letter = len(self.axis_str) <= 1 and self.axis_str in self.order
        require_argument(is_letter, f"axis_str '{self.axis_str}' is not a letter of the order {self.order}")

    def apply(self, b: Builder, op: str, first: Value, second: Value) -> Value:
        if not self.broadcast:
            return b.add(op, first, second)
        return b.add(op, first, self.aligned(b, second, first.type.rank), broadcast="second")

    def aligned(self, b: Builder, x: Value, rank: int) -> Value:
        axis = self.order.index(self.axis_str) if self.axis_str else self.axis
        if x.type.rank > rank or not -1 <= axis < rank:  # only a single value may be placed like this
            return as_scalar(b, x)
        if axis == -1 or x.type.rank == 0:
            return x
        if overhang := tuple(range(rank - axis, x.type.rank)):
            return b.fold("Squeeze", x, axes=overhang)
        return with_trailing_axes(b, x, rank - axis - x.type.rank)


def _register_unary(name: str, op: str, dtypes: tuple[np.dtype, ...]) -> None:
    @operator(name)
    def unary(b: Builder, x: Value) -> Value:
        require_dtype(dtypes, x.type)
        return b.add(op, x)


def _register_binary(name: str, op: str, dtypes: tuple[np.dtype, ...]) -> None:
    @operator(name)
    def binary(b: Builder, first: Value, second: Value, *, broadcasting: Broadcasting) -> Value:
        require_dtype(dtypes, first.type, second.type)
        return broadcasting.apply(b, op, first, second)


for _name in (*_ACTIVATIONS, "Abs", "Ceil", "Erf", "Exp", "Floor", "Log", "Reciprocal", *_TRIGONOMETRY):
    _register_unary(_name, _name, (FLOAT32,))
_register_unary("Sqrt", "Sqrt", REALS)
_register_unary("Negative", "Neg", NUMBERS)
_register_unary("Sign", "Sign", NUMBERS)
_register_unary("Swish", "Silu", REALS)
_register_unary("Not", "Not", (BOOL,))
for _name in "Add", "Sub", "Mul", "Div":
    _register_binary(_name, _name, NUMBERS)
for _name, _op in {"EQ": "Equal", "LT": "Less", "GT": "Greater", "LE": "LessOrEqual", "GE": "GreaterOrEqual"}.items():
    _register_binary(_name, _op, (*NUMBERS, BOOL))
for _name in "And", "Or", "Xor":
    _register_binary(_name, _name, (BOOL,))
for _name in "BitwiseAnd", "BitwiseOr", "BitwiseXor":
    _register_binary(_name, _name, (*INDICES, BOOL))


@operator("NE")
def not_equal(b: Builder, first: Value, second: Value, *, broadcasting: Broadcasting) -> Value:
    require_dtype((*NUMBERS, BOOL), first.type, second.type)
    return b.add("Not", broadcasting.apply(b, "Equal", first, second))


@operator("Sqr")
def square(b: Builder, x: Float) -> Value:
    return b.add("Mul", x, x)


@operator("Scale")
def scaled(b: Builder, x: Real, *, scale: float = 1.0) -> Value:
    return b.add("Mul", x, b.constant(scale, x.type.dtype))


@operator("Pow")
def power(
    b: Builder,
    base: Float,
    exponents: Float | None = None,
    *,
    exponent: float | None = None,
    broadcasting: Broadcasting,
) -> Value:
    if exponents is None:
        require_argument(exponent is not None, "the exponent must be given, as an argument or as a second input")
        return b.add("Pow", base, b.constant(np.float32(exponent)))
    if broadcasting.broadcast:
        return broadcasting.apply(b, "Pow", base, exponents)
    return b.add("Pow", base, exponents, broadcast="neither")


def _combine(b: Builder, op: str, *xs: Value) -> Value:
    return functools.reduce(lambda so_far, x: b.add(op, so_far, x, broadcast="neither"), xs)


@operator("Sum", "SumInt")
def total(b: Builder, first: Number, *others: Number) -> Value:
    return _combine(b, "Add", first, *others)


@operator("SumRelu")
def rectified_total(b: Builder, first: Number, *others: Number) -> Value:
    return b.add("Relu", total(b, first, *others))


@operator("WeightedSum")
def weighted_total(b: Builder, first: Float, weight: Float, *others: Float) -> Value:
    require_argument(len(others) % 2 == 0, "the inputs must be pairs of a tensor and its weight")
    pairs = zip((first, *others[::2]), (weight, *others[1::2]), strict=True)
    return total(b, *(b.add("Mul", x, as_scalar(b, factor)) for x, factor in pairs))


@operator("Max")
def maximum(b: Builder, first: Float, *others: Float) -> Value:
    return _combine(b, "Max", first, *others)


@operator("Min")
def minimum(b: Builder, first: Float, *others: Float) -> Value:
    return _combine(b, "Min", first, *others)


@operator("Mean")
def mean(b: Builder, first: Real, *others: Real) -> Value:
    return b.add("Mul", _combine(b, "Add", first, *others), b.constant(1 / (1 + len(others)), first.type.dtype))


@operator("Clip")
def clip(b: Builder, x: Float, *, min: float = -_FLOAT_MAX, max: float = _FLOAT_MAX) -> Value:
    return b.add("Clip", x, low=min, high=max)


@operator("LeakyRelu")
def leaky_relu(b: Builder, x: Float, *, alpha: float = 0.01) -> Value:
    return b.add("LeakyRelu", x, alpha=alpha)


@operator("Elu")
def elu(b: Builder, x: Float, *, alpha: float = 1.0) -> Value:
    return b.add("Elu", x, alpha=alpha)


@operator("Selu")
def selu(b: Builder, x: Float, *, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> Value:
    return b.add("Elu", x, alpha=alpha, gamma=scale)


@operator("HardSigmoid")
def hard_sigmoid(b: Builder, x: Float, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return b.add("HardSigmoid", x, alpha=alpha, beta=beta)


@operator("PRelu")
def prelu(b: Builder, x: Float, slopes: Weight, *, order: Order = "NCHW") -> Value:
    """There is one slope, or one per channel, in whatever shape."""
    trailing_axes = x.type.rank - 2 if order == "NCHW" else 0
    return b.add("PRelu", x, with_trailing_axes(b, as_vector(b, slopes), trailing_axes))


@operator("Where")
def where(b: Builder, condition: Bool, chosen: Value, other: Value, *, broadcast_on_rows: bool = False) -> Value:
    require(chosen.type.rank >= broadcast_on_rows, "{0} has no rows to choose from", chosen.type)
    other = shaped_like(b, other, chosen)
    shape = sizes_of(b, chosen, range(1 if broadcast_on_rows else chosen.type.rank))
    condition = expect_shape(b, condition, shape, f"to choose from '{chosen.name}'")
    return b.add("Where", with_trailing_axes(b, condition, chosen.type.rank - condition.type.rank), chosen, other)


@operator("Conditional")
def conditional(b: Builder, condition: Bool, chosen: Value, other: Value) -> Value:
    return where(b, condition, chosen, other, broadcast_on_rows=True)


@operator("Cast")
def cast(b: Builder, x: Value, *, to: int | str = TensorProto.FLOAT) -> Value:
    dtype = dtype_of(to)
    return x if dtype == x.type.dtype else b.add("Cast", x, to=dtype)


@operator("NanCheck")
def nan_check(b: Builder, x: Float, *_printed_on_failure: Value) -> Value:
    return b.add("CheckFinite", x)
