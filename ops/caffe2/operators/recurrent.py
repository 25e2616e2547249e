"""Recurrent cells and layers. Sequences are [step, batch, feature], and states [1, batch, feature]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import require_rank, sizes_of
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import INT64
from ..arguments import require_argument
from ..table import Float, Index, Weight, operator
from .common import as_vector, calculate, cut, expect_shape, reshaped, shaped_like, size_of, size_vector


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What a sequence's state does once the sequence has ended: it stays, or it drops to zero."""

    sequence_lengths: bool = True
    drop_states: bool = False

    def apply(self, b: Builder, new: Value, old: Value, timing: Sequence[Value]) -> Value:
        expected = "the lengths and the timestep" if self.sequence_lengths else "only the timestep"
        require_argument(len(timing) == 1 + self.sequence_lengths, f"the gates must be followed by {expected}")
        if not self.sequence_lengths:
            return new
        lengths = reshaped(b, timing[0], size_of(b, old, 1), [1])
        is_running = b.add("Less", cut(b, as_vector(b, timing[1]), 0, 0, 1), lengths)
        return calculate(b, "Where", is_running, new, 0 if self.drop_states else old)


def _gates(b: Builder, gates: Value, count: int, state: Value) -> Sequence[Value]:
    require_rank(state, 3)
    shape = size_vector(b, sizes_of(b, state, (0, 1)), calculate(b, "Mul", size_of(b, state, 2), count))
    return b.node(
        "Split", expect_shape(b, gates, shape, f"to be {count} gates for '{state.name}'"), axis=2, count=count
    ).outputs


def _lstm(b: Builder, cell: Value, admit: Value, keep: Value, emit: Value, new: Value) -> tuple[Value, Value]:
    kept, admitted = (
        b.add("Mul", b.add("Sigmoid", keep), cell),
        b.add("Mul", b.add("Sigmoid", admit), b.add("Tanh", new)),
    )
    cell = b.add("Add", kept, admitted)
    return b.add("Mul", b.add("Sigmoid", emit), b.add("Tanh", cell)), cell


@operator("LSTMUnit", outputs=2)
def lstm_unit(
    b: Builder, hidden: Float, cell: Float, gates: Float, *timing: Index, ending: Ending, forget_bias: float = 0.0
) -> tuple[Value, Value]:
    admit, keep, emit, new = _gates(b, gates, 4, cell)
    new_hidden, new_cell = _lstm(b, cell, admit, calculate(b, "Add", keep, forget_bias), emit, new)
    return ending.apply(b, new_hidden, shaped_like(b, hidden, cell), timing), ending.apply(b, new_cell, cell, timing)


@operator("GRUUnit")
def gru_unit(b: Builder, hidden: Float, gates: Float, *timing: Index, ending: Ending) -> Value:
    """The reset gate has done its work before."""
    _, update, new = _gates(b, gates, 3, hidden)
    kept = b.add("Sigmoid", update)
    mixed = b.add("Add", b.add("Mul", hidden, kept), b.add("Mul", b.add("Tanh", new), calculate(b, "Sub", 1, kept)))
    return ending.apply(b, mixed, hidden, timing)


def _lstm_layer(b: Builder, x: Value, states: Sequence[Value], sides: Sequence[Sequence[Value]]) -> Sequence[Value]:
    """Every step's hidden state, then the last hidden states and cells."""
    count, units = len(sides), b.size(sides[0][1], 1)

    def joined(parts: Sequence[Value]) -> Value:
        """The sides' rows one after the other, with the gate that emits moved from last to second."""
        for part in parts:
            require(b.size(part, 0) == 4 * units, f"{{0}} must have 4 gates of {units} rows", part.type)
        rows = np.arange(count * 4 * units).reshape(count, 4, units)[:, [0, 3, 1, 2]]
        return b.fold("Gather", b.fold("Concat", *parts, axis=0), b.constant(rows.ravel(), INT64))

    x_weights, weights, *biases = map(joined, zip(*sides, strict=True))
    x_bias, bias = biases or (None, b.constant(np.zeros(count * 4 * units), x.type.dtype))
    weights = b.fold("Reshape", weights, b.constant([count, 4 * units, units], INT64))
    inputs = b.add("Dense", x, x_weights, x_bias), weights, b.fold("Reshape", bias, b.constant([count, -1], INT64))
    y, *last = b.node("Recurrence", *inputs, *states, cell="lstm", units=units, backwards=(False, True)[:count]).outputs
    return b.add("MergeAxes", y, start=2, stop=4), *last


@operator("InferenceLSTM", outputs=3)
def lstm(
    b: Builder,
    x: Float,
    hiddens: Float,
    cells: Float,
    *weights: Weight,
    num_layers: int = 1,
    has_biases: bool = True,
    batch_first: bool = False,
    bidirectional: bool = False,
) -> list[Value]:
    """PyTorch's LSTM, with its weights in its order."""
    directions, each = 1 + bidirectional, 4 if has_biases else 2
    count = num_layers * directions
    require_argument(count > 0 and len(weights) == count * each, f"these layers need {count * each} weights and biases")
    require_rank(x, 3)
    x = b.add("Transpose", x, perm=(1, 0, 2)) if batch_first else x
    shape = size_vector(b, [count], size_of(b, x, 1), size_of(b, weights[1], 1))
    initial = [expect_shape(b, states, shape, "for these layers and this batch") for states in (hiddens, cells)]
    finals = []
    for first in range(0, count, directions):
        sides = [weights[index * each :][:each] for index in range(first, first + directions)]
        x, *last = _lstm_layer(b, x, [cut(b, states, 0, first, first + directions) for states in initial], sides)
        finals.append(last)
    x = b.add("Transpose", x, perm=(1, 0, 2)) if batch_first else x
    return [x, *(b.add("Concat", *states, axis=0) for states in zip(*finals, strict=True))]
