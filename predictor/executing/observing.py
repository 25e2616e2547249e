"""Show an observer the steps of a call, in the model's names."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops.backend import FaultyDataError, Run, Step, Storage
from ...ops.ir.graph import Value
from ...ops.ports import ArenaView, PortStorage
from ..planning import Plan

StepObserver = Callable[[Step, Run, Storage], None]
"""Called for each step in turn, with a function that runs it. It must call that function once.

An If or a Loop is no step: those of the branch that is taken, or of each round, are shown like any others. Where an
op's own results depend on data for their sizes, only the arrays in the storage tell them.
"""


class Pacer(ABC):
    """An observer that must get a turn in each round of a loop, even if sizes are all that the round computes."""

    @abstractmethod
    def __call__(self, step: Step, run: Run, storage: Storage) -> None: ...

    @abstractmethod
    def pace(self, run: Run) -> None: ...


class Observed(NamedTuple):
    """Steps through a plan's executable."""

    plan: Plan
    observer: StepObserver

    def __call__(self, runs: Sequence[Run], memory: ArenaView) -> None:
        def explaining(run: Run) -> float | None:
            try:
                return run()
            except FaultyDataError as fault:
                raise self.plan.explained(fault, memory) from None

        if not runs and isinstance(self.observer, Pacer):
            self.observer.pace(lambda: None)
        storage = PortStorage(self.plan.ports, memory)
        for step, run in zip(self.plan.steps, runs, strict=True):
            self.observer(step, functools.partial(explaining, run), storage)


class _LooseArrays(dict[Value, np.ndarray]):
    def arena(self, memory: str) -> Any:
        raise LookupError("this step uses no arena")

    def array(self, value: Value) -> np.ndarray:
        return self[value]


def observe_unsized(
    step: Step,
    compute: Callable[[Sequence[np.ndarray | None]], list[np.ndarray]],
    arrays: Sequence[np.ndarray | None],
    observer: StepObserver,
) -> list[np.ndarray]:
    """For a step that runs outside any arena, since it sizes its results as it runs."""
    node = step.node
    storage = _LooseArrays((x, array) for x, array in zip(node.inputs, arrays, strict=True) if x and array is not None)
    observer(step, lambda: storage.update(zip(node.outputs, compute(arrays), strict=True)), storage)
    return [storage[y] for y in node.outputs]
