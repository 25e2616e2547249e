"""Quantized tensors, element by element: to and from floats, sums, padding and pooling."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import IntRegister, IntVec, load_codes, splat_int, store_bytes
from ..jit.records import Bytes, Fixed, Floats, Longs
from ..jit.values import Pointer, Vec
from ..jit.vector import Lanes, lane_groups, lanes, loop, splat, where
from .depthwise import Slide, first_tap, tap_stop
from .reduction import CHAINS

_NO_FRACTION = 1.5 * 2**23
"""Adding this rounds a float, and leaves the whole number in its low bits."""


class ByteTarget(NamedTuple):
    """A quantized result; see `defs.quantized.Rounding`."""

    data: Bytes
    pitch: int
    factor: float
    zero_point: int
    fewest: float
    most: float
    """The steps from the zero point that a byte may stand for."""


def store_steps(y: ByteTarget, offset: int, part: Lanes, steps: Vec) -> None:
    steps = where(steps > y.fewest, steps, y.fewest)
    steps = where(steps < y.most, steps, y.most)
    store_bytes(y.data + (offset + part.start), IntVec.bits_of(steps + _NO_FRACTION) + y.zero_point, part.count)


def store_sums(y: ByteTarget, pixel: int, part: Lanes, sums: IntVec) -> None:
    store_steps(y, pixel * y.pitch, part, sums.to_floats() * y.factor)


class ByteSource(NamedTuple):
    data: Bytes
    zero_point: int
    factor: float


def _scaled(x: ByteSource, part: Lanes) -> Vec:
    return (load_codes(x.data + part.start, part.count) - x.zero_point).to_floats() * x.factor


class Conversion(NamedTuple):
    """Each op uses the operands that it has."""

    floats: Floats
    first: ByteSource
    second: ByteSource
    y: ByteTarget
    size: int
    size_per_task: int
    op: Fixed[str]


@intrinsic
def convert_stretch(p: Conversion, start: int, stop: int) -> None:
    for part in lanes(stop, start):
        if p.op == "Quantize":
            store_steps(p.y, 0, part, part.load(p.floats) / splat(p.first.factor))
        elif p.op == "Dequantize":
            part.store(p.floats, _scaled(p.first, part))
        else:
            store_steps(p.y, 0, part, _scaled(p.first, part) + _scaled(p.second, part))


@kernel
def convert(p: Conversion, task: int, scratch: Floats) -> int:
    convert_stretch(p, task * p.size_per_task, min((task + 1) * p.size_per_task, p.size))
    return 0


class Shuffle(NamedTuple):
    """y[row, i] = x[row, sources[i]]"""

    x: Bytes
    y: Bytes
    sources: Longs
    width: int
    rows: int
    rows_per_task: int


@kernel
def shuffle_bytes(p: Shuffle, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        for i in range(p.width):
            p.y[row * p.width + i] = p.x[row * p.width + p.sources[i]]
    return 0


class BytePooling(NamedTuple):
    x: Bytes
    zero_point: int
    y: ByteTarget
    channels: int
    down: Slide
    across: Slide
    rows: int
    rows_per_task: int
    reduction: Fixed[str]


@intrinsic
def pool_byte_row(p: BytePooling, image: int, row: int) -> None:
    down, across = p.down, p.across
    top, bottom = first_tap(down, row), tap_stop(down, row)
    for column in loop(across.count):
        left, right = first_tap(across, column), tap_stop(across, column)
        line = image * down.size + row * down.stride - down.head
        corner: Pointer = p.x + (line * across.size + column * across.stride - across.head) * p.channels
        for group in lane_groups(p.channels, CHAINS):
            results = [IntRegister(splat_int(0) - (p.zero_point if p.reduction == "max" else 0)) for _ in group]
            for i in loop(bottom, top):
                for j in loop(right, left):
                    cell = corner + (i * down.dilation * across.size + j * across.dilation) * p.channels
                    for part, result in zip(group, results, strict=True):
                        x = load_codes(cell + part.start, part.count) - p.zero_point
                        result.value = x.maximum(result.value) if p.reduction == "max" else x + result.value
            for part, result in zip(group, results, strict=True):
                store_sums(p.y, (image * down.count + row) * across.count + column, part, result.value)


@kernel
def pool_bytes(p: BytePooling, task: int, scratch: Floats) -> int:
    for index in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image, row = divmod(index, p.down.count)
        pool_byte_row(p, image, row)
    return 0
