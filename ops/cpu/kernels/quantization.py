"""From floats to the integers that stand for them, and back; see `defs.quantization`."""

from typing import NamedTuple

import numpy as np

from ...ir.types import FLOAT32, INT32, UINT8
from ..jit.byte_vectors import store_some
from ..jit.decorators import intrinsic, kernel
from ..jit.integers import IntVec
from ..jit.machine import LANES
from ..jit.records import Bytes, Fixed, Floats
from ..jit.typed import Typed, select
from ..jit.values import Vec
from ..jit.vector import NO_FRACTION, Register, lane_groups, lanes, least, splat, when, where
from .blocking import Walk
from .byte_results import ByteRounding, rounded, store_steps
from .rows import GROUP, BroadcastRow, first_of, floats_at, rows_of


class Conversion(NamedTuple):
    walk: Walk
    """Over the source, the scales, the zero points and the result."""
    low: float
    high: float
    """The bounds of a quantized result."""
    stored: Fixed[str]
    zero: Fixed[str]
    """The dtypes of the integers and of their zero points."""
    is_uniform: Fixed[bool]
    """Whether each row has one scale and one zero point."""


def _quantize_row(x: Floats, y: Bytes, length: int, scale: Vec, rounding: ByteRounding) -> None:
    for group in lane_groups(length, GROUP):
        store_steps(y + group[0].start, rounding, [part.load(x) / scale for part in group], group[0].count)


def _rounding(zero_point: int, zero: Vec, low: Vec | float, high: Vec | float) -> ByteRounding:
    return ByteRounding(zero_point, low - zero, high - zero)  # type: ignore[arg-type]


@intrinsic
def quantize_rows(p: Conversion, task: int) -> None:
    for (x, scales, zeros, y), length in rows_of(p.walk, task, [FLOAT32, FLOAT32, p.zero, p.stored]):
        if p.is_uniform and y.dtype.itemsize == 1:
            rounding = _rounding(zeros.load(1).as_int(), first_of(zeros), p.low, p.high)
            _quantize_row(x.pointer, y.pointer, length, first_of(scales), rounding)
            continue
        parameters = [BroadcastRow(row, p.walk.sides[at].column_stride) for at, row in ((1, scales), (2, zeros))]
        for part in lanes(length):
            [scale], [zero] = (row.floats([part]) for row in parameters)
            whole = rounded(_rounding(0, zero, p.low, p.high), floats_at(x, part) / scale) + zero
            store_some(y + part.start, Typed(IntVec.bits_of(whole + NO_FRACTION).llvm, INT32).to(y.dtype), part.count)


@kernel
def quantize(p: Conversion, task: int, scratch: Floats) -> int:
    quantize_rows(p, task)
    return 0


@intrinsic
def dequantize_rows(p: Conversion, task: int) -> None:
    for (x, scales, zeros, y), length in rows_of(p.walk, task, [p.stored, FLOAT32, p.zero, FLOAT32]):
        if p.is_uniform:
            scale, zero = first_of(scales), first_of(zeros)
        else:
            parameters = [BroadcastRow(row, p.walk.sides[at].column_stride) for at, row in ((1, scales), (2, zeros))]
        for part in lanes(length):
            if not p.is_uniform:
                [scale], [zero] = (row.floats([part]) for row in parameters)
            part.store(y.pointer, (floats_at(x, part) - zero) * scale)


@kernel
def dequantize(p: Conversion, task: int, scratch: Floats) -> int:
    dequantize_rows(p, task)
    return 0


class DynamicQuantization(NamedTuple):
    x: Floats
    y: Bytes
    scale: Floats
    zero: Bytes
    extremes: Floats
    """The least and the greatest number of each task's stretch."""
    count: int  # type: ignore[assignment]
    count_per_task: int
    tasks: int
    only_measures: int


def _greater(a: Typed, b: Typed) -> Typed:
    return select(a > b, a, b)


def _extremes(x: Floats, length: int) -> list[Vec]:
    """The least and the greatest of some floats and 0. A NaN ends up in one of them.

    The greatest bits are those of the least float if read as unsigned, and those of the greatest if read as signed.
    """
    starts = Typed.full(1 << 31, np.dtype(np.uint32), LANES), Typed.full(0, INT32, LANES)
    peaks = [Register(start) for start in starts]
    for group in lane_groups(length, GROUP):
        for part in group:
            bits = IntVec.bits_of(part.load(x)).llvm
            for peak, start in zip(peaks, starts, strict=True):
                peak.value = _greater(Typed(bits, start.dtype), peak.value)
    return [Vec(peak.value.folded(_greater).viewed(FLOAT32).repeated(LANES).llvm) for peak in peaks]


@intrinsic
def measure_stretch(p: DynamicQuantization, task: int) -> None:
    start = task * p.count_per_task
    p.extremes[2 * task], p.extremes[2 * task + 1] = _extremes(p.x + start, least(p.count_per_task, p.count - start))


def _spanning(low: Vec, high: Vec) -> tuple[Vec, ByteRounding]:
    """The scale and the rounding of unsigned bytes for this range."""
    scale = where(low.equals(high), splat(1), (high - low) / 255)
    zero = rounded(ByteRounding(0, 0, 255), -low / scale)
    zero_point = Typed(IntVec.bits_of(zero + NO_FRACTION).llvm, INT32).to(UINT8).as_int()
    return scale, _rounding(zero_point, zero, 0, 255)


def quantize_whole(x: Floats, y: Bytes, length: int) -> tuple[Vec, int]:
    """DynamicQuantize within one task. Returns the scale and the zero point."""
    scale, rounding = _spanning(*_extremes(x, length))
    _quantize_row(x, y, length, scale, rounding)
    return scale, rounding.zero_point


@intrinsic
def round_stretch(p: DynamicQuantization, task: int) -> None:
    scale, rounding = _spanning(*_extremes(p.extremes, 2 * p.tasks))
    with when(task == 0):
        p.scale[0], p.zero[0] = scale, rounding.zero_point
    start = task * p.count_per_task
    _quantize_row(p.x + start, p.y + start, least(p.count_per_task, p.count - start), scale, rounding)


@kernel
def quantize_dynamically(p: DynamicQuantization, task: int, scratch: Floats) -> int:
    if p.only_measures or p.tasks == 1:
        measure_stretch(p, task)
    if not p.only_measures:
        round_stretch(p, task)
    return 0
