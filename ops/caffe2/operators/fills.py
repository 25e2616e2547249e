"""Operators that make tensors from stored values, or from one value."""

from dataclasses import dataclass

import numpy as np

from ....proto import TensorProto
from ....proto.tensors import shaped
from ...ir.builder import Builder
from ...ir.fragments import count_to
from ...ir.graph import Value, constant
from ...ir.schema import require, require_dtype
from ...ir.types import FLOAT32, INDICES, INT64, STRING
from ..arguments import Ints, require_argument
from ..table import Number, operator
from .common import (
    as_scalar,
    calculate,
    count_of,
    dtype_of,
    size_of,
    size_vector,
)

_NO_VALUES = np.empty(0, np.float32)


@dataclass(frozen=True, kw_only=True)
class Extent:
    """A fill's shape: an argument, or else its input's shape or elements, followed by `extra_shape`."""

    shape: Ints = ()
    extra_shape: Ints = ()
    input_as_shape: bool = False

    def vector(self, b: Builder, source: Value | None) -> Value:
        if source is None:
            require_argument(not (self.extra_shape or self.input_as_shape), "the shape is to come from a missing input")
            require_argument(min(self.shape, default=0) >= 0, f"shape {list(self.shape)} has a negative size")
            return size_vector(b, self.shape)
        require_argument(not self.shape, "the shape is given both by an argument and by an input")
        if not self.input_as_shape:
            return size_vector(b, b.add("Shape", source), self.extra_shape)
        require_dtype(INDICES, source.type)
        require(source.type.rank == 1, "shape {0} must be a vector", source.type)
        return size_vector(b, source, self.extra_shape)


@operator("Load")
def load(b: Builder, *, array: np.ndarray) -> Value:
    return constant(array)


def _holds(dtype: np.dtype, values: np.ndarray) -> bool:
    """Strings are not numbers, and fractions are not integers."""
    is_string, is_float = values.dtype == STRING, values.dtype.kind == "f"
    return not values.size or (is_string == (dtype == STRING) and (dtype.kind == "f" or not is_float))


def _given(b: Builder, source: Value | None, extent: Extent, values: np.ndarray, dtype: np.dtype) -> Value:
    require_argument(_holds(dtype, values), f"argument 'values' does not hold {dtype.name} values")
    shape = extent.vector(b, source)
    values = values.astype(dtype, copy=False)
    if source is None:
        return constant(shaped(values, extent.shape, "the argument 'values'"))
    return b.add("Reshape", constant(values, "values"), shape)


@operator("GivenTensorFill")
def given_tensor_fill(
    b: Builder,
    source: Value | None = None,
    *,
    extent: Extent,
    values: np.ndarray = _NO_VALUES,
    dtype: int | str = TensorProto.FLOAT,
) -> Value:
    return _given(b, source, extent, values, dtype_of(dtype))


def _register_given(name: str, dtype: np.dtype) -> None:
    @operator(name)
    def given(b: Builder, source: Value | None = None, *, extent: Extent, values: np.ndarray = _NO_VALUES) -> Value:
        return _given(b, source, extent, values, dtype)


for _kind, _dtype in {"Bool": "?", "Double": "f8", "Int16": "i2", "Int": "i4", "Int64": "i8", "String": "O"}.items():
    _register_given(f"GivenTensor{_kind}Fill", np.dtype(_dtype))


@operator("GivenTensorByteStringToUInt8Fill")
def given_bytes(b: Builder, source: Value | None = None, *, extent: Extent, values: np.ndarray) -> Value:
    require_argument(values.dtype == STRING and values.size == 1, "'values' must be one byte string")
    return _given(b, source, extent, np.frombuffer(values.item(), np.uint8), np.dtype(np.uint8))


@operator("ConstantFill")
def constant_fill(
    b: Builder,
    source: Value | None = None,
    filler: Value | None = None,
    *,
    extent: Extent,
    value: int | float | bytes | None = None,
    dtype: int | str | None = None,
) -> Value:
    implied = INT64 if isinstance(value, int) else FLOAT32
    element = implied if dtype is None else dtype_of(dtype)
    if filler is not None:
        require_dtype((element,), filler.type)
    elif value is None:
        filler = b.constant(b"" if element == STRING else 0, element)
    else:
        given = np.array(value, STRING if isinstance(value, bytes) else None)
        require_argument(_holds(element, given), f"argument 'value' is not a {element.name} value")
        filler = b.constant(given.astype(element))
    return b.add("Expand", as_scalar(b, filler), extent.vector(b, source))


@operator("Float16ConstantFill")
def half_constant_fill(b: Builder, *, shape: Ints = (), value: float = 0.0) -> Value:
    return constant_fill(b, extent=Extent(shape=shape), value=value, dtype=TensorProto.FLOAT16)


@operator("DiagonalFill")
def diagonal_fill(
    b: Builder,
    source: Value | None = None,
    *,
    extent: Extent,
    value: int | float | None = None,
    dtype: int | str | None = None,
) -> Value:
    """Caffe2 takes one even step through the elements, which follows the diagonal if the sizes are all equal."""
    everywhere = constant_fill(b, source, extent=extent, value=value, dtype=dtype)
    rank = everywhere.type.rank
    require(rank >= 2, "{0} must have at least two axes", everywhere.type)
    step = b.constant(1, INT64)
    for _ in range(rank - 1):
        step = calculate(b, "Add", b.add("Mul", step, size_of(b, everywhere, 1)), 1)
    is_diagonal = calculate(b, "Equal", b.add("Mod", _positions(b, everywhere), step), 0)
    return calculate(b, "Where", is_diagonal, everywhere, 0)


def _positions(b: Builder, x: Value) -> Value:
    return b.add("Reshape", count_to(b, count_of(b, x)), b.add("Shape", x))


@operator("RangeFill")
def range_fill(b: Builder, source: Value | None = None, *, extent: Extent) -> Value:
    return b.add("Cast", _positions(b, constant_fill(b, source, extent=extent)), to=FLOAT32)


@operator("Range")
def range_(b: Builder, first: Number, second: Number | None = None, step: Number | None = None) -> Value:
    """The inputs are those of Python's range."""
    zero, one = (b.constant(number, first.type.dtype) for number in (0, 1))
    bounds = (first, second, step or one) if second else (zero, first, one)
    return b.add("Range", *(as_scalar(b, bound) for bound in bounds))
