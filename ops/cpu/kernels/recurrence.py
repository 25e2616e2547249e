"""Recurrent layers. A task takes a few sequences through all their steps, on one side."""

from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.integers import QUAD, IntVec, load_ints
from ..jit.machine import LANES
from ..jit.pointers import as_bytes, as_ints
from ..jit.records import Fixed, Floats, Ints, Longs
from ..jit.transcendental import sigmoid, tanh
from ..jit.values import Vec
from ..jit.vector import Lanes, Register, ceil_div, either, lanes, load, loop, pick, splat, store, when
from .integer_product import BytePanels, add_spills, remove_skews, store_row_terms
from .quantization import quantize_whole
from .tile import INTEGER_FORMATS, Tile, accumulate, row_blocks


class Recurrence(NamedTuple):
    x: Floats
    panels: Floats
    """[side, gate, panel, unit, tile.width]"""
    byte_panels: BytePanels
    """In their place if the tile is for integers: a matrix of all gates for each side."""
    factors: Floats
    bias: Floats
    first_h: Floats
    first_c: Floats
    lengths: Ints
    length_stride: int
    """0 if one serves all sequences."""
    backwards: Longs
    y: Floats
    h: Floats
    c: Floats
    """The last states, which hold the current ones on the way."""
    steps: int
    batch: int
    sides: int
    units: int
    padded_units: int
    """Scratch is [row, gate, padded_units]: the products of the state with the weights.

    For byte weights, the sum of each row of the quantized state follows, and then that state.
    """
    block_rows: int
    cell: Fixed[str]
    gates: Fixed[int]
    tile: Tile


def _state_at(p: Recurrence, side: int, row: int) -> int:
    return (side * p.batch + row) * p.units


def _inputs(p: Recurrence, side: int, row: int, step: int) -> Floats:
    return p.x + ((step * p.batch + row) * p.sides + side) * p.gates * p.units


def _to_and_fro(step: int, turn: int, panels: int) -> int:
    """The panel for this turn, so that a step begins with the weights that are still in the cache."""
    return pick(step % 2 == 0, turn, panels - 1 - turn)


