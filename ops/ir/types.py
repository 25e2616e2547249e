"""What is known about a tensor before it is computed."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, cast, final

import numpy as np

from .sizes import Dim, Size, Symbol

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
STRING = np.dtype(object)
# The first of each set is what an input of that kind is converted to.
FLOATS: tuple[np.dtype, ...] = (FLOAT32, FLOAT64, FLOAT16)
INDICES = (INT64, INT32)
INTEGERS: tuple[np.dtype, ...] = (*INDICES, *map(np.dtype, ("int16", "int8", "uint64", "uint32", "uint16", "uint8")))
NUMBERS = FLOATS + INTEGERS
UINT8, INT8 = np.dtype(np.uint8), np.dtype(np.int8)
BYTES: tuple[np.dtype, ...] = (UINT8, INT8)

MAX_CONTENT = 64
"""Scalars and vectors up to this length carry their elements in their type, because shapes are computed from them."""


class Quantization(NamedTuple):
    """real = (stored - zero_point) * scale."""

    scale: float
    zero_point: int


@final
class TensorType:
    """`dims` and `elements` may hold Sizes. `shape` and `content` show the same with None in place of each.

    A None among the given sizes becomes a new symbol, so values may share a type only if they are equal in size.
    """

    __slots__ = ("content", "dims", "dtype", "elements", "is_sized", "quantization", "rank", "shape")

    def __init__(
        self,
        dtype: np.dtype,
        shape: Iterable["Dim | None"],
        content: tuple[Any, ...] | None = None,
        quantization: Quantization | None = None,
    ) -> None:
        dims: tuple[Any, ...] = tuple(shape)
        self.dtype, self.rank, self.quantization, self.is_sized = dtype, len(dims), quantization, True
        self.shape: tuple[int | None, ...] = dims
        self.dims: tuple[Dim, ...] = dims
        for size in dims:
            if size is None or type(size) is Size:
                self.dims = tuple([Symbol().size if size is None else size for size in dims])
                self.shape, self.is_sized = _shown(dims), False
                break
        self.elements = content
        """Those of a short vector or a scalar, with None for each about which nothing is known."""
        self.content = _shown(content) if content and Size in map(type, content) else content

    @classmethod
    def of(cls, array: np.ndarray) -> "TensorType":
        """Everything that a constant array says about itself."""
        short = array.ndim <= 1 and array.size <= MAX_CONTENT and array.dtype != STRING
        content = tuple(array.reshape(-1).tolist()) if short else None
        return cls(array.dtype, array.shape, content, quantization_of(array))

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

    def with_shape(self, shape: Iterable["Dim | None"]) -> "TensorType":
        """The same kind of elements in another shape, with their values unknown."""
        return TensorType(self.dtype, shape, None, self.quantization)

    def with_elements(self, elements: tuple[Any, ...] | None) -> "TensorType":
        return TensorType(self.dtype, self.dims, elements, self.quantization)

    def with_dtype(self, dtype: np.dtype) -> "TensorType":
        return TensorType(dtype, self.dims, self.elements, self.quantization)

    def _key(self) -> tuple[Any, ...]:
        return self.dtype, self.shape, self.content, self.quantization

    def __eq__(self, other: object) -> bool:
        """All unknown sizes count as alike. To prove sizes equal, compare `dims`."""
        return isinstance(other, TensorType) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        name = "string" if self.dtype == STRING else self.dtype.name
        return f"{name}[{','.join('?' if size is None else str(size) for size in self.shape)}]"


def _shown(sizes: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([None if type(size) is Size else size for size in sizes])


def blank(shape: Iterable[int | None], dtype: np.dtype | None) -> np.ndarray:
    """Zeros or empty strings, in the place of a tensor that nothing reads. Open sizes become 0."""
    return np.full([size or 0 for size in shape], b"" if dtype == STRING else 0, dtype)


def quantization_of(array: np.ndarray) -> Quantization | None:
    """The scale and zero point that travel with a quantized blob."""
    scale = getattr(array, "scale", None)
    return None if scale is None else Quantization(scale, cast(Any, array).zero_point)
