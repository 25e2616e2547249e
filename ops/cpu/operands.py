"""Strided views of the memory that kernels work on, and tables of offsets into them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..buffers import element_strides
from .launch import Address


class Operand(NamedTuple):
    """A strided view of 32-bit words."""

    data: Address
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, data: Address, shape: Sequence[int]) -> "Operand":
        return cls(data, tuple(shape), element_strides(tuple(shape)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def pitch(self) -> int:
        return self.strides[-2] if len(self.shape) > 1 else self.size

    def transposed(self, perm: Sequence[int]) -> "Operand":
        return Operand(self.data, tuple(self.shape[a] for a in perm), tuple(self.strides[a] for a in perm))

    def with_axis_last(self, axis: int) -> "Operand":
        return self.transposed([*range(axis), *range(axis + 1, len(self.shape)), axis])

    def sliced(self, axis: int, taken: range) -> "Operand":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(taken), strides[axis] * taken.step
        return Operand(self.data + taken.start * self.strides[axis], tuple(shape), tuple(strides))

    def broadcast(self, shape: Sequence[int]) -> "Operand":
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return Operand(self.data, tuple(shape), (0,) * (len(shape) - len(strides)) + tuple(strides))


def outer_offsets(*axes: np.ndarray) -> np.ndarray:
    """Every sum of one offset from each axis, in C order."""
    offsets = np.zeros(1, np.int64)
    for axis in axes:
        offsets = np.add.outer(offsets, axis).ravel()
    return offsets


def grid(shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    """The offset of every element, in C order."""
    return outer_offsets(*(np.arange(size) * stride for size, stride in zip(shape, strides, strict=True) if size != 1))


def collapsed(*operands: Operand) -> list[Operand]:
    """Operands of one shape, with as few axes as all their strides allow, but at least two."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(operands[0].shape):
        strides = [operand.strides[axis] for operand in operands]
        if size == 1:
            continue
        if axes and axes[-1][1] == [size * stride for stride in strides]:
            size *= axes.pop()[0]
        axes.append((size, strides))
    axes = [(1, [1] * len(operands))] * (2 - len(axes)) + axes
    shape = tuple(size for size, _ in axes)
    return [Operand(x.data, shape, tuple(strides[i] for _, strides in axes)) for i, x in enumerate(operands)]
