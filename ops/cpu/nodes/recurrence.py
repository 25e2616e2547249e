"""Recurrent layers: each gate's weights are packed, and one launch runs all steps."""

import numpy as np

from ...defs.recurrence import GATES
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ..jit.integers import QUAD
from ..jit.machine import REGISTERS
from ..kernels.integer_product import BytePanels
from ..kernels.recurrence import Recurrence, recur
from ..kernels.tile import Tile
from ..launch import NOWHERE, Launch, longs
from ..operands import grid, line
from ..work import Work
from .byte_panels import ByteMatrices, packed_bytes
from .panels import FloatMatrices, packed
from .registry import Accepted, answers

TILE = Tile.of(4 if REGISTERS == 32 else 3)
"""Wide, so that a single sequence has enough sums under way to hide their latency."""
NO_BYTES = BytePanels(NOWHERE, NOWHERE, NOWHERE, False, 0, NOWHERE, NOWHERE, NOWHERE, TILE)


@answers("Recurrence")
def recurrence(node: Node) -> Accepted | Declined:
    x, weights, bias, first_h = node.operands[:4]
    cell, units, backwards = node.attrs["cell"], node.attrs["units"], node.attrs["backwards"]
    (steps, batch, _), sides, gates = x.type.sizes, len(backwards), GATES[cell]
    lengths, w_zeros, factors = map(node.input, (5, 6, 7))
    if w_zeros and not (weights.is_constant and w_zeros.is_constant):
        return Declined("the byte weights or their zero points can change between runs")

    def build(work: Work) -> None:
        def locate() -> FloatMatrices:
            w = work.strided(weights)
            starts = grid((sides, gates), (w.strides[0], units * w.strides[1]))
            return FloatMatrices(w.data, starts, line(units, w.strides[2]), w.strides[1])

        if w_zeros:
            matrices = ByteMatrices(weights, w_zeros.array, (sides, gates * units, 1, units), "recurrence", np.asarray)
            panels, byte_panels, padded_units = NOWHERE, packed_bytes(work, matrices), units
            # One range spans a side's sequences, so one task takes them all.
            block_rows, state_words = batch, 1 + ceil_div(units, QUAD)
        else:
            panels = packed(work, weights, "recurrence", (sides * gates, units, units), locate, TILE).data
            byte_panels, padded_units = NO_BYTES, round_up(units, TILE.width)
            # Each task reads all of a side's weights at every step, so there are no more tasks than threads.
            block_rows, state_words = ceil_div(batch, ceil_div(work.threads, sides)), 0
        params = Recurrence(
            x=work.operand(x).data,
            panels=panels,
            byte_panels=byte_panels,
            factors=work.operand(factors).data if factors else NOWHERE,
            bias=work.operand(bias).data,
            first_h=work.operand(first_h).data,
            first_c=work.operand(node.input(4) or first_h).data,
            lengths=work.operand(lengths).data if lengths else longs([steps]),  # its low half comes first
            length_stride=lengths is not None,
            backwards=longs(np.array(backwards)),
            y=work.operand(node.outputs[0]).data,
            h=work.operand(node.outputs[1]).data,
            c=work.operand(node.outputs[-1]).data,
            steps=steps,
            batch=batch,
            sides=sides,
            units=units,
            padded_units=padded_units,
            block_rows=block_rows,
            cell=cell,
            gates=gates,
            tile=byte_panels.tile,
        )
        scratch = block_rows * (gates * padded_units + state_words)
        work.add(Launch(recur, params, sides * ceil_div(batch, block_rows), scratch=scratch))

    return Accepted(build)
