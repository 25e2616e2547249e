"""Instance norm on channels-last images, in three launches: moments of chunks, their merger, and the output."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.records import Floats
from ..jit.vector import Register, fma, lane_groups, lanes, least, loop, splat
from .epilogue import Output, finish
from .reduction import CHAINS


class Chunks(NamedTuple):
    """An image's pixels, cut into chunks that fit the first-level cache."""

    x: Floats
    pitch: int
    channels: int
    pixels: int
    size: int
    per_image: int
    count: int  # type: ignore[assignment]
    per_task: int
    moments: Floats
    """[chunk, (mean, sum of squared deviations), channel]"""
    factors: Floats
    """[image, (mean, scale / deviation), channel]"""


class Merger(NamedTuple):
    chunks: Chunks
    scale: Floats
    epsilon: float


class Normalizer(NamedTuple):
    chunks: Chunks
    out: Output


def extent(p: Chunks, chunk: int) -> tuple[int, int]:
    """A chunk's first pixel, counted over all images, and its length."""
    start = chunk % p.per_image * p.size
    return chunk // p.per_image * p.pixels + start, least(p.size, p.pixels - start)


@intrinsic
def measure_chunk(p: Chunks, chunk: int) -> None:
    first, count = extent(p, chunk)
    moments = p.moments + chunk * 2 * p.channels
    for group in lane_groups(p.channels, CHAINS):
        sums, squares = ([Register(splat(0)) for _ in group] for _ in range(2))
        # Summing differences keeps a large mean from swamping them, and gives a flat channel its very value.
        pivots = [part.load(p.x + first * p.pitch) for part in group]
        for pixel in loop(first + count, first):
            for part, pivot, total in zip(group, pivots, sums, strict=True):
                total.value += part.load(p.x + pixel * p.pitch) - pivot
        means = [pivot + total.value / count for pivot, total in zip(pivots, sums, strict=True)]
        for pixel in loop(first + count, first):
            for part, mean, total in zip(group, means, squares, strict=True):
                deviation = part.load(p.x + pixel * p.pitch) - mean
                total.value += deviation * deviation
        for part, mean, total in zip(group, means, squares, strict=True):
            part.store(moments, mean)
            part.store(moments + p.channels, total.value)


@kernel
def measure_chunks(p: Chunks, task: int, scratch: Floats) -> int:
    for chunk in range(task * p.per_task, min((task + 1) * p.per_task, p.count)):
        measure_chunk(p, chunk)
    return 0


@intrinsic
def merge_image(m: Merger, image: int) -> None:
    p = m.chunks
    first = image * p.per_image
    for part in lanes(p.channels):
        pivot, shift = part.load(p.moments + first * 2 * p.channels), Register(splat(0))
        for chunk in loop(first + p.per_image, first):
            shift.value = fma(part.load(p.moments + chunk * 2 * p.channels) - pivot, extent(p, chunk)[1], shift.value)
        mean, squares = pivot + shift.value / p.pixels, Register(splat(0))
        for chunk in loop(first + p.per_image, first):
            moments = p.moments + chunk * 2 * p.channels
            gap = part.load(moments) - mean
            squares.value += fma(gap * gap, extent(p, chunk)[1], part.load(moments + p.channels))
        deviation = (squares.value / p.pixels + m.epsilon).apply("sqrt")
        part.store(p.factors + image * 2 * p.channels, mean)
        part.store(p.factors + (image * 2 + 1) * p.channels, part.load(m.scale) / deviation)


@kernel
def merge_moments(p: Merger, image: int, scratch: Floats) -> int:
    merge_image(p, image)
    return 0


@intrinsic
def normalize_chunk(n: Normalizer, chunk: int) -> None:
    p = n.chunks
    first, count = extent(p, chunk)
    factors = p.factors + chunk // p.per_image * 2 * p.channels
    for pixel in loop(first + count, first):
        for part in lanes(p.channels):
            centered = part.load(p.x + pixel * p.pitch) - part.load(factors)
            y = fma(centered, part.load(factors + p.channels), part.load(n.out.bias))
            finish(n.out, [pixel], [part], [[Register(y)]])


@kernel
def normalize_chunks(p: Normalizer, task: int, scratch: Floats) -> int:
    for chunk in range(task * p.chunks.per_task, min((task + 1) * p.chunks.per_task, p.chunks.count)):
        normalize_chunk(p, chunk)
    return 0
