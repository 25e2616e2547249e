"""The back end that runs every op by its numpy reference, and so judges the others."""

from collections.abc import Callable, Sequence

import numpy as np

from .backend import Backend, Kernel, Step, Storage
from .graph import Node


class ReferenceBackend(Backend):
    id = "reference"

    def answer(self, node: Node) -> Kernel:
        return Kernel(lambda memory: None, pitched=[*node.operands, *node.outputs])

    def answer_unsized(self, node: Node) -> Callable[[Sequence[np.ndarray | None]], list[np.ndarray]]:
        return lambda arrays: [y.copy() for y in node.evaluate(arrays)]

    def link(self, steps: Sequence[Step], storage: Storage) -> Callable[[], None]:
        calls = [
            (node, [x and storage.array(x) for x in node.inputs], [storage.array(y) for y in node.outputs])
            for node in (step.node for step in steps)
        ]

        def run() -> None:
            for node, inputs, outputs in calls:
                for output, result in zip(outputs, node.evaluate(inputs), strict=True):
                    assert result.shape == output.shape, f"{node.op} gave {result.shape} for {output.shape}"
                    output[...] = result

        return run
