"""The form of recurrent layers. ONNX's operators apply the input weights themselves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import helper

from ...defs.recurrence import GATES, Cell
from ...ir.graph import Graph, Node, Value, constant
from ...ir.types import BOOL, FLOAT32, INT64, TensorType
from .quantized import one_for_all, unsigned
from .writer import PREPARATIONS, NoFormError, Wire, Writer, form, value_info

_OPERATORS = {"rnn": "RNN", "gru": "GRU", "linear_gru": "GRU", "lstm": "LSTM"}
_DIRECTIONS = {(False,): "forward", (True,): "reverse", (False, True): "bidirectional"}


def _with_input_weights(graph: Graph) -> Graph:
    """Each Recurrence begins with the input, weights and bias of the Dense before it, or of one that does nothing."""
    layers = {node.output: node for node in graph.nodes if node.op == "Dense" and node.input(3) is None}

    def widened(node: Node) -> Node:
        x, *others = node.inputs
        assert x is not None
        if node.input(6):  # byte weights take a loop, which needs none
            return replace(node, inputs=(x, None, None, *others))
        if layer := layers.get(x):
            return replace(node, inputs=(*map(layer.input, range(3)), *others))
        width = len(node.attrs["backwards"]) * GATES[node.attrs["cell"]] * node.attrs["units"]
        return replace(node, inputs=(x, constant(np.eye(width, dtype=x.type.dtype)), None, *others))

    if all(node.op != "Recurrence" for node in graph.nodes):
        return graph
    return replace(graph, nodes=tuple(widened(n) if n.op == "Recurrence" else n for n in graph.nodes)).pruned()


PREPARATIONS.append(_with_input_weights)


class _ByteLayer(NamedTuple):
    """One side of an LSTM with byte weights, for which the standard has no operator."""

    weights: Wire
    zeros: Wire
    factors: Wire
    bias: Wire

    def step(self, w: Writer, x: Wire, h: Wire, c: Wire) -> list[str]:
        stored, scale, zero = w.multiple("DynamicQuantizeLinear", 3, h)
        sums = w.cast(w.op("MatMulInteger", stored, self.weights, zero, self.zeros), FLOAT32)
        product = w.op("Add", w.op("Mul", sums, w.op("Mul", scale, self.factors)), self.bias)
        *gates, new = w.multiple("Split", 4, w.op("Add", x, product), axis=1, num_outputs=4)
        admit, emit, keep = (w.op("Sigmoid", gate) for gate in gates)
        c = w.op("Add", w.op("Mul", keep, c), w.op("Mul", admit, w.op("Tanh", new)))
        return [w.op("Mul", emit, w.op("Tanh", c)), c]


def _looped(
    w: Writer, layer: _ByteLayer, x: Wire, initial: Sequence[str], lengths: Value | None, units: int, is_reversed: bool
) -> list[str]:
    """Every step's `h`, then the last states."""
    steps, limits = w.scalar(w.size(x, 0)), lengths and w.unsqueeze(w.cast(lengths, INT64), [1])
    flag, state = TensorType(BOOL, ()), TensorType(FLOAT32, (None, units))
    types = [TensorType(INT64, ()), flag, state, state, state]
    turn, goes_on, *old = inputs = [w.fresh("carried", each.dtype) for each in types[:4]]
    outer, w.nodes = w.nodes, []
    step = w.op("Sub", w.op("Sub", steps, 1), turn) if is_reversed else turn
    new = layer.step(w, w.op("Gather", x, step), *old)
    if limits:
        is_running = w.op("Less", step, limits)
        y = w.op("Where", is_running, new[0], 0)
        new = [w.op("Where", is_running, after, before) for after, before in zip(new, old, strict=True)]
    else:
        y = w.op("Identity", new[0])
    outputs = [w.op("Identity", goes_on), *new, y]
    ports = list(map(value_info, inputs, types)), list(map(value_info, outputs, types[1:]))
    body, w.nodes = helper.make_graph(w.nodes, "step", *ports), outer
    operands = [w.name(steps), w.constant(np.array(True)), *initial]
    *last, y = w.append(helper.make_node("Loop", operands, [], body=body), [FLOAT32] * 3)
    return [w.op("Slice", y, [-1], [np.iinfo(INT64).min], [0], [-1]) if is_reversed else y, *last]


@form("Recurrence")
def recurrence(
    w: Writer,
    x: Value,
    x_weights: Value | None,
    x_bias: Value | None,
    weights: Value,
    bias: Value,
    h: Value,
    c: Value | None = None,
    lengths: Value | None = None,
    w_zeros: Value | None = None,
    factors: Value | None = None,
    *,
    cell: Cell,
    units: int,
    backwards: tuple[bool, ...],
) -> list[Wire]:
    if c and w_zeros and factors:
        if not (weights.is_constant and w_zeros.is_constant):
            raise NoFormError("with byte weights that can change between runs")
        results = []
        for side, is_reversed in enumerate(backwards):
            inputs = w.op("Slice", x, [side * 4 * units], [(side + 1) * 4 * units], [2])
            matrix, zeros = (constant(each.array[side].T.copy(), each.name) for each in (weights, w_zeros))
            own = [w.op("Gather", each, np.int64(side)) for each in (factors, bias, h, c)]
            layer = _ByteLayer(unsigned(w, matrix), unsigned(w, one_for_all(zeros) or zeros), *own[:2])
            results.append(_looped(w, layer, inputs, own[2:], lengths, units, is_reversed))
        return [
            w.op("Concat", *(w.unsqueeze(part, [axis]) for part in parts), axis=axis)
            for axis, parts in zip((2, 0, 0), zip(*results, strict=True), strict=True)
        ]
    sides, initial = [len(backwards), GATES[cell] * units], [h, c] if c else [h]
    first_bias = w.op("Reshape", x_bias, sides) if x_bias else w.full(sides, 0, x.type.dtype)
    y, *states = w.multiple(
        _OPERATORS[cell],
        1 + len(initial),
        x,
        w.op("Reshape", x_weights, [*sides, -1]),
        weights,
        w.op("Concat", first_bias, bias, axis=1),
        lengths and w.op("Clip", lengths, 0, w.scalar(w.cast(w.size(x, 0), lengths.type.dtype))),
        *initial,
        hidden_size=units,
        direction=_DIRECTIONS[backwards],
        linear_before_reset=1 if cell == "linear_gru" else None,
    )
    if lengths:  # runtimes differ on the states of an empty sequence
        has_steps = w.unsqueeze(w.op("Greater", lengths, 0), [1])
        states = [w.op("Where", has_steps, last, first) for last, first in zip(states, initial, strict=True)]
    return [w.move_axis(y, 4, 1, 2), *states]
