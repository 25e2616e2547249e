"""The back end for users' own kernels: functions that fill a node's outputs where they lie in the arena."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .backend import Backend, Kernel, Run, Step, Storage
from .ir.declined import Declined
from .ir.graph import Graph, Node


class CustomKernel(NamedTuple):
    function: Callable[..., None]
    dtypes: Sequence[np.dtype]


KERNELS: dict[str, CustomKernel] = {}


class CustomBackend(Backend):
    id = "custom"

    def offer(self, graph: Graph) -> Backend | None:
        return self if any(node.op in KERNELS for node in graph.nodes) else None

    def answer(self, node: Node) -> Kernel | Declined:
        if node.op not in KERNELS:
            return Declined(f"no kernel is registered for {node.op}")
        function, dtypes = KERNELS[node.op]
        if (dtype := node.operands[0].type.dtype) not in dtypes:
            return Declined(f"the input is {dtype}; the kernel takes {' or '.join(map(str, dtypes))}")
        return Kernel(lambda memory: function)

    def link(self, steps: Sequence[Step], storage: Storage) -> Run:
        calls = []
        for step in steps:
            arrays = [x and np.require(storage.array(x), requirements="C") for x in step.node.inputs]
            outputs = map(storage.array, step.node.outputs)
            calls.append(functools.partial(step.work, *arrays, *outputs, **step.node.attrs))

        def run() -> None:
            for call in calls:
                call()

        return run
