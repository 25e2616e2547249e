"""A predict net that is cut between two operators is still a valid net. Its init net may give it away."""

from collections.abc import Collection, Sequence

from ...proto.base.errors import ModelError
from ...proto.base.remedies import ChooseOutputs
from ...proto.base.wording import listing
from ...proto.model import SavedModel
from ..ir.graph import Origin
from .outputs import infer_outputs
from .steps import NetStep


def check_whole(saved: SavedModel, initialization: Collection[NetStep], steps: Sequence[NetStep]) -> None:
    """Writers put the declarations after the operators, so a cut takes those first."""
    net = saved.predict_net
    if saved.inputs or saved.outputs or net.external_input or net.external_output:
        return
    touched = {*saved.reader_blobs, *(name for op in net.op for name in op.input)}  # Print makes no step
    touched.update(name for step in steps for name in (*step.reads, *step.writes))
    if unread := [name for name in infer_outputs(initialization or _not_run(saved)) if name not in touched]:
        raise ModelError(
            f"{saved.label} is probably cut short: it declares neither inputs nor outputs, and never reads "
            f"{listing(unread)} of its init net",
            "Get a whole copy.",
            ChooseOutputs(f"run it anyway; it now ends in {listing(infer_outputs(steps))}"),
        )


def _not_run(saved: SavedModel) -> list[NetStep]:
    """Without `run_init`, no database is opened, and the operators' own lists have to do."""
    operators = (op for net in saved.init_nets for op in net.op)
    return [NetStep(op, Origin(op.type, "", 0, ""), tuple(op.input), tuple(op.output)) for op in operators]
