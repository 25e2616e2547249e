"""A Loop that carries values of any kind."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import Any

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.sizes import is_positive
from ...ir.subgraphs import add_loop
from ..operators.common import index, squeeze, vector, with_sizes
from .branching import Cases
from .forms import flattened, form_of
from .values import before_loop, contents
from .varying import Tensor, Varying, padded_of, padded_to, shapes_of

_Body = Callable[[Value, Sequence[Any]], Sequence[Any]]
"""From the iteration and the carried values to (condition, *carried values, *rows to stack)."""


class _FormsChangedError(Exception):
    """A round gives a value that its form cannot hold, so the loop is lowered again."""


def looped(
    b: Builder, limit: Value, condition: Value, initial: Sequence[Any], body: _Body, unchanged: Collection[int] = ()
) -> list[Any]:
    """The last carried values, then the stacked rows. `unchanged` are the positions of those sure to stay the same."""
    initial = [before_loop(b, x) for x in initial]
    seen, origin, count = [[x] for x in initial], b.origin, len(initial)
    latest: list[Any] = []
    unchecked = len(b.unchecked)

    def needed_forms() -> list[Any]:
        # Most tensors change, and to find that out would cost one more lowering.
        return [form_of(values, at in unchanged or not isinstance(values[0], Tensor)) for at, values in enumerate(seen)]

    def one_round(iteration: Value, tensors: Sequence[Value]) -> list[Value]:
        del b.unchecked[unchecked:]  # only the last lowering counts
        rest = iter(tensors)
        results = body(iteration, [form.rebuilt(rest) for form in forms])
        b.origin = origin
        require(len(results) > count, f"the body must give a condition and {count} carried values")
        goes_on, *rows = (contents(b, x) for x in (results[0], *results[1 + count :]))
        require(all(isinstance(x, Tensor) for x in (goes_on, *rows)), "its condition and its rows must be tensors")
        latest[:] = *results[1 : 1 + count], *rows
        for values, y in zip(seen, latest, strict=False):
            values.append(y)
        if needed_forms() != forms:
            raise _FormsChangedError
        return [padded_of(goes_on), *flattened(b, [*forms, *(form_of([y], False) for y in rows)], latest)]

    while True:
        forms, start = needed_forms(), len(b.nodes)
        try:
            rest = iter(add_loop(b, limit, condition, flattened(b, forms, initial), one_round))
            break
        except _FormsChangedError:
            del b.nodes[start:]
    finals = [_narrowed(b, form.rebuilt(rest), y, limit, condition) for form, y in zip(forms, latest, strict=False)]
    return finals + [_stacked(b, row, *islice(rest, 1 + (len(shapes_of(row)) > 1))) for row in latest[count:]]


def _narrowed(b: Builder, final: Any, of_round: Any, limit: Value, condition: Value) -> Any:
    """After at least one round, a value no longer has a rank that only its start had."""
    if not (isinstance(final, Varying) and isinstance(of_round, Value)):
        return final
    (trips, *_), rank = limit.type.elements or [None], of_round.type.rank
    if condition.type.content != (True,) or trips is None or not is_positive(trips):
        return final
    return with_sizes(b, padded_to(b, final, rank), of_round.type.shape)


def _stacked(b: Builder, row: Tensor, stack: Value, ranks: Value | None = None) -> Any:
    if ranks is None:
        return stack
    width = stack.type.rank - 1
    first = b.add("Gather", vector(b, ranks, width), index(0))
    first = b.add(
        "Verify", first, b.add("Equal", ranks, first), fact="a stacked output changes its rank between rounds"
    )
    return Cases(b, first, shapes_of(row), lambda rank: [squeeze(b, stack, range(1, 1 + width - rank))]).joined()[0]
