"""The arenas that executables take turns in, one for each concurrent call."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ops.backend import FaultyDataError, UnavailableError
from ...ops.ports import Arena, ArenaView
from ...ops.process.locks import Lock
from ...proto.base.errors import DeviceError
from .executable import Executable
from .frame import Collect, Frame, Load, Stepper, copies

Explain = Callable[[FaultyDataError, ArenaView], Exception]
"""Makes the error to raise, while the faulty data is still in memory."""


class _LoadedArena(Arena):
    """Large enough for every executable that has run in it."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[str, int] = {}
        self.frames: weakref.WeakKeyDictionary[Executable, Frame] = weakref.WeakKeyDictionary()
        self.latest: tuple[Executable | None, Any] = (None, None)

    def grow(self, memory: str, executable: Executable) -> None:
        nbytes = executable.arena_sizes[memory]
        self.frames.clear()
        self.by_memory.pop(memory, None)
        self.sizes.pop(memory, None)
        try:
            self.by_memory[memory] = executable.allocate(memory)
        except MemoryError:
            raise DeviceError(
                f"this call needs {nbytes / 2**30:,.1f} GiB of {memory} memory, which is not available",
                "Use a smaller batch or smaller inputs.",
            ) from None
        self.sizes[memory] = nbytes


class Engine:
    def __init__(self, load: Load = Frame) -> None:
        self.preparing = Lock(delays_fork=True)
        """Held while anything is planned or loaded for this engine, which may import and compile."""
        self._load = load
        self._idle: list[_LoadedArena] = []

    def run(
        self,
        executable: Executable,
        arrays: Sequence[np.ndarray],
        collect: Collect = copies,
        stepper: Stepper | None = None,
        explain: Explain | None = None,
    ) -> list[np.ndarray]:
        """Any number of threads may call this at once: each gets an arena of its own."""
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = _LoadedArena()
        try:
            latest, frame = arena.latest
            if latest is not executable:
                frame = None  # it holds the memory that growing replaces
                frame = self._frame(executable, arena)
            return frame.run(arrays, collect, stepper)
        except FaultyDataError as fault:
            raise (explain(fault, frame.memory) if explain else fault) from None
        except UnavailableError:
            arena = _LoadedArena()
            raise
        finally:
            self._idle.append(arena)

    def close(self) -> None:
        """Drop the arenas that no call is using."""
        self._idle.clear()

    def _frame(self, executable: Executable, arena: _LoadedArena) -> Frame:
        arena.latest = None, None
        for memory, nbytes in executable.arena_sizes.items():
            if nbytes > arena.sizes.get(memory, -1):
                arena.grow(memory, executable)
        frame = arena.frames.get(executable)
        if frame is None:
            with self.preparing:
                frame = arena.frames[executable] = self._load(executable, arena)
        arena.latest = executable, frame
        return frame
