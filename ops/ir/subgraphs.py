"""Build If and Loop nodes from functions that add their bodies' nodes to the same builder.

A body may read any value from outside. What it does read becomes an input of the node, unless it is constant.
"""

from collections.abc import Callable, Sequence

from ..defs.control import either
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
    try:
        branches = {"then": _recorded(builder, [], then), "otherwise": _recorded(builder, [], otherwise)}
    except NodeError as error:
        if isinstance(error.cause, DTypeError):
            raise
        try:  # the branch that does not fit may be the one that these inputs never take
            is_taken = builder.known(condition).all()
        except NodeError:
            fact = f"{error.fact}. A branch must fit the inputs unless they rule it out before the model runs"
            raise NodeError(UndeterminedError(fact), error.origin, [condition, *error.inputs]) from None
        return (then if is_taken else otherwise)()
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
        widened = [either(type_, y.type) for type_, y in zip(types, graph.outputs[1:], strict=False)]
        if widened == types:
            break
        types = widened
    captured = _captured([graph])
    closed, scanned = _with_rows_as_inputs(_closed(graph, captured), 1 + len(initial))
    attrs = {"body": closed, "carried": len(initial), "scanned": scanned}
    return builder.node("Loop", limit, condition, *initial, *captured, **attrs).outputs


def _with_rows_as_inputs(body: Graph, first_captured: int) -> tuple[Graph, tuple[int, ...]]:
    """A body takes a copy of its inputs in every round, so of a sequence it should take only the row that it reads."""
    inputs, nodes, scanned = list(body.inputs), list(body.nodes), []
    for position, x in enumerate(body.inputs[first_captured:]):
        match [node for node in nodes if x in node.operands]:
            case [Node(op="Gather", attrs={"axis": 0}) as node] if (
                node.inputs == (x, inputs[0]) and x not in body.outputs
            ):
                inputs[first_captured + position] = node.output
                nodes.remove(node)
                scanned.append(position)
    return Graph(tuple(inputs), body.outputs, tuple(nodes)), tuple(scanned)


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
