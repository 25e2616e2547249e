"""Ops that map each element of their broadcast inputs on its own, and chains of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..ir.schema import OPS, OpError, checked_axis, op, require, require_dtype
from ..ir.sizes import Dim, agreed, are_same, broadcast_size, may_equal, shapes_may_equal
from ..ir.tracing import surely
from ..ir.types import BOOL, FLOAT16, FLOATS, INTEGERS, NUMBERS, STRING, TensorType

Broadcast = Literal["both", "second", "neither"]
"""Which inputs of a binary op may be stretched. This only refuses models, and never changes a result."""


def broadcast_shape(*xs: TensorType) -> tuple[Dim, ...]:
    dims = xs[0].dims
    for x in xs[1:]:
        if not are_same(x.dims, dims):
            extra = x.rank - len(dims)
            merged: tuple[Any, ...] = tuple(map(broadcast_size, (1,) * extra + dims, (1,) * -extra + x.dims))
            if None in merged:
                raise OpError("the shapes of {0} and {1} do not broadcast", xs[0], x)
            dims = merged
    return dims


def _mapped_type(*xs: TensorType, broadcast: Broadcast = "both", **_: Any) -> TensorType:
    first, last = xs[0], xs[-1]
    if broadcast == "neither":
        require(shapes_may_equal(first.dims, last.dims), "{0} and {1} must have the same shape", first, last)
    shape = broadcast_shape(*xs)
    if broadcast == "second":
        require(shapes_may_equal(first.dims, shape), "{1} does not broadcast to the shape of {0}", first, last)
    if broadcast != "both":
        shape = agreed(first.dims, shape)
    return TensorType(first.dtype, shape)


def _predicate_type(*xs: TensorType, **attrs: Any) -> TensorType:
    return TensorType(BOOL, _mapped_type(*xs, **attrs).dims)


def mapping(name: str, dtypes: Sequence[np.dtype] = FLOATS) -> Callable[[Callable], Callable]:
    """Register an elementwise op whose result has its inputs' dtype."""
    return op(name, infer=_mapped_type, dtypes=dtypes, kind="elementwise")


def predicate(name: str, dtypes: Sequence[np.dtype] = ()) -> Callable[[Callable], Callable]:
    """Register an elementwise op whose result is bool."""
    return op(name, infer=_predicate_type, dtypes=dtypes, kind="elementwise")


def _plain(function: np.ufunc) -> Callable[..., np.ndarray]:
    return lambda *xs, **_: function(*xs)


for _name, _function in {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}.items():
    mapping(_name, NUMBERS)(_plain(_function))
for _name, _function in {
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.rint,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}.items():
    mapping(_name)(_plain(_function))
for _name, _function in {
    "BitwiseNot": np.invert,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "ShiftLeft": np.left_shift,
    "ShiftRight": np.right_shift,
}.items():
    mapping(_name, (*INTEGERS, BOOL))(_plain(_function))
for _name, _function in {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}.items():
    predicate(_name)(_plain(_function))
for _name, _function in {
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}.items():
    predicate(_name, (BOOL,))(_plain(_function))


@mapping("Div", NUMBERS)
def div(a: np.ndarray, b: np.ndarray, **_: Broadcast) -> np.ndarray:
    """a / b; integers truncate toward zero."""
    if a.dtype.kind == "f":
        return a / b
    require(np.all(b != 0) or a.size == 0, "integer division by zero")
    return (a - np.fmod(a, b)) // b


@mapping("Mod", NUMBERS)
def mod(a: np.ndarray, b: np.ndarray, *, truncated: bool = False, **_: Broadcast) -> np.ndarray:
    """The remainder, with the sign of `b`; if `truncated`, with the sign of `a`."""
    require(a.dtype.kind == "f" or np.all(b != 0) or a.size == 0, "integer division by zero")
    return np.fmod(a, b) if truncated else np.mod(a, b)


@mapping("Pow", NUMBERS)
def power(base: np.ndarray, exponent: np.ndarray, **_: Broadcast) -> np.ndarray:
    """An integer to a negative power truncates to 0, unless it is 1 or -1."""
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    is_inverse = exponent < 0  # numpy refuses these
    return np.where(is_inverse & (np.abs(base) != 1), 0, np.power(base, np.where(is_inverse, exponent & 1, exponent)))


@mapping("Erf")
def erf(x: np.ndarray) -> np.ndarray:
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


@mapping("Sigmoid")
def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


@mapping("Softplus")
def softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(x, 0)


@mapping("Softsign")
def softsign(x: np.ndarray) -> np.ndarray:
    return x / (1 + np.abs(x))


@mapping("Relu", NUMBERS)
def relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0)


def _clip_type(x: TensorType, *, low: float, high: float) -> TensorType:
    require(not (math.isnan(low) or math.isnan(high)), "a bound is NaN")
    return _mapped_type(x)


@op("Clip", infer=_clip_type, dtypes=FLOATS, kind="elementwise")
def clip(x: np.ndarray, *, low: float = -math.inf, high: float = math.inf) -> np.ndarray:
    """NaN passes through, and `high` wins where the bounds cross."""
    return np.minimum(np.maximum(x, x.dtype.type(low)), x.dtype.type(high))


