"""A plan bound to memory, ready to run."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...ops.backend import Run, Step, Storage
from ...ops.costs import flops, traffic
from ...ops.graph import Value
from ...ops.memory import HOST, Place
from ...ops.types import STRING
from ...proto.tensors import QuantizedArray
from .plan import Plan

SEGMENT_FLOPS = 2 * 10**10
"""A few tenths of a second on one core, beside which the cost of another native call vanishes."""
FLOPS_PER_BYTE = 10

StepObserver = Callable[[Step, Run, Storage], None]
"""Called for each step in turn, with a function that runs it. It must call that function once.

The steps of a subgraph are observed while the step that holds it runs. Where sizes depend on data, only the
arrays in the storage tell them.
"""


class _Storage:
    def __init__(self, places: Mapping[Value, Place], arenas: Mapping[str, Any]) -> None:
        self._places, self._arenas = places, arenas
        self._strings: dict[Value, np.ndarray] = {}

    def arena(self, memory: str) -> Any:
        return self._arenas[memory]

    def array(self, value: Value) -> np.ndarray:
        if value.data is not None:
            return value.data
        if value.type.dtype == STRING:  # references to objects cannot lie in an arena
            return self._strings.setdefault(value, np.empty(value.type.sizes, STRING))
        place = self._places[value]
        arena = self._arenas[place.buffer.memory]
        return place.view(arena, value.type) if place.buffer.memory == HOST else arena.read(place, value.type)


def _labelled(array: np.ndarray, value: Value) -> np.ndarray:
    """A quantized result takes its scale and zero point along."""
    return QuantizedArray(array, *value.type.quantization) if value.type.quantization else np.asarray(array)


def _interruptible(steps: Iterable[Step]) -> Iterator[list[Step]]:
    """Python sees Ctrl-C only between native calls, so a long run of steps is cut into several."""
    part: list[Step] = []
    work = 0
    for step in steps:
        if work > SEGMENT_FLOPS:
            yield part
            part, work = [], 0
        part.append(step)
        if step.backend.memory == HOST:
            work += flops(step.node) + FLOPS_PER_BYTE * traffic(step.node)
    yield part


class Frame:
    """Serves one call at a time. It does not refer to its plan, so that it can be dropped along with it."""

    def __init__(self, plan: Plan, arenas: Mapping[str, Any]) -> None:
        self._steps = plan.steps
        self._storage = storage = _Storage(plan.places, arenas)
        self._inputs = [(index, storage.array(x)) for index, x in enumerate(plan.inputs) if not x.is_constant]
        self._outputs = [_labelled(storage.array(y), y) for y in plan.outputs]
        runs = itertools.groupby(plan.steps, key=lambda step: step.backend)
        self._segments = [backend.link(part, storage) for backend, steps in runs for part in _interruptible(steps)]
        self._single_steps: list[Run] = []

    def run(self, arrays: Sequence[np.ndarray], observer: StepObserver | None = None) -> list[np.ndarray]:
        # Copying in and out frees kernels from strides and byte orders, and keeps the caller's arrays apart from ours.
        for index, view in self._inputs:
            view[...] = arrays[index]
        if observer is None:
            for segment in self._segments:
                segment()
        else:
            self._single_steps = self._single_steps or [
                step.backend.link([step], self._storage) for step in self._steps
            ]
            for step, run in zip(self._steps, self._single_steps, strict=True):
                observer(step, run, self._storage)
        return [view.copy() for view in self._outputs]
