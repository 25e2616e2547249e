"""What integer layers do to their sums while those are still in registers; see `defs.quantized_layers`."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.integers import IntVec, load_codes, load_ints
from ..jit.machine import LANES
from ..jit.pointers import as_bytes
from ..jit.records import Bytes, Fixed, Floats, Ints
from ..jit.values import Vec
from ..jit.vector import Lanes, Register, either, when
from .byte_results import ByteRounding, rounded, store_steps
from .epilogue import Output, finish


class Addend(NamedTuple):
    """The other input of a QuantizedSum that follows the layer, with that node's attributes."""

    data: Bytes
    pitch: int
    zero_point: int
    factor: float
    own_factor: float
    offset: float
    rounding: ByteRounding


class IntegerOutput(NamedTuple):
    x_zero: Bytes
    x_shift: int
    """What was added to the input's bytes to make them unsigned, but not yet to their zero point."""
    bias: Ints
    factors: Floats
    x_scale: Floats
    out: Output
    """Its data and pitch count the result's own elements, and its bias is the one of floats."""
    has_float_bias: int
    rounding: ByteRounding
    addend: Addend
    gives: Fixed[str]
    """"sums", "floats", "bytes", or "added bytes" with the addend."""


def first_sum(y: IntegerOutput, channels: Lanes, filter_sums: IntVec) -> IntVec:
    """The bias, less what the input's zero point will add."""
    return load_ints(y.bias + channels.start, channels.count) - filter_sums * ((y.x_zero[0] + y.x_shift) & 255)


def finish_sums(
    y: IntegerOutput, pixels: Sequence[int], channels: Sequence[Lanes], sums: Sequence[Sequence[Register[Vec]]]
) -> None:
    """Store `sums[pixel][vector]`, which hold the bits of integers. The channels follow each other."""
    if y.gives == "sums":
        for pixel, row in zip(pixels, sums, strict=True):
            for part, total in zip(channels, row, strict=True):
                part.store(y.out.data + pixel * y.out.pitch, total.value)
        return
    for part, column in zip(channels, zip(*sums, strict=True), strict=True):
        factor = y.x_scale[0] * part.load(y.factors)
        for total in column:
            total.value = IntVec.bits_of(total.value).to_floats() * factor
    with when(y.has_float_bias != 0):
        for row in sums:
            for part, total in zip(channels, row, strict=True):
                total.value += part.load(y.out.bias)
    if y.gives == "floats":
        finish(y.out, pixels, channels, sums)
        return
    start, count = channels[0]
    for is_whole in [True] if count is None else either(count >= len(channels) * LANES):
        for pixel, row in zip(pixels, sums, strict=True):
            _store_pixel(y, pixel, start, None if is_whole else count, [total.value for total in row])


def _store_pixel(y: IntegerOutput, pixel: int, start: int, count: int | None, steps: list[Vec]) -> None:
    rounding, other = y.rounding, y.addend
    if y.gives == "added bytes":
        for j, own in enumerate(steps):
            at, left = pixel * other.pitch + start + j * LANES, None if count is None else count - j * LANES
            theirs = (load_codes(other.data + at, left) - other.zero_point).to_floats()
            steps[j] = rounded(rounding, own) * other.own_factor + theirs * other.factor + other.offset
        rounding = other.rounding
    store_steps(as_bytes(y.out.data) + (pixel * y.out.pitch + start), rounding, steps, count)
