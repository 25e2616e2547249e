"""What is known about a tensor before it is computed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

Dim = int | None
"""A size along one axis; None until planning knows it."""

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
STRING = np.dtype(object)
# The first of each set is what an input of that kind is converted to.
FLOATS: tuple[np.dtype, ...] = (FLOAT32, FLOAT64, FLOAT16)
INDICES = (INT64, INT32)
INTEGERS: tuple[np.dtype, ...] = (*INDICES, *map(np.dtype, ("int16", "int8", "uint64", "uint32", "uint16", "uint8")))
NUMBERS = FLOATS + INTEGERS
BYTES: tuple[np.dtype, ...] = (np.dtype(np.uint8), np.dtype(np.int8))

MAX_CONTENT = 64
"""Scalars and vectors up to this length carry their elements in their type, because shapes are computed from them."""


class Quantization(NamedTuple):
    """real = (stored - zero_point) * scale."""

    scale: float
    zero_point: int


class TensorType(NamedTuple):
    dtype: np.dtype
    shape: tuple[Dim, ...]
    content: tuple[Any, ...] | None = None
    """The elements of a short vector or a scalar, with None for each unknown one."""
    quantization: Quantization | None = None

    @classmethod
    def of(cls, array: np.ndarray) -> "TensorType":
        """Everything that a constant array says about itself."""
        short = array.ndim <= 1 and array.size <= MAX_CONTENT and array.dtype != STRING
        content = tuple(array.reshape(-1).tolist()) if short else None
        return cls(array.dtype, array.shape, content, quantization_of(array))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_sized(self) -> bool:
        return None not in self.shape

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for code that runs during or after planning."""
        assert self.is_sized
        return cast(tuple[int, ...], self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Sequence[Dim]) -> "TensorType":
        """The same kind of elements in another shape, with their values unknown."""
        return TensorType(self.dtype, tuple(shape), None, self.quantization)

    def __str__(self) -> str:
        name = "string" if self.dtype == STRING else self.dtype.name
        return f"{name}[{','.join('?' if size is None else str(size) for size in self.shape)}]"


def quantization_of(array: np.ndarray) -> Quantization | None:
    """The scale and zero point that travel with a quantized blob."""
    scale = getattr(array, "scale", None)
    return None if scale is None else Quantization(scale, cast(Any, array).zero_point)


def product(sizes: Sequence[Dim]) -> Dim:
    if 0 in sizes:
        return 0
    return None if None in sizes else math.prod(cast(Sequence[int], sizes))


def total(sizes: Sequence[Dim]) -> Dim:
    return None if None in sizes else sum(cast(Sequence[int], sizes))


def may_equal(a: Dim, b: Dim) -> bool:
    return a is None or b is None or a == b


def shapes_may_equal(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return len(a) == len(b) and all(map(may_equal, a, b))
