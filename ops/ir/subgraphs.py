"""Build If and Loop nodes from functions that add their bodies' nodes to the same builder.

A body may read any value from outside. What it does read becomes an input of the node, unless it is constant.
"""

import functools
from collections.abc import Callable, Collection, Sequence

from ..defs.control import carried_type
from .builder import Builder
from .graph import Graph, Node, NodeError, Value, ancestry
from .schema import DTypeError, UndeterminedError, require
from .types import INT64, TensorType

Branch = Callable[[], Sequence[Value]]
Body = Callable[[Value, Sequence[Value]], Sequence[Value]]
"""From the iteration and the carried values to (condition, *carried values, *rows to stack)."""


def add_if(builder: Builder, condition: Value, then: Branch, otherwise: Branch) -> Sequence[Value]:
    """A condition that is already known picks its branch now, so the other need not even fit the inputs."""
    if condition.type.content in ((True,), (False,)):
        return (then if condition.type.content == (True,) else otherwise)()
    start, origin = len(builder.nodes), builder.origin
    try:
        results = then(), otherwise()
    except NodeError as error:
        if isinstance(error.cause, DTypeError):
            raise
        try:  # the branch that does not fit may be the one that these inputs never take
            is_taken = builder.known(condition).all()
        except NodeError:
            fact = f"{error.fact}. A branch must fit the inputs unless they rule it out before the model runs"
            raise NodeError(UndeterminedError(fact), error.origin, [condition, *error.inputs]) from None
        return (then if is_taken else otherwise)()
    builder.origin = origin
    outputs = close_if(builder, start, condition, *results)
    del builder.nodes[start:-1]
    return outputs


def close_if(
    builder: Builder, start: int, condition: Value, then: Sequence[Value], otherwise: Sequence[Value]
) -> Sequence[Value]:
    """Add an If whose branches are the nodes from `start` on that these results need. The caller removes those."""
    branches = {
        name: Graph((), tuple(results), tuple(ancestry(builder.nodes[start:], results)[0]))
        for name, results in (("then", then), ("otherwise", otherwise))
    }
    captured = _captured(list(branches.values()))
    closed = {name: _closed(graph, captured) for name, graph in branches.items()}
    return builder.node("If", condition, *captured, **closed).outputs


def add_loop(
    builder: Builder, limit: Value, condition: Value, initial: Sequence[Value], body: Body, peeled: int = 0
) -> Sequence[Value]:
    """The last carried values, then the stacked rows. `body` is called again whenever it changes a carried size.

    peeled: how many rounds the caller has put before the loop.
    """

    def one_round() -> Sequence[Value]:
        with builder.in_round(builder.add("Add", iteration, builder.constant(peeled, INT64)) if peeled else iteration):
            return body(iteration, carried)

    types = [x.type.with_shape(x.type.shape) for x in initial]
    while True:
        iteration = Value("iteration", TensorType(INT64, ()))
        # An open size is a new symbol, since what is known about the first round need not hold for the others.
        carried = [Value(x.name, type_.with_shape(type_.shape)) for x, type_ in zip(initial, types, strict=True)]
        try:
            graph = _recorded(builder, [iteration, *carried], one_round)
        except NodeError as error:
            error.inputs += initial  # so that the fault can be traced to the model's inputs
            raise
        require(len(graph.outputs) > len(initial), f"the body must give a condition and {len(initial)} carried values")
        widened = [carried_type(type_, y.type) for type_, y in zip(types, graph.outputs[1:], strict=False)]
        if widened == types:
            break
        types = widened
    if same := _passed_on(graph):  # only now, since the first round's sizes may have decided a branch
        return _loop_without(same, functools.partial(add_loop, builder, limit, condition, peeled=peeled), initial, body)
    captured = _captured([graph])
    attrs = {"body": _closed(graph, captured), "carried": len(initial)}
    return builder.node("Loop", limit, condition, *initial, *captured, **attrs).outputs


def _passed_on(body: Graph) -> set[int]:
    """The positions of the carried values that a round gives back as it got them."""
    sources = {x: x for x in body.inputs}
    for node in body.nodes:
        if node.op == "Identity" and node.operands[0] in sources:
            sources[node.output] = sources[node.operands[0]]
    pairs = zip(body.inputs[1:], body.outputs[1:], strict=False)
    return {at for at, (x, y) in enumerate(pairs) if sources.get(y) is x}


def _loop_without(
    same: Collection[int], add: Callable[[Sequence[Value], Body], Sequence[Value]], initial: Sequence[Value], body: Body
) -> Sequence[Value]:
    """A loop whose body reads the values at `same` from outside. Weights that are carried along are then constants."""

    def others(values: Sequence[Value], first: int = 0) -> list[Value]:
        return [x for at, x in enumerate(values, first) if at not in same]

    def completed(values: Sequence[Value]) -> list[Value]:
        rest = iter(values)
        return [x if at in same else next(rest) for at, x in enumerate(initial)] + list(rest)

    return completed(add(others(initial), lambda iteration, carried: others(body(iteration, completed(carried)), -1)))


def _recorded(builder: Builder, inputs: Sequence[Value], build: Branch) -> Graph:
    """The nodes that `build` adds, taken out of the builder again."""
    start, origin = len(builder.nodes), builder.origin
    outputs = tuple(build())
    nodes = ancestry(builder.nodes[start:], outputs)[0]
    del builder.nodes[start:]
    builder.origin = origin
    return Graph(tuple(inputs), outputs, tuple(nodes))


def _captured(graphs: Sequence[Graph]) -> list[Value]:
    own = {x for graph in graphs for x in (*graph.inputs, *(y for node in graph.nodes for y in node.outputs))}
    read = (x for graph in graphs for x in (*(x for node in graph.nodes for x in node.operands), *graph.outputs))
    return [x for x in dict.fromkeys(read) if x not in own and not x.is_constant]


def _closed(graph: Graph, captured: Sequence[Value]) -> Graph:
    inner = {x: Value(x.name, x.type) for x in captured}
    nodes: list[Node] = [node.substitute(inner) for node in graph.nodes]
    return Graph((*graph.inputs, *inner.values()), tuple(inner.get(y, y) for y in graph.outputs), tuple(nodes))
