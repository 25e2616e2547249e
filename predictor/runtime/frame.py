"""An executable loaded for one arena, and run from Python."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from ...ops.backend import FaultyDataError, Run
from ...ops.buffers import HOST
from ...ops.cpu.kernels.stages import APPENDS, HOLDS, PATCHED
from ...ops.cpu.stages import native_program
from ...ops.ir.schema import require, require_room
from ...ops.ir.size_program import holds
from ...ops.ir.types import TensorType
from ...ops.ports import ArenaView
from ...ops.process.pages import aligned_bytes
from ...proto.base.limits import require_arena
from .arena import Arena
from .executable import Executable
from .registers import Register, address_of, element_bits

Explain = Callable[[FaultyDataError, ArenaView], Exception]
"""Makes the error to raise, while the faulty data is still in memory."""


class Stepper(Protocol):
    """Runs a stage one step at a time."""

    def __call__(self, runs: Sequence[Run], memory: ArenaView) -> None: ...


class Frame:
    """Serves one call at a time."""

    may_run_natively = True
    """A subclass that watches every run sets this to False."""

    def __init__(
        self,
        executable: Executable,
        arena: Arena,
        registers: Callable[[int], Register],
        loading: AbstractContextManager,
        may_compile: bool,
    ) -> None:
        self.executable, self.arena, self._loading = executable, arena, loading
        self.inputs = [registers(reading.register) for reading in executable.wiring.readings]
        self.results = [registers(writing.register) for writing in executable.wiring.writings]
        self.memory = ArenaView(arena.by_memory, executable.sizes.numbers.copy())
        self.addresses = np.zeros(2 + len(self.inputs) + len(self.results), np.int64)
        """Those of the homes, as they were last patched in."""
        self.state = np.array([-1, 0], np.int64)
        """Whether the guards hold for the numbers, or -1 before any, and whether the patches are of those."""
        with loading:
            self._evaluate = (native_program if may_compile else _python_program)(
                executable.sizes.code, self.memory.numbers
            )
        self.runs: Sequence[Run] | None = None
        self._single_steps: Sequence[Run] | None = None
        self._viewed: list[int] = []
        arena.tenants.add(self)

    @property
    def symbols(self) -> list[int]:
        return self.memory.numbers[self.executable.sizes.symbols].tolist()

    def admits(self) -> bool:
        """Whether what the registers hold passes the guards. If so, the numbers are those of this run."""
        symbols: list[int] = []
        for register, (_, rank, count) in zip(self.inputs, self.executable.wiring.readings, strict=True):
            symbols += register.symbols(rank)
            if count:
                if register.array().size != count:
                    return False
                symbols += element_bits(register.array())
        if self.state.item(HOLDS) < 0 or symbols != self.symbols:
            self.state[:] = -1, 0
            self.memory.numbers[self.executable.sizes.symbols] = symbols
            self.state[HOLDS] = self._evaluate()
        if symbols != self._viewed:
            self.memory.forget()
            self._viewed = symbols
        return bool(self.state.item(HOLDS))

    def check_stacks(self) -> None:
        """Native code leaves it to Python to make a stack larger, so an endless loop ends here before memory does."""
        executable = self.executable
        for register, writing, (port, _) in zip(
            self.results, executable.wiring.writings, executable.results, strict=True
        ):
            if writing.mode == APPENDS:
                (count, *before), (added, *row) = register.array().shape, self.memory.shape(port)
                require(count == 0 or before == row, "a stacked output changes its shape between iterations")
                require_room(TensorType(port.dtype, (count + added, *row)), "a stacked output")

    def run(self, stepper: Stepper | None = None, explain: Explain | None = None) -> None:
        """After `admits`. The results reach their registers only if it succeeds."""
        executable, memory = self.executable, self.memory
        needed = [*executable.arena_sizes.values(), *(nbytes for _, nbytes in executable.results)]
        require_arena(sum(map(memory.value, needed)))  # the guards may be those of a higher limit
        for name, nbytes in executable.arena_sizes.items():
            self.arena.reserve(name, memory.value(nbytes), executable.allocators.get(name, aligned_bytes))
        pairs = zip(executable.wiring.writings, executable.results, strict=True)
        wanted = [(writing.mode, memory.shape(port), memory.value(nbytes)) for writing, (port, nbytes) in pairs]
        written = [register.reserve(*each) for register, each in zip(self.results, wanted, strict=True)]
        homes = [self.arena.by_memory[HOST], *(register.home() for register in self.inputs), *written]
        try:
            self.execute(homes, stepper)
        except FaultyDataError as fault:
            raise (explain(fault, memory) if explain else fault) from None
        finally:
            memory.homes = ()
        for register, each, home in zip(self.results, wanted, written, strict=True):
            register.commit(*each, home)

    def execute(self, homes: Sequence[np.ndarray], stepper: Stepper | None) -> None:
        """`homes` are the arena, the inputs and the results."""
        executable, memory = self.executable, self.memory
        memory.homes = [None, *homes]
        runs = self._loaded(stepper is not None)
        if memory.patches:
            self._patch([0, *map(address_of, homes)])
        for source, target in executable.copies_in:
            memory.array(target)[...] = memory.array(source)
        if stepper is None:
            for run in runs:
                run()
        else:
            stepper(runs, memory)
        for source, target in executable.copies_out:
            memory.array(target)[...] = memory.array(source)

    def unload(self) -> None:
        self.memory.forget()
        if not self.executable.is_general:
            self.runs = self._single_steps = None
            self.memory.patches.clear()

    def _loaded(self, is_stepped: bool) -> Sequence[Run]:
        runs = self._single_steps if is_stepped else self.runs
        if runs is None:
            self.state[PATCHED] = 0
            with self._loading:
                if is_stepped:
                    runs = self._single_steps = [
                        run for x in self.executable.segments for run in x.load_steps(self.memory)
                    ]
                else:
                    runs = self.runs = [segment.load(self.memory) for segment in self.executable.segments]
        return runs

    def _patch(self, addresses: list[int]) -> None:
        if self.state.item(PATCHED) and addresses == self.addresses.tolist():
            return
        self.state[PATCHED] = 0
        self.addresses[:] = addresses
        for block, positions, homes, numbers, addends in self.memory.patches:
            block[positions] = self.addresses[homes] + self.memory.numbers[numbers] + addends
        self.state[PATCHED] = 1


def _python_program(code: np.ndarray, numbers: np.ndarray) -> Callable[[], bool]:
    def evaluate() -> bool:
        computed = numbers.tolist()
        if does_hold := holds(code.tolist(), len(code), computed):
            numbers[:] = computed
        return does_hold

    return evaluate
