"""Recurrent layers: each gate's weights are packed, and one launch runs all steps."""

import numpy as np

from ...defs.recurrence import GATES
from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ..jit.machine import REGISTERS
from ..kernels.recurrence import Recurrence, recur
from ..kernels.tile import Tile
from ..launch import Launch, longs
from ..operands import grid, line
from ..work import Work
from .panels import FloatMatrices, packed
from .registry import Accepted, answers

TILE = Tile.of(4 if REGISTERS == 32 else 3)
"""Wide, so that a single sequence has enough sums under way to hide their latency."""


@answers("Recurrence")
def recurrence(node: Node) -> Accepted:
    x, weights, bias, first_h = node.operands[:4]
    cell, units, backwards = node.attrs["cell"], node.attrs["units"], node.attrs["backwards"]
    (steps, batch, _), sides, gates = x.type.sizes, len(backwards), GATES[cell]

    def build(work: Work) -> None:
        def locate() -> FloatMatrices:
            w = work.strided(weights)
            starts = grid((sides, gates), (w.strides[0], units * w.strides[1]))
            return FloatMatrices(w.data, starts, line(units, w.strides[2]), w.strides[1])

        lengths, padded_units = node.input(5), round_up(units, TILE.width)
        # Each task reads all of a side's weights at every step, so there are no more tasks than threads.
        block_rows = ceil_div(batch, ceil_div(work.threads, sides))
        params = Recurrence(
            x=work.operand(x).data,
            panels=packed(work, weights, "recurrence", (sides * gates, units, units), locate, TILE).data,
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
            tile=TILE,
        )
        work.add(Launch(recur, params, sides * ceil_div(batch, block_rows), scratch=block_rows * gates * padded_units))

    return Accepted(build)
