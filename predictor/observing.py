"""Show an observer the steps of a call, in the model's names."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..ops.backend import FaultyDataError, Run, Segment, Step, Storage
from ..ops.ir.declined import Declined
from ..ops.ir.graph import Graph, Value
from ..ops.ports import ArenaView, PortStorage
from .planning import Plan

if TYPE_CHECKING:
    from .executor import Executor

StepObserver = Callable[[Step, Run, Storage], None]
"""Called for each step in turn, with a function that runs it. It must call that function once.

The steps of a subgraph are observed while the step that holds it runs. Where sizes depend on data, only the
arrays in the storage tell them.
"""


class Observed(NamedTuple):
    """Steps through a plan's executable."""

    plan: Plan
    observer: StepObserver

    def segments(self) -> list[Segment]:
        return [step.backend.encode([step], self.plan.ports) for step in self.plan.steps]

    def __call__(self, runs: Sequence[Run], memory: ArenaView) -> None:
        def explaining(run: Run) -> float | None:
            try:
                return run()
            except FaultyDataError as fault:
                raise self.plan.explained(fault, memory) from None

        storage = PortStorage(self.plan.ports, memory)
        for step, run in zip(self.plan.steps, runs, strict=True):
            self.observer(step, functools.partial(explaining, run), storage)


class _LooseArrays(dict[Value, np.ndarray]):
    def arena(self, memory: str) -> Any:
        raise LookupError("this step uses no arena")

    def array(self, value: Value) -> np.ndarray:
        return self[value]


class _ObservedSubgraph(NamedTuple):
    graph: Graph
    executor: "Executor"
    observer: StepObserver

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self.executor(arrays, self.observer)


def observe_unsized(
    step: Step, subgraphs: Mapping[str, "Executor"], arrays: Sequence[np.ndarray | None], observer: StepObserver
) -> list[np.ndarray]:
    """For a step that runs outside any arena: its sizes depend on data, or it holds subgraphs."""
    node = step.node
    observed = {name: _ObservedSubgraph(executor.graph, executor, observer) for name, executor in subgraphs.items()}
    compute = step.backend.answer_unsized(replace(node, attrs=node.attrs | observed))
    assert not isinstance(compute, Declined)
    storage = _LooseArrays((x, array) for x, array in zip(node.inputs, arrays, strict=True) if x and array is not None)
    observer(step, lambda: storage.update(zip(node.outputs, compute(arrays), strict=True)), storage)
    return [storage[y] for y in node.outputs]
