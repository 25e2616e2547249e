"""An ONNX graph, checked and decoded. It refers to no message, so it pickles and the file's memory can be freed."""

import graphlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper

from ...proto.base.errors import ModelError
from ...proto.base.wording import check_text, listing, located
from ..constants import Constant
from ..defs.text import decoded
from ..ir.graph import Origin
from ..ir.types import FLOAT32, INT64, STRING
from ..model import Written
from ..process.weight_file import Keep, in_memory
from .schemas import STANDARD_DOMAINS, as_standard, checked_attributes, find_schema, is_function, ml_schema
from .table import OPERATORS, Operator
from .tensors import decode, dtype_of

_ANY_OPSET = 2**30
_LISTS: dict[int, tuple[str, np.dtype]] = {
    AttributeProto.INTS: ("ints", INT64),
    AttributeProto.FLOATS: ("floats", FLOAT32),
    AttributeProto.STRINGS: ("strings", STRING),
}


class Call(NamedTuple):
    """One node. An empty name stands for an absent input or output."""

    operator: str
    origin: Origin
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    arguments: Mapping[str, Any] = {}
    function: tuple[bytes, int] | None = None
    """The node and its opset, if it runs by the standard's definition of it."""
    unsupported: str = ""
    """The operator or its form, if we do not run it."""

    @property
    def bodies(self) -> dict[str, "ParsedGraph"]:
        return {name: body for name, body in self.arguments.items() if isinstance(body, ParsedGraph)}

    @property
    def reads(self) -> list[str]:
        """The inputs, and what subgraphs read from around them."""
        return [*filter(None, self.inputs), *(name for body in self.bodies.values() for name in body.outside_reads)]

    def as_written(self) -> Written:
        bodies = {name: [call.as_written() for call in body.calls] for name, body in self.bodies.items()}
        return Written(self.origin, self.reads, list(filter(None, self.outputs)), bodies)


