"""What a model is made of, what is odd about it, and what recaffe would do with it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ...ops.backend import Step
from ...ops.ir.costs import flops
from ...ops.ir.graph import Node, Origin
from ...ops.ir.types import UINT8, TensorType
from ...ops.model import CALL_COUNT, Declared, Outline, Written
from ...opt import Decline, Event
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.wording import listing
from ..config import PredictorConfig, make_predictor_config
from ..loading import read_outline
from ..predictor import Predictor
from .examples import UnknownShapeError, example_inputs
from .graphs import as_written
from .step_details import details, step_keys

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Finding:
    kind: Literal["error", "warning", "note"]
    message: str


@dataclass(frozen=True)
class BlobRow:
    name: str
    type: str
    writer: str


@dataclass(frozen=True)
class PassEvent:
    pass_name: str
    where: str
    before: list[str]
    after: list[str]
    declined: str | None
    """The reason, if the pass left the nodes alone."""


@dataclass(frozen=True)
class Placed:
    op: str
    details: str
    origin: str
    device: str
    declined: dict[str, str]
    """Why each device that was preferred did not take the step."""


@dataclass
class Inspection:
    """The fields from `blobs` on stay empty for a model that cannot run, or whose input shapes are not known."""

    format: str
    inputs: dict[str, str]
    """Their types as the model declares them. Likewise `outputs`."""
    outputs: dict[str, str]
    parameters: int
    parameter_bytes: int
    operators: dict[str, int]
    """With those in subgraphs."""
    inner_operators: int
    findings: list[Finding]
    metadata: dict[str, str] = field(default_factory=dict)
    blobs: list[BlobRow] = field(default_factory=list)
    example_types: dict[str, str] = field(default_factory=dict)
    """Those of the inputs and outputs in the example call."""
    passes: list[PassEvent] = field(default_factory=list)
    steps: list[Placed] = field(default_factory=list)
    flops: int | None = None
    arena_bytes: int | None = None


def inspect(
    model: Any,
    predict_net: Any = None,
    *,
    inputs: Arrays | Callable[[PredictorConfig], Arrays] = example_inputs,
    wording: Callable[[RecaffeError], str] = str,
    **options: Any,
) -> Inspection:
    """Whatever keeps a readable model from running becomes a finding. `options` are those of `load`.

    inputs: examples, or a function that makes them. By default they have the declared shapes.
    wording: makes the message of a finding from an error.
    """
    outline, workspace = read_outline(model, predict_net)
    read = {name for operator in outline.operators for name in operator.reads}
    kinds = Counter(_kinds(outline.operators))
    result = Inspection(
        outline.format,
        _declared([name for name in outline.inputs if name not in workspace], outline.declared),
        _declared(outline.outputs, outline.declared),
        *_count({name: workspace[name] for name in workspace if name in read}, outline),
        dict(kinds.most_common()),
        kinds.total() - len(outline.operators),
        [Finding("warning", message) for message in _oddities(outline, list(workspace))]
        + [Finding("note", message) for message in outline.notes],
    )
    del workspace  # the config gets weights of its own
    try:
        config = make_predictor_config(model, predict_net, **options)
    except InputError:  # a fault of the options, and not of the model
        raise
    except RecaffeError as error:
        result.findings.insert(0, Finding("error", wording(error)))
        return result
    _add_interface(result, config, outline)
    try:
        examples = inputs(config) if callable(inputs) else inputs
    except UnknownShapeError as error:
        result.findings.append(Finding("note", f"sizes, passes and devices are left out, because {wording(error)}"))
        return result
    try:
        _add_blobs(result, config, examples)
        _add_plan(result, Predictor(config), examples)
    except RecaffeError as error:
        result.findings.insert(0, Finding("error", wording(error)))
    return result


def _declared(names: Sequence[str], declared: Mapping[str, Declared]) -> dict[str, str]:
    return {name: declared.get(name, Declared()).text or "not declared" for name in names}


def _kinds(operators: Sequence[Written]) -> Iterator[str]:
    for operator in operators:
        yield operator.origin.operator
        for body in operator.bodies.values():
            yield from _kinds(body)


def _count(weights: Arrays, outline: Outline) -> tuple[int, int]:
    """The numbers and the bytes."""
    every = [*weights.items(), *outline.embedded]
    numbers = sum(x.size * (outline.packed.get(name, 1) if x.dtype == UINT8 else 1) for name, x in every)
    return numbers, sum(x.nbytes for _, x in every)


def _oddities(outline: Outline, weights: Sequence[str]) -> Iterator[str]:
    if repeated := [name for name, count in Counter(outline.outputs).items() if count > 1]:
        yield f"outputs that are listed more than once: {listing(repeated)}"
    needed, idle = set(outline.outputs), []
    for operator in reversed(outline.operators):
        if needed.isdisjoint(operator.writes):
            idle.append(str(operator.origin))
        else:
            needed = needed.difference(operator.writes).union(operator.reads)
    if idle:
        yield f"operators whose results no output uses: {listing(idle[::-1])}"
    used = {*outline.outputs, *(name for operator in outline.operators for name in operator.reads)}
    if unused := [name for name in outline.inputs if name not in used and name not in weights]:
        yield f"inputs that nothing reads: {listing(unused)}"
    if unused := [name for name in weights if name not in used]:
        yield f"weights that the predict net does not read: {listing(unused)}"


def _add_interface(result: Inspection, config: PredictorConfig, outline: Outline) -> None:
    interface = config.net.interface
    result.inputs = _declared(interface.input_names, interface.declared)
    result.outputs = _declared(interface.output_names, interface.declared)
    result.parameters, result.parameter_bytes = _count({x: config.workspace[x] for x in interface.defaults}, outline)
    result.metadata = config.metadata
    if placeholders := [name for name in interface.inputs if name in config.workspace]:
        result.findings.append(Finding("note", f"what the init net puts in {listing(placeholders)} is a placeholder"))
    if interface.own_state:
        result.findings.append(Finding("note", f"state that each call updates: {listing(interface.own_state)}"))


def _add_blobs(result: Inspection, config: PredictorConfig, examples: Arrays) -> None:
    graph, types = as_written(config, examples)
    interface = config.net.interface
    # Lowering names its helper values after their operator's blob, which comes last, or after what they read.
    written: dict[tuple[str, Origin | None], TensorType] = {}
    for node in graph.nodes:
        for y in node.outputs:
            if (node.origin and node.origin.output == y.name) or all(x.name != y.name for x in node.operands):
                written[y.name, node.origin] = types[y]
    result.blobs = [BlobRow(x.name, str(types[x]), "input") for x in graph.inputs if x.name != CALL_COUNT]
    result.blobs += [BlobRow(name, str(type_), str(origin or "")) for (name, origin), type_ in written.items() if name]
    result.blobs += [BlobRow(name, str(TensorType.of(config.workspace[name])), "weight") for name in interface.defaults]
    result.example_types = {x.name: str(types[x]) for x in graph.inputs if x.name in result.inputs}
    result.example_types |= {
        name: str(types.get(y, y.type))
        for name, y in zip(interface.outputs, graph.outputs, strict=False)
        if name in result.outputs and name not in interface.output_adapters
    }


def _add_plan(result: Inspection, predictor: Predictor, examples: Arrays) -> None:
    predictor.graph(examples, lambda event: result.passes.append(_described(event)))
    plan = predictor.plan(examples)
    once: dict[Hashable, Step] = {}
    for key, step in zip(step_keys(plan.steps), plan.steps, strict=True):
        once.setdefault(key, step)
    for step in once.values():
        node = step.node
        result.steps.append(Placed(step.op, details(node), str(node.origin or ""), step.device, dict(step.declined)))
        if node.op == "Fused":
            parts = [part.op for part in node.parts]
            result.passes.append(PassEvent(node.attrs["fusion"], str(node.origin), parts, [node.op], None))
    sized = [step.node for step in once.values() if all(y.type.is_sized for y in step.node.outputs)]
    result.flops = sum(map(flops, sized))
    result.arena_bytes = max(stage.arena_bytes for stage in plan.stages or [plan])
    if open_outputs := [name for name in result.outputs if "?" in result.example_types.get(name, "")]:
        tensors = predictor.tensors(examples)
        result.example_types |= {name: str(TensorType.of(tensors[name])) for name in open_outputs}
    if len(plan.stages) > 1 or result.inner_operators:
        message = (
            "sizes or branches are settled as the model runs, so steps, FLOPs and memory are those for these inputs, "
            "with one round of each loop"
        )
        result.findings.append(Finding("note", message))


def _described(event: Event) -> PassEvent:
    before: Sequence[Node] = event.nodes if isinstance(event, Decline) else event.before
    after, reason = ([], event.reason) if isinstance(event, Decline) else ([node.op for node in event.after], None)
    where = next((str(node.origin) for node in reversed(before) if node.origin), "")
    return PassEvent(event.pass_name, where, [node.op for node in before], after, reason)
