"""If, Loop and Scan."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....proto.base.errors import UnsupportedError
from ...ir.builder import Builder
from ...ir.fragments import END
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.sizes import Dim, Size, stretching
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

    results, count = add_loop(b, limit or index(END), start, _tensors(initial), step), len(initial)
    stacks = zip(results[count:], body.output_sizes[1 + count :], strict=True)
    return *results[:count], *(_even_if_empty(b, y, declared) for y, declared in stacks)


def _even_if_empty(b: Builder, stack: Value, row: Sequence[int | Value]) -> Value:
    """After no round, the open sizes of a stack's rows are 0. Give it those of `row` instead."""
    own = stack.type.shape[1:]
    if len(row) != len(own) or not any(new and old is None for new, old in zip(row, own, strict=True)):
        return stack
    is_empty = b.add("Equal", count := size(b, stack, 0), index(0))
    sizes = [
        b.add("Where", is_empty, vector(b, new), vector(b, size(b, stack, axis))) if old is None else old
        for axis, (new, old) in enumerate(zip(row, own, strict=True), 1)
    ]
    return b.add("Reshape", stack, vector(b, count, *sizes), zero_copies=False)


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
    seen: list[Value] = []

    def recorded(given: Sequence[Value]) -> list[Value]:
        seen[:] = *given, *(outputs := body(given))
        return outputs

    results = scanned(b, inputs[:states], sequences, recorded)
    sources = {
        dim: (x, axis)
        for x, inner in zip([*inputs[:states], *sequences], seen, strict=False)
        for axis, dim in enumerate(inner.type.dims, x.type.rank - inner.type.rank)
    }
    stacked = []
    rows = zip(results[states:], seen[len(inputs) + states :], body.output_sizes[states:], strict=True)
    for n, (y, row, declared) in enumerate(rows):
        stated = declared if len(declared) == row.type.rank else [0] * row.type.rank
        sizes = [_first_size(b, dim, sources) or own for dim, own in zip(row.type.dims, stated, strict=True)]
        y = _directed(b, _even_if_empty(b, y, sizes), _nth(scan_output_directions, n))
        stacked.append(move_axis(b, y, 0, _nth(scan_output_axes, n)))
    return *results[:states], *stacked


def _first_size(b: Builder, dim: Dim, sources: Mapping[Dim, tuple[Value, int]]) -> Value | None:
    """What an open size of a body is in the first round, if it is that of an input's axis or a broadcast of such."""
    parts = stretching(dim) if isinstance(dim, Size) else []
    if not parts or not all(part in sources for part in parts):
        return None
    first, *others = (size(b, *sources[part]) for part in parts)
    for other in others:
        first = b.add("Where", b.add("Equal", first, index(1)), other, first)
    return first


def _nth(numbers: Sequence[int], n: int) -> int:
    require(not numbers or n < len(numbers), f"the axes or directions {list(numbers)} are too few")
    return numbers[n] if numbers else 0


def _directed(b: Builder, x: Value, backwards: int) -> Value:
    return flip(b, x, 0) if backwards else x
