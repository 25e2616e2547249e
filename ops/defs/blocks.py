"""Matrices of 2, 4 or 8 bits that stay packed: w[row, k] = (code - zero) * scale, with those of the block k lies in.

codes   uint8 [rows, bytes]. Codes are unsigned, and those that share a byte begin in its low bits. A row holds at
        least `depth` of them, end to end, and the rest means nothing.
scales  float32 [rows, blocks], for blocks of `block_size` along the depth. The last block may be short.
zeros   The same, or absent for the middle of the range, 2 ** (bits - 1).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..ir.graph import Node, Value
from ..ir.rounding import ceil_div
from ..ir.schema import op, require, require_dtype
from ..ir.sizes import may_equal, shapes_may_equal
from ..ir.types import FLOAT32, INDICES, UINT8, TensorType
from ..process import blas
from .epilogue import Activation, finish, finished_type
from .indexing import check_indices

_PORTION = 2**18
"""The weights that are unpacked at a time."""


class BlockMatrix(NamedTuple):
    """The matrix of a BlockDense or a BlockGather."""

    codes: Value
    scales: Value
    zeros: Value | None
    bits: int
    block_size: int
    depth: int

    @classmethod
    def of(cls, node: Node) -> "BlockMatrix":
        codes, scales = (1, 4) if node.op == "BlockDense" else (0, 2)
        sizes = (node.attrs[name] for name in ("bits", "block_size", "depth"))
        return cls(node.inputs[codes], node.inputs[scales], node.input(scales + 1), *sizes)  # type: ignore[arg-type]

    @property
    def operands(self) -> list[Value]:
        return [x for x in (self.codes, self.scales, self.zeros) if x]

    @property
    def attrs(self) -> dict[str, int]:
        return {"bits": self.bits, "block_size": self.block_size, "depth": self.depth}


def portions(rows: int, depth: int, multiple: int = 1) -> Iterator[slice]:
    """So many rows at a time that their temporaries stay small."""
    step = max(_PORTION // max(depth, 1) // multiple, 1) * multiple
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def unpack(packed: np.ndarray, bits: int) -> np.ndarray:
    """A byte for each code, along the last axis."""
    fields = [packed >> shift & 2**bits - 1 for shift in range(0, 8, bits)]
    return np.stack(fields, -1).reshape(*packed.shape[:-1], packed.shape[-1] * len(fields))


def pack(codes: np.ndarray, bits: int) -> np.ndarray:
    """The inverse of `unpack`."""
    per_byte = 8 // bits
    packed = np.zeros((*codes.shape[:-1], ceil_div(codes.shape[-1], per_byte)), UINT8)
    for field in range(per_byte):
        part = codes[..., field::per_byte]
        packed[..., : part.shape[-1]] |= part << field * bits
    return packed


def expanded(
    rows: slice | np.ndarray,
    codes: np.ndarray,
    scales: np.ndarray,
    zeros: np.ndarray | None,
    *,
    bits: int,
    block_size: int,
    depth: int,
) -> np.ndarray:
    """Some rows of the matrix, as floats."""
    block = np.arange(depth) // block_size
    weights = unpack(np.asarray(codes[rows]), bits)[:, :depth].astype(FLOAT32)
    weights -= 2 ** (bits - 1) if zeros is None else zeros[rows][:, block]
    weights *= scales[rows][:, block]
    return weights


def _check_matrix(
    codes: TensorType, scales: TensorType, zeros: TensorType | None, bits: int, block_size: int, depth: int
) -> None:
    require(bits in (2, 4, 8), f"codes have 2, 4 or 8 bits, not {bits}")
    require(min(block_size, depth) >= 1, "the depth and the block size must be at least 1")
    require_dtype((UINT8,), codes)
    fits = codes.rank == 2 and (codes.shape[1] is None or codes.shape[1] * 8 >= depth * bits)
    require(fits, f"{{0}} must have rows of {depth} codes of {bits} bits", codes)
    for each in filter(None, [scales, zeros]):
        require_dtype((FLOAT32,), each)
        fits = shapes_may_equal(each.dims, (codes.dims[0], ceil_div(depth, block_size)))
        require(fits, f"{{0}} must have one entry for each block of {block_size} in {{1}}", each, codes)


def _rounded(x: np.ndarray, block_size: int) -> np.ndarray:
    """Each block of each row, in whole steps of which 127 reach its peak. One that is not finite becomes NaN."""
    block = np.arange(x.shape[-1]) // block_size
    peaks = np.maximum.reduceat(np.abs(x), np.flatnonzero(np.diff(block, prepend=-1)), -1)[..., block]
    factors = np.float32(127) / peaks
    steps = np.rint(x * np.where(factors < np.inf, factors, 0))
    return steps * (peaks / np.float32(127))


def _dense_type(
    x: TensorType,
    codes: TensorType,
    bias: TensorType | None,
    residual: TensorType | None,
    scales: TensorType,
    zeros: TensorType | None = None,
    *,
    bits: int,
    block_size: int,
    depth: int,
    rounds_input: bool,
    **epilogue: Any,
) -> TensorType:
    _check_matrix(codes, scales, zeros, bits, block_size, depth)
    require_dtype((FLOAT32,), *filter(None, [x, bias, residual]))
    require(x.rank >= 1, "input {0} must have at least one axis", x)
    fact = f"input {{0}} has {x.dims[-1]} features, but weights {{1}} need {depth}"
    require(may_equal(x.dims[-1], depth), fact, x, codes)
    return finished_type(TensorType(FLOAT32, (*x.dims[:-1], codes.dims[0])), x.rank - 1, bias, residual, **epilogue)


@op("BlockDense", infer=_dense_type, dtypes=(FLOAT32,), data_inputs=slice(1))
def block_dense(
    x: np.ndarray,
    codes: np.ndarray,
    bias: np.ndarray | None,
    residual: np.ndarray | None,
    scales: np.ndarray,
    zeros: np.ndarray | None = None,
    *,
    bits: int,
    block_size: int,
    depth: int,
    rounds_input: bool = False,
    activation: Activation | None = None,
    exact_residual: bool = False,
) -> np.ndarray:
    """A Dense layer with a packed row for each output. With `rounds_input`, each block of `x` is rounded to bytes."""
    x = _rounded(np.asarray(x), block_size) if rounds_input else x
    y = np.empty((*x.shape[:-1], len(codes)), FLOAT32)
    for rows in portions(len(codes), depth):
        y[..., rows] = blas.matmul(
            x, expanded(rows, codes, scales, zeros, bits=bits, block_size=block_size, depth=depth).T
        )
    return finish(y, x.ndim - 1, bias, residual, activation)


def _gather_type(
    codes: TensorType,
    indices: TensorType,
    scales: TensorType,
    zeros: TensorType | None = None,
    *,
    bits: int,
    block_size: int,
    depth: int,
    wrap: bool,
) -> TensorType:
    _check_matrix(codes, scales, zeros, bits, block_size, depth)
    require_dtype(INDICES, indices)
    return TensorType(FLOAT32, (*indices.dims, depth))


@op("BlockGather", infer=_gather_type, dtypes=(UINT8,), data_inputs=slice(1))
def block_gather(
    codes: np.ndarray,
    indices: np.ndarray,
    scales: np.ndarray,
    zeros: np.ndarray | None = None,
    *,
    bits: int,
    block_size: int,
    depth: int,
    wrap: bool = True,
) -> np.ndarray:
    """The rows at `indices`, as floats. With `wrap`, negative indices count from the end."""
    check_indices(indices, len(codes), wrap)
    rows = expanded(indices.ravel(), codes, scales, zeros, bits=bits, block_size=block_size, depth=depth)
    return rows.reshape(*indices.shape, depth)
