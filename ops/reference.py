"""The back end that runs every op by its numpy reference, and so judges the others."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import defs  # noqa: F401  (registers the ops)
from .backend import Backend, FaultyDataError, Kernel, Run, Segment, Step
from .ir.graph import Node
from .ir.schema import OPS, OpError
from .ir.types import TensorType
from .ports import ArenaView, Port, Ports
from .process.cancelling import end_if_cancelled


class ReferenceBackend(Backend):
    id = "reference"
    takes_any_size = True

    def answer(self, node: Node) -> Kernel:
        return Kernel(lambda memory: None, pitched=[*node.operands, *node.outputs])

    def answer_unsized(self, node: Node) -> Callable[[Sequence[np.ndarray | None]], list[np.ndarray]]:
        return lambda arrays: [y.copy() for y in node.evaluate(arrays)]

    def encode(self, steps: Sequence[Step], ports: Ports) -> Segment:
        return _NumpySegment([_NumpyCall.of(step, ports) for step in steps])


def checked_results(op: str, attrs: dict[str, Any], arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """Those of an op whose node is not at hand, or an OpError."""
    OPS[op].infer([None if x is None else TensorType.of(x) for x in arrays], attrs)
    return [y.copy() for y in OPS[op].evaluate(arrays, attrs)]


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

    def run(self, memory: ArenaView) -> None:
        end_if_cancelled()
        try:
            results = OPS[self.op].evaluate([memory.array(x) if x else None for x in self.inputs], self.attrs)
        except OpError as error:
            raise FaultyDataError(self.step, error) from None
        for output, result in zip(map(memory.array, self.outputs), results, strict=True):
            assert result.shape == output.shape, f"{self.op} gave {result.shape} for {output.shape}"
            output[...] = result


class _NumpySegment(NamedTuple):
    calls: Sequence[_NumpyCall]

    def load(self, memory: ArenaView) -> Run:
        def run() -> None:
            for call in self.calls:
                call.run(memory)

        return run

    def load_steps(self, memory: ArenaView) -> list[Run]:
        return [functools.partial(call.run, memory) for call in self.calls]
