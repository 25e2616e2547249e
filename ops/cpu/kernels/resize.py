"""Resizing along the middle axis of [outer, size, inner]: where each output reads, and the sum of what it finds."""

from typing import NamedTuple

import numpy as np

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.records import Floats, Longs
from ..jit.vector import Register, either, fma, lanes, loop, splat

ASYMMETRIC, ALIGN_CORNERS, HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, TF_HALF_PIXEL_FOR_NN = range(6)
TF_CROP_AND_RESIZE = 6
FLOOR, CEIL, ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, OUTWARD, LINEAR, CUBIC = range(7)


class Taps(NamedTuple):
    """This is `defs.resize.Sampling.taps`, operation for operation, since a last bit may decide between neighbours."""

    positions: Longs
    weights: Floats
    """Both are [output position, tap]."""
    taps: int
    size: int
    outputs: int
    coordinates: int
    method: int
    """A rule for the nearest position, or a filter."""
    excludes_outside: int
    antialias: int
    new: int
    old: int
    """The scale is `factor * new / old`. That and the following are the bits of float64 numbers."""
    factor: int
    cubic_a: int
    start: int
    end: int


@helper
def double(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@helper
def rounded(x: float, is_single: bool) -> float:
    """An operation in float32 gives what the one in float64 does, rounded."""
    return np.float64(np.float32(x)) if is_single else x


@helper
def placed(p: Taps, output: float, scale: float, is_single: bool) -> float:
    last, count = rounded(p.size - 1.0, is_single), p.outputs
    output, scale = rounded(output, is_single), rounded(scale, is_single)
    if p.coordinates == ASYMMETRIC:
        return rounded(output / scale, is_single)
    if p.coordinates == ALIGN_CORNERS:
        return rounded(rounded(output * last, is_single) / max(count - 1, 1), is_single)
    if p.coordinates == TF_CROP_AND_RESIZE:
        start, end = rounded(double(p.start), is_single), rounded(double(p.end), is_single)
        if count <= 1:
            return rounded(rounded(start + end, is_single) / 2 * last, is_single)
        way = rounded(rounded(output * rounded(end - start, is_single), is_single) * last, is_single)
        return rounded(rounded(start * last, is_single) + rounded(way / (count - 1), is_single), is_single)
    if p.coordinates == PYTORCH_HALF_PIXEL and count == 1:
        return output
    if p.coordinates == HALF_PIXEL_SYMMETRIC:
        covered = rounded(count / rounded(scale * p.size, is_single), is_single)
        offset = rounded(p.size / 2 * rounded(1 - covered, is_single), is_single)
        return rounded(offset + (output + 0.5) / scale - 0.5, is_single)
    shifted = rounded(rounded(output + 0.5, is_single) / scale, is_single)
    return shifted if p.coordinates == TF_HALF_PIXEL_FOR_NN else rounded(shifted - 0.5, is_single)


@helper
def centre_of(p: Taps, output: int, scale: float) -> float:
    precise, single = placed(p, float(output), scale, False), placed(p, float(output), scale, True)
    edge = np.rint(2 * precise) / 2
    return edge if abs(precise - edge) < 1e-9 or (precise < edge) != (single < edge) else single


@helper
def weight_at(p: Taps, position: float, centre: float, scale: float) -> float:
    x, a = abs(position - centre) * (min(scale, 1.0) if p.antialias else 1.0), double(p.cubic_a)
    if p.excludes_outside and not 0 <= position < p.size:
        return 0.0
    if p.method == LINEAR:
        return max(1 - x, 0.0)
    return ((a + 2) * x - (a + 3)) * x * x + 1 if x <= 1 else a * (((x - 5) * x + 8) * x - 4) if x < 2 else 0.0


@helper
def nearest_to(p: Taps, centre: float, scale: float) -> float:
    if p.method == ROUND_PREFER_FLOOR:
        return np.ceil(centre - 0.5)
    if p.method == ROUND_PREFER_CEIL:
        return np.floor(centre + 0.5)
    return np.ceil(centre) if p.method == CEIL or (p.method == OUTWARD and scale < 1) else np.floor(centre)


@helper
def clamped(position: float, size: int) -> int:
    """NaN gives 0."""
    return int(min(position, size - 1.0)) if position > 0 else 0


@kernel
def list_taps(p: Taps, task: int, scratch: Floats) -> int:
    scale = double(p.factor) * (p.new / p.old)
    for output in range(p.outputs):
        centre = centre_of(p, output, scale)
        if p.method < LINEAR:
            p.positions[output] = clamped(nearest_to(p, centre, scale), p.size)
            continue
        first, total = np.floor(centre) + 1 - p.taps // 2, 0.0
        for tap in range(p.taps):
            total += weight_at(p, first + tap, centre, scale)
        is_outside = p.coordinates == TF_CROP_AND_RESIZE and not 0 <= centre <= p.size - 1
        for tap in range(p.taps):
            weight = weight_at(p, first + tap, centre, scale) / (total if total else 1.0)
            p.positions[output * p.taps + tap] = clamped(first + tap, p.size)
            p.weights[output * p.taps + tap] = np.float32(0.0 if is_outside else weight)
    return 0


class Blend(NamedTuple):
    x: Floats
    y: Floats
    positions: Longs
    weights: Floats
    """Both are [output position, tap]."""
    taps: int
    size: int
    outputs: int
    inner: int
    rows: int
    rows_per_task: int


@intrinsic
def blend_row(p: Blend, x: Floats, y: Floats, position: int) -> None:
    for is_single in either(p.inner == 1):
        for part in [None] if is_single else lanes(p.inner):
            total = Register(splat(0))
            for tap in loop((position + 1) * p.taps, position * p.taps):
                source = x + p.positions[tap] * p.inner
                total.value = fma(source[0] if part is None else part.load(source), p.weights[tap], total.value)
            if part is None:
                y[0] = total.value
            else:
                part.store(y, total.value)


@kernel
def blend(p: Blend, task: int, scratch: Floats) -> int:
    outer, position = divmod(task * p.rows_per_task, p.outputs)
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        blend_row(p, p.x + outer * p.size * p.inner, p.y + row * p.inner, position)
        position += 1
        if position == p.outputs:
            outer, position = outer + 1, 0
    return 0
