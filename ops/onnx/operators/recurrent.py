"""RNN, GRU and LSTM: one Dense layer for the inputs of all steps, then a Recurrence.

Other activations, clipping, peepholes, coupled gates and float64 take a loop with a Dense layer for the state instead.
So do byte weights that are not constant.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypedDict, Unpack

from ...defs.recurrence import GATES, Cell
from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import OpError, require
from ...ir.types import FLOAT32, INT32, INT64
from ..table import operator
from .activations import PARAMETERS, activate, known_activation
from .common import along, cast, cut, flip, index, like, move_axis, size, transpose, unsqueeze, vector, zeros
from .control import scanned
from .integer_layers import dynamic_quantize_matmul

GateFunction = Callable[[Value], Value]

_DEFAULT_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_CELLS: dict[str, Cell] = {"RNN": "rnn", "GRU": "gru", "LSTM": "lstm"}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
Direction = Literal["forward", "reverse", "bidirectional"]


class _Gating(TypedDict, total=False):
    activations: tuple[str, ...]
    activation_alpha: tuple[float, ...]
    activation_beta: tuple[float, ...]
    clip: float
    input_forget: int


def _activations(b: Builder, operator: str, directions: int, gating: _Gating) -> list[list[GateFunction]]:
    """For each direction. Each one that has an alpha or a beta takes the next."""
    each = len(_DEFAULT_ACTIVATIONS[operator])
    names = gating.get("activations") or _DEFAULT_ACTIVATIONS[operator] * directions
    given = {"alpha": iter(gating.get("activation_alpha", ())), "beta": iter(gating.get("activation_beta", ()))}
    functions: list[GateFunction] = [
        functools.partial(activate, b, name, {key: next(given[key], None) for key in given if key in PARAMETERS[name]})
        for name in map(known_activation, names)
    ]
    require(len(functions) >= each * directions, f"it needs {each * directions} activations")
    return [functions[side * each : (side + 1) * each] for side in range(directions)]


def _is_plain(operator: str, directions: int, gating: _Gating) -> bool:
    """Whether Recurrence has such gates."""
    pairs = zip(gating.get("activations", ()), _DEFAULT_ACTIVATIONS[operator] * directions, strict=False)
    are_usual = all(name.lower() == usual.lower() for name, usual in pairs)
    return are_usual and "clip" not in gating and not gating.get("input_forget")


class _Cell(NamedTuple):
    """One direction's step. Each method maps the states and the projected input to the new states."""

    b: Builder
    weights: Value
    bias: Value | None
    peepholes: Value | None
    activations: Sequence[GateFunction]
    clip: float | None
    is_variant: bool
    """`input_forget` for an LSTM, and `linear_before_reset` for a GRU."""
    quantization: tuple[Value, Value] | None = None
    """The scale and zero point of an LSTM's weights, if those are bytes [inputs, outputs]."""

    def rnn(self, h: Value, x: Value) -> list[Value]:
        return [self._gate(0, x, self.b.add("Dense", h, self.weights, self.bias))]

    def gru(self, h: Value, x: Value) -> list[Value]:
        b = self.b
        x_update, x_reset, x_new = self._parts(x, 3)
        if self.is_variant:
            h_update, h_reset, h_new = self._parts(b.add("Dense", h, self.weights, self.bias), 3)
            h_new = b.add("Mul", self._gate(0, x_reset, h_reset), h_new)
        else:
            biases = self._parts(self.bias, 3, 0) if self.bias else [None] * 3
            update, reset, new = zip(self._parts(self.weights, 3, 0), biases, strict=True)
            h_update = b.add("Dense", h, *update)
            h_new = b.add("Dense", b.add("Mul", self._gate(0, x_reset, b.add("Dense", h, *reset)), h), *new)
        kept, candidate = self._gate(0, x_update, h_update), self._gate(1, x_new, h_new)
        return [b.add("Add", b.add("Mul", b.add("Sub", like(h, 1), kept), candidate), b.add("Mul", kept, h))]

    def lstm(self, h: Value, c: Value, x: Value) -> list[Value]:
        b = self.b
        if self.quantization:
            recurring = dynamic_quantize_matmul(b, h, self.weights, *self.quantization, self.bias)
        else:
            recurring = b.add("Dense", h, self.weights, self.bias)
        admit, emit, keep, new = self._parts(b.add("Add", recurring, x), 4)

        def peek(which: int, cell: Value) -> list[Value]:
            return [b.add("Mul", cell, self._parts(self.peepholes, 3)[which])] if self.peepholes else []

        admit = self._gate(0, admit, *peek(0, c))
        keep = b.add("Sub", like(h, 1), admit) if self.is_variant else self._gate(0, keep, *peek(2, c))
        c = b.add("Add", b.add("Mul", keep, c), b.add("Mul", admit, self._gate(1, new)))
        return [b.add("Mul", self._gate(0, emit, *peek(1, c)), self.activations[2](c)), c]

    def _parts(self, x: Value, count: int, axis: int = -1) -> Sequence[Value]:
        node = self.b.node("Split", x, axis=axis, count=count)
        return [self.b.constant(part) for part in node.evaluate()] if x.is_constant else node.outputs

    def _gate(self, activation: int, *terms: Value) -> Value:
        total = functools.reduce(functools.partial(self.b.add, "Add"), terms)
        if self.clip is not None:
            total = self.b.add("Clip", total, low=-self.clip, high=self.clip)
        return self.activations[activation](total)


