"""Between Arrow's columns and batches of tensors, whose first axis is the row."""

import math

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....proto.base.errors import InputError

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def is_scalar(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or isinstance(kind, pa.FixedShapeTensorType))


def to_tensor(column: pa.Array) -> np.ndarray:
    """Each level of lists becomes an axis."""
    if column.null_count:
        raise InputError("a value is null")
    if isinstance(column, pa.FixedShapeTensorArray):
        to_tensor(column.storage)  # Arrow's own conversion reads a null element as a number
        return column.to_numpy_ndarray()
    if isinstance(column, pa.DictionaryArray):
        return to_tensor(column.dictionary_decode())
    if isinstance(column.type, _LISTS):
        lengths = column.value_lengths().unique().to_pylist() or [0]
        if len(lengths) > 1:
            raise InputError("its lists differ in length")
        elements = to_tensor(column.flatten())
        return elements.reshape(len(column), lengths[0], *elements.shape[1:])
    if pa.types.is_decimal(column.type):
        return to_tensor(column.cast(pa.float64()))
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type) or pa.types.is_null(column.type):
        raise InputError(f"it holds {column.type}, and not numbers or strings")
    return column.to_numpy(zero_copy_only=False)


def to_column(tensor: np.ndarray, is_text: bool = False) -> pa.Array:
    """Each axis after the first becomes a level of lists."""
    elements = np.asarray(tensor).reshape(-1)
    column = pa.array(elements, pa.binary() if tensor.dtype == object else None)
    if is_text:
        try:
            column = column.cast(pa.string())
        except pa.ArrowInvalid:
            raise InputError("its result is not UTF-8 text") from None
    for axis in reversed(range(1, tensor.ndim)):
        offsets = np.arange(math.prod(tensor.shape[:axis]) + 1) * tensor.shape[axis]
        column = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), column)
    return column
