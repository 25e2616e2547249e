"""The discrete Fourier transform. A last axis of size one holds a real number, and of size two a complex one."""

import numpy as np

from ..ir.schema import checked_axis, op, require, require_dtype
from ..ir.sizes import may_be_one_of
from ..ir.types import FLOATS, INDICES, TensorType


def _dft_type(x: TensorType, length: TensorType, *, axis: int, inverse: bool, onesided: bool) -> TensorType:
    axis = checked_axis(axis, x)
    require(axis < x.rank - 1 and may_be_one_of(x.dims[-1], 1, 2), "the last axis of {0} must hold one or two parts", x)
    require_dtype(INDICES, length)
    require(length.rank == 0, "length {0} must be a scalar", length)
    [count] = length.content or [None]
    require(count is None or count >= 1, f"the length must be at least 1, not {count}")
    if onesided and not inverse:
        require(x.dims[-1] != 2, "a one-sided transform needs real numbers, but {0} is complex", x)
        count = count and count // 2 + 1
    return TensorType(x.dtype, (*x.dims[:axis], count, *x.dims[axis + 1 : -1], 1 if onesided and inverse else 2))


@op("DFT", infer=_dft_type, dtypes=FLOATS, data_inputs=slice(1), shape_inputs=(1,))
def dft(x: np.ndarray, length: np.ndarray, *, axis: int, inverse: bool, onesided: bool) -> np.ndarray:
    """Of `length` samples along `axis`. `onesided` is between a real signal and the first half of its spectrum."""
    wide = x.astype(np.float64)
    signal = wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]
    transform = getattr(np.fft, "i" * inverse + "r" * onesided + "fft")
    y = transform(signal, length.item(), axis % x.ndim)
    return np.stack([y] if onesided and inverse else [y.real, y.imag], -1).astype(x.dtype)
