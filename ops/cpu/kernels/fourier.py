"""The discrete Fourier transform, of one signal in each lane.

A length with no prime factor above 5 takes Stockham's passes, which need no reordering. Any other is Bluestein's
convolution with a chirp, by two transforms whose length is a power of two. A sample is a vector of real parts and one
of imaginary parts, and scratch holds two rows of samples.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats
from ..jit.values import Vec
from ..jit.vector import Register, fma, load, loop, splat, store, when
from .doubles import on_circle

MAX_LENGTH = 2**14
"""Beyond this a vector of signals outgrows the caches, and a step in numpy costs little beside the transform."""
SAMPLE = 2 * LANES
STRETCH = 4
"""No transform is this many times as long as the signal."""
TABLES = 2 + 4 * STRETCH
"""Floats for each sample of the signal."""
_RADICES = (4, 2, 3, 5)
_MAX_PASSES = math.ceil(math.log(STRETCH * MAX_LENGTH, 3))
"""With one radix."""

_Complex = tuple[Vec, Vec]


class Tables(NamedTuple):
    """Complex numbers: the roots of unity, and for Bluestein's method the chirp and its filter's conjugate spectrum."""

    data: Floats
    length: int


@helper
def transform_length(length: int) -> int:
    rest, padded = length, 1
    for radix in _RADICES:
        while rest % radix == 0:
            rest //= radix
    while padded < 2 * length - 1:
        padded *= 2
    return length if rest == 1 else padded


def _sample(row: Floats, at: int) -> _Complex:
    return load(row + at * SAMPLE), load(row + at * SAMPLE + LANES)


def _put(row: Floats, at: int, z: _Complex) -> None:
    store(row + at * SAMPLE, z[0])
    store(row + at * SAMPLE + LANES, z[1])


def _times(z: _Complex, factor: Floats) -> _Complex:
    return fma(z[0], factor[0], -z[1] * factor[1]), fma(z[0], factor[1], z[1] * factor[0])


def _plus_turned(total: _Complex, z: _Complex, turns: float) -> _Complex:
    """total + z * exp(-2 pi i turns). A quarter turn takes no multiplication."""
    root, (real, imaginary) = cmath.exp(-2j * math.pi * turns), total
    if abs(root.real) > 1e-9:
        real, imaginary = fma(z[0], root.real, real), fma(z[1], root.real, imaginary)
    if abs(root.imag) > 1e-9:
        real, imaginary = fma(z[1], -root.imag, real), fma(z[0], root.imag, imaginary)
    return real, imaginary


def _join_transforms(source: Floats, target: Floats, roots: Floats, groups: int, done: int, radix: int) -> None:
    """From transforms of `done` samples, make `groups` of `radix` times as many."""
    for group in loop(groups):
        for k in loop(done):
            first, *others = (_sample(source, (t * groups + group) * done + k) for t in range(radix))
            others = [_times(z, roots + 2 * t * k * groups) for t, z in enumerate(others, 1)]
            for u in range(radix):
                total = first
                for t, z in enumerate(others, 1):
                    total = _plus_turned(total, z, t * u / radix)
                _put(target, (group * radix + u) * done + k, total)


@intrinsic
def transform(scratch: Floats, row: int, roots: Floats, length: int) -> int:
    """Of row 0 or 1. It returns the row that holds the result."""
    current, done, groups = Register(row), Register(1), Register(length)
    for radix in _RADICES:
        for _ in loop(_MAX_PASSES):
            with when(groups.value % radix == 0):
                source, target = (scratch + at * length * SAMPLE for at in (current.value, 1 - current.value))
                groups.value //= radix
                _join_transforms(source, target, roots, groups.value, done.value, radix)
                current.value, done.value = 1 - current.value, done.value * radix
    return current.value


@intrinsic
def multiply(row: Floats, factors: Floats, count: int, sign: int) -> None:
    """With a `sign` of -1, the samples are conjugated first."""
    for at in loop(count):
        real, imaginary = _sample(row, at)
        _put(row, at, _times((real, imaginary * splat(sign)), factors + 2 * at))


@intrinsic
def clear(row: Floats, count: int) -> None:
    for at in loop(count):
        _put(row, at, (splat(0), splat(0)))


@kernel
def make_tables(p: Tables, task: int, scratch: Floats) -> int:
    length, padded = p.length, transform_length(p.length)
    roots, chirp, spectrum = p.data, p.data + 2 * padded, p.data + 2 * (padded + length)
    for k in range(padded):
        roots[2 * k], roots[2 * k + 1] = on_circle(1 - k / padded)
    if padded != length:
        clear(scratch, padded)
        for k in range(length):
            cosine, sine = on_circle(k * k % (2 * length) / (2 * length))
            chirp[2 * k], chirp[2 * k + 1] = cosine, -sine
            for at in k, (padded - k) % padded:
                scratch[at * SAMPLE], scratch[at * SAMPLE + LANES] = cosine, sine
        row = scratch + transform(scratch, 0, roots, padded) * padded * SAMPLE
        for k in range(padded):
            spectrum[2 * k], spectrum[2 * k + 1] = row[k * SAMPLE] / padded, -row[k * SAMPLE + LANES] / padded
    return 0


class Signals(NamedTuple):
    """A tensor of [outer, samples, inner, parts]."""

    data: Floats
    samples: int
    parts: int


class Fourier(NamedTuple):
    x: Signals
    y: Signals
    inner: int
    signals: int
    signals_per_task: int
    tables: Tables
    is_inverse: int
    is_mirrored: int
    """Whether `x` is the first half of a real signal's spectrum."""


