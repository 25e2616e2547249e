"""If, Loop and Scan."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...ir.builder import Builder
from ...ir.fragments import END
from ...ir.graph import NodeError, Value
from ...ir.schema import require, require_dtype
from ...ir.sizes import Dim, Size, stretching
from ...ir.types import BOOL, blank
from ..dynamic.branching import Cases, for_each_case
from ..dynamic.looping import looped
from ..table import GraphAttribute, operator
from .common import cut, flip, index, known_if_possible, move_axis, scalar, size, unsqueeze, vector


@operator("If")
def if_(b: Builder, condition: Value, *, then_branch: GraphAttribute, else_branch: GraphAttribute) -> tuple[Any, ...]:
    """A condition that is already known picks its branch now, so the other need not even fit the inputs."""
    require_dtype((BOOL,), condition.type)
    if condition.type.content in ((True,), (False,)):
        return tuple((then_branch if condition.type.content == (True,) else else_branch)([]))
    cases = Cases(b, condition, (1, 0), lambda holds: (then_branch if holds else else_branch)([]))
    if not cases.are_alike and (known := known_if_possible(b, condition)) is not None:
        return tuple(cases.taken(int(known.all())))
    return tuple(cases.joined())


@operator("Loop", takes_containers="anywhere")
def loop(b: Builder, *inputs: Any, body: GraphAttribute) -> tuple[Any, ...]:
    limit, condition, *initial = (*inputs, None, None)[: max(len(inputs), 2)]
    require(all(isinstance(x, Value | None) for x in (limit, condition)), "its first two inputs must be tensors")
    start, count = scalar(b, condition) if condition else b.constant(True), len(initial)

    def step(iteration: Value, carried: Sequence[Any]) -> Sequence[Any]:
        counters = zip((iteration, b.constant(True)), body.input_ranks, strict=False)  # it runs only while that is true
        return body([*(unsqueeze(b, x, range(min(rank, 1))) for x, rank in counters), *carried])

    unchanged = [at for at in range(count) if (2 + at, 1 + at) in body.passed_on]
    limit, origin = limit or index(END), b.origin
    try:
        results = looped(b, limit, start, initial, step, unchanged)
    except NodeError as error:  # as when it reads the members of a sequence that has none yet
        b.origin, rows = origin, [*zip(body.output_sizes, body.output_dtypes, strict=True)][1 + count :]
        stacks = [b.constant(blank((0, *sizes), dtype)) for sizes, dtype in rows]
        return _if_no_round(b, limit, start, [*initial, *stacks], error)
    pairs = zip(results[count:], body.output_sizes[1 + count :], strict=True)
    return *results[:count], *(_even_if_empty(b, y, declared) if isinstance(y, Value) else y for y, declared in pairs)


def _if_no_round(
    b: Builder, limit: Value, condition: Value, results: Sequence[Any], error: NodeError
) -> tuple[Any, ...]:
    """A body that does not fit is an error only if it runs."""

    def case(runs: int) -> Sequence[Any]:
        if runs:
            raise error
        return results

    tests = condition, b.add("Less", index(0), scalar(b, limit))
    known = [known_if_possible(b, test) for test in tests]
    if any(holds is not None and not holds for holds in known):
        return tuple(results)
    if all(holds is not None for holds in known):
        raise error
    return tuple(Cases(b, b.add("And", *tests), (1, 0), case).joined())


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
        return [b.constant(True), *body([*states, *(b.add("Gather", x, iteration) for x in sequences)])]

    return looped(b, steps, b.constant(True), initial, step)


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
        options: dict[str, Any] = {"num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
        one = functools.partial(scan, b, body=body, opset=9, **options)
        if inputs[0] is None:
            return tuple(scanned(b, [], inputs[1:], lambda item: list(one(*item))))
        return tuple(scanned(b, [], inputs, lambda item: _up_to_length(b, one, len(item) - 1 - num_scan_inputs, *item)))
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
        if isinstance(inner, Value)
        for axis, dim in enumerate(inner.type.dims, x.type.rank - inner.type.rank)
    }
    stacked = []
    rows = zip(results[states:], seen[len(inputs) + states :], body.output_sizes[states:], strict=True)
    for n, (y, row, declared) in enumerate(rows):
        if isinstance(row, Value):
            stated = declared if len(declared) == row.type.rank else [0] * row.type.rank
            sizes = [_first_size(b, dim, sources) or own for dim, own in zip(row.type.dims, stated, strict=True)]
            y = _even_if_empty(b, y, sizes)
        arrange = functools.partial(_arranged, b, _nth(scan_output_axes, n), _nth(scan_output_directions, n))
        stacked.append(for_each_case(b, y, arrange))
    return *results[:states], *stacked


def _arranged(b: Builder, axis: int, backwards: int, stack: Value) -> Value:
    return move_axis(b, _directed(b, stack, backwards), 0, axis)


def _up_to_length(
    b: Builder, run: Callable[..., Sequence[Value]], states: int, length: Value, *inputs: Value
) -> list[Value]:
    """One item of a batch, whose stacked rows are zeros beyond its length."""
    missing = b.add("Sub", size(b, inputs[-1], 0), length)
    fits = b.add("And", b.add("Less", index(0), length), b.add("Less", index(-1), missing))
    length = b.add("Expect", length, fits, fact="a length must be from 1 to that of the scanned inputs")
    results = run(*inputs[:states], *(cut(b, x, 0, 0, length) for x in inputs[states:]))
    padded = [
        b.add("Pad", y, vector(b, *[0] * y.type.rank, missing, *[0] * (y.type.rank - 1))) for y in results[states:]
    ]
    return [*results[:states], *padded]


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
