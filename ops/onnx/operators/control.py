"""If, Loop and Scan."""

from collections.abc import Callable, Sequence
from typing import Any

from ....proto.base.errors import UnsupportedError
from ...ir.builder import Builder
from ...ir.fragments import END
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.subgraphs import add_if, add_loop
from ..table import GraphAttribute, operator
from .common import flip, index, move_axis, scalar, size, unsqueeze, vector


def _tensors(values: Sequence[Any]) -> Sequence[Value]:
    if not all(isinstance(value, Value) for value in values):
        raise UnsupportedError("recaffe passes only tensors through control flow, and not sequences or optionals")
    return values


@operator("If")
def if_(b: Builder, condition: Value, *, then_branch: GraphAttribute, else_branch: GraphAttribute) -> tuple[Value, ...]:
    return tuple(add_if(b, condition, lambda: _tensors(then_branch([])), lambda: _tensors(else_branch([]))))


@operator("Loop")
def loop(b: Builder, *inputs: Value | None, body: GraphAttribute) -> tuple[Value, ...]:
    limit, condition, *initial = inputs
    start = scalar(b, condition) if condition else b.constant(True)

    def step(iteration: Value, carried: Sequence[Value]) -> Sequence[Value]:
        counters = zip((iteration, b.constant(True)), body.input_ranks, strict=False)  # it runs only while that is true
        return _tensors(body([*(unsqueeze(b, x, range(min(rank, 1))) for x, rank in counters), *carried]))

    return tuple(add_loop(b, limit or index(END), start, _tensors(initial), step))


def scanned(
    b: Builder, initial: Sequence[Value], sequences: Sequence[Value], body: Callable[[Sequence[Value]], list[Value]]
) -> Sequence[Value]:
    """A loop over the first axis of `sequences`. The body maps (*states, *slices) to (*states, *rows to stack)."""
    steps = size(b, sequences[0], 0)
    same = [b.add("Equal", size(b, x, 0), steps) for x in sequences[1:]]
    if same:
        steps = b.add("Expect", steps, vector(b, *same), fact="the scanned inputs differ in length")

    def step(iteration: Value, states: Sequence[Value]) -> Sequence[Value]:
        return [b.constant(True), *_tensors(body([*states, *(b.add("Gather", x, iteration) for x in sequences)]))]

    return add_loop(b, steps, b.constant(True), initial, step)


@operator("Scan")
def scan(
    b: Builder,
    *inputs: Any,
    body: GraphAttribute,
    opset: int,
    num_scan_inputs: int,
    directions: tuple[int, ...] = (),
    scan_input_axes: tuple[int, ...] = (),
    scan_input_directions: tuple[int, ...] = (),
    scan_output_axes: tuple[int, ...] = (),
    scan_output_directions: tuple[int, ...] = (),
) -> tuple[Value, ...]:
    if opset < 9:  # every input has a batch axis first, and an input of lengths comes before them
        if inputs[0] is not None:
            raise UnsupportedError("recaffe does not run the Scan of opset 8 with sequence lengths")
        options: dict[str, Any] = {"num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
        return tuple(scanned(b, [], inputs[1:], lambda one: list(scan(b, *one, body=body, opset=9, **options))))
    states = len(inputs) - num_scan_inputs
    require(0 <= states < len(inputs), f"num_scan_inputs is {num_scan_inputs}, but there are {len(inputs)} inputs")
    sequences = [
        _directed(b, move_axis(b, x, _nth(scan_input_axes, n), 0), _nth(scan_input_directions, n))
        for n, x in enumerate(inputs[states:])
    ]
    results = scanned(b, inputs[:states], sequences, body)
    stacked = [
        move_axis(b, _directed(b, y, _nth(scan_output_directions, n)), 0, _nth(scan_output_axes, n))
        for n, y in enumerate(results[states:])
    ]
    return *results[:states], *stacked


def _nth(numbers: Sequence[int], n: int) -> int:
    require(not numbers or n < len(numbers), f"the axes or directions {list(numbers)} are too few")
    return numbers[n] if numbers else 0


def _directed(b: Builder, x: Value, backwards: int) -> Value:
    return flip(b, x, 0) if backwards else x
