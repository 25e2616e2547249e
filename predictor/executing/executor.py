"""Run one graph for inputs of any size: plan each stage when it is first reached, and again where its guards fail."""

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...ops.backend import SPENT, Step, UnavailableError
from ...ops.buffers import HOST
from ...ops.ir.graph import Graph, Node, NodeError, Value
from ...ops.ir.schema import OpError
from ...ops.ir.types import TensorType
from ...ops.process.postponing import postpone_if_hurried
from ...ops.reference import checked_results
from ..planning import Course, Plan, trace_stage
from ..planning.placement import first_to_accept
from ..runtime import Executable, Frame, Machine, Player, Program, UnplannedError, UnsizedCall
from .observing import Observed, StepObserver, observe_unsized
from .planner import Planner

PLANS_KEPT = 64
"""For each stage. Only a back end that needs fixed sizes comes near that."""


class _Unsized(NamedTuple):
    """A node that sizes its results as it runs."""

    step: Step
    compute: Callable[[Sequence[np.ndarray | None]], list[np.ndarray]]


class Executor(Player):
    def __init__(
        self, graph: Graph, planner: Planner, kept: Program | None = None, keep: Callable[[Program], None] | None = None
    ) -> None:
        """kept: what another process has planned for this graph. keep: is called after a call that has planned."""
        self.graph, self.planner, self._keep = graph, planner, keep
        self._course = Course(graph)
        digest = self._course.digest() if keep else ""
        stages, calls = (kept.stages, kept.unsized) if kept and kept.digest == digest else ({}, {})
        super().__init__(Program(self._course.register_map, {}, calls, digest), planner.engine)
        self._plans: dict[int, dict[Executable, Plan | None]] = {at: dict.fromkeys(x) for at, x in stages.items()}
        """By position, the newest first. Each of these dicts is replaced and never changed."""
        self._unsized: dict[int, _Unsized] = {}
        self._has_news = False

    @property
    def plans_made(self) -> int:
        """For all graphs that share its planner."""
        return self.planner.plans_made

    def plan(self, arrays: Sequence[np.ndarray]) -> Plan:
        """All steps for these inputs, each once. Where sizes or branches depend on data, the steps before are run."""
        seat, machine = self._engine.lend(self._register_map)
        met: dict[object, Plan] = {}
        machine.feed(arrays)
        position = 0
        while position != machine.end:
            if found := self._serving(machine, position, needs_plan=True):
                plan, frame = found
                assert plan is not None
                met[plan] = met.get(plan) or plan.at(frame.symbols)
                if frame.executable.wiring.following == machine.end:
                    break
            else:
                step = self._sized_step(machine, position)[0]
                met[position] = Plan([step], {}, nodes=[step.node])
            position = self._advance(machine, position, None)
        self._engine.take_back(seat, machine)
        self._report_news()
        plans = list(met.values())
        if len(plans) == 1:
            return plans[0]
        sizes = {memory: max(p.arena_sizes.get(memory, 0) for p in plans) for q in plans for memory in q.arena_sizes}
        return Plan([step for plan in plans for step in plan.steps], sizes, stages=plans)

    def _finish(self, machine: Machine, position: int, observer: StepObserver | None) -> None:
        super()._finish(machine, position, observer)
        self._report_news()

    def _report_news(self) -> None:
        if self._has_news and self._keep and not self.planner.has_fallen_back:
            self._has_news = False
            stages = {at: [x for x in plans if x.is_portable] for at, plans in self._plans.copy().items()}
            calls = {at: self._portable_call(each.step.node) for at, each in self._unsized.copy().items()}
            self._keep(self._program._replace(stages=stages, unsized={**self._program.unsized, **calls}))

    def _portable_call(self, node: Node) -> UnsizedCall:
        registers = self._course.registers
        inputs = [x and (x.array if x.is_constant else registers[x]) for x in node.inputs]
        compute = functools.partial(checked_results, node.op, node.attrs)
        return UnsizedCall(compute, inputs, [registers[y] for y in node.outputs])

    def _advance(self, machine: Machine, position: int, observer: StepObserver | None) -> int:
        found = self._serving(machine, position, needs_plan=observer is not None)
        if found and found[0] is None:
            with contextlib.suppress(UnplannedError):
                return self._run_unexplained(machine, position, found[1])
            found = self._serving(machine, position, needs_plan=True)
        if found is None:
            self._run_unsized(machine, position, observer)
            return position + 1
        plan, frame = found
        assert plan is not None
        try:
            frame.check_stacks()
        except OpError as error:
            raise NodeError(error, plan.loop, ()) from None
        try:
            return machine.run(position, frame, observer and Observed(plan.at(frame.symbols), observer), plan.explained)
        except UnavailableError as error:
            reason = copy.copy(error)
        for memory in set(machine.arena.by_memory) - {HOST}:
            machine.arena.release(memory)
        with self._engine.preparing:
            self._plan(machine, position, replaced=frame.executable, reason=reason)
        return position

    def _serving(self, machine: Machine, position: int, needs_plan: bool) -> tuple[Plan | None, Frame] | None:
        """A kept executable has no plan. Threads that find theirs do not wait for one that is making another."""
        while position not in self._unsized:
            plans = self._plans.get(position)
            frame = machine.serving(position, list(plans)) if plans else None
            if plans and frame and (plans[frame.executable] or not needs_plan):
                return plans[frame.executable], frame
            postpone_if_hurried()
            with self._engine.preparing:
                if self._plans.get(position) is plans and position not in self._unsized:
                    self._plan(machine, position, replaced=frame.executable if frame else None)
        return None

    def _plan(
        self,
        machine: Machine,
        position: int,
        replaced: Executable | None = None,
        reason: UnavailableError | None = None,
    ) -> None:
        plan = self.planner.plan(
            lambda: trace_stage(self._course, position, lambda x: machine.register(x).array()), reason
        )
        if plan is None:
            node = self._course.items[position]
            assert isinstance(node, Node)
            backend, compute, reasons = first_to_accept(node, self.planner.backends, lambda b: b.answer_unsized(node))
            self._unsized[position] = _Unsized(Step(node, backend, SPENT, reasons), compute)
            self._has_news |= position not in self._program.unsized
            return
        assert plan.executable is not None
        others = [each for each in self._plans.get(position, {}).items() if each[0] is not replaced]
        self._plans[position] = dict([(plan.executable, plan), *others[: PLANS_KEPT - 1]])
        self.planner.plans_made += 1
        self._has_news |= replaced is None and plan.executable.is_portable

    def _sized_step(self, machine: Machine, position: int) -> tuple[Step, list[np.ndarray | None]]:
        """An unsized node's step with the types of its present inputs, and those inputs."""
        step, registers = self._unsized[position].step, self._course.registers
        node = step.node
        arrays = {x: machine.register(registers[x]).array() for x in node.operands if not x.is_constant}
        types = {
            x: x.type.with_shape(array.shape).with_elements(TensorType.of(array).elements)
            for x, array in arrays.items()
        }
        sized = node.substitute({x: Value(x.name, type_) for x, type_ in types.items()})
        try:
            node.definition.infer([x and x.type for x in sized.inputs], node.attrs)
        except OpError as error:
            raise NodeError(error, node.origin, sized.inputs) from None
        step = copy.copy(step)
        step.node = sized
        return step, [x and arrays.get(x, x.data) for x in node.inputs]

    def _run_unsized(self, machine: Machine, position: int, observer: StepObserver | None) -> None:
        step, arrays = self._sized_step(machine, position)
        compute = self._unsized[position].compute
        try:
            results = observe_unsized(step, compute, arrays, observer) if observer else compute(arrays)
        except NodeError as error:
            raise NodeError(error.cause, step.node.origin, step.node.inputs) from None
        for y, result in zip(step.node.outputs, results, strict=True):
            machine.keep(self._course.registers[y], result)
