"""The back ends of one predictor, and the arenas that its plans take turns in."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.backend import Backend, UnavailableError
from ...ops.graph import Graph
from ...ops.locks import Lock
from ...ops.memory import HOST, aligned_bytes
from ...ops.vulkan import SelfTestError
from ...proto.errors import DeviceError
from ..cold_storage import release_pages
from ..devices import fall_back
from .frame import Frame, StepObserver
from .plan import Plan, make_plan


class _Arena:
    """Memory for one call, large enough for every plan that has run in it."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        self.memories: dict[str, Any] = {}
        self.frames: weakref.WeakKeyDictionary[Plan, Frame] = weakref.WeakKeyDictionary()
        self.latest: tuple[Plan | None, Any] = (None, None)


class Engine:
    def __init__(self, backends: Sequence[Backend], releases_weights: bool = False) -> None:
        self.backends = backends
        self._releases_weights = releases_weights
        self.planning = Lock(delays_fork=True)
        self._idle: list[_Arena] = []

    def plan(self, graph: Graph) -> Plan:
        try:
            return make_plan(graph, self.backends)
        except UnavailableError as error:
            # Leaving this block frees the device memory that the traceback holds.
            reason, has_failed = str(error), isinstance(error, SelfTestError)
        if has_failed and self.backends[0].is_optional:
            return self.plan(graph)  # that device is offered no more, but another may be
        return make_plan(graph, fall_back(self.backends, reason))

    def run(self, plan: Plan, arrays: Sequence[np.ndarray], observer: StepObserver | None = None) -> list[np.ndarray]:
        """Any number of threads may call this at once: each gets an arena of its own."""
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = _Arena()
        try:
            latest, frame = arena.latest
            return (frame if latest is plan else self._frame(plan, arena)).run(arrays, observer)
        except UnavailableError as error:
            reason, arena = str(error), _Arena()
        finally:
            self._idle.append(arena)
        with self.planning:
            assert plan.graph is not None
            plan.successor = plan.successor or make_plan(plan.graph, fall_back(self.backends, reason))
        return self.run(plan, arrays, observer)

    def close(self) -> None:
        """Drop the arenas that no call is using."""
        self._idle.clear()

    def _frame(self, plan: Plan, arena: _Arena) -> Frame:
        arena.latest = None, None
        current = plan.successor or plan
        for memory, nbytes in current.arena_sizes.items():
            if nbytes > arena.sizes.get(memory, -1):
                self._grow(arena, current, memory, nbytes)
        frame = arena.frames.get(current)
        if frame is None:
            with self.planning:
                frame = arena.frames[current] = Frame(current, dict(arena.memories))
            if self._releases_weights:
                release_pages()
        arena.latest = plan, frame
        return frame

    def _grow(self, arena: _Arena, plan: Plan, memory: str, nbytes: int) -> None:
        arena.frames.clear()
        arena.memories.pop(memory, None)
        arena.sizes.pop(memory, None)
        allocate = (
            aligned_bytes
            if memory == HOST
            else next(s.backend for s in plan.steps if s.backend.memory == memory).allocate
        )
        try:
            arena.memories[memory] = allocate(nbytes)
        except MemoryError:
            raise DeviceError(
                f"this call needs {nbytes / 2**30:,.1f} GiB of {memory} memory, which is not available. "
                "Use a smaller batch or smaller inputs."
            ) from None
        arena.sizes[memory] = nbytes
