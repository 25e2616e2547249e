"""What the planner gives and the engine runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...ops.backend import Segment
from ...ops.buffers import aligned_bytes
from ...ops.ports import Port


@dataclass(eq=False, frozen=True)
class Executable:
    """Sizes, offsets, kernels' names and constants. It runs in any arena, and on the CPU in any process."""

    arena_sizes: Mapping[str, int]
    """Bytes, by memory."""
    inputs: Sequence[Port | None]
    """None for one that is not read."""
    outputs: Sequence[Port]
    segments: Sequence[Segment]
    allocators: Mapping[str, Callable[[int], Any]]
    """For each memory other than the host's."""

    def allocate(self, memory: str) -> Any:
        nbytes = self.arena_sizes[memory]
        return self.allocators[memory](nbytes) if memory in self.allocators else aligned_bytes(nbytes)
