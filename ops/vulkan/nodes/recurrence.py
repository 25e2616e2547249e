"""Recurrent layers."""

import numpy as np

from ...defs.recurrence import GATES
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least, most
from ...ir.types import INT32
from ..work import MAX_ITERATIONS, THREADS, OfSizes, Work
from .copies import copy
from .registry import Accepted, Target, answers

MAX_UNITS = 1024
"""A workgroup holds the state in shared memory, and one step must fit the limit on a thread's loops."""


@answers("Recurrence", attrs="cell units backwards")
def recurrence(node: Node, target: Target) -> Accepted | Declined:
    cell, backwards = node.attrs["cell"], node.attrs["backwards"]
    steps, batch, sides, units = node.outputs[0].type.sizes
    if node.input(6):
        return Declined("the shader takes no byte weights")
    if units > MAX_UNITS:
        return Declined(f"the shader takes at most {MAX_UNITS:,} units")
    width = GATES[cell] * units
    step_turns = ceil_div(units, THREADS) * (units + 4) * (2 if cell == "gru" else 1)
    steps_at_once = max(MAX_ITERATIONS // step_turns, 1)

    def build(work: Work) -> None:
        x, weights, bias, *initial = (work.operand(value) for value in node.inputs[:5] if value)
        y, *last = map(work.operand, node.outputs)
        given, whole = node.input(5), OfSizes(np.full, [batch, steps])
        lengths = work.operand(given) if given else work.table_of_sizes(whole, [batch], INT32)
        layer, tape = work.temporary((sides, units + 1, width)), work.temporary((steps + 2, batch, sides, units))
        states = [tape[steps + index].transpose(1, 0, 2) for index in range(len(initial))]
        for source, place in zip(
            [weights.transpose(0, 2, 1), bias, *initial], [layer[:, :units], layer[:, units], *states], strict=True
        ):
            copy(work, source, place)
        for first in range(0, round_up(steps, steps_at_once), steps_at_once):
            work.dispatch(
                "recurrence",
                [x, layer, lengths, tape],
                batch * sides * THREADS,
                turns=least(steps_at_once, steps) * step_turns,
                UNITS=units,
                GATES=GATES[cell],
                RESETS_FIRST=cell == "gru",
                steps=steps,
                batch=batch,
                sides=sides,
                backwards=sum(is_reversed << side for side, is_reversed in enumerate(backwards)),
                first=first,
                last=least(first + steps_at_once, steps),
            )
        for source, result in zip([tape[:steps], *states], [y, *last], strict=True):
            copy(work, source, result)

    largest = 4 * sides * most((steps + 2) * batch * units, (units + 1) * width)
    return target.too_large("its states or weights", largest) or Accepted(build)
