"""One graph's registers and loaded stages, in one arena."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...ops.cpu.stages import native_lane
from ...proto.base.errors import InputError
from .arena import Arena
from .executable import Executable, RegisterMap
from .frame import Explain, Frame, Stepper
from .native import NativeStage, needs_no_python
from .registers import Register

Load = Callable[..., Frame]


class Machine:
    """Serves one call at a time: `feed`, then `run_natively` and `run` until the position is `end`, then `results`.

    It does not refer to its register map, so that it can be dropped along with that.
    """

    def __init__(
        self,
        register_map: RegisterMap,
        arena: Arena,
        *,
        may_compile: bool = False,
        loading: AbstractContextManager = nullcontext(),  # noqa: B008
        load: Load = Frame,
    ) -> None:
        self.arena, self.end = arena, register_map.end
        self._kinds, self._may_compile, self._loading, self._load = register_map.registers, may_compile, loading, load
        self._registers: dict[int, Register] = {}
        fed = [(at, x) for at, x in enumerate(register_map.inputs) if x is not None]
        self._inputs = [(at, self.register(x)) for at, x in fed if x not in register_map.stores]
        self._stores = [(at, x) for at, x in fed if x in register_map.stores]
        self._labels = register_map.labels
        self._leasing: list[Register] = []
        self._outputs: list[tuple[Any, bool]] = []
        """A register or a constant, and whether it must be copied."""
        for at, y in enumerate(register_map.outputs):
            if isinstance(y, np.ndarray):
                self._outputs.append((y, True))
            else:  # only one of equal outputs may be handed over, and no input
                is_shared = y in register_map.inputs or any(
                    type(z) is int and z == y for z in register_map.outputs[at + 1 :]
                )
                self._outputs.append((self.register(y), is_shared))
        self._borrowing: list[Register] = []
        self._frames: dict[int, dict[Executable, Frame]] = {}
        self._native: dict[int, NativeStage | None] = {}
        self._addresses = np.zeros(self.end + 1, np.int64)
        """Of each position's native stage, or 0."""
        self.run_natively: Callable[[int], int] = int
        """From a position, run the stages that need no Python, and return the position of the first that does."""

    def register(self, number: int) -> Register:
        if number not in self._registers:
            self._registers[number] = Register(*self._kinds[number])
        return self._registers[number]

    def feed(self, arrays: Sequence[np.ndarray]) -> None:
        while self._leasing:
            self._leasing.pop().reclaim()
        for at, register in self._inputs:
            if register.feed(arrays[at]):
                self._borrowing.append(register)
        for at, number in self._stores:
            if not arrays[at].flags.carray:
                raise InputError("the store of a cache must be a writable array in C order.")
            self.keep(number, arrays[at])

    def keep(self, number: int, array: np.ndarray) -> None:
        """Until the call ends."""
        self._borrowing.append(register := self.register(number))
        register.borrow(array)

    def results(self) -> list[np.ndarray]:
        arrays = []
        for source, is_shared in self._outputs:
            arrays.append(source.copy() if is_shared else source.take(self._leasing))
        for at, labels in self._labels:
            arrays[at] = labels[arrays[at]]
        return arrays

    def end_call(self) -> None:
        while self._borrowing:
            self._borrowing.pop().drop()

    def serving(self, position: int, executables: Sequence[Executable]) -> Frame | None:
        """The first of these whose guards hold. Others that were loaded for the position are forgotten."""
        frames = self._frames.setdefault(position, {})
        for executable in executables:
            frame = frames.get(executable)
            if frame is None:
                frames = self._frames[position] = {x: frames[x] for x in executables if x in frames}
                frame = frames[executable] = self._load(
                    executable, self.arena, self.register, self._loading, self._may_compile
                )
            if frame.admits():
                return frame
        return None

    def run(self, position: int, frame: Frame, stepper: Stepper | None = None, explain: Explain | None = None) -> int:
        """Returns the next position."""
        loaded = len(frame.memory.patches), frame.runs is None
        try:
            frame.run(stepper, explain)
        finally:
            if self._may_compile and loaded != (len(frame.memory.patches), frame.runs is None):
                self._link(position)
        return frame.executable.wiring.following

    def _link(self, position: int) -> None:
        self._addresses[position], stage = 0, None
        for frame in filter(needs_no_python, self._frames[position].values()):
            stage = NativeStage(frame, stage)
        self._native[position] = stage
        if stage:
            self._addresses[position] = stage.address
            with self._loading:
                self.run_natively = native_lane(self._addresses)