def _multiply(
    p: Recurrence, side: int, gates: range, a: Floats, stride: int, count: int, step: int, products: Floats
) -> None:
    """`count` rows of `a` times the weights of some gates, plus their bias."""
    tile, per_gate = p.tile, p.padded_units // p.tile.width
    panels = len(gates) * per_gate
    for turn in loop(panels):
        index = gates.start * per_gate + _to_and_fro(step, turn, panels)
        panel = p.panels + (side * p.gates * per_gate + index) * p.units * tile.width
        bias = p.bias + (side * p.gates + index // per_gate) * p.units
        starts = [index % per_gate * tile.width + j * LANES for j in range(tile.vectors)]
        for first, height in row_blocks(tile, count):
            rows = [first + i for i in range(height)]
            sums = [[Register(load(bias + start, p.units - start)) for start in starts] for _ in rows]
            accumulate(tile, sums, [a + row * stride for row in rows], panel, p.units, None)
            for row, totals in zip(rows, sums, strict=True):
                for j, total in enumerate(totals):
                    store(products + row * p.gates * p.padded_units + index * tile.width + j * LANES, total.value)


def _multiply_bytes(p: Recurrence, side: int, h: Floats, step: int, products: Floats) -> None:
    """Quantize the state of the whole batch, and multiply it by all gates' weights; see `integer_product`."""
    b, tile, columns = p.byte_panels, p.tile, p.gates * p.units
    row_sums = as_ints(products + p.batch * columns)
    stored = as_bytes(row_sums + p.batch)
    scale, zero_point = quantize_whole(h, stored, p.batch * p.units)
    with when(b.is_skewed != 0):
        store_row_terms(b, row_sums, p.batch, lambda row: stored + row * p.units, lambda: [0], p.units)
    panels, quads = ceil_div(columns, tile.width), ceil_div(p.units, QUAD)
    for turn in loop(panels):
        index = _to_and_fro(step, turn, panels)
        number, across = side * panels + index, range(0, tile.width, LANES)
        parts = [Lanes(index * tile.width + at, columns - index * tile.width - at) for at in across]
        firsts = [load_ints(b.filter_sums + number * tile.width + at) * (0 - zero_point) for at in across]
        for first, height in row_blocks(tile, p.batch):
            rows = [first + i for i in range(height)]
            sums = [[Register(start.as_bits()) for start in firsts] for _ in rows]
            pointers = [stored + row * p.units for row in rows]
            accumulate(tile, sums, pointers, b.data + number * quads * tile.width, quads, None)
            if tile.weights == "small bytes":
                add_spills(b, sums, pointers, number, None)
            remove_skews(b, sums, number, [row_sums + row for row in rows])
            for part, column in zip(parts, zip(*sums, strict=True), strict=True):
                factor, bias = scale * part.load(p.factors + side * columns), part.load(p.bias + side * columns)
                for row, total in zip(rows, column, strict=True):
                    part.store(products + row * columns, IntVec.bits_of(total.value).to_floats() * factor + bias)


@intrinsic
def begin(p: Recurrence, side: int, top: int, count: int) -> None:
    start = _state_at(p, side, top)
    for part in lanes(count * p.units):
        part.store(p.h + start, part.load(p.first_h + start))
        if p.cell == "lstm":
            part.store(p.c + start, part.load(p.first_c + start))


@intrinsic
def multiply_states(p: Recurrence, side: int, top: int, count: int, step: int, products: Floats) -> None:
    h = p.h + _state_at(p, side, top)
    if p.tile.weights in INTEGER_FORMATS:
        _multiply_bytes(p, side, h, step, products)
        return
    _multiply(p, side, range(2 if p.cell == "gru" else p.gates), h, p.units, count, step, products)
    if p.cell != "gru":
        return
    resets, stride = products + p.padded_units, p.gates * p.padded_units
    for row in loop(count):  # the state that has been reset takes the place of the reset gate
        for part in lanes(p.units):
            reset = sigmoid(part.load(_inputs(p, side, top + row, step) + p.units) + part.load(resets + row * stride))
            part.store(resets + row * stride, reset * part.load(h + row * p.units))
    _multiply(p, side, range(2, 3), resets, stride, count, step, products)


def _next_state(p: Recurrence, part: Lanes, x: Floats, products: Floats, state: int) -> Vec:
    """The new `h`. An LSTM's `c` is updated in place."""
    given = [part.load(x + gate * p.units) for gate in range(p.gates)]
    recalled = [part.load(products + gate * p.padded_units) for gate in range(p.gates)]
    gates = [a + b for a, b in zip(given, recalled, strict=True)]
    if p.cell == "rnn":
        return tanh(gates[0])
    if p.cell == "lstm":
        admit, emit, keep = map(sigmoid, gates[:3])
        c = keep * part.load(p.c + state) + admit * tanh(gates[3])
        part.store(p.c + state, c)
        return emit * tanh(c)
    keep, new = sigmoid(gates[0]), gates[2] if p.cell == "gru" else given[2] + sigmoid(gates[1]) * recalled[2]
    return (1 - keep) * tanh(new) + keep * part.load(p.h + state)


@intrinsic
def advance(p: Recurrence, side: int, row: int, step: int, products: Floats) -> None:
    y, state = p.y + ((step * p.batch + row) * p.sides + side) * p.units, _state_at(p, side, row)
    for is_running in either(p.lengths[row * p.length_stride] > step):
        for part in lanes(p.units):
            h = _next_state(p, part, _inputs(p, side, row, step), products, state) if is_running else splat(0)
            part.store(y, h)
            if is_running:
                part.store(p.h + state, h)


@kernel
def recur(p: Recurrence, task: int, scratch: Floats) -> int:
    side, block = divmod(task, ceil_div(p.batch, p.block_rows))
    top = block * p.block_rows
    count = min(p.block_rows, p.batch - top)
    longest = 0
    for row in range(top, top + count):
        longest = max(longest, p.lengths[row * p.length_stride])
    begin(p, side, top, count)
    for turn in range(p.steps):
        step = p.steps - 1 - turn if p.backwards[side] else turn
        if step < longest:
            multiply_states(p, side, top, count, step, scratch)
        for row in range(count):
            advance(p, side, top + row, step, scratch + row * p.gates * p.padded_units)
    return 0
