"""Matrix products."""

from typing import Any

import numpy as np

from ..ir.schema import op, require, require_dtype
from ..ir.sizes import may_equal, shapes_may_equal
from ..ir.types import BYTES, FLOATS, INT32, NUMBERS, TensorType
from ..process import blas
from .elementwise import broadcast_shape
from .epilogue import Activation, finish, finished_type


def _dense_type(
    x: TensorType,
    w: TensorType,
    bias: TensorType | None = None,
    residual: TensorType | None = None,
    **epilogue: Any,
) -> TensorType:
    require(x.rank >= 1, "input {0} must have at least one axis", x)
    require(w.rank == 2, "weights {0} must be a matrix", w)
    fact = f"input {{0}} has {x.dims[-1]} features, but weights {{1}} need {w.dims[1]}"
    require(may_equal(x.dims[-1], w.dims[1]), fact, x, w)
    return finished_type(TensorType(x.dtype, (*x.dims[:-1], w.dims[0])), x.rank - 1, bias, residual, **epilogue)


@op("Dense", infer=_dense_type, dtypes=FLOATS)
def dense(
    x: np.ndarray,
    w: np.ndarray,
    bias: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    *,
    activation: Activation | None = None,
    exact_residual: bool = False,
) -> np.ndarray:
    """A fully connected layer on the last axis, with weights [outputs, inputs]."""
    return finish(blas.matmul(x, w.T), x.ndim - 1, bias, residual, activation)


def _matmul_type(a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool) -> TensorType:
    require(a.rank >= 2 and b.rank >= 2, "{0} and {1} must have at least two axes", a, b)
    rows, a_depth = a.dims[-2:][:: -1 if transpose_a else 1]
    b_depth, columns = b.dims[-2:][:: -1 if transpose_b else 1]
    require(may_equal(a_depth, b_depth), f"{{0}} has {a_depth} columns to multiply, but {{1}} has {b_depth} rows", a, b)
    batch = broadcast_shape(a.with_shape(a.dims[:-2]), b.with_shape(b.dims[:-2]))
    return TensorType(a.dtype, (*batch, rows, columns))


@op("MatMul", infer=_matmul_type, dtypes=NUMBERS)
def matmul(a: np.ndarray, b: np.ndarray, *, transpose_a: bool = False, transpose_b: bool = False) -> np.ndarray:
    """Products of the matrices in the last two axes. The axes before them broadcast."""
    return blas.matmul(a.mT if transpose_a else a, b.mT if transpose_b else b)


def _matmul_integer_type(a: TensorType, b: TensorType, a_zero: TensorType, b_zero: TensorType) -> TensorType:
    for x, zero in (a, a_zero), (b, b_zero):
        require_dtype(BYTES, x, zero)
        require(shapes_may_equal(x.dims, broadcast_shape(x, zero)), "zero points {1} do not fit {0}", x, zero)
    return TensorType(INT32, _matmul_type(a, b, transpose_a=False, transpose_b=False).dims)


@op("MatMulInteger", infer=_matmul_integer_type, data_inputs=slice(1))
def matmul_integer(a: np.ndarray, b: np.ndarray, a_zero: np.ndarray, b_zero: np.ndarray) -> np.ndarray:
    """(a - a_zero) @ (b - b_zero), exactly, from bytes to int32. Zero points broadcast, and are mostly scalars."""
    # float64 holds every such sum exactly, and numpy multiplies it many times faster than integers.
    return blas.matmul(a.astype(np.float64) - a_zero, b.astype(np.float64) - b_zero).astype(np.int64).astype(INT32)


def _det_type(x: TensorType) -> TensorType:
    require(x.rank >= 2 and may_equal(*x.dims[-2:]), "{0} must hold square matrices", x)
    return TensorType(x.dtype, x.dims[:-2])


def _inverse_type(x: TensorType) -> TensorType:
    _det_type(x)
    return x.with_shape(x.dims)


@op("Inverse", infer=_inverse_type, dtypes=FLOATS)
def inverse(x: np.ndarray) -> np.ndarray:
    """Of each matrix. That of a singular one is all NaN."""
    return blas.inverse(x.astype(np.float64)).astype(x.dtype)


@op("Det", infer=_det_type, dtypes=FLOATS)
def det(x: np.ndarray) -> np.ndarray:
    return blas.determinant(x.astype(np.float64)).astype(x.dtype)
