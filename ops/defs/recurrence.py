"""The part of a recurrent layer that must go step by step."""

from typing import Literal

import numpy as np

from ..ir.schema import op, require, require_dtype
from ..ir.sizes import shapes_may_equal
from ..ir.types import FLOATS, INT32, TensorType
from ..process import blas
from .elementwise import sigmoid

Cell = Literal["rnn", "gru", "linear_gru", "lstm"]
"""A "gru" resets its state before the product with the weights, and a "linear_gru" resets that product."""

GATES: dict[Cell, int] = {"rnn": 1, "gru": 3, "linear_gru": 3, "lstm": 4}


def _recurrence_type(
    x: TensorType,
    weights: TensorType,
    bias: TensorType,
    h: TensorType,
    c: TensorType | None = None,
    lengths: TensorType | None = None,
    *,
    cell: Cell,
    units: int,
    backwards: tuple[bool, ...],
) -> list[TensorType]:
    require(x.rank == 3, "input {0} must be [step, batch, gates]", x)
    require((c is not None) == (cell == "lstm"), "an LSTM has two states, and other cells have one")
    (steps, batch, _), sides, width = x.dims, len(backwards), GATES[cell] * units
    state = sides, batch, units
    shapes = (steps, batch, sides * width), (sides, width, units), (sides, width), state, state
    for given, shape in zip((x, weights, bias, h, c), shapes, strict=True):
        if given:
            require(shapes_may_equal(given.dims, shape), f"{{0}} must be {x.with_shape(shape)}", given)
    if lengths:
        require_dtype((INT32,), lengths)
        require(shapes_may_equal(lengths.dims, (batch,)), "{0} must hold a length for each of {1}", lengths, x)
    return [TensorType(x.dtype, shape) for shape in [(steps, batch, sides, units), state, state][: 3 if c else 2]]


def _step(cell: Cell, x: np.ndarray, weights: np.ndarray, bias: np.ndarray, *states: np.ndarray) -> list[np.ndarray]:
    h = states[0]
    product = blas.matmul(h, weights.T) + bias
    gates = np.split(x + product, GATES[cell], axis=1)
    if cell == "rnn":
        return [np.tanh(gates[0])]
    if cell == "lstm":
        admit, emit, keep = map(sigmoid, gates[:3])
        c = keep * states[1] + admit * np.tanh(gates[3])
        return [emit * np.tanh(c), c]
    keep, reset = map(sigmoid, gates[:2])
    new = slice(2 * h.shape[1], None)
    recalled = reset * product[:, new] if cell == "linear_gru" else blas.matmul(reset * h, weights[new].T) + bias[new]
    return [(1 - keep) * np.tanh(x[:, new] + recalled) + keep * h]


@op("Recurrence", infer=_recurrence_type, dtypes=FLOATS, data_inputs=slice(5))
def recurrence(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    h: np.ndarray,
    c: np.ndarray | None = None,
    lengths: np.ndarray | None = None,
    *,
    cell: Cell,
    units: int,
    backwards: tuple[bool, ...],
) -> list[np.ndarray]:
    """Every step's `h` as [step, batch, side, unit], then the last states. Each side runs forwards or `backwards`.

    `x` has been through the input weights, and is [step, batch, side * gate * unit], with the gates in ONNX's order.
    The states are [side, batch, unit]. Past its length, a sequence keeps its states and gives zeros.
    """
    steps, batch, _ = x.shape
    y = np.zeros((steps, batch, len(backwards), units), x.dtype)
    states = [state.copy() for state in (h, c) if state is not None]
    for side, inputs in enumerate(np.split(x, len(backwards), axis=2)):
        for step in range(steps)[:: -1 if backwards[side] else 1]:
            rows = slice(None) if lengths is None else step < lengths
            new = _step(cell, inputs[step, rows], weights[side], bias[side], *(state[side, rows] for state in states))
            for state, value in zip(states, new, strict=True):
                state[side, rows] = value
            y[step, rows, side] = new[0]
    return [y, *states]
