"""Ops that read a shape, and views, which change only the shape."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..ir.schema import ShapeRule, checked_axes, elements, op, require, require_dtype
from ..ir.sizes import Size, is_number, is_positive, may_equal, product, share
from ..ir.types import INDICES, INT64, TensorType

ZeroCopies = bool | Literal["unless_empty"]
"""Whether a 0 in a target shape keeps the size of that axis. In Caffe2 it does unless the input is empty."""


def _view(name: str, infer: ShapeRule, shape_inputs: tuple[int, ...] = ()) -> Callable[[Callable], Callable]:
    return op(name, infer=infer, data_inputs=slice(1), shape_inputs=shape_inputs, kind="view")


@op("Shape", infer=lambda x: TensorType(INT64, (x.rank,), x.dims))
def shape_of(x: np.ndarray) -> np.ndarray:
    return np.array(x.shape, INT64)


@_view("Identity", lambda x: x.with_elements(x.elements))
def identity(x: np.ndarray) -> np.ndarray:
    return x


def _reshaped(x: TensorType, target: Sequence[Any], zero_copies: ZeroCopies) -> list[Any]:
    if zero_copies == "unless_empty":
        if 0 in x.shape or all(is_number(size) and size for size in target):
            return _reshaped(x, target, False)
        if not is_positive(product(x.dims)):  # what is left to work out becomes 0 if x turns out to be empty
            return [size if is_number(size) and size > 0 else None for size in target]
    fact = f"{{0}} cannot be reshaped to [{', '.join('?' if size is None else str(size) for size in target)}]"
    shape, copied = list(target), []
    for axis, size in enumerate(target):
        if zero_copies and (size == 0 or (isinstance(size, Size) and x.dims[axis : axis + 1] == (size,))):
            require(axis < x.rank, fact, x)
            shape[axis] = x.dims[axis]
            copied.append(axis)
        elif isinstance(size, Size):  # it is what it says, unless it turns out to be -1 or a 0 that copies
            shape[axis] = size if (size.low >= 0 and not zero_copies) or is_positive(size) else None
        else:
            require(size is None or size >= 0 or (size == -1 and target.count(-1) == 1), fact, x)
    if None in shape:
        return [None if size == -1 else size for size in shape]
    if -1 not in shape:
        require(may_equal(product(shape), product(x.dims)), fact, x)
        return shape
    # Copied axes cancel, so the free size is known even where they are unknown or empty.
    have = product([size for axis, size in enumerate(x.dims) if axis not in copied])
    used = product([size for axis, size in enumerate(shape) if size != -1 and axis not in copied])
    if is_number(have) and is_number(used):
        require(have % used == 0 if used else 0 in x.shape or not x.is_sized, fact, x)
    shape[shape.index(-1)] = share(have, used)
    return shape


def _reshape_type(x: TensorType, shape: TensorType, *, zero_copies: ZeroCopies) -> TensorType:
    require_dtype(INDICES, shape)
    return x.with_shape(_reshaped(x, elements(shape), zero_copies))


@_view("Reshape", _reshape_type, shape_inputs=(1,))
def reshape(x: np.ndarray, shape: np.ndarray, *, zero_copies: ZeroCopies = False) -> np.ndarray:
    """One size may be -1, for whatever is left. With `zero_copies`, a 0 keeps the size of that axis."""
    target = _reshaped(TensorType(x.dtype, x.shape), shape.reshape(-1).tolist(), zero_copies)
    return x.reshape(TensorType(x.dtype, tuple(target)).sizes)


def _merge_axes_type(x: TensorType, *, start: int, stop: int) -> TensorType:
    require(0 <= start <= stop <= x.rank, f"axis {start if start > x.rank else stop} is out of range for {{0}}", x)
    return x.with_shape((*x.dims[:start], product(x.dims[start:stop]), *x.dims[stop:]))


@_view("MergeAxes", _merge_axes_type)
def merge_axes(x: np.ndarray, *, start: int, stop: int) -> np.ndarray:
    """Axes start to stop - 1 become one axis, which has size 1 if there are none."""
    return x.reshape(_merge_axes_type(TensorType(x.dtype, x.shape), start=start, stop=stop).sizes)


def _squeeze_type(x: TensorType, *, axes: tuple[int, ...]) -> TensorType:
    dropped = checked_axes(axes, x)
    for axis in dropped:
        require(may_equal(x.dims[axis], 1), f"axis {axis} of {{0}} cannot be removed: its size is not 1", x)
    return x.with_shape([size for axis, size in enumerate(x.dims) if axis not in dropped])


@_view("Squeeze", _squeeze_type)
def squeeze(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    return x.squeeze(axes)


def _unsqueeze_type(x: TensorType, *, axes: tuple[int, ...]) -> TensorType:
    shape = list(x.dims)
    for axis in sorted(checked_axes(axes, x, extra=len(axes))):
        shape.insert(axis, 1)
    return x.with_shape(shape)


@_view("Unsqueeze", _unsqueeze_type)
def unsqueeze(x: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    """`axes` are positions in the result."""
    return np.expand_dims(x, axes)