@operator("RNN", "GRU", "LSTM", widens=True)
def recurrent(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    operator: str,
    direction: Direction,
    layout: Literal[0, 1] = 0,
    hidden_size: int | None = None,
    linear_before_reset: int = 0,
    **gating: Unpack[_Gating],
) -> tuple[Value, ...]:
    backwards = _BACKWARDS[direction]
    count = len(backwards)
    functions = _activations(b, operator, count, gating)
    require_rank(x, 3)
    require_rank(r, 3)
    x = move_axis(b, x, layout, 0)
    batch, hidden = size(b, x, 1), hidden_size or b.size(r, 2)
    kind: Cell = "linear_gru" if linear_before_reset else _CELLS[operator]
    width = GATES[kind] * hidden

    shaped = functools.partial(_shaped, b, count, hidden)
    w, r, bias = shaped(w, width, -1), shaped(r, width, hidden), bias and shaped(bias, 2 * width)
    initial = [
        shaped(move_axis(b, state, layout, 0), batch, hidden) if state else zeros(b, x, count, batch, hidden)
        for state in ([initial_h, initial_c] if operator == "LSTM" else [initial_h])
    ]
    if _is_plain(operator, count, gating) and not peepholes and x.type.dtype == FLOAT32:
        x_bias, h_bias = _biases(b, bias, count, width)
        projected = b.add("Dense", x, *(_merged(b, part) for part in (w, x_bias)))
        inputs = projected, r, h_bias, *(*initial, None)[:2], lengths and cast(b, lengths, INT32)
        y, *last = b.node("Recurrence", *inputs, cell=kind, units=hidden, backwards=tuple(backwards)).outputs
        y = transpose(b, y, (1, 0, 2, 3) if layout else (0, 2, 1, 3))
        return y, *(move_axis(b, state, 0, layout) for state in last)

    results = []
    for side, is_reversed in enumerate(backwards):
        own = functools.partial(_side, b, side)
        own_biases = [own(bias, start, start + width) if bias else None for start in (0, width)]
        is_variant = bool(gating.get("input_forget") or linear_before_reset)
        cell = _Cell(
            b, own(r), own_biases[1], peepholes and own(peepholes), functions[side], gating.get("clip"), is_variant
        )
        projected = b.add("Dense", x, own(w), own_biases[0])
        results.append(
            _looped(b, getattr(cell, operator.lower()), projected, list(map(own, initial)), lengths, is_reversed)
        )
    return _joined(b, results, layout)


