"""A saved Caffe2 model as it is written."""

from collections.abc import Iterator

from ...proto.base.wording import listing
from ...proto.model import SavedModel
from ..model import Outline
from .outputs import infer_outputs
from .reading import may_optimize, steps_of
from .steps import optional_reads, outside_reads


def outline_of(saved: SavedModel) -> Outline:
    net = saved.predict_net
    steps = steps_of(net, saved)
    optional = optional_reads(steps)
    container = "minidb" if saved.own_database else "NetDef" if saved.inputs is None else "MetaNetDef"
    return Outline(
        f"Caffe2 {container}",
        [step.as_written() for step in steps],
        saved.inputs or list(net.external_input) or [name for name in outside_reads(steps) if name not in optional],
        saved.outputs or list(net.external_output) or infer_outputs(steps),
        notes=list(_notes(saved)),
    )


def _notes(saved: SavedModel) -> Iterator[str]:
    net = saved.predict_net
    if not saved.outputs and not net.external_output:
        yield "the net declares no outputs, so they are the blobs that no operator reads"
    if net.device_option.device_type or any(op.device_option.device_type for op in net.op):
        yield "the net was saved for an accelerator, which has no bearing on where it runs"
    if engines := sorted({op.engine for op in net.op if op.engine}):
        yield f"operators ask for the engine {listing(engines)}, which is ignored"
    if not may_optimize(net):
        yield "the net has the argument disable_nomnigraph, so it runs at level 0"
