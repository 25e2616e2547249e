"""What a graph's own shape rules demand of the open sizes. A call that breaks it fails, so a pass may rely on it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...ops.ir.fragments import sizes_of
from ...ops.ir.graph import Graph, Value, equations_of
from ...ops.ir.polynomials import Applied, terms_of
from ...ops.ir.sizes import Dim, Equation, Size, Symbol, is_positive, product, share, stretching
from ...ops.ir.types import INT64
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from .shapes import simplify_shapes


def _division(size: Dim) -> tuple[Dim, Dim] | None:
    """(whole, parts), if it is a share that has to come out even."""
    atom = size.atom if isinstance(size, Size) else None
    if not isinstance(atom, Applied) or len(atom.operands) != 2 or Size not in map(type, atom.operands[1:]):
        return None
    whole, parts = atom.operands
    return (whole, parts) if share(whole, parts) == size else None


def _needed(graph: Graph) -> list[tuple[Dim, Dim]]:
    return list(dict.fromkeys((left, right) for left, right, is_strict in equations_of(graph.nodes) if is_strict))


def _equal_products(equations: Iterable[tuple[Dim, Dim]]) -> Iterator[tuple[list[Size], list[Size]]]:
    """Pairs of lists of sizes, whose products must be the same and are not 0."""
    for left, right in equations:
        for whole, other in (left, right), (right, left):
            if division := _division(whole):
                left, right = division[0], division[1] * other
        sides = [terms_of(side) for side in Equation(left, right, True).reduced()]
        if all(len(side) == 1 for side in sides):
            (a, m), (b, n) = (next(iter(side.items())) for side in sides)
            if m == n and len(a) == len(b) and is_positive(left):
                yield [atom.size for atom in a], [atom.size for atom in b]


class Stretches:
    """Which open sizes cannot be enlarged by broadcasting against which."""

    def __init__(self, graph: Graph) -> None:
        self._within: set[tuple[Dim, Dim]] = set()
        for pair in _equal_products(_needed(graph)):
            for wide, narrow in pair, pair[::-1]:
                # Broadcasting shrinks no factor, so with the same product it has enlarged none.
                homes = [[whole for whole in wide if _is_part(size, whole)] for size in narrow]
                if all(len(home) == 1 for home in homes) and len({home[0] for home in homes}) == len(wide):
                    for size, (whole,) in zip(narrow, homes, strict=True):
                        self._within.update((other, size) for other in stretching(whole))

    def keeps(self, size: Dim, other: Dim) -> bool:
        """Whether broadcasting `size` against `other` gives `size`, if it gives anything."""
        if other in (1, size) or not isinstance(size, Size):
            return other == 1 or size != 1
        parts = stretching(other) if isinstance(other, Size) else []
        return bool(parts) and all(_is_part(part, size) or (part, size) in self._within for part in parts)


def _is_part(size: Size, whole: Size) -> bool:
    return set(stretching(size)) <= set(stretching(whole))


def tie_sizes(graph: Graph, context: Context) -> Graph:
    """An input's axis that must be as long as another's is given that one's size.

    Dynamo reshapes one input's data by the sizes of another. What a -1 then stands for, such as the number of heads,
    is known only once the two are seen to be equal.
    """
    hidden = (size for node in graph.nodes if node.op == "Reshape" for size in node.output.type.dims)
    divisors = {atom for size in hidden if (cut := _division(size)) for term in terms_of(cut[1]) for atom in term}
    dividing = {size for x in graph.inputs for size in x.type.dims if isinstance(size, Size) and size.atom in divisors}
    if not dividing:
        return graph
    places = {size: (x, axis) for x in graph.inputs for axis, size in enumerate(x.type.dims) if _is_symbol(size)}
    draft, tied = Draft(constants=context.constants), dict[Value, Value]()
    for pair in _equal_products(sides for sides in _needed(graph) if any(map(_division, sides))):
        for (size, *more), (other, *_) in pair, pair[::-1]:
            if not more and size in dividing and size in places and other in places.keys() - dividing:
                (x, axis), (source, source_axis) = places[size], places[other]
                if x is not source and x not in tied and is_positive(product(x.type.dims)):
                    tied[x], tied[source] = _tied(draft, x, axis, tied.get(source, source), source_axis)
    if not tied:
        return graph
    context.rewrote([], draft.nodes)
    nodes = (*draft.nodes, *(node.substitute(tied) for node in graph.nodes))
    return simplify_shapes(replace(graph, nodes=nodes), context)


def _tied(draft: Draft, x: Value, axis: int, source: Value, source_axis: int) -> tuple[Value, Value]:
    """`x` with the size of the source, and the source with the check, since nothing may read the elements of `x`."""
    sizes = [
        sizes_of(draft, source, [source_axis]) if at == axis else sizes_of(draft, x, [at]) for at in range(x.type.rank)
    ]
    wanted = [
        sizes_of(draft, x, [axis]) if at == source_axis else draft.constant([-1], INT64)
        for at in range(source.type.rank)
    ]
    y = draft.add("Reshape", x, draft.add("Concat", *sizes, axis=0))
    checked = draft.add("ExpectShape", source, draft.add("Concat", *wanted, axis=0), reason=f"to fit '{x.name}'")
    y.name, checked.name = x.name, source.name
    return y, checked


def _is_symbol(size: Dim) -> bool:
    return isinstance(size, Size) and isinstance(size.atom, Symbol)
