"""Where a GPU saves time, by measured speeds."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from ..backend import everything
from ..defs.quantized_layers import QUANTIZED_LAYERS
from ..ir.costs import flops, traffic
from ..ir.graph import Graph, Node, Value
from ..ir.tracing import most
from ..ir.types import BYTES

_LEAST_SPEEDUP_PERCENT = 150
"""The model is rough and its speeds are rounded, so a narrow lead is no lead."""

# The least work, in flops for each CPU core, that is worth loading a driver for.
_WORK_PER_CALL, _WORK_PER_NODE, _WORK_PER_COPIED_BYTE = 2**25, 2**20, 20
_WORK_PER_MOVED_BYTE = 5
_SEQUENCES_PER_CORE = 8
_CPU_BYTE_RATE, _GPU_BYTE_RATE = 2, 0.5
"""Estimates, relative to floats. A CPU multiplies several bytes in each lane, and a shader one 32-bit integer."""


class Speed(NamedTuple):
    flops: float
    bytes: float
    """Per second, as are the flops."""
    step_seconds: float
    sequence_flops: float = math.inf
    """For one sequence of a recurrent layer, which gets only one workgroup."""
    copied_bytes: float = math.inf
    """Per second, to or from the device."""
    round_trip_seconds: float = 0.0
    """For submitting work and waking up when it is done."""

    def picoseconds(self, node: Node, is_gpu: bool = False) -> int:
        """A whole number, so that it can be traced."""
        if node.definition.kind == "view":
            return 0
        rate, moved = self.flops, traffic(node)
        if node.op in QUANTIZED_LAYERS.values():
            rate *= _GPU_BYTE_RATE if is_gpu else _CPU_BYTE_RATE
        if is_gpu:
            moved += sum(_on_gpu(x) - x.type.nbytes for x in everything(node) if not x.is_constant)
        times = [_picoseconds(flops(node), rate), _picoseconds(moved, self.bytes)]
        if node.op == "Recurrence":
            times.append(_picoseconds(flops(node) // _sequences(node), self.sequence_flops))
        return round(self.step_seconds * 1e12) + most(*times)


def _on_gpu(x: Value) -> int:
    """In bytes. A GPU holds each byte of an activation in a word."""
    return x.type.nbytes * (4 if x.type.dtype in BYTES else 1)


def _picoseconds(amount: int, per_second: float) -> int:
    return amount * round(2**10 * 1e12 / per_second) // 2**10


def is_large(graph: Graph, cores: int) -> bool:
    """Whether it is worth finding out if there is a GPU, and how fast. With traced sizes, the answer is traced."""
    nodes = [node for node in graph.nodes if node.definition.kind != "view"]
    work = sum(
        (_sequences(node) > _SEQUENCES_PER_CORE * cores if node.op == "Recurrence" else 1)
        * most(flops(node), _WORK_PER_MOVED_BYTE * traffic(node))
        for node in nodes
    )
    copied = sum(x.type.nbytes for x in (*graph.inputs, *graph.outputs) if not x.is_constant)
    return work > cores * (_WORK_PER_CALL + _WORK_PER_NODE * len(nodes) + _WORK_PER_COPIED_BYTE * copied)


def gainful_nodes(graph: Graph, accepts: Callable[[Node], bool], gpu: Speed, cpu: Speed) -> list[Node]:
    """Each stretch of accepted nodes that the GPU runs clearly faster, its copies included."""
    chosen: list[Node] = []
    last_reader = {x: node for node in graph.nodes for x in node.operands}
    for is_accepted, group in itertools.groupby(
        graph.nodes, lambda node: node.definition.kind == "view" or accepts(node)
    ):
        if not is_accepted:
            continue
        stretch = set(group)
        made = {y for node in stretch for y in node.outputs}
        copied = {x for node in stretch for x in node.operands if not x.is_constant} - made
        copied |= {y for y in made if y in graph.outputs or (y in last_reader and last_reader[y] not in stretch)}
        copying = _picoseconds(sum(map(_on_gpu, copied)), gpu.copied_bytes)
        on_gpu = (
            sum(gpu.picoseconds(node, is_gpu=True) for node in stretch) + copying + round(gpu.round_trip_seconds * 1e12)
        )
        if 100 * sum(map(cpu.picoseconds, stretch)) > _LEAST_SPEEDUP_PERCENT * on_gpu:
            chosen += stretch
    return chosen


def _sequences(node: Node) -> int:
    return most(math.prod(node.outputs[0].type.sizes[1:3]), 1)
