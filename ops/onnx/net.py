"""Lower a parsed graph, operator by operator."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto

from ...proto.base.errors import ModelError, UnsupportedError
from ...proto.base.wording import listing, located
from ..adapters import Adapter
from ..ir.builder import Builder
from ..ir.graph import NodeError, Origin, Value, constant
from ..ir.schema import OpError, UndeterminedError, require
from ..ir.types import FLOAT16, FLOAT32, INDICES, INT64, MAX_CONTENT
from ..model import Declared, Interface, Net, Written, count_call
from .containers import from_tensors, to_tensors
from .dynamic.branching import Cases
from .dynamic.values import before_loop, contents
from .dynamic.varying import Varying
from .operators.common import cast, known_if_possible, widened
from .operators.narrow_floats import as_float32
from .parsed_graph import Call, GraphParser, ParsedGraph
from .schemas import definition
from .table import OPERATORS, GraphAttribute, Operator
from .tensors import computable

NamedValues = Mapping[str, Any]
"""A Value by name, or one of the kinds in `dynamic`."""
_LOOPS = ("Loop", "Scan", "SequenceMap")


class OnnxNet(Net):
    def __init__(self, parsed: ParsedGraph, interface: Interface, metadata: Mapping[str, str]) -> None:
        self._parsed, self.interface, self.metadata = parsed, interface, metadata

    def lower(self, builder: Builder, blobs: Mapping[str, Value]) -> Mapping[str, Value]:
        state = count_call(builder, blobs)
        interface, scope = self.interface, dict[str, Any](blobs)
        for name, adapter in interface.input_adapters.items():
            scope[name] = from_tensors(builder, adapter, [blobs[x] for x in adapter.tensors(name)])
        outputs: dict[str, Value] = {}
        for name, value in zip(self._parsed.outputs, _run(builder, self._parsed, scope, None, []), strict=True):
            adapter = interface.output_adapters.get(name, Adapter("tensor"))
            tensors = to_tensors(builder, name, adapter, value, interface.declared.get(name, Declared()))
            outputs.update(zip(adapter.tensors(name), tensors, strict=True))
        if builder.unchecked:
            raise builder.unchecked[0]
        return outputs | state

    def operators(self) -> Sequence[Written]:
        return [call.as_written() for call in self._parsed.calls]


def _run(
    builder: Builder, parsed: ParsedGraph, outer: NamedValues, origin: Origin | None, inputs: Sequence[Any]
) -> list[Any]:
    """Add a parsed graph's nodes. With an `origin`, they all count as parts of that one operator."""
    require(len(inputs) == len(parsed.inputs), f"its body must take {len(inputs)} inputs, not {len(parsed.inputs)}")
    scope = {**outer, **{name: constant(held, name) for name, held in parsed.constants.items()}}
    scope.update(zip(parsed.inputs, inputs, strict=True))
    for call in parsed.calls:
        builder.origin, start = origin or call.origin, len(builder.nodes)
        with located(str(call.origin)):
            results = _in_each_case(builder, call, {name: scope[name] for name in call.reads})
        made = [y for node in builder.nodes[start:] for y in node.outputs]
        for name, value in results.items():
            if origin is None and isinstance(value, Value) and (value in made or not value.name):
                value.name = name
        scope.update(results)
    return [scope[name] for name in parsed.outputs]


def _in_each_case(builder: Builder, call: Call, scope: NamedValues) -> dict[str, Any]:
    """`scope` holds what the call reads. No operator gets an input whose rank varies."""
    origin, operands = builder.origin, [scope[name] if name else None for name in call.inputs]
    try:
        if not ((entry := OPERATORS.get(call.operator)) and entry.takes_containers):
            operands = [contents(builder, x) for x in operands]
            scope = {**scope, **{name: x for name, x in zip(call.inputs, operands, strict=True) if name}}
        if varying := next((x for x in operands if isinstance(x, Varying)), None):
            related = {name: x for name, x in scope.items() if isinstance(x, Varying) and x.key is varying.key}
            names = list(filter(None, call.outputs))

            def case(number: int) -> list[Any]:
                plain = {name: x.case(builder, number) for name, x in related.items()}
                try:
                    results = _in_each_case(builder, call, {**scope, **plain})
                except ModelError as error:  # the standard's own checks, of a rank that no run may give
                    raise OpError(error.fact) from None
                return [results[name] for name in names]

            builder.repeated.add(origin)
            cases = Cases(builder, varying.key, varying.types, case)
            return dict(zip(names, cases.joined(keeps_numbers_apart=True), strict=True))
        results = _results(builder, call, operands, scope)
        if all(isinstance(x, Value) and x.is_known for x in scope.values()):
            return {name: _computed_now(builder, y) for name, y in results.items()}
        return results
    except OpError as error:
        raise NodeError(error, origin, [x for x in operands if isinstance(x, Value)]) from None


