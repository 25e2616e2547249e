"""The last steps of every kernel that gives quantized bytes: clamp, round, narrow and store."""

from collections.abc import Sequence
from typing import NamedTuple

from ...defs.quantized import Rounding
from ..jit.integers import IntVec, store_bytes
from ..jit.records import Bytes
from ..jit.values import Vec
from ..jit.vector import NO_FRACTION, where


class ByteRounding(NamedTuple):
    """A `Rounding`, for kernels. It serves signed bytes as well."""

    zero_point: int
    fewest: float
    most: float
    """The steps from the zero point that a byte may stand for."""

    @classmethod
    def of(cls, to: Rounding) -> "ByteRounding":
        return cls(to.zero_point, to.low - to.zero_point, to.high - to.zero_point)


def _biased(rounding: ByteRounding, steps: Vec) -> Vec:
    steps = where(steps > rounding.fewest, steps, rounding.fewest)
    return where(steps < rounding.most, steps, rounding.most) + NO_FRACTION


def rounded(rounding: ByteRounding, steps: Vec) -> Vec:
    """The steps that the byte would stand for."""
    return _biased(rounding, steps) - NO_FRACTION


def store_steps(y: Bytes, rounding: ByteRounding, steps: Sequence[Vec], count: int | None = None) -> None:
    """Vectors that follow each other, or their first `count` lanes. Several are narrowed faster than one at a time."""
    store_bytes(y, [IntVec.bits_of(_biased(rounding, x)) for x in steps], count, rounding.zero_point)
