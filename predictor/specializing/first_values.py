"""What memories start as: zeros, in sizes that follow from the model's shape rules, its declarations and the call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph, Node, equations_of
from ...ops.ir.sizes import Dim, Equation, Size, Symbol, evaluate, lower_bound, quotient, symbols_in
from ...ops.ir.types import INT64
from ...ops.model import CALL_COUNT, Declared, Net
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.remedies import PythonAdvice
from .declarations import check_declared_shapes
from .specialize import Axis, Feeds, Guards, Weights, open_axes, specialize

SOLUTIONS_KEPT = 32


class _Reason(Enum):
    """What may tell an axis's first size, the strongest first."""

    GROWS = auto()
    """A call adds to it, so it starts empty."""
    REQUIRED = auto()
    NAMED = auto()
    """Another input's axis is declared with the same name."""
    SUGGESTED = auto()
    """It is broadcast against a size, or a subgraph requires one."""
    RENAMED = auto()
    """The paired output's is declared otherwise, which is how a file says that it grows."""
    NEXT = auto()
    """The paired output's size does not depend on it."""
    ONE_ROW = auto()


class _Formula(NamedTuple):
    """symbol = whole / parts."""

    symbol: Symbol
    whole: Dim
    parts: Dim = 1


class _Solution(NamedTuple):
    """It holds for all calls that one graph serves, so a reset or a new session only evaluates it."""

    fed: Mapping[Symbol, Axis]
    formulas: Sequence[_Formula]
    """Each needs only the fed symbols and those before it."""
    wanted: Mapping[Axis, Symbol]

    def sizes(self, feeds: Feeds) -> dict[Axis, int]:
        values = {symbol: feeds[name].shape[axis] for symbol, (name, axis) in self.fed.items()}
        for symbol, whole, parts in self.formulas:
            values[symbol] = max(evaluate(whole, values) // max(evaluate(parts, values), 1), 0)
        return {axis: values[symbol] for axis, symbol in self.wanted.items() if symbol in values}


class FirstValues:
    def __init__(self, net: Net, weights: Weights, cache: ConstantCache) -> None:
        self._net, self._weights, self._cache = net, weights, cache
        self.solutions: tuple[tuple[list[Axis], Guards, _Solution], ...] = ()

    def beside(self, feeds: Feeds) -> dict[str, np.ndarray]:
        """A value for each blob of the state that `feeds` lack."""
        missing = [name for name in self._net.interface.state if name not in feeds]
        if not missing:
            return {}
        check_declared_shapes(self._net.interface, feeds)
        declared = {name: Declared(INT64, ()) if name == CALL_COUNT else self._declared(name) for name in missing}
        for name, own in declared.items():
            if own.dtype is None or own.shape is None:
                raise _unknown(name)

        def zeros(sizes: Mapping[Axis, int]) -> dict[str, np.ndarray]:
            return {
                name: np.zeros([sizes.get((name, a), size or 0) for a, size in enumerate(own.sizes or ())], own.dtype)
                for name, own in declared.items()
            }

        wanted = [(name, a) for name, own in declared.items() for a, size in enumerate(own.sizes or ()) if size is None]
        if not wanted:
            return zeros({})
        named = {self._label((name, a)): size for name, x in feeds.items() for a, size in enumerate(x.shape) if size}
        trial = {**feeds, **zeros({axis: named.get(self._label(axis) or "", 1) for axis in wanted})}
        solution, failure = self._solution(trial, wanted)
        sizes = solution.sizes(feeds)
        for name, axis in wanted:
            if (name, axis) not in sizes:
                label = self._label((name, axis))
                raise _unknown(name, f"axis {axis}{f' ({label})' if label else ''}", failure)
        return zeros(sizes)

    def _declared(self, name: str) -> Declared:
        return self._net.interface.declared.get(name, Declared())

    def _label(self, axis: Axis) -> str | None:
        labels = (self._declared(axis[0]).shape or ())[axis[1] :]
        return labels[0] if labels and isinstance(labels[0], str) else None

    def _solution(self, trial: Feeds, wanted: list[Axis]) -> tuple[_Solution, RecaffeError | None]:
        """The sizes in `trial` count only if lowering cannot do without. If it then fails, the names are left."""
        for axes, guards, solution in self.solutions:
            if axes == wanted and guards.hold(trial):
                return solution, None
        try:
            variant = specialize(self._net, self._weights, trial, cache=self._cache)
        except RecaffeError as error:
            return self._solve(None, trial, wanted), error
        solution = self._solve(variant.graph, trial, wanted)
        self.solutions = ((wanted, variant.guards, solution), *self.solutions)[:SOLUTIONS_KEPT]
        return solution, None

    def _solve(self, graph: Graph | None, trial: Feeds, wanted: Sequence[Axis]) -> _Solution:
        interface = self._net.interface
        symbols = {axis: symbol for symbol, axis in (open_axes(graph, trial) if graph else {}).items()}
        unknown = {axis: symbols.get(axis) or Symbol() for axis in wanted}
        lowered: dict[Axis, Dim] = {(name, a): size for name, x in trial.items() for a, size in enumerate(x.shape)}
        lowered |= {axis: symbol.size for axis, symbol in symbols.items()}
        namesakes: dict[str | None, dict[Axis, Dim]] = {}
        for axis, size in lowered.items():
            namesakes.setdefault(self._label(axis), {})[axis] = unknown[axis].size if axis in unknown else size
        nodes = graph.nodes if graph else ()
        inner = list(inner_nodes(nodes))
        equations, beside_one_row = equations_of(nodes), _beside_one_row([*nodes, *inner])
        results = dict(zip(interface.state, graph.outputs[len(interface.outputs) :], strict=True)) if graph else {}

        ranks: dict[_Reason, list[_Formula]] = {reason: [] for reason in _Reason}
        ranks[_Reason.REQUIRED] = _formulas(equation for equation in equations if equation.is_strict)
        ranks[_Reason.SUGGESTED] = [each for each in _formulas([*equations, *equations_of(inner)]) if each.parts == 1]
        for (name, at), symbol in unknown.items():
            label, next_label = self._label((name, at)), self._label((interface.memories[name], at))
            outcomes = outcomes_of(results[name].type.dims[at : at + 1]) if results else []
            is_kept, others = outcomes == [lowered[name, at]], namesakes[label] if label else {}
            if any(size != symbol.size and lower_bound(size - symbol.size) >= 0 for size in outcomes):
                ranks[_Reason.GROWS].append(_Formula(symbol, 0))
            if is_kept or next_label in (label, None) or any(position == 0 for _, position in others):
                ranks[_Reason.NAMED] += [_Formula(symbol, size) for size in others.values()]
            if label and label != next_label and not is_kept:
                ranks[_Reason.RENAMED].append(_Formula(symbol, 0))
            ranks[_Reason.NEXT] += [_Formula(symbol, size) for size in outcomes]
            if symbol.size in beside_one_row:
                ranks[_Reason.ONE_ROW].append(_Formula(symbol, 1))

        fed = {symbol: axis for axis, symbol in symbols.items() if axis not in unknown}
        return _Solution(fed, _needed(_in_order(list(ranks.values()), set(fed)), set(unknown.values())), unknown)


def inner_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Those of all subgraphs, at every depth."""
    for node in nodes:
        for graph in node.subgraphs.values():
            yield from graph.nodes
            yield from inner_nodes(graph.nodes)


def outcomes_of(sizes: Iterable[Dim]) -> list[Dim]:
    """What the sizes may be, whichever branches run."""
    found: dict[Dim, None] = {}
    pending, seen = list(sizes), set()
    while pending:
        size = pending.pop()
        if not (isinstance(size, Size) and isinstance(size.atom, Symbol) and size.atom.choices):
            found[size] = None
        elif size not in seen:
            seen.add(size)
            pending += size.atom.choices
    return list(found)


def _beside_one_row(nodes: Iterable[Node]) -> set[Dim]:
    """The first axes that are combined, element by element, with a batch of one."""
    found: set[Dim] = set()
    for node in nodes:
        if node.definition.kind == "elementwise" and (rank := node.output.type.rank):
            firsts = {x.type.dims[0] for x in node.operands if x.type.rank == rank}
            found |= firsts if 1 in firsts else set()
    return found


def _formulas(equations: Iterable[Equation]) -> list[_Formula]:
    """Each way to solve for a symbol that is a factor of one side.

    A sum is never solved for one of its terms: a mask that is too long must not make up a past of zeros.
    """
    formulas = []
    for equation in dict.fromkeys(equations):
        left, right = equation.reduced()
        for side, other in (left, right), (right, left):
            for symbol in symbols_in(side):
                if (parts := quotient(side, symbol.size)) is not None:
                    formulas.append(_Formula(symbol, other, parts))
    return formulas


def _needs(formula: _Formula) -> set[Symbol]:
    return {*symbols_in(formula.whole), *symbols_in(formula.parts)}


def _in_order(ranks: Sequence[Sequence[_Formula]], known: set[Symbol]) -> list[_Formula]:
    """One formula for each symbol that can be known. A rank is used only while those before it give nothing."""
    chosen: list[_Formula] = []
    waiting, rank = [[(formula, _needs(formula)) for formula in formulas] for formulas in ranks], 0
    while rank < len(waiting):
        count = len(chosen)
        for formula, needs in waiting[rank]:
            if formula.symbol not in known and needs <= known:
                known.add(formula.symbol)
                chosen.append(formula)
        rank = 0 if len(chosen) > count else rank + 1
    return chosen


def _needed(formulas: Sequence[_Formula], symbols: set[Symbol]) -> list[_Formula]:
    kept = []
    for formula in reversed(formulas):
        if formula.symbol in symbols:
            symbols |= _needs(formula)
            kept.append(formula)
    return kept[::-1]


def _unknown(name: str, axis: str | None = None, failure: RecaffeError | None = None) -> InputError:
    fact = f"the model does not say what shape the memory '{name}' starts with"
    remedies = [PythonAdvice(f"Feed it in the first call, or assign config.workspace['{name}'].")]
    if axis:
        tried = f" (with a size of 1 there, {failure.fact})" if failure else ""
        fact = f"nothing tells the size of {axis}{tried}, so {fact}"
        remedies.append(PythonAdvice("Or declare that size with the option input_shapes."))
    return InputError(fact, *remedies, blobs=[name])
