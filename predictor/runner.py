"""Plan on some back ends and run the result, going on without a device that turns out to be unavailable."""

import copy
from collections.abc import Sequence

import numpy as np

from ..ops.backend import Backend, UnavailableError
from ..ops.ir.graph import Graph
from ..ops.vulkan import SelfTestError
from .devices import fall_back
from .instruments import current_instruments
from .observing import Observed, StepObserver
from .planning import Plan
from .runtime import Collect, Engine, copies


class Runner:
    def __init__(self, backends: Sequence[Backend]) -> None:
        self._make_plan, load = current_instruments()
        self.backends, self.engine = backends, Engine(load)

    def plan(self, graph: Graph) -> Plan:
        try:
            return self._make_plan(graph, self.backends)
        except UnavailableError as error:
            # Leaving this block frees the device memory that the traceback holds.
            reason = copy.copy(error)
        if isinstance(reason, SelfTestError) and self.backends[0].is_optional:
            return self.plan(graph)  # that device is offered no more, but another may be
        return self._make_plan(graph, fall_back(self.backends, reason))

    def run(
        self, plan: Plan, arrays: Sequence[np.ndarray], observer: StepObserver | None = None, collect: Collect = copies
    ) -> list[np.ndarray]:
        current = plan.successor or plan
        assert current.executable is not None
        stepper = None if observer is None else Observed(current, observer)
        try:
            return self.engine.run(current.executable, arrays, collect, stepper, current.explained)
        except UnavailableError as error:
            reason = copy.copy(error)
        with self.engine.preparing:
            assert plan.graph is not None
            plan.successor = plan.successor or self._make_plan(plan.graph, fall_back(self.backends, reason))
        return self.run(plan, arrays, observer, collect)
