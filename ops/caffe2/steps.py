"""A net as a list of steps, and how blobs flow between them. A name means the value that was last written to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...proto import OperatorDef
from ..ir.graph import Origin
from ..model import Written

PRIVATE = " (private)"
"""Ends the name of a blob that only the net of one Do can see."""


@dataclass(eq=False, frozen=True)
class NetStep:
    """One operator of a net, with every tensor that it touches."""

    definition: OperatorDef
    origin: Origin
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What lowering needs that is not among the arguments."""
    bodies: Mapping[str, Sequence["NetStep"]] = field(default_factory=dict)
    """The nets that control flow runs, by argument."""
    optional: tuple[str, ...] = ()
    """What control flow reads only because it may not get to overwrite it. Such a blob need not exist yet."""
    seed: int | None = None
    """The `random_seed` of its device option, or else of the nearest one around it."""

    @property
    def type(self) -> str:
        return self.definition.type

    def as_written(self) -> Written:
        bodies = {name: [step.as_written() for step in body] for name, body in self.bodies.items()}
        return Written(self.origin, [name for name in self.reads if name not in self.optional], self.writes, bodies)


class Scope(NamedTuple):
    """A control flow step's blobs, by the names that its bodies know them by."""

    reads: tuple[str, ...]
    writes: tuple[str, ...]
    kept: tuple[str, ...] = ()
    """What one round of a loop leaves for the next."""
    wanted: tuple[str, ...] = ()
    """The writes that matter."""


def written(steps: Iterable[NetStep]) -> dict[str, NetStep]:
    """Each blob that is written, with its last writer."""
    return {name: step for step in steps for name in step.writes}


def outside_reads(steps: Iterable[NetStep]) -> dict[str, NetStep]:
    """Each blob that is read before it is written, with its first reader."""
    readers: dict[str, NetStep] = {}
    made: set[str] = set()
    for step in steps:
        for name in step.reads:
            if name not in made:
                readers.setdefault(name, step)
        made.update(step.writes)
    return readers


def optional_reads(steps: Iterable[NetStep]) -> dict[str, NetStep]:
    """Those of the outside reads that need not exist."""
    return {name: reader for name, reader in outside_reads(steps).items() if name in reader.optional}


def operands(steps: Iterable[NetStep]) -> set[str]:
    """The blobs that some operator computes with, rather than only leaves as they are."""
    return {name for step in steps for name in step.reads if name not in step.optional}


def needed_for(blobs: Iterable[str], steps: Sequence[NetStep]) -> dict[NetStep, frozenset[str]]:
    """The steps that make the final values of `blobs`, in order, each with those of its outputs that matter."""
    live = set(blobs)
    needed = {}
    for step in reversed(steps):
        if outputs := live.intersection(step.writes):
            needed[step] = frozenset(outputs)
            live -= outputs
            live.update(step.reads)
    return dict(reversed(needed.items()))


def downstream_of(is_source: Callable[[NetStep], object], steps: Iterable[NetStep]) -> set[NetStep]:
    """The source steps, and every step that depends on one."""
    reached = set()
    affected: set[str] = set()
    for step in steps:
        if is_source(step) or not affected.isdisjoint(step.reads):
            reached.add(step)
            affected.update(step.writes)
        else:
            affected.difference_update(step.writes)
    return reached
