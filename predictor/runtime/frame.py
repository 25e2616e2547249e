"""An executable loaded into an arena, ready to run."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ...ops.backend import Run, Segment
from ...ops.ports import Arena, ArenaView, Port
from ...proto.tensors import QuantizedArray
from .executable import Executable

Collect = Callable[[Sequence[np.ndarray]], list[np.ndarray]]
"""Takes a call's results out of memory that the next call will overwrite."""


def copies(results: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [y.copy() for y in results]


class Stepper(Protocol):
    """Runs a call one step at a time."""

    def segments(self) -> Sequence[Segment]:
        """One for each step."""

    def __call__(self, runs: Sequence[Run], memory: ArenaView) -> None: ...


class Frame:
    """Serves one call at a time. It does not refer to its executable, so that it can be dropped along with it."""

    def __init__(self, executable: Executable, arena: Arena) -> None:
        self.memory = memory = ArenaView(arena)
        self._inputs = [(index, memory.array(x)) for index, x in enumerate(executable.inputs) if x]
        self._outputs = [_labelled(memory.array(y), y) for y in executable.outputs]
        self._segments = [segment.load(memory) for segment in executable.segments]
        self._single_steps: list[Run] = []

    def run(
        self, arrays: Sequence[np.ndarray], collect: Collect = copies, stepper: Stepper | None = None
    ) -> list[np.ndarray]:
        # Copying in and out frees kernels from strides and byte orders, and keeps the caller's arrays apart from ours.
        for index, view in self._inputs:
            view[...] = arrays[index]
        if stepper is None:
            for segment in self._segments:
                segment()
        else:
            self._single_steps = self._single_steps or [segment.load(self.memory) for segment in stepper.segments()]
            stepper(self._single_steps, self.memory)
        return collect(self._outputs)


Load = Callable[[Executable, Arena], Frame]


def _labelled(array: np.ndarray, port: Port) -> np.ndarray:
    """A quantized result takes its scale and zero point along."""
    return QuantizedArray(array, *port.type.quantization) if port.type.quantization else np.asarray(array)
