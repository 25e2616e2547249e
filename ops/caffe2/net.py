"""A checked net, and its lowering to the graph."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...proto.base.wording import located
from ..ir.builder import Builder
from ..ir.graph import NodeError, Origin, Value
from ..ir.schema import OpError
from ..model import Interface, Net, Written, count_call
from .arguments import arguments_of, bind
from .steps import NetStep, Scope, needed_for
from .table import OPERATORS


class Call(NamedTuple):
    """A step with its arguments decoded. It refers to no message, so the model's memory can be freed."""

    operator: str
    origin: Origin
    inputs: tuple[str, ...]
    outputs: dict[int, str]
    """Those that matter, by position."""
    arguments: dict[str, Any]

    @classmethod
    def of(cls, step: NetStep, needed: Collection[str]) -> "Call":
        entry = OPERATORS[step.type]
        with located(str(step.origin)):
            entry.check_arity(len(step.reads), len(step.writes))
            facts = {"output_count": len(step.writes), "device_seed": step.seed, **step.facts}
            if "scope" in step.facts:  # any other operator ignores a net among its arguments
                facts |= _control_facts(step, needed)
            arguments = bind(entry.function, arguments_of(step.definition), facts)
        outputs = {index: name for index, name in enumerate(step.writes) if name in needed}
        return cls(step.type, step.origin, step.reads, outputs, arguments)

    def lower(self, builder: Builder, blobs: Mapping[str, Value]) -> dict[str, Value]:
        inputs = [blobs[name] for name in self.inputs]
        builder.origin = self.origin
        try:
            with located(str(self.origin)):
                results = OPERATORS[self.operator].apply(builder, inputs, self.arguments)
                wanted = {name: results[index] for index, name in self.outputs.items()}
                values = {name: result() if callable(result) else result for name, result in wanted.items()}
        except OpError as error:
            raise NodeError(error, self.origin, inputs) from None
        for name, value in values.items():
            if value in inputs:  # that value has a name already
                values[name] = builder.add("Identity", value)
            values[name].name = name
        return values


class Block:
    """Steps that run one after the other, as a net or as a body of control flow."""

    def __init__(self, steps: Mapping[NetStep, Collection[str]]) -> None:
        """`steps` are those to run, each with the outputs that matter."""
        self._calls = [Call.of(step, needed) for step, needed in steps.items()]

    def __call__(self, builder: Builder, blobs: Mapping[str, Value]) -> dict[str, Value]:
        """The blobs afterwards."""
        current, origin = dict(blobs), builder.origin
        for call in self._calls:
            current.update(call.lower(builder, current))
        builder.origin = origin
        return current


def _control_facts(step: NetStep, needed: Collection[str]) -> dict[str, Any]:
    """The bodies without what nothing needs, and the scope that they run in."""
    scope: Scope = step.facts["scope"]
    wanted = [own for own, name in zip(scope.writes, step.writes, strict=True) if name in needed]
    live = {*wanted, *scope.kept}
    facts: dict[str, Any] = {name: Block(needed_for(live, body)) for name, body in step.bodies.items()}
    return facts | {"scope": scope._replace(wanted=tuple(wanted))}


class Caffe2Net(Net):
    def __init__(
        self, steps: Mapping[NetStep, Collection[str]], interface: Interface, may_optimize: bool = True
    ) -> None:
        self.interface = interface
        self.may_optimize = may_optimize
        self._block, self._operators = Block(steps), [step.as_written() for step in steps]

    def lower(self, builder: Builder, blobs: Mapping[str, Value]) -> Mapping[str, Value]:
        current = self._block(builder, {**blobs, **count_call(builder, blobs)})
        return {name: current[name] for name in (*self.interface.outputs, *self.interface.state)}

    def operators(self) -> Sequence[Written]:
        return self._operators
