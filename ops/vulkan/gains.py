"""A rough model of where a GPU saves time. Its speeds are round, cautious guesses, not measurements."""

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..costs import flops, traffic
from ..graph import Graph, Node

if TYPE_CHECKING:
    from .driver import Adapter


class Speed(NamedTuple):
    flops: float
    bytes: float
    """Per second, as are the flops."""
    step_seconds: float = 0.0
    sequence_flops: float = math.inf
    """For one sequence of a recurrent layer, which gets only one workgroup."""

    def seconds(self, node: Node) -> float:
        if node.definition.kind == "view":
            return 0.0
        sequences = math.prod(node.outputs[0].type.sizes[1:3]) if node.op == "Recurrence" else math.inf
        pace = min(self.flops, max(sequences, 1) * self.sequence_flops)
        return self.step_seconds + max(flops(node) / pace, traffic(node) / self.bytes)


GPU_SPEEDS = {"discrete": Speed(3e12, 200e9, 8e-6, 10e9), "integrated": Speed(300e9, 25e9, 15e-6, 5e9)}
"""By the adapter's kind. A software driver only competes with the CPU for its cores."""
COPY_BYTES_PER_SECOND = 4e9
ROUND_TRIP_SECONDS = 300e-6
"""For submitting work and waking up when it is done."""


def gpu_speed(adapter: "Adapter") -> Speed | None:
    """None for a device that is used only on request."""
    return GPU_SPEEDS.get(adapter.kind) if adapter.keeps_nans else None


def _cpu_speed(threads: int) -> Speed:
    return Speed(80e9 * threads, 15e9 * min(threads, 4))


def may_gain(graph: Graph, cpu_threads: int) -> bool:
    """Whether the fastest kind of GPU would be worth using if it accepted every node."""
    return bool(gainful_nodes(graph, lambda node: True, GPU_SPEEDS["discrete"], cpu_threads))


def gainful_nodes(graph: Graph, accepts: Callable[[Node], bool], gpu: Speed, cpu_threads: int) -> list[Node]:
    """Each stretch of accepted nodes that saves more time than its copies take."""
    cpu = _cpu_speed(cpu_threads)
    chosen: list[Node] = []
    last_reader = {x: node for node in graph.nodes for x in node.operands}
    for is_accepted, group in itertools.groupby(
        graph.nodes, lambda node: node.definition.kind == "view" or accepts(node)
    ):
        stretch = set(group)
        made = {y for node in stretch for y in node.outputs}
        copied = {x for node in stretch for x in node.operands if not x.is_constant} - made
        copied |= {y for y in made if y in graph.outputs or (y in last_reader and last_reader[y] not in stretch)}
        cost = ROUND_TRIP_SECONDS + sum(x.type.nbytes for x in copied) / COPY_BYTES_PER_SECOND
        if is_accepted and sum(cpu.seconds(node) - gpu.seconds(node) for node in stretch) > cost:
            chosen += stretch
    return chosen