@mapping("LeakyRelu")
def leaky_relu(x: np.ndarray, *, alpha: float) -> np.ndarray:
    return np.where(x < 0, alpha * x, x)


@mapping("Elu")
def elu(x: np.ndarray, *, alpha: float, gamma: float = 1.0) -> np.ndarray:
    """With a `gamma` other than one, this is SELU."""
    return gamma * np.where(x < 0, alpha * np.expm1(x), x)


@mapping("HardSigmoid")
def hard_sigmoid(x: np.ndarray, *, alpha: float, beta: float) -> np.ndarray:
    return np.clip(alpha * x + beta, 0, 1)


@mapping("HardSwish")
def hard_swish(x: np.ndarray) -> np.ndarray:
    return x * np.clip(x / 6 + 0.5, 0, 1)


@mapping("Silu")
def silu(x: np.ndarray) -> np.ndarray:
    return x * sigmoid(x)


@mapping("Gelu")
def gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


@mapping("GeluTanh")
def gelu_tanh(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _prelu_type(x: TensorType, slope: TensorType) -> TensorType:
    aligned = zip(reversed(x.dims), reversed(slope.dims), strict=False)
    fits = slope.rank <= x.rank and all(
        surely(size == 1) or may_equal(size, wanted, is_strict=False) or size == 1 for wanted, size in aligned
    )
    require(fits, "slopes {1} do not fit input {0}", x, slope)
    return TensorType(x.dtype, x.dims)


@op("PRelu", infer=_prelu_type, dtypes=FLOATS, kind="elementwise")
def prelu(x: np.ndarray, slope: np.ndarray) -> np.ndarray:
    return np.where(x < 0, slope * x, x)


def _where_type(condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
    require_dtype((BOOL,), condition)
    return TensorType(a.dtype, broadcast_shape(condition, a, b))


@op("Where", infer=_where_type, data_inputs=slice(1, 3), kind="elementwise")
def where(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(condition, a, b)


@op("Cast", infer=lambda x, *, to: TensorType(to, x.dims), dtypes=(*NUMBERS, BOOL), kind="elementwise")
def cast(x: np.ndarray, *, to: np.dtype) -> np.ndarray:
    """Floats truncate toward zero. As strings, they have six decimals."""
    if to == STRING:
        return np.char.mod(b"%f" if x.dtype.kind == "f" else b"%d", x).astype(STRING)
    return np.asarray(x).astype(to)


@op("AsFloat16", infer=lambda x: TensorType(FLOAT16, x.dims), dtypes=(*NUMBERS, BOOL), kind="elementwise")
def as_float16(x: np.ndarray) -> np.ndarray:
    """Gives a result the type that a float16 model expects. Unlike a Cast, it is dropped when the graph is widened."""
    return np.asarray(x).astype(FLOAT16)


def _bit_cast_type(x: TensorType, *, to: np.dtype) -> TensorType:
    require(to != STRING and to.itemsize == x.dtype.itemsize, f"the bits of {{0}} cannot be read as {to}", x)
    return TensorType(to, x.dims)


@op("BitCast", infer=_bit_cast_type, dtypes=(*NUMBERS, BOOL), keeps_dtypes=True)
def bit_cast(x: np.ndarray, *, to: np.dtype) -> np.ndarray:
    return x.view(to)


def _channel_affine_type(x: TensorType, scale: TensorType, shift: TensorType, *, axis: int) -> TensorType:
    channels = x.dims[checked_axis(axis, x)]
    for vector in scale, shift:
        fits = vector.rank == 1 and may_equal(vector.dims[0], channels)
        require(fits, f"input {{0}} has {channels} channels, but {{1}} is not one value for each", x, vector)
    return TensorType(x.dtype, x.dims)


@op("ChannelAffine", infer=_channel_affine_type, dtypes=FLOATS)
def channel_affine(x: np.ndarray, scale: np.ndarray, shift: np.ndarray, *, axis: int) -> np.ndarray:
    """x * scale + shift, with one of each per position along `axis`. Batch norm lowers to this."""
    shape = (-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    return x * scale.reshape(shape) + shift.reshape(shape)


class Instruction(NamedTuple):
    """One link of a chain. Operands count through the chain's inputs, then the results of the links so far."""

    op: str
    operands: tuple[int, ...]
    attrs: tuple[tuple[str, Any], ...] = ()


def _chain_type(*xs: TensorType, program: tuple[Instruction, ...]) -> TensorType:
    types = list(xs)
    for link in program:
        types += OPS[link.op].infer([types[index] for index in link.operands], dict(link.attrs))
    return types[-1]


@op("Elementwise", infer=_chain_type, dtypes=FLOATS, kind="elementwise")
def chain(*xs: np.ndarray, program: tuple[Instruction, ...]) -> np.ndarray:
    """Several float elementwise ops in one pass over memory. The last link gives the result."""
    values = list(xs)
    for link in program:
        values += OPS[link.op].evaluate([values[index] for index in link.operands], dict(link.attrs))
    return values[-1]
