"""Values that a caller holds between calls. On the host they are numpy's arrays, or lists and dicts."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ...ops.ir.types import STRING
from ...ops.model import Declared
from .devices import OrtMemoryInfo, require_host
from .errors import invalid, refusal

__all__ = ["OrtValue", "OrtValueVector", "copy_tensors"]

_ELEMENT_NAMES = ("f4", "u1", "i1", "u2", "i2", "i4", "i8", "O", "?", "f2", "f8", "u4", "u8")
_ELEMENT_TYPES = dict(enumerate(map(np.dtype, _ELEMENT_NAMES), start=1))
"""By their numbers in ONNX."""
_ELEMENT_CODES = {dtype: code for code, dtype in _ELEMENT_TYPES.items()}


def numeric_dtype(element_type: Any) -> np.dtype:
    """From anything that numpy takes for one, or from its number in ONNX."""
    dtype = _ELEMENT_TYPES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    if dtype is None or dtype == STRING or dtype not in _ELEMENT_CODES:
        raise refusal(f"values of the element type {element_type} in the caller's memory")
    return dtype


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> np.ndarray:
    """A view of memory that the caller keeps alive."""
    dtype, count = numeric_dtype(element_type), math.prod(shape)
    if min(shape, default=0) < 0 or (count and not address):
        raise invalid(f"there can be no tensor of shape {list(shape)} at address {address}.", RuntimeError)
    if not count:
        return np.empty(shape, dtype)
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    def __init__(self, content: Any, declared: Declared | None = None) -> None:
        """`declared` gives the type of what is no tensor."""
        self._content, self._declared = content, declared or Declared()

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """It shares the array's memory, if that is contiguous."""
        require_host(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise invalid(f"an OrtValue is made from a numpy array, not a {type(numpy_obj).__name__}.", RuntimeError)
        return cls(np.asarray(numpy_obj, numeric_dtype(numpy_obj.dtype), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: np.ndarray, /, onnx_element_type: int) -> Self:
        """The same bits as another type."""
        dtype = numeric_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise invalid(f"{data.dtype} cannot be read as {dtype}, which has another size.", RuntimeError)
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        require_host(device_type if memory_info is None else "cpu")
        return cls(np.zeros(shape, numeric_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        source: Any = data if hasattr(data, "__dlpack__") else _Capsule(data)
        return cls.ortvalue_from_numpy(np.from_dlpack(source))

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: object) -> Self:
        raise refusal("SparseTensor")

    def as_sparse_tensor(self) -> object:
        raise refusal("SparseTensor")

    def numpy(self) -> np.ndarray:
        """A view of the value's memory."""
        if not self.is_tensor():
            raise invalid(
                f"this value holds {self.data_type() if self.has_value() else 'nothing'}, and no tensor.", RuntimeError
            )
        return self._content.view()

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        declared = Declared(self._content.dtype) if self.is_tensor() else self._declared
        text = declared.type_text
        return text.removeprefix("optional(")[:-1] if text.startswith("optional(") else text

    def element_type(self) -> int:
        return _ELEMENT_CODES[np.dtype(self._declared.dtype) if self.is_tensor_sequence() else self.numpy().dtype]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return self.data_type().startswith("seq(tensor(")

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        """Copies the same number of elements, in any shape."""
        if not isinstance(data, np.ndarray | OrtValue):
            raise invalid(f"data must be a numpy array or an OrtValue, not a {type(data).__name__}.", TypeError)
        source, target = np.asarray(data), self.numpy()
        if (source.size, source.dtype) != (target.size, target.dtype):
            fact = f"{source.size} of {source.dtype} cannot replace {target.size} elements of {target.dtype}."
            raise invalid(fact, RuntimeError)
        target[...] = source.reshape(target.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def _get_c_value(self) -> Self:
        """Callers fill an OrtValueVector with these."""
        return self


def content_of(given: Any) -> Any:
    """A call may feed a value in place of what it holds."""
    return given._content if isinstance(given, OrtValue) else given


class _Capsule:
    """numpy takes a DLPack capsule only from the object that makes it."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **keywords: Any) -> object:
        return self._capsule


class OrtValueVector(list[OrtValue]):
    push_back = list.append

    def element_type_at(self, index: int, /) -> int:
        return self[index].element_type()

    def reserve(self, count: int, /) -> None:
        """A hint."""

    def shrink_to_fit(self) -> None:
        """A hint."""


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    if len(src) != len(dst):
        raise invalid(f"there are {len(src)} sources for {len(dst)} destinations.", RuntimeError)
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
