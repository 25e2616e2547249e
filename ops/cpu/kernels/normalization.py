"""Softmax and the normalizations that work along each row of a matrix."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Fixed, Floats
from ..jit.transcendental import exp, exp_of_negative, log
from ..jit.values import Pointer, Vec
from ..jit.vector import Lanes, Register, fma, lanes, load, loop, splat, store
from .reduction import reduce_parts, reduce_row


class RowTasks(NamedTuple):
    x: Floats
    y: Floats
    count: int  # type: ignore[assignment]
    length: int
    per_task: int


@intrinsic
def softmax_row(x: Pointer, y: Pointer, length: int) -> None:
    peak = reduce_row("peak", x, length)

    def weight(part: Lanes) -> Vec:
        part.store(y, value := exp_of_negative(part.load(x) - peak))
        return value

    scale = 1 / reduce_parts("sum", length, weight)
    for part in lanes(length):
        part.store(y, part.load(y) * scale)


@kernel
def softmax(p: RowTasks, task: int, scratch: Floats) -> int:
    for row in range(task * p.per_task, min((task + 1) * p.per_task, p.count)):
        softmax_row(p.x + row * p.length, p.y + row * p.length, p.length)
    return 0


class LayerNorm(NamedTuple):
    rows: RowTasks
    scale: Floats
    bias: Floats
    epsilon: float
    centered: Fixed[bool]


@intrinsic
def standardize_row(p: LayerNorm, x: Floats, y: Floats) -> None:
    length, mean = p.rows.length, splat(0)
    if p.centered:
        rough = reduce_row("sum", x, length) / length  # what rounding leaves of a flat row would be scaled up to 1
        mean = rough + reduce_row("sum", x, length, lambda v: v - rough) / length
    variance = reduce_row("sum", x, length, lambda v: (v - mean) * (v - mean)) / length
    factor = 1 / (variance + p.epsilon).apply("sqrt")
    for part in lanes(length):
        part.store(y, fma((part.load(x) - mean) * factor, part.load(p.scale), part.load(p.bias)))


@kernel
def layer_norm(p: LayerNorm, task: int, scratch: Floats) -> int:
    rows = p.rows
    for row in range(task * rows.per_task, min((task + 1) * rows.per_task, rows.count)):
        standardize_row(p, rows.x + row * rows.length, rows.y + row * rows.length)
    return 0


class LocalResponse(NamedTuple):
    rows: RowTasks
    size: int
    weight: float
    bias: float
    exponent: float
    takes_roots: Fixed[bool]
    """For the usual exponent of -3/4, which two square roots give sooner."""


LRN_BATCH = 8
"""Rows squared before any is summed: reading a store back at an offset stalls until it has settled."""


def lrn_scratch_stride(length: int, size: int) -> int:
    return length + size + 2 * LANES


@intrinsic
def normalize_locally(p: LocalResponse, first: int, count: int, squares: Floats) -> None:
    length, margin = p.rows.length, (p.size - 1) // 2
    stride = lrn_scratch_stride(length, p.size)
    for row in loop(count):
        for position in loop(margin, 0, LANES):
            store(squares + row * stride + position, splat(0))
        for position in loop(p.size + LANES, 0, LANES):
            store(squares + row * stride + margin + length + position, splat(0), p.size + LANES - margin - position)
        for part in lanes(length):
            x = part.load(p.rows.x + (first + row) * length)
            part.store(squares + row * stride + margin, x * x)
    for row in loop(count):
        for part in lanes(length):
            total = Register(splat(0))
            for neighbour in loop(p.size):
                total.value += load(squares + row * stride + part.start + neighbour)
            base = fma(total.value, p.weight, p.bias)
            root = base.apply("sqrt")
            factor = 1 / (root * root.apply("sqrt")) if p.takes_roots else exp(log(base) * p.exponent)
            part.store(p.rows.y + (first + row) * length, part.load(p.rows.x + (first + row) * length) * factor)


@kernel
def local_response_norm(p: LocalResponse, task: int, scratch: Floats) -> int:
    stop = min((task + 1) * p.rows.per_task, p.rows.count)
    for first in range(task * p.rows.per_task, stop, LRN_BATCH):
        normalize_locally(p, first, min(LRN_BATCH, stop - first), scratch)
    return 0
