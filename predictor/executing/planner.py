"""Plan on some back ends, going on without a device that turns out to be unavailable."""

import copy
from collections.abc import Callable, Sequence

from ...ops.backend import Backend, UnavailableError
from ...ops.cpu.backend import CpuBackend
from ...ops.vulkan import SelfTestError
from ...proto.base.collecting import seldom_collected
from ..devices.backends import fall_back
from ..planning import Plan, Stage, make_plan
from ..runtime import Engine
from .instruments import Instruments, current_instruments


class Planner:
    def __init__(self, backends: Sequence[Backend], engine: Engine | None = None) -> None:
        make, load = current_instruments() if engine is None else Instruments()
        self.backends, self._make_plan = backends, make or make_plan
        self.plans_made = 0
        """By all executors together."""
        self.has_fallen_back = False
        self.engine = engine or Engine(any(isinstance(backend, CpuBackend) for backend in backends), load)

    @seldom_collected()
    def plan(self, trace: Callable[[], Stage | None], reason: UnavailableError | None = None) -> Plan | None:
        """Each attempt needs a trace of its own. With a `reason`, no device is asked."""
        stage = trace()
        if stage is None:
            return None
        if reason:
            self.has_fallen_back = True
            return self._make_plan(stage, fall_back(self.backends, reason))
        try:
            return self._make_plan(stage, self.backends)
        except UnavailableError as error:
            # Leaving this block frees the device memory that the traceback holds.
            reason = copy.copy(error)
        is_replaceable = isinstance(reason, SelfTestError) and self.backends[0].is_optional
        return self.plan(
            trace, None if is_replaceable else reason
        )  # that device is offered no more, but another may be
