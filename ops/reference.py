"""The back end that runs every op by its numpy reference, and so judges the others."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .backend import Backend, FaultyDataError, Kernel, Run, Segment, Step
from .ir.graph import Node
from .ir.schema import OPS, OpError
from .ports import ArenaView, Port, Ports


class ReferenceBackend(Backend):
    id = "reference"

    def answer(self, node: Node) -> Kernel:
        return Kernel(lambda memory: None, pitched=[*node.operands, *node.outputs])

    def answer_unsized(self, node: Node) -> Callable[[Sequence[np.ndarray | None]], list[np.ndarray]]:
        return lambda arrays: [y.copy() for y in node.evaluate(arrays)]

    def encode(self, steps: Sequence[Step], ports: Ports) -> Segment:
        return _NumpySegment([_NumpyCall.of(step, ports) for step in steps])


class _NumpyCall(NamedTuple):
    step: int
    op: str
    attrs: dict[str, Any]
    inputs: Sequence[Port | None]
    outputs: Sequence[Port]

    @classmethod
    def of(cls, step: Step, ports: Ports) -> "_NumpyCall":
        node = step.node
        return cls(step.index, node.op, node.attrs, [x and ports(x) for x in node.inputs], [*map(ports, node.outputs)])


class _NumpySegment(NamedTuple):
    calls: Sequence[_NumpyCall]

    def load(self, memory: ArenaView) -> Run:
        bound = [
            (call, OPS[call.op], [x and memory.array(x) for x in call.inputs], [*map(memory.array, call.outputs)])
            for call in self.calls
        ]

        def run() -> None:
            for call, op, inputs, outputs in bound:
                try:
                    results = op.evaluate(inputs, call.attrs)
                except OpError as error:
                    raise FaultyDataError(call.step, error) from None
                for output, result in zip(outputs, results, strict=True):
                    assert result.shape == output.shape, f"{call.op} gave {result.shape} for {output.shape}"
                    output[...] = result

        return run
