"""Show an observer a step that runs outside any arena: its sizes depend on data, or it holds subgraphs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...ops.backend import Step
from ...ops.declined import Declined
from ...ops.graph import Graph, Value
from .frame import StepObserver

if TYPE_CHECKING:
    from .executor import Executor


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
    node = step.node
    observed = {name: _ObservedSubgraph(executor.graph, executor, observer) for name, executor in subgraphs.items()}
    compute = step.backend.answer_unsized(replace(node, attrs=node.attrs | observed))
    assert not isinstance(compute, Declined)
    storage = _LooseArrays((x, array) for x, array in zip(node.inputs, arrays, strict=True) if x and array is not None)
    observer(step, lambda: storage.update(zip(node.outputs, compute(arrays), strict=True)), storage)
    return [storage[y] for y in node.outputs]