@helper
def start_of(p: Fourier, tensor: Signals, signal: int) -> Floats:
    return tensor.data + (signal // p.inner * tensor.samples * p.inner + signal % p.inner) * tensor.parts


@helper
def read_signal(p: Fourier, signal: int, lane: Floats) -> None:
    """The inverse transform is the conjugate of the transform of the conjugate."""
    x, step, length = start_of(p, p.x, signal), p.inner * p.x.parts, p.tables.length
    count = min(p.x.samples, length // 2 + 1 if p.is_mirrored else length)
    for at in range(count):
        lane[at * SAMPLE] = x[at * step]
        if p.x.parts == 2:
            lane[at * SAMPLE + LANES] = -x[at * step + 1] if p.is_inverse else x[at * step + 1]
    for at in range(count if p.is_mirrored else 0):
        if at == 0 or 2 * at == length:
            lane[at * SAMPLE + LANES] = 0.0
        else:
            lane[(length - at) * SAMPLE] = lane[at * SAMPLE]
            lane[(length - at) * SAMPLE + LANES] = -lane[at * SAMPLE + LANES]


@helper
def write_signal(p: Fourier, signal: int, lane: Floats) -> None:
    y, step = start_of(p, p.y, signal), p.inner * p.y.parts
    scale = np.float32(1 / p.tables.length if p.is_inverse else 1)
    imaginary_scale = -scale if p.is_inverse else scale
    for at in range(p.y.samples):
        y[at * step] = lane[at * SAMPLE] * scale
        if p.y.parts == 2:
            y[at * step + 1] = lane[at * SAMPLE + LANES] * imaginary_scale


@kernel
def fourier(p: Fourier, task: int, scratch: Floats) -> int:
    length, padded = p.tables.length, transform_length(p.tables.length)
    roots, chirp, spectrum = p.tables.data, p.tables.data + 2 * padded, p.tables.data + 2 * (padded + length)
    stop = min((task + 1) * p.signals_per_task, p.signals)
    for first in range(task * p.signals_per_task, stop, LANES):
        clear(scratch, padded)
        for lane in range(min(LANES, stop - first)):
            read_signal(p, first + lane, scratch + lane)
        if padded == length:
            row = scratch + transform(scratch, 0, roots, length) * length * SAMPLE
        else:
            multiply(scratch, chirp, length, 1)
            at = transform(scratch, 0, roots, padded)
            multiply(scratch + at * padded * SAMPLE, spectrum, padded, -1)
            row = scratch + transform(scratch, at, roots, padded) * padded * SAMPLE
            multiply(row, chirp, length, -1)
        for lane in range(min(LANES, stop - first)):
            write_signal(p, first + lane, row + lane)
    return 0
