"""What a step of control flow reads and writes. Its bodies touch blobs that the operator does not list."""

from collections.abc import Container, Sequence
from dataclasses import replace

from ...proto import OperatorDef
from ...proto.arguments import text_argument, texts_argument
from ...proto.writing import make_operator
from .arguments import require_argument
from .steps import PRIVATE, NetStep, Scope, optional_reads, outside_reads, written

BODIES = {"If": ("then_net", "else_net"), "While": ("loop_net", "cond_net"), "RecurrentNetwork": ("step_net",)}
"""The arguments that hold each operator's nets."""
_EMPTY_FILL = make_operator("GivenTensorFill", [], [], shape=[0])


def with_scope(step: NetStep) -> NetStep:
    """`step`, which has its bodies, with every blob that they touch among its reads and writes."""
    scope, optional = (_recurrent_scope if step.type == "RecurrentNetwork" else _shared_scope)(step, **step.bodies)
    return replace(step, reads=scope.reads, writes=scope.writes, optional=optional, facts={"scope": scope})


def with_empty_blobs(steps: Sequence[NetStep], existing: Container[str]) -> list[NetStep]:
    """A blob that control flow may leave as it is starts out empty, unless it is among the `existing` ones."""
    absent = {name: reader for name, reader in optional_reads(steps).items() if name not in existing}
    return [*(NetStep(_EMPTY_FILL, reader.origin, (), (name,)) for name, reader in absent.items()), *steps]


def _shared_scope(
    step: NetStep,
    then_net: Sequence[NetStep] = (),
    else_net: Sequence[NetStep] = (),
    loop_net: Sequence[NetStep] = (),
    cond_net: Sequence[NetStep] = (),
) -> tuple[Scope, tuple[str, ...]]:
    """Of an If or a While, with its optional reads. The first read is the condition, unless `cond_net` makes that."""
    require_argument(step.reads, f"{step.origin}: its first input must be the condition")
    test = NetStep(OperatorDef(), step.origin, step.reads[:1], ())
    paths = [[*cond_net, test, *body] for body in (then_net, else_net, loop_net)]
    writes = [name for name in written(step for path in paths for step in path) if not name.endswith(PRIVATE)]
    certain = written(cond_net).keys() | (written(then_net).keys() & written(else_net).keys())
    readers = [item for path in paths for item in outside_reads(path).items()]
    reads = dict.fromkeys([*(name for name, _ in readers), *(name for name in writes if name not in certain)])
    required = {*step.reads, *(name for name, reader in readers if name not in reader.optional)}
    kept = {*step.reads[:1], *outside_reads(loop_net), *outside_reads(cond_net)} if step.type == "While" else set()
    carried = dict.fromkeys([*step.reads[:1], *(name for name in writes if name in kept)])
    return Scope(tuple(reads), tuple(writes), tuple(carried)), tuple(name for name in reads if name not in required)


def _recurrent_scope(step: NetStep, step_net: Sequence[NetStep]) -> tuple[Scope, tuple[str, ...]]:
    """Likewise. The last output is scratch."""
    linked = texts_argument(step.definition, "link_internal")
    timestep = text_argument(step.definition, "timestep") or "timestep"
    unlisted = [name for name in outside_reads(step_net) if name not in (*linked, timestep, *step.reads)]
    optional = tuple(name for name in optional_reads(step_net) if name in unlisted)
    return Scope((*step.reads, *unlisted), step.writes[:-1], tuple(linked)), optional
