"""Run one graph for inputs of any size: plan each stage when it is first reached, and again where its guards fail."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..ops.backend import SPENT, Step, UnavailableError
from ..ops.buffers import HOST
from ..ops.ir.graph import Graph, Node, NodeError, Value
from ..ops.ir.schema import OpError, require, require_room
from ..ops.ir.types import TensorType
from ..ops.process.cancelling import end_if_cancelled
from ..ops.process.postponing import PostponedError, postpone_if_hurried
from .observing import Observed, StepObserver, observe_unsized
from .planning import Course, Plan, trace_stage
from .planning.placement import first_to_accept
from .runner import Runner
from .runtime import APPENDS, Executable, Frame, Machine

PLANS_KEPT = 64
"""For each stage. Only a back end that needs fixed sizes comes near that."""


class _Unsized(NamedTuple):
    """A node that sizes its results as it runs."""

    step: Step
    compute: Callable[[Sequence[np.ndarray | None]], list[np.ndarray]]


class Executor:
    def __init__(self, graph: Graph, runner: Runner) -> None:
        self.graph, self.runner = graph, runner
        self._course = Course(graph)
        self._register_map, self._engine = self._course.register_map, runner.engine
        self._plans: dict[int, dict[Executable, Plan]] = {}
        """By position, the newest first. Each of these dicts is replaced and never changed."""
        self._unsized: dict[int, _Unsized] = {}

    @property
    def plans_made(self) -> int:
        """For all graphs that share its runner."""
        return self.runner.plans_made

    def __call__(self, arrays: Sequence[np.ndarray], observer: StepObserver | None = None) -> list[np.ndarray]:
        """The graph's outputs, as arrays that nothing else refers to. Any number of threads may call this at once."""
        seat, machine = self._engine.lend(self._register_map)
        try:
            machine.feed(arrays)
            position = 0 if observer else machine.hurry(0)
            while position != machine.end:
                position = self._advance(machine, position, observer)
                position = position if observer else machine.hurry(position)
            results = machine.results()
        except (NodeError, PostponedError):  # after anything else, such as Ctrl-C, the machine may be half changed
            self._engine.take_back(seat, machine)
            raise
        self._engine.take_back(seat, machine)
        return results

    def plan(self, arrays: Sequence[np.ndarray]) -> Plan:
        """All steps for these inputs, each once. Where sizes or branches depend on data, the steps before are run."""
        seat, machine = self._engine.lend(self._register_map)
        met: dict[object, Plan] = {}
        machine.feed(arrays)
        position = 0
        while position != machine.end:
            if found := self._serving(machine, position):
                plan, frame = found
                met[plan] = met.get(plan) or plan.at(frame.symbols)
                if frame.executable.wiring.following == machine.end:
                    break
            else:
                step = self._sized_step(machine, position)[0]
                met[position] = Plan([step], {}, nodes=[step.node])
            position = self._advance(machine, position, None)
        self._engine.take_back(seat, machine)
        plans = list(met.values())
        if len(plans) == 1:
            return plans[0]
        sizes = {memory: max(p.arena_sizes.get(memory, 0) for p in plans) for q in plans for memory in q.arena_sizes}
        return Plan([step for plan in plans for step in plan.steps], sizes, stages=plans)

    def _advance(self, machine: Machine, position: int, observer: StepObserver | None) -> int:
        """Run the stage at a position, and return that of the next."""
        end_if_cancelled()
        found = self._serving(machine, position)
        if found is None:
            self._run_unsized(machine, position, observer)
            return position + 1
        plan, frame = found
        _check_stacks(plan, frame)
        try:
            return machine.run(position, frame, observer and Observed(plan.at(frame.symbols), observer), plan.explained)
        except UnavailableError as error:
            reason = copy.copy(error)
        for memory in set(machine.arena.by_memory) - {HOST}:
            machine.arena.release(memory)
        with self._engine.preparing:
            self._plan(machine, position, replaced=frame.executable, reason=reason)
        return position

    def _serving(self, machine: Machine, position: int) -> tuple[Plan, Frame] | None:
        """Threads that find their plan do not wait for one that is making another."""
        while position not in self._unsized:
            plans = self._plans.get(position)
            if plans and (frame := machine.serving(position, list(plans))):
                return plans[frame.executable], frame
            postpone_if_hurried()
            with self._engine.preparing:
                if self._plans.get(position) is plans and position not in self._unsized:
                    self._plan(machine, position)
        return None

    def _plan(
        self,
        machine: Machine,
        position: int,
        replaced: Executable | None = None,
        reason: UnavailableError | None = None,
    ) -> None:
        plan = self.runner.plan(
            lambda: trace_stage(self._course, position, lambda x: machine.register(x).array()), reason
        )
        if plan is None:
            node = self._course.items[position]
            assert isinstance(node, Node)
            backend, compute, reasons = first_to_accept(node, self.runner.backends, lambda b: b.answer_unsized(node))
            self._unsized[position] = _Unsized(Step(node, backend, SPENT, reasons), compute)
            return
        assert plan.executable is not None
        others = [each for each in self._plans.get(position, {}).items() if each[0] is not replaced]
        self._plans[position] = dict([(plan.executable, plan), *others[: PLANS_KEPT - 1]])
        self.runner.plans_made += 1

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


def _check_stacks(plan: Plan, frame: Frame) -> None:
    """Native code leaves it to Python to make a stack larger, so an endless loop ends here before memory does."""
    for register, writing, (port, _) in zip(
        frame.results, frame.executable.wiring.writings, frame.executable.results, strict=True
    ):
        if writing.mode == APPENDS:
            (count, *before), (added, *row) = register.array().shape, frame.memory.shape(port)
            try:
                require(count == 0 or before == row, "a stacked output changes its shape between iterations")
                require_room(TensorType(port.dtype, (count + added, *row)), "a stacked output")
            except OpError as error:
                raise NodeError(error, plan.loop, ()) from None
