"""From a net's operators to steps. Database readers and scopes are not tensors, so they end here."""

from collections.abc import Iterable
from dataclasses import replace

from google.protobuf import text_format

from ...proto import NetDef, OperatorDef
from ...proto.arguments import find_argument, texts_argument
from ...proto.base.errors import ModelError
from ...proto.base.limits import NESTING, OPERATOR_COUNT
from ...proto.base.wording import check_text, located
from ...proto.model import SavedModel
from ..ir.graph import Origin
from .aliases import with_shared_writes
from .arguments import require_argument
from .scopes import BODIES, with_empty_blobs, with_scope
from .steps import PRIVATE, NetStep, outside_reads

WITHOUT_EFFECT = ("CreateDB", "CreateScope", "Free", "Print")
"""They change no result. Memory is freed by the plan, and a model writes to no log or file."""


def steps_of(net: NetDef, saved: SavedModel, depth: int = 0, outer_seed: int | None = None) -> list[NetStep]:
    NESTING.check(depth, f"the nets of {saved.label} are nested to at least")
    OPERATOR_COUNT.check(len(net.op), f"{saved.label} has")
    check_text([*net.external_input, *net.external_output, *(saved.inputs or ()), *(saved.outputs or ())])
    steps: list[NetStep] = []
    for position, definition in enumerate(net.op):
        check_text([definition.type, *definition.input, *definition.output, *(x.name for x in definition.arg)])
        origin = Origin(definition.type, next(iter(definition.output), definition.name), position, net.name)
        seed = _seed(definition, _seed(net, outer_seed))
        step = NetStep(definition, origin, tuple(definition.input), tuple(definition.output), seed=seed)
        if step.type == "Load":
            steps += _loaded(step, saved)
        elif step.type == "Do":
            steps += _inlined(step, saved, depth + 1)
        elif step.type not in WITHOUT_EFFECT:
            steps.append(_with_bodies(step, saved, depth + 1))
    return steps


def may_optimize(net: NetDef) -> bool:
    return all(argument.name != "disable_nomnigraph" for argument in net.arg)


def _seed(holder: NetDef | OperatorDef, inherited: int | None) -> int | None:
    return holder.device_option.random_seed if holder.device_option.HasField("random_seed") else inherited


def _loaded(step: NetStep, saved: SavedModel) -> list[NetStep]:
    """A step for each blob, which holds its array."""
    position, net = step.origin.position, step.origin.net
    with located(f"Load (op {position} of net '{net}')" if net else "Load"):
        arrays = saved.load(step.definition)
    load = OperatorDef(type="Load")
    return [NetStep(load, step.origin._replace(output=name), (), (name,), {"array": x}) for name, x in arrays.items()]


def _inlined(step: NetStep, saved: SavedModel, depth: int) -> list[NetStep]:
    """The steps of a Do's net, which read and write the outer blobs that it binds, and private ones."""
    net, inner = find_argument(step.definition, "net"), texts_argument(step.definition, "inner_blobs")
    positions = find_argument(step.definition, "outer_blobs_idx").ints
    outer = (*step.reads[:-1], *step.writes[:-1])  # the last of each is the scope
    with located(str(step.origin)):
        require_argument(net.name, "argument 'net' is missing")
        fits = len(inner) == len(positions) and all(0 <= position < len(outer) for position in positions)
        require_argument(fits, "outer_blobs_idx must name one of its inputs or outputs for each of inner_blobs")
    bound = {name: outer[position] for name, position in zip(inner, positions, strict=True)}

    def renamed(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(bound.get(name, name + PRIVATE) for name in names)

    body = with_empty_blobs(steps_of(net.n, saved, depth, step.seed), bound)
    for name, reader in outside_reads(body).items():
        if name not in bound:
            raise ModelError(f"{reader.origin} reads '{name}', which {step.origin} does not pass to its net")
    return [replace(x, reads=renamed(x.reads), writes=renamed(x.writes), optional=renamed(x.optional)) for x in body]


def _inner_net(step: NetStep, name: str) -> NetDef:
    """Empty if it is absent. Early versions saved it as text."""
    argument = find_argument(step.definition, name)
    if argument.HasField("n"):
        return argument.n
    try:
        return text_format.Parse(argument.s, NetDef(), allow_unknown_field=True)
    except (text_format.ParseError, UnicodeError, RecursionError) as error:
        raise ModelError(f"argument '{name}' is not a net: {error}", place=str(step.origin)) from None


def _with_bodies(step: NetStep, saved: SavedModel, depth: int) -> NetStep:
    """The nets among the arguments of any other operator are read too, so that what they need can be listed."""
    names = BODIES.get(step.type) or [argument.name for argument in step.definition.arg if argument.HasField("n")]
    if not names:
        return step
    bodies = {name: with_shared_writes(steps_of(_inner_net(step, name), saved, depth, step.seed)) for name in names}
    step = replace(step, bodies=bodies)
    return with_scope(step) if step.type in BODIES else step
