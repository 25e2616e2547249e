"""What the planner gives and a machine runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ops.backend import Segment
from ...ops.ir.size_program import SizeProgram, Word
from ...ops.ir.types import Quantization
from ...ops.ports import Port


@dataclass(eq=False, frozen=True)
class RegisterMap:
    """What all stages of one graph share. A value that passes from one to another does so in a numbered register."""

    inputs: Sequence[int | None]
    """None for one that is not read."""
    outputs: Sequence[int | np.ndarray]
    registers: Sequence[tuple[np.dtype, Quantization | None]]
    end: int
    """The position after the last stage. The first is at 0."""
    stores: Collection[int] = ()
    """The inputs that steps write to. They are used where they lie, however small they are."""
    labels: Sequence[tuple[int, np.ndarray]] = ()
    """Outputs whose registers hold positions among some strings, which the caller gets instead."""


class Reading(NamedTuple):
    """An input of a stage. Its rank, its sizes and then some of its elements are the size program's next symbols."""

    register: int
    rank: int
    elements: int


class Writing(NamedTuple):
    register: int
    mode: int
    """REPLACES, SWAPS or APPENDS."""


class Wiring(NamedTuple):
    readings: Sequence[Reading]
    writings: Sequence[Writing]
    following: int
    """The position of the next stage."""


@dataclass(eq=False, frozen=True)
class Executable:
    """One stage, for all sizes that pass its guards. It holds no address, so on the CPU it runs in any process."""

    sizes: SizeProgram
    wiring: Wiring
    arena_sizes: Mapping[str, Word]
    """Bytes, by memory."""
    results: Sequence[tuple[Port, Word]]
    """With their bytes, one for each of the wiring's writings."""
    copies_in: Sequence[tuple[Port, Port]]
    segments: Sequence[Segment]
    copies_out: Sequence[tuple[Port, Port]]
    """Source and target, for the results that no step writes in their place."""
    allocators: Mapping[str, Callable[[int], Any]]
    """For each memory other than the host's."""
    is_general: bool
    """If not, its segments are tied to the arena that they were loaded in."""

    @property
    def is_portable(self) -> bool:
        return self.is_general and not self.allocators
