"""Ops on strings, which are bytes: lengths count bytes, not characters."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ..ir.schema import op, require
from ..ir.types import BOOL, STRING, TensorType


def shaped(items: Iterable[object], dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, dtype, math.prod(shape)).reshape(shape)


@op("MatchStrings", infer=lambda x, **_: TensorType(BOOL, x.dims), dtypes=(STRING,))
def match_strings(x: np.ndarray, *, text: bytes, at: Literal["start", "end"]) -> np.ndarray:
    matches = bytes.startswith if at == "start" else bytes.endswith
    return shaped([matches(item, text) for item in x.flat], BOOL, x.shape)


@op("CutStrings", infer=lambda x, **_: x.with_shape(x.dims), dtypes=(STRING,))
def cut_strings(x: np.ndarray, *, length: int, at: Literal["start", "end"]) -> np.ndarray:
    """The first or last `length` bytes."""
    cut = [item[:length] if at == "start" else item[max(len(item) - length, 0) :] for item in x.flat]
    return shaped(cut, STRING, x.shape)


def _join_type(x: TensorType, *, terminator: bytes) -> TensorType:
    require(x.rank == 2, "{0} must be a matrix", x)
    return TensorType(STRING, x.dims[:1])


@op("JoinRows", infer=_join_type)
def join_rows(x: np.ndarray, *, terminator: bytes) -> np.ndarray:
    """Each row as one string, with `terminator` after every element. Numbers look as C++ streams print them."""
    form = b"%s" if x.dtype == STRING else b"%g" if x.dtype.kind == "f" else b"%d"
    if x.dtype.kind in "iu" and x.itemsize == 1:
        x, form = x.astype(np.uint8), b"%c"
    return shaped([b"".join(form % item + terminator for item in row) for row in x.tolist()], STRING, x.shape[:1])