def _computed_now(builder: Builder, y: Any) -> Any:
    """Types follow the elements of vectors, but exporters also pass pads and shapes through small matrices."""
    is_small = isinstance(y, Value) and y.type.is_sized and y.type.size <= MAX_CONTENT and y.type.dtype in INDICES
    array = known_if_possible(builder, y) if is_small and not y.is_known else None
    return y if array is None else constant(array)


def _results(builder: Builder, call: Call, operands: list[Any], scope: NamedValues) -> dict[str, Any]:
    if call.unsupported:
        raise UnsupportedError(f"recaffe does not run {call.unsupported}")
    entry = OPERATORS.get(call.operator)
    if not (entry and entry.takes_any_dtype):
        operands = [as_float32(builder, x) if isinstance(x, Value) else x for x in operands]
    _check_operands(entry, call, operands)
    if entry and (values := _by_entry(builder, entry, call, operands, scope)) is not None:
        return values
    values = _by_definition(builder, call, operands)
    if not any(x and x.type.dtype == FLOAT16 for x in operands):
        return values
    # The standard's bodies round on the way, so these results serve only to tell the types.
    wide = _by_definition(builder, call, [x and widened(builder, x) for x in operands])
    return {name: cast(builder, wide[name], y.type.dtype) for name, y in values.items()}


def _by_entry(
    builder: Builder, entry: Operator, call: Call, operands: list[Any], scope: NamedValues
) -> dict[str, Any] | None:
    if call.operator in _LOOPS:
        scope = {name: before_loop(builder, x) for name, x in scope.items()}
    subgraphs = {
        name: GraphAttribute(
            functools.partial(_run, builder, body, scope, None),
            body.input_ranks,
            body.output_sizes,
            body.output_dtypes,
            body.passed_on(),
        )
        for name, body in call.bodies.items()
    }
    widens = entry.widens and operands[0].type.dtype == FLOAT16
    if widens:
        operands = [x and widened(builder, x) for x in operands]
    results = _apply(builder, entry, operands, {**call.arguments, **subgraphs})
    if call.function and results == (None,):
        return None
    require(not any(call.outputs[len(results) :]), f"it gives {len(results)} outputs, not {len(call.outputs)}")
    values = {name: y() if callable(y) else y for name, y in zip(call.outputs, results, strict=False) if name}
    if widens:
        return {name: cast(builder, y, FLOAT16) if y.type.dtype == FLOAT32 else y for name, y in values.items()}
    return values


def _check_operands(entry: Operator | None, call: Call, operands: list[Any]) -> None:
    for position, (name, operand) in enumerate(zip(call.inputs, operands, strict=True)):
        if not name or (entry and entry.takes_containers and (position == 0 or entry.takes_containers == "anywhere")):
            continue
        if not isinstance(operand, Value):
            raise UnsupportedError("recaffe does not run this operator on a sequence or an empty optional")
        if not (entry and entry.takes_any_dtype):
            computable(operand.type.dtype)


def _apply(builder: Builder, entry: Operator, operands: list[Any], arguments: dict[str, Any]) -> tuple[Any, ...]:
    for name in entry.inputs[len(operands) :]:
        if name in arguments:  # an attribute in this opset, and an input in later ones
            array = np.array(arguments[name])
            arguments[name] = constant(array.astype(FLOAT32 if array.dtype.kind == "f" and array.size else INT64))
    results = entry.function(builder, *operands, **arguments)
    return results if isinstance(results, tuple) else (results,)


def _by_definition(builder: Builder, call: Call, operands: list[Value | None]) -> dict[str, Any]:
    assert call.function is not None
    node, opset = call.function
    found = definition(NodeProto.FromString(node), opset, [x and x.type for x in operands])
    if found is None:
        if all(x.type.is_sized for x in operands if x):
            raise ModelError("its attributes do not fit each other or its inputs")
        raise UndeterminedError("the sizes of its inputs must be known before the model runs")
    wanted = list(filter(None, call.outputs))
    parsed = GraphParser(found[1]).subgraph(found[0]).cut_to(wanted)
    if missing := [name for name in parsed.outside_reads if name not in call.inputs]:
        raise ModelError(f"with these attributes and inputs, the standard does not define {listing(missing)}")
    inputs = dict(zip(call.inputs, operands, strict=True))
    return dict(zip(wanted, _run(builder, parsed, inputs, builder.origin, []), strict=True))
