"""Run one graph for inputs of any size, planning each stretch of it once its shapes are known."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..ops.backend import SPENT, Step
from ..ops.constants import Constant
from ..ops.ir.graph import Graph, Node, NodeError, Value, ancestry, constant
from ..ops.ir.schema import OpError
from ..ops.ir.types import MAX_CONTENT, STRING, TensorType
from .bounded_cache import BoundedCache
from .observing import StepObserver, observe_unsized
from .planning import Plan
from .planning.placement import first_to_accept
from .planning.shapes import shape_sources, with_sizes
from .runner import Runner
from .runtime import Collect, copies

PLANS_KEPT = 64
_UNREAD = constant(np.empty(0, np.float32))
"""Holds the place of an input that only later stages read, so that it is not copied into the arena."""


class _Stage(NamedTuple):
    """The nodes before `stop`: a plan, or one node that sizes its results as it runs."""

    plan: Plan
    stop: int
    unsized: Callable[[Sequence[np.ndarray | None]], list[np.ndarray]] | None = None
    results: Sequence[Value] = ()
    """The graph's values that the stage gives."""


class Executor:
    def __init__(self, graph: Graph, runner: Runner) -> None:
        self.graph, self.runner = graph, runner
        self._shape_sources = shape_sources(graph)
        self._needed = _needed_for_elements(graph)
        self._last_read = {x: position for position, node in enumerate(graph.nodes) for x in node.operands}
        self._last_read.update(dict.fromkeys(graph.outputs, len(graph.nodes)))
        self._stages: dict[int, BoundedCache[_Stage]] = {}
        self._runnable: dict[Node, Node] = {}

    def __call__(
        self, arrays: Sequence[np.ndarray], observer: StepObserver | None = None, collect: Collect = copies
    ) -> list[np.ndarray]:
        """The graph's outputs, as arrays that nothing else refers to."""
        live = dict(zip(self.graph.inputs, arrays, strict=True))
        stages = self._walk(live, observer)
        first = next(stages)
        if first.stop == len(self.graph.nodes) and first.unsized is None:
            return self.runner.run(first.plan, arrays, observer, collect)
        for _ in stages:
            pass
        return collect([y.array if y.is_constant else live[y] for y in self.graph.outputs])

    def plan(self, arrays: Sequence[np.ndarray]) -> Plan:
        """All steps for these inputs. Where shapes depend on data, finding them runs the steps before."""
        plans = []
        for stage in self._walk(dict(zip(self.graph.inputs, arrays, strict=True)), None):
            plans.append(stage.plan.successor or stage.plan)
            if stage.stop == len(self.graph.nodes):
                break
        if len(plans) == 1:
            return plans[0]
        sizes = {memory: max(p.arena_sizes.get(memory, 0) for p in plans) for q in plans for memory in q.arena_sizes}
        return Plan([step for plan in plans for step in plan.steps], sizes, stages=plans)

    def whole_plan(self, arrays: Sequence[np.ndarray]) -> Plan | None:
        """The plan that serves all inputs of these shapes from start to end, if there is one."""
        if any(x.is_constant or x in self._shape_sources for x in self.graph.inputs):
            return None
        stage = self._stage(0, dict(zip(self.graph.inputs, arrays, strict=True)))
        return stage.plan if stage.stop == len(self.graph.nodes) and stage.unsized is None else None

    def _walk(self, live: dict[Value, np.ndarray], observer: StepObserver | None) -> Iterator[_Stage]:
        """Yield each stage, then run it, keeping in `live` what later ones read."""
        start = 0
        while True:
            stage = self._stage(start, live)
            yield stage
            if stage.unsized is None:
                results = self.runner.run(stage.plan, list(live.values()), observer)
            else:
                arrays = [x and live.get(x, x.data) for x in self.graph.nodes[start].inputs]
                results = stage.unsized(arrays) if observer is None else self._observe(stage, arrays, observer)
            live.update(zip(stage.results, results, strict=True))
            start = stage.stop
            for value in [value for value in live if self._last_read.get(value, -1) < start]:
                del live[value]
            if start == len(self.graph.nodes):
                return

    def _observe(self, stage: _Stage, arrays: Sequence[np.ndarray | None], observer: StepObserver) -> list[np.ndarray]:
        (step,) = stage.plan.steps
        runnable = self._runnable[self.graph.nodes[stage.stop - 1]]
        return observe_unsized(step, {name: runnable.attrs[name] for name in step.node.subgraphs}, arrays, observer)

    def _stage(self, start: int, live: dict[Value, np.ndarray]) -> _Stage:
        key: list[Hashable] = [
            (array.shape, array.tobytes()) if self._is_fixed(value, array) else array.shape
            for value, array in live.items()
        ]
        if start not in self._stages:
            self._stages[start] = BoundedCache(PLANS_KEPT, self.runner.engine.preparing)
        return self._stages[start].get((*live, *key), lambda: self._make_stage(start, live))

    def _is_fixed(self, value: Value, array: np.ndarray) -> bool:
        """Whether a plan is made for these very elements, because shapes follow from them."""
        return value in self._shape_sources and array.size <= MAX_CONTENT and array.dtype != STRING

    def _make_stage(self, start: int, live: dict[Value, np.ndarray]) -> _Stage:
        inputs = {}
        for value, array in live.items():
            if array.size == 0 or self._is_fixed(value, array):
                fixed = array.astype(value.type.dtype)
                inputs[value] = Value(
                    value.name,
                    value.type.with_shape(array.shape).with_elements(TensorType.of(fixed).elements),
                    Constant(fixed),
                )
            else:
                inputs[value] = Value(value.name, value.type.with_shape(array.shape))
        nodes, values, stop = with_sizes(self.graph.nodes, start, inputs)
        if stop == start < len(self.graph.nodes):
            return self._unsized_stage(start, inputs)

        results: Sequence[Value] = self.graph.outputs
        if stop < len(self.graph.nodes) or start > 0:
            results = [x for x in values if x not in live and self._last_read.get(x, -1) >= stop]
        outputs = tuple(values.get(y, y) for y in results)
        # An empty result has become a constant, but what leads to it must still refuse a bad index.
        needed = [twin for x, twin in values.items() if x in self._needed and x not in live]
        nodes, read = ancestry(nodes, [*outputs, *needed])
        sized = Graph(tuple(x if x in read else _UNREAD for x in inputs.values()), outputs, tuple(nodes))
        return _Stage(self.runner.plan(sized), stop, results=results)

    def _unsized_stage(self, position: int, inputs: dict[Value, Value]) -> _Stage:
        node = self.graph.nodes[position]
        if node not in self._runnable:
            subgraphs = {name: Executor(graph, self.runner) for name, graph in node.subgraphs.items()}
            self._runnable[node] = replace(node, attrs={**node.attrs, **subgraphs})
        sized = node.substitute(inputs)
        try:
            node.definition.infer([x and x.type for x in sized.inputs], node.attrs)
        except OpError as error:
            raise NodeError(error, node.origin, sized.inputs) from None
        runnable = self._runnable[node].substitute(inputs)
        backend, run, reasons = first_to_accept(node, self.runner.backends, lambda b: b.answer_unsized(runnable))
        step = Step(sized, backend, SPENT, reasons)
        return _Stage(Plan([step], {}, nodes=[sized]), position + 1, run, node.outputs)


def _needed_for_elements(graph: Graph) -> set[Value]:
    """The values that the outputs come from, other than through their sizes."""
    return ancestry([node for node in graph.nodes if node.op != "Shape"], graph.outputs)[1]