class ParsedGraph(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    calls: Sequence[Call]
    """In running order."""
    constants: Mapping[str, Constant]
    outside_reads: Mapping[str, Origin | None]
    """The names that are neither inputs, constants nor written here, each with its first reader."""
    input_ranks: tuple[int, ...] = ()
    """As a subgraph declares them, with 0 where it does not."""
    output_sizes: tuple[tuple[int, ...], ...] = ()
    """As a subgraph declares them, with 0 for an open one."""
    output_dtypes: tuple[np.dtype, ...] = ()
    """As a subgraph declares them, with float32 where it does not."""

    @classmethod
    def of(
        cls, inputs: Sequence[str], outputs: Sequence[str], calls: Sequence[Call], constants: Mapping[str, Constant]
    ) -> "ParsedGraph":
        own = {*inputs, *constants, *(name for call in calls for name in call.outputs)}
        readers: dict[str, Origin | None] = {}
        reads: list[tuple[str, Origin | None]] = [(x, call.origin) for call in calls for x in call.reads]
        for name, reader in reads + [(y, None) for y in outputs]:
            if name not in own:
                readers.setdefault(name, reader)
        return cls(tuple(inputs), tuple(outputs), calls, constants, readers)

    def cut_to(self, outputs: Sequence[str]) -> "ParsedGraph":
        """With only the calls, and of their results only those, that `outputs` need."""
        needed, kept = set(outputs), []
        for call in reversed(self.calls):
            if not needed.isdisjoint(call.outputs):
                kept.append(call._replace(outputs=tuple(name if name in needed else "" for name in call.outputs)))
                needed.update(call.reads)
        return ParsedGraph.of(self.inputs, outputs, kept[::-1], self.constants)

    def passed_on(self) -> set[tuple[int, int]]:
        """Each input that is also an output, by the positions of both."""
        places = {name: at for at, name in enumerate(self.inputs)}
        for call in self.calls:
            if call.operator == "Identity" and call.inputs[0] in places:
                places[call.outputs[0]] = places[call.inputs[0]]
        return {(places[name], at) for at, name in enumerate(self.outputs) if name in places}

    def all_calls(self) -> Iterator[Call]:
        for call in self.calls:
            yield call
            for body in call.bodies.values():
                yield from body.all_calls()


class GraphParser(NamedTuple):
    opset: int
    file: Path | None = None
    keep: Keep = in_memory

    def subgraph(self, graph: GraphProto) -> ParsedGraph:
        constants = self.initializers(graph)
        declared = [x for x in graph.input if x.name not in constants]
        inputs, outputs = [x.name for x in declared], [y.name for y in graph.output]
        parsed = ParsedGraph.of(inputs, outputs, self.calls(graph, {*inputs, *constants}), constants).cut_to(outputs)
        ranks = tuple(len(x.type.tensor_type.shape.dim) for x in declared)
        sizes = tuple(tuple(max(d.dim_value, 0) for d in y.type.tensor_type.shape.dim) for y in graph.output)
        dtypes = tuple(dtype_of(y.type.tensor_type.elem_type or TensorProto.FLOAT) for y in graph.output)
        return parsed._replace(input_ranks=ranks, output_sizes=sizes, output_dtypes=dtypes)

    def initializers(self, graph: GraphProto) -> dict[str, Constant]:
        tensors = saved_initializers(graph).items()
        return {name: Constant.named(name, self.keep(decode(tensor, self.file))) for name, tensor in tensors}

    def calls(self, graph: GraphProto, given: Collection[str]) -> list[Call]:
        check_text([*given, *(y.name for y in graph.output)])
        if not all(y.name for y in graph.output):
            raise ModelError("a graph's output has no name")
        return _in_running_order([self._call(node, index, graph.name) for index, node in enumerate(graph.node)], given)

    def _call(self, node: NodeProto, position: int, net: str) -> Call:
        check_text([node.op_type, node.domain, *node.input, *node.output])
        name = node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
        origin = Origin(name, next(filter(None, node.output), node.name), position, net)
        call = Call(name, origin, tuple(node.input), tuple(node.output))
        entry, schema = OPERATORS.get(name), find_schema(name, self.opset) or ml_schema(node)
        with located(str(origin)):
            if schema is None and (entry is None or (find_schema(name, _ANY_OPSET) and not entry.predates_standard)):
                too_new = f", which opset {self.opset} does not have" if find_schema(name, _ANY_OPSET) else ""
                return call._replace(unsupported=(name or "an operator without a type") + too_new)
            attributes = node.attribute if schema is None else checked_attributes(node, schema)
            is_defined = schema is not None and (entry is None or entry.is_partial) and is_function(schema)
            if is_defined and all(a.type != a.GRAPH for a in attributes):
                call = call._replace(function=(node.SerializeToString(), self.opset))
            elif schema is None and entry and entry.is_partial:
                call = call._replace(function=as_standard(node))
            if entry is not None:
                return self._bound(call, entry, attributes, schema is None)
            return call if call.function else call._replace(unsupported=name)

    def _bound(self, call: Call, entry: Operator, attributes: Iterable[AttributeProto], unchecked: bool) -> Call:
        values = {
            a.name: _array(a) if a.type in _LISTS and entry.takes_array(a.name) else self._attribute(a)
            for a in attributes
        }
        if entry.refusal and (form := entry.refusal(values)):
            return call._replace(unsupported=f"{call.operator} {form}")
        if unchecked:
            while call.inputs[-1:] == ("",):
                call = call._replace(inputs=call.inputs[:-1])
            if form := entry.unknown_form(call.inputs, values):
                return call._replace(unsupported=f"{call.operator} {form}")
        facts = {"operator": call.operator, "opset": self.opset, "output_count": len(call.outputs)}
        values = entry.reads(values) if entry.reads else values
        return call._replace(arguments=entry.arguments(facts | {"output_names": call.outputs} | values))

    def _attribute(self, attribute: AttributeProto) -> Any:
        try:
            value = helper.get_attribute_value(attribute)
        except ValueError:
            raise ModelError(f"the attribute {attribute.name} has no value") from None
        if isinstance(value, GraphProto):
            return self.subgraph(value)
        if isinstance(value, TensorProto | SparseTensorProto):
            return self.keep(decode(value, self.file))
        return tuple(map(_text, value)) if isinstance(value, list) else _text(value)


def saved_initializers(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    return {**{x.name: x for x in graph.initializer}, **{x.values.name: x for x in graph.sparse_initializer}}


def _array(attribute: AttributeProto) -> np.ndarray:
    field, dtype = _LISTS[attribute.type]
    listed = getattr(attribute, field)
    return np.fromiter(listed, dtype, len(listed)) if dtype == STRING else np.array(listed, dtype)


def _text(value: Any) -> Any:
    return decoded(value) if isinstance(value, bytes) else value


def _in_running_order(calls: list[Call], given: Collection[str]) -> list[Call]:
    """The standard asks for sorted nodes, but tools that edit models often leave them unsorted."""
    writers: dict[str, int] = {}
    for index, call in enumerate(calls):
        for name in filter(None, call.outputs):
            if name in writers or name in given:
                raise ModelError(f"{call.origin} writes '{name}', which already has a value")
            writers[name] = index
    sources = {index: [writers[name] for name in call.reads if name in writers] for index, call in enumerate(calls)}
    if all(source < index for index in sources for source in sources[index]):
        return calls
    try:
        return [calls[index] for index in graphlib.TopologicalSorter(sources).static_order()]
    except graphlib.CycleError as error:
        raise ModelError(
            f"there is a cycle through {listing(str(calls[i].origin) for i in error.args[1][1:])}"
        ) from None
