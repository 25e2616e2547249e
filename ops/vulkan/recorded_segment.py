"""Consecutive steps for all sizes of a plan. They are recorded for each size when it comes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backend import Run, Step
from ..buffers import Buffer, Place
from ..ir.size_program import Number
from ..ir.tracing import is_traced, word
from ..ports import ArenaView, Ports
from .arena import DeviceArena
from .recording import Recording, Task, Transfer
from .work import Binding, Dispatch, OfSizes

RECORDINGS_KEPT = 8
"""For each run of steps in each arena."""


class RecordedSegment:
    """A step's `work` is its dispatches, or for an Upload or a Download its value's place on the device."""

    def __init__(self, steps: Sequence[Step], ports: Ports) -> None:
        self._memory_name = steps[0].backend.memory
        self._positions: dict[int, None] = {}
        self._stretches: list[list[Task]] = []
        for step in steps:
            # A recording copies in before it copies out. So an Upload of what a Download has written begins another.
            if not self._stretches or (step.op == "Upload" and step.read_fence >= self._stretches[-1][0].step):
                self._stretches.append([])
            self._stretches[-1].append(self._task(step, ports))

    def load(self, memory: ArenaView) -> Run:
        replays = [self._replay(tasks, memory) for tasks in self._stretches]

        def run_in_turn() -> None:
            for replay in replays:
                replay()

        return replays[0] if len(replays) == 1 else run_in_turn

    def load_steps(self, memory: ArenaView) -> list[Run]:
        return [self._replay([task], memory) for tasks in self._stretches for task in tasks]

    def _replay(self, tasks: Sequence[Task], memory: ArenaView) -> Run:
        return _Replay(tasks, memory, self._memory_name, np.array(list(self._positions), np.int64))

    def _word(self, size: int) -> Any:
        found = word(size) if is_traced(size) else size
        if isinstance(found, Number):
            self._positions[found.at] = None
        return found

    def _task(self, step: Step, ports: Ports) -> Task:
        if not isinstance(place := step.work, Place):
            return Task(step.index, step.fence, list(map(self._dispatch, step.work)))
        is_upload = step.op == "Upload"
        value = step.node.operands[0] if is_upload else step.node.output
        start, nbytes, *_ = map(self._word, (place.start, place.extent(value.type), *value.type.sizes))
        return Task(step.index, step.fence, (), Transfer(is_upload, ports(value), place.buffer.dtype, start, nbytes))

    def _dispatch(self, dispatch: Dispatch) -> Dispatch:
        return dispatch._replace(
            bindings=list(map(self._binding, dispatch.bindings)),
            push=dispatch.push._replace(sizes=[(at, self._word(size)) for at, size in dispatch.push.sizes]),
            groups=self._word(dispatch.groups),
            turns=self._word(dispatch.turns),
            explain=dispatch.explain and dispatch.explain.at(self._word),
        )

    def _binding(self, binding: Binding) -> Binding:
        home, start, nbytes = binding
        if isinstance(home, Buffer):
            start += home.start
        elif isinstance(home, OfSizes):
            home = home.at(self._word)
        return Binding(home, self._word(start), self._word(nbytes))


class _Replay:
    """Runs tasks at the sizes of the call. `positions` are those of the numbers that the commands depend on."""

    def __init__(self, tasks: Sequence[Task], memory: ArenaView, memory_name: str, positions: np.ndarray) -> None:
        self._tasks, self._memory, self._memory_name, self._positions = tasks, memory, memory_name, positions

    def __call__(self) -> float | None:
        memory = self._memory
        arena: DeviceArena = memory.by_memory[self._memory_name]
        arena.device.require_usable()
        kept, sizes = arena.recordings.setdefault(self, {}), memory.numbers[self._positions].tobytes()
        recording = kept[sizes] = kept.pop(sizes, None) or Recording(self._tasks, arena, memory)
        if len(kept) > RECORDINGS_KEPT:
            del kept[next(iter(kept))]
        return recording.run(memory)
