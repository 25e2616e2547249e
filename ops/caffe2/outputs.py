"""Which blobs are a net's outputs, and which steps have to run for them."""

import difflib
from collections.abc import Collection, Iterable, Sequence

from ...proto.base.errors import InputError
from ...proto.base.wording import listing
from .steps import PRIVATE, NetStep, downstream_of, needed_for, outside_reads, written
from .table import OPERATORS
from .training import is_training


def infer_outputs(steps: Iterable[NetStep]) -> list[str]:
    """The final values that no operator reads, less side outputs."""
    unread: dict[str, None] = {}
    for step in steps:
        for name in (*step.reads, *step.writes):
            unread.pop(name, None)
        entry = OPERATORS.get(step.type)
        unread.update({name: None for index, name in enumerate(step.writes) if not entry or index < entry.outputs})
    return [name for name in unread if not name.endswith(PRIVATE)]


def check_requested(names: Iterable[str], known: Collection[str], outputs: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        close = dict.fromkeys(match for name in unknown for match in difflib.get_close_matches(str(name), known))
        hint = f"Did you mean {listing(close)}?" if close else f"Its blobs are: {listing(known)}."
        raise InputError(
            f"the net has no blob named {listing(map(repr, unknown))}. {hint} Its own outputs are: {listing(outputs)}."
        )


def find_state(steps: Sequence[NetStep], inputs: Collection[str]) -> list[str]:
    """The workspace blobs that the steps read and then write."""
    updated = written(steps)
    return [name for name in outside_reads(steps) if name in updated and name not in inputs]


def cut_down(steps: Sequence[NetStep], outputs: Sequence[str], inputs: Collection[str]) -> list[NetStep]:
    """The steps that `outputs` need, now or in a later call through state. Updates by training are left out."""
    needed = needed_for(outputs, steps)
    # Plain SGD is a WeightedSum, which only its inputs mark as training.
    training = downstream_of(is_training, steps)
    steps = [step for step in steps if step in needed or step not in training]
    state = set(find_state(steps, inputs))
    wanted = set(outputs)
    while newly_read := state.intersection(outside_reads(needed)) - wanted:
        wanted |= newly_read
        needed = needed_for(wanted, steps)
    return list(needed)
