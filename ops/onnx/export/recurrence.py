"""The form of recurrent layers. ONNX's operators apply the input weights themselves."""

from dataclasses import replace

import numpy as np

from ...defs.recurrence import GATES, Cell
from ...ir.graph import Graph, Node, Value, constant
from .writer import PREPARATIONS, Wire, Writer, form

_OPERATORS = {"rnn": "RNN", "gru": "GRU", "linear_gru": "GRU", "lstm": "LSTM"}
_DIRECTIONS = {(False,): "forward", (True,): "reverse", (False, True): "bidirectional"}


def _with_input_weights(graph: Graph) -> Graph:
    """Each Recurrence begins with the input, weights and bias of the Dense before it, or of one that does nothing."""
    layers = {node.output: node for node in graph.nodes if node.op == "Dense" and node.input(3) is None}

    def widened(node: Node) -> Node:
        x, *others = node.inputs
        assert x is not None
        if layer := layers.get(x):
            return replace(node, inputs=(*map(layer.input, range(3)), *others))
        width = len(node.attrs["backwards"]) * GATES[node.attrs["cell"]] * node.attrs["units"]
        return replace(node, inputs=(x, constant(np.eye(width, dtype=x.type.dtype)), None, *others))

    if all(node.op != "Recurrence" for node in graph.nodes):
        return graph
    return replace(graph, nodes=tuple(widened(n) if n.op == "Recurrence" else n for n in graph.nodes)).pruned()


PREPARATIONS.append(_with_input_weights)


@form("Recurrence")
def recurrence(
    w: Writer,
    x: Value,
    x_weights: Value,
    x_bias: Value | None,
    weights: Value,
    bias: Value,
    h: Value,
    c: Value | None = None,
    lengths: Value | None = None,
    *,
    cell: Cell,
    units: int,
    backwards: tuple[bool, ...],
) -> list[Wire]:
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