@operator("com.microsoft.DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    w_scale: Value | None = None,
    w_zero: Value | None = None,
    r_scale: Value | None = None,
    r_zero: Value | None = None,
    *,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    **gating: Unpack[_Gating],
) -> tuple[Value, ...]:
    """Weights are bytes [direction, inputs, gates]. The input is quantized once, and the state anew at each step."""
    if not (w_scale and w_zero and r_scale and r_zero):
        raise OpError("it needs a scale and a zero point for both weights")
    backwards = _BACKWARDS[direction]
    count = len(backwards)
    functions = _activations(b, "LSTM", count, gating)
    require_rank(x, 3)
    require_rank(r, 3)
    batch, hidden = size(b, x, 1), hidden_size or b.size(r, 1)
    width, shaped = GATES["lstm"] * hidden, functools.partial(_shaped, b, count, hidden)
    w, r, bias = shaped(w, -1, width), shaped(r, hidden, width), bias and shaped(bias, 2 * width)
    initial = [
        shaped(state, batch, hidden) if state else zeros(b, x, count, batch, hidden) for state in (initial_h, initial_c)
    ]
    is_fixed = r.is_constant and r_zero.is_constant
    if _is_plain("LSTM", count, gating) and not peepholes and x.type.dtype == FLOAT32 and is_fixed:
        w_scale, w_zero, r_scale, r_zero = (
            b.fold("Expand", b.fold("Reshape", each, index([count, -1])), index([count, width]))
            for each in (w_scale, w_zero, r_scale, r_zero)
        )
        x_bias, h_bias = _biases(b, bias, count, width)
        columns = b.fold("MergeAxes", transpose(b, w, (1, 0, 2)), start=1, stop=3)
        projected = dynamic_quantize_matmul(b, x, columns, *(_merged(b, part) for part in (w_scale, w_zero, x_bias)))
        inputs = projected, transpose(b, r, (0, 2, 1)), h_bias, *initial, lengths and cast(b, lengths, INT32)
        y, *last = b.node(
            "Recurrence", *inputs, r_zero, r_scale, cell="lstm", units=hidden, backwards=tuple(backwards)
        ).outputs
        return transpose(b, y, (0, 2, 1, 3)), *last

    results = []
    for side, is_reversed in enumerate(backwards):
        own = functools.partial(_side, b, side)
        own_biases = [own(bias, start, start + width) if bias else None for start in (0, width)]
        gates = peepholes and own(peepholes), functions[side], gating.get("clip"), bool(gating.get("input_forget"))
        cell = _Cell(b, own(r), own_biases[1], *gates, (own(r_scale), own(r_zero)))
        projected = dynamic_quantize_matmul(b, x, own(w), own(w_scale), own(w_zero), own_biases[0])
        results.append(_looped(b, cell.lstm, projected, list(map(own, initial)), lengths, is_reversed))
    return _joined(b, results, 0)


def _biases(b: Builder, bias: Value | None, directions: int, width: int) -> list[Value]:
    """Those of the input and of the state, each [direction, width]."""
    halves = b.fold("Reshape", bias or b.constant([0] * directions * 2 * width, FLOAT32), index([directions, 2, width]))
    return [b.fold("Gather", halves, index(half), axis=1) for half in (0, 1)]


def _merged(b: Builder, x: Value) -> Value:
    """The gates of all directions along one axis."""
    return b.fold("MergeAxes", x, start=0, stop=2)


def _shaped(b: Builder, directions: int, hidden: int, x: Value, *sizes: int | Value) -> Value:
    checked = b.add("ExpectShape", x, vector(b, directions, *sizes), reason=f"for {hidden} hidden units")
    return x if x.is_constant and checked.type.is_sized else checked


def _joined(b: Builder, results: Sequence[Sequence[Value]], layout: int) -> tuple[Value, ...]:
    """The operator's outputs, from what `_looped` gives for each direction."""

    def joined(parts: Sequence[Value], axis: int) -> Value:
        return b.add("Concat", *(unsqueeze(b, part, [axis]) for part in parts), axis=axis)

    *states, outputs = zip(*results, strict=True)
    y = joined(outputs, 1)
    return transpose(b, y, (2, 0, 1, 3)) if layout else y, *(joined(state, layout) for state in states)


def _side(b: Builder, side: int, x: Value, *stretch: int) -> Value:
    """One direction's part of `x`, or a stretch of that."""
    part = b.fold("Gather", x, index(side))
    return cut(b, part, 0, *stretch) if stretch else part


def _looped(
    b: Builder,
    step: Callable[..., list[Value]],
    projected: Value,
    initial: Sequence[Value],
    lengths: Value | None,
    is_reversed: bool,
) -> list[Value]:
    """The last states, then the output of every step. Past its length, a sequence keeps its states and gives zeros."""
    sequences = [projected]
    if lengths:
        require_rank(lengths, 1)
        steps = along(b, count_to(b, size(b, projected, 0)), 0, 3)
        sequences.append(b.add("Less", steps, along(b, cast(b, lengths, INT64), 1, 3)))

    def body(values: Sequence[Value]) -> list[Value]:
        new = step(*values[: len(initial) + 1])
        if not lengths:
            return [*new, new[0]]
        kept = [b.add("Where", values[-1], after, before) for after, before in zip(new, values, strict=False)]
        return [*kept, b.add("Where", values[-1], new[0], like(projected, 0))]

    *states, outputs = scanned(b, initial, [flip(b, x, 0) if is_reversed else x for x in sequences], body)
    return [*states, flip(b, outputs, 0) if is_reversed else outputs]
