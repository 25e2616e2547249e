"""Reading an image at coordinates that a tensor gives; see `defs.sampling`, whose float32 arithmetic this repeats.

For a block of places, scratch holds a row for each coordinate, then for each tap a row of weights and one of offsets.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.pointers import as_ints
from ..jit.records import Fixed, Floats
from ..jit.values import DOUBLES, FLOATS, I32, INTS, Vec, as_int, broadcast, call_llvm, emit
from ..jit.vector import Register, any_lane, ceil_div, clamp, lanes, load, loop, splat, store, when, where
from .grids import GridAxis

BLOCK = 128
TAPS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}


class Sample(NamedTuple):
    x: Floats
    images: int
    channels: int
    pixels: int
    axes: Sequence[GridAxis]
    grid: Floats
    places: int
    y: Floats
    blocks_per_task: int
    rank: Fixed[int]
    mode: Fixed[str]
    padding: Fixed[str]
    margin: float
    """How far the coordinates -1 and 1 lie beyond the centres of the outermost pixels."""


def _remainder(x: Vec, period: Vec) -> Vec:
    """Exact, for a whole `period`: a huge `x` is reduced in steps whose products fit doubles."""
    b, result = emit(), Register(where(x < 0, x + period, x))
    with when(any_lane(~(abs(x) < period))):
        rest = b.fpext(x.llvm, DOUBLES)
        for scale, rounding in (2.0**80, "trunc"), (2.0**40, "trunc"), (1.0, "floor"):
            step = b.fpext((period * scale).llvm, DOUBLES)
            rest = b.fsub(rest, b.fmul(call_llvm(f"llvm.{rounding}.v{LANES}f64", DOUBLES, b.fdiv(rest, step)), step))
        result.value = Vec(b.fptrunc(rest, FLOATS))
    return result.value


def _reflected(x: Vec, low: Vec, high: Vec) -> Vec:
    span = high - low
    return where(span.equals(0), 0, high - abs(_remainder(x - low, span * 2) - span))


def _cubic_weights(distances: Vec, a: float = -0.75) -> Vec:
    near = (distances * (a + 2) - (a + 3)) * distances * distances + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * a
    return where(distances < 2, where(distances > 1, far, near), 0)


def _axis_taps(p: Sample, axis: GridAxis, coordinates: Vec) -> list[tuple[Vec, ir.Value]]:
    """(weights, offsets) for each tap along one axis."""
    last = splat(axis.size - 1)
    low, high = -splat(p.margin), last + p.margin
    centres = (coordinates + 1) * 0.5 * (high - low) + low
    if p.padding == "reflection" and p.mode != "cubic":
        centres = _reflected(centres, low, high)
    taps = []
    for offset in TAPS[p.mode]:
        places = centres.apply("rint" if p.mode == "nearest" else "floor") + offset
        distances = abs(places - centres)
        weights = _cubic_weights(distances) if p.mode == "cubic" else 1 - distances * (p.mode == "linear")
        if p.padding == "zeros":
            weights = where((places > -1) & (places < last + 1), weights, 0)
        elif p.padding == "reflection":
            places = _reflected(places, low, high)
        positions = emit().fptosi(where(places.is_nan(), 0, clamp(places, 0, last)).llvm, INTS)
        taps.append((weights, emit().mul(positions, broadcast(emit().trunc(as_int(axis.stride), I32)))))
    return taps


@intrinsic
def find_taps(p: Sample, scratch: Floats, count: int) -> None:
    """The lanes beyond `count` get offsets within the image too."""
    for start in loop(count, 0, LANES):
        coordinates = [load(scratch + a * BLOCK + start, count - start) for a in reversed(range(p.rank))]
        axes = [_axis_taps(p, p.axes[a], each) for a, each in enumerate(coordinates)]
        for tap, parts in enumerate(itertools.product(*axes)):
            weights, offsets = zip(*parts, strict=True)
            row = scratch + (p.rank + 2 * tap) * BLOCK + start
            store(row, functools.reduce(operator.mul, weights))
            store(row + BLOCK, Vec(emit().bitcast(functools.reduce(emit().add, offsets), FLOATS)))


@intrinsic
def sum_taps(p: Sample, scratch: Floats, plane: Floats, y: Floats, count: int) -> None:
    for part in lanes(count):
        total = Register(splat(0))
        for tap in loop(len(TAPS[p.mode]) ** p.rank):
            row = scratch + (p.rank + 2 * tap) * BLOCK + part.start
            weights, offsets, pixels = load(row), as_ints(row + BLOCK), FLOATS(None)
            for lane in range(LANES):  # as fast as a gather instruction, which many CPUs lack
                pixels = emit().insert_element(pixels, emit().load((plane + offsets[lane]).llvm), I32(lane))
            total.value += where(weights.equals(0), 0, Vec(pixels) * weights)
        part.store(y, total.value)


@kernel
def sample(p: Sample, task: int, scratch: Floats) -> int:
    blocks = ceil_div(p.places, BLOCK)
    for block in range(task * p.blocks_per_task, min((task + 1) * p.blocks_per_task, p.images * blocks)):
        image, first = block // blocks, block % blocks * BLOCK
        grid, count = p.grid + (image * p.places + first) * p.rank, min(BLOCK, p.places - first)
        for axis in range(p.rank):
            for place in range(count):
                scratch[axis * BLOCK + place] = grid[place * p.rank + axis]
        find_taps(p, scratch, count)
        for plane in range(image * p.channels, (image + 1) * p.channels):
            sum_taps(p, scratch, p.x + plane * p.pixels, p.y + (plane * p.places + first), count)
    return 0
