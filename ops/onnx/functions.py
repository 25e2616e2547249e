"""A model's own functions, replaced by their bodies."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping

from onnx import FunctionProto, ModelProto, NodeProto, TensorProto, helper, inliner

from ...proto.base.errors import ModelError
from ...proto.base.limits import NESTING, OPERATOR_COUNT
from .schemas import STANDARD_DOMAINS, is_unchanged, standard_opset

Key = tuple[str, str, str]
"""A function's domain, name and overload."""


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """With those of their subgraphs."""
    for node in nodes:
        yield node
        yield from all_nodes(inner for attribute in node.attribute for inner in attribute.g.node)


def inlined(model: ModelProto, opset: int) -> ModelProto:
    """Spoils `model`. A function stays a call if its operators mean something else in the model's `opset`."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    OPERATOR_COUNT.check(_operator_count(model, functions), "it has")
    if not functions:
        return model
    # The inliner copies the whole model, and of the weights it needs only the names, so as not to use them.
    names = [x.name for x in (*model.graph.initializer, *(sparse.values for sparse in model.graph.sparse_initializer))]
    for field in "initializer", "sparse_initializer":
        model.graph.ClearField(field)
    model.graph.initializer.extend(TensorProto(name=name) for name in names)
    model = ModelProto(ir_version=model.ir_version, graph=model.graph, opset_import=[{"domain": "", "version": opset}])
    try:
        # The inliner ignores default attributes, and whether a call needs one shows only once its caller is inlined.
        for generation in _callers_first(functions):
            _fill_in_defaults(model.graph.node, generation)
            model.ClearField("functions")
            model.functions.extend(_in_opset(function, opset) for function in generation.values())
            model = inliner.inline_local_functions(model)
    except Exception as error:  # native code, whose exceptions share no base
        raise ModelError(f"its functions cannot be expanded: {error}") from None
    model.graph.ClearField("initializer")
    return model


def _key(call: NodeProto) -> Key:
    return call.domain, call.op_type, call.overload


def _operator_count(model: ModelProto, functions: Mapping[Key, FunctionProto]) -> int:
    """As it will be after inlining, which a few functions that call each other could make endless."""
    sizes: dict[Key, int] = {}

    def count(nodes: Iterable[NodeProto], depth: int) -> int:
        NESTING.check(depth, "its functions and graphs are nested to at least")
        total = 0
        for node in nodes:
            key = _key(node)
            if key in functions and key not in sizes:
                defaults = sum(count(a.g.node, depth + 1) for a in functions[key].attribute_proto if a.HasField("g"))
                sizes[key] = count(functions[key].node, depth + 1) * (1 + defaults)
            inner = sum(count(a.g.node, depth + 1) for a in node.attribute if a.HasField("g"))
            total += max(sizes.get(key, 1), 1) * (1 + inner)  # each of a function's nodes may use a graph it is given
        return total

    return count(model.graph.node, 0)


def _callers_first(functions: Mapping[Key, FunctionProto]) -> Iterator[dict[Key, FunctionProto]]:
    """Sets of functions, each called only from the main graph and from earlier sets."""
    order = graphlib.TopologicalSorter[Key](dict.fromkeys(functions, ()))
    for key, function in functions.items():
        for callee in functions.keys() & map(_key, all_nodes(function.node)):
            order.add(callee, key)
    order.prepare()
    while ready := order.get_ready():
        yield {key: functions[key] for key in ready}
        order.done(*ready)


def _fill_in_defaults(nodes: Iterable[NodeProto], functions: Mapping[Key, FunctionProto]) -> None:
    for call in [node for node in all_nodes(nodes) if _key(node) in functions]:
        given = {attribute.name for attribute in call.attribute}
        call.attribute.extend(a for a in functions[_key(call)].attribute_proto if a.name not in given)


def _in_opset(function: FunctionProto, opset: int) -> FunctionProto:
    """The inliner passes over a function of another opset, even if none of its operators differs there."""
    names = {node.op_type for node in all_nodes(function.node) if node.domain in STANDARD_DOMAINS}
    own = standard_opset(function.opset_import)
    if own is not None:
        version = opset if all(is_unchanged(name, own, opset) for name in names) else own
        others = [entry for entry in function.opset_import if entry.domain not in STANDARD_DOMAINS]
        function.ClearField("opset_import")
        function.opset_import.extend([*others, helper.make_opsetid("", version)])
    return function
