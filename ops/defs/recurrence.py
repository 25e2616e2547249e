"""The part of a recurrent layer that must go step by step."""

from typing import Literal

import numpy as np

from ..ir.schema import op, require, require_dtype
from ..ir.sizes import shapes_may_equal
from ..ir.types import BYTES, FLOAT32, FLOAT64, FLOATS, INT32, INT64, TensorType
from ..process import blas
from .elementwise import sigmoid
from .quantization import dynamic_quantize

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
    w_zeros: TensorType | None = None,
    factors: TensorType | None = None,
    *,
    cell: Cell,
    units: int,
    backwards: tuple[bool, ...],
) -> list[TensorType]:
    require(x.rank == 3, "input {0} must be [step, batch, gates]", x)
    require((c is not None) == (cell == "lstm"), "an LSTM has two states, and other cells have one")
    (steps, batch, _), sides, width = x.dims, len(backwards), GATES[cell] * units
    state = sides, batch, units
    require((w_zeros is None) == (factors is None), "byte weights need both zero points and factors")
    require_dtype((x.dtype,), *filter(None, [bias, h, c]))
    require_dtype(BYTES if w_zeros else (x.dtype,), *filter(None, [weights, w_zeros]))
    if factors:
        require(cell == "lstm", "only an LSTM takes byte weights")
        require_dtype((FLOAT32,), x, factors)
    columns = sides, width
    shapes = (steps, batch, sides * width), (*columns, units), columns, state, state, columns, columns
    for given, shape in zip((x, weights, bias, h, c, w_zeros, factors), shapes, strict=True):
        if given:
            require(shapes_may_equal(given.dims, shape), f"{{0}} must be {x.with_shape(shape)}", given)
    if lengths:
        require_dtype((INT32,), lengths)
        require(shapes_may_equal(lengths.dims, (batch,)), "{0} must hold a length for each of {1}", lengths, x)
    return [TensorType(x.dtype, shape) for shape in [(steps, batch, sides, units), state, state][: 3 if c else 2]]


def _byte_product(h: np.ndarray, centred: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """DynamicQuantize, then QuantizedDense. float64 holds every sum."""
    stored, scale, zero = dynamic_quantize(h)
    sums = blas.matmul(stored.astype(FLOAT64) - zero, centred.T).astype(INT64).astype(INT32)
    return sums.astype(FLOAT32) * (scale * factors)


def _step(
    cell: Cell, x: np.ndarray, product: np.ndarray, weights: np.ndarray, bias: np.ndarray, *states: np.ndarray
) -> list[np.ndarray]:
    h, product = states[0], product + bias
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


@op("Recurrence", infer=_recurrence_type, dtypes=FLOATS, data_inputs=slice(1))
def recurrence(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    h: np.ndarray,
    c: np.ndarray | None = None,
    lengths: np.ndarray | None = None,
    w_zeros: np.ndarray | None = None,
    factors: np.ndarray | None = None,
    *,
    cell: Cell,
    units: int,
    backwards: tuple[bool, ...],
) -> list[np.ndarray]:
    """Every step's `h` as [step, batch, side, unit], then the last states. Each side runs forwards or `backwards`.

    `x` has been through the input weights, and is [step, batch, side * gate * unit], with the gates in ONNX's order.
    The states are [side, batch, unit]. Past its length, a sequence keeps its states and gives zeros.

    An LSTM's weights may be bytes, with `w_zeros` and `factors` as [side, gate * unit]. Each step then quantizes `h`
    as DynamicQuantize does, with one range for all of a side's sequences, even those that have ended.
    """
    if w_zeros is not None:
        weights = weights.astype(FLOAT64) - w_zeros[..., None]
    steps, batch, _ = x.shape
    y = np.zeros((steps, batch, len(backwards), units), x.dtype)
    states = [state.copy() for state in (h, c) if state is not None]
    for side, inputs in enumerate(np.split(x, len(backwards), axis=2)):
        for step in range(steps)[:: -1 if backwards[side] else 1]:
            rows = slice(None) if lengths is None else step < lengths
            if factors is None:
                product = blas.matmul(states[0][side, rows], weights[side].T)
            else:
                product = _byte_product(states[0][side], weights[side], factors[side])[rows]
            old = (state[side, rows] for state in states)
            new = _step(cell, inputs[step, rows], product, weights[side], bias[side], *old)
            for state, value in zip(states, new, strict=True):
                state[side, rows] = value
            y[step, rows, side] = new[0]
    return [y, *states]
