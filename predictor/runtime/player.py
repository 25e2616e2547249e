"""Run the stages of one graph, as far as there are executables for them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops.backend import FaultyDataError
from ...ops.ir.graph import NodeError
from ...ops.ir.schema import OpError
from ...ops.process.cancelling import end_if_cancelled
from ...ops.process.postponing import PostponedError
from .engine import Engine
from .executable import Executable, RegisterMap
from .frame import Frame
from .machine import Machine


class UnsizedCall(NamedTuple):
    """An op between two stages, which sizes its results as it runs."""

    compute: Callable[[Sequence[np.ndarray | None]], list[np.ndarray]]
    inputs: Sequence[int | np.ndarray | None]
    """Registers and constants."""
    outputs: Sequence[int]

    def run(self, machine: Machine) -> None:
        results = self.compute([machine.register(x).array() if isinstance(x, int) else x for x in self.inputs])
        for register, result in zip(self.outputs, results, strict=True):
            machine.keep(register, result)


class Program(NamedTuple):
    """All that has been planned for a graph. It holds no graph object, so it can be kept for another process."""

    register_map: RegisterMap
    stages: Mapping[int, Sequence[Executable]]
    """By position, the newest first."""
    unsized: Mapping[int, UnsizedCall]
    digest: str
    """The same for programs whose positions and registers mean the same."""


class RefusedDataError(NodeError):
    """The sizes have passed every rule, so the fault lies in the elements."""


class UnplannedError(Exception):
    """The call needs the graph: to plan a stage, to be observed, or to explain a fault. It has left no trace."""


class Player:
    def __init__(self, program: Program, engine: Engine) -> None:
        self._program, self._register_map, self._engine = program, program.register_map, engine

    def __call__(self, arrays: Sequence[np.ndarray], observer: Any = None) -> list[np.ndarray]:
        """The graph's outputs, as arrays that nothing else refers to. Any number of threads may call this at once."""
        seat, machine = self._engine.lend(self._register_map)
        try:
            machine.feed(arrays)
            position = 0 if observer else machine.run_natively(0)
            if position != machine.end:
                self._finish(machine, position, observer)
            results = machine.results()
        # After anything else, such as Ctrl-C, the machine may be half changed.
        except (NodeError, PostponedError, UnplannedError):
            self._engine.take_back(seat, machine)
            raise
        self._engine.take_back(seat, machine)
        return results

    def _finish(self, machine: Machine, position: int, observer: Any) -> None:
        while position != machine.end:
            end_if_cancelled()
            position = self._advance(machine, position, observer)
            position = position if observer else machine.run_natively(position)

    def _advance(self, machine: Machine, position: int, observer: Any) -> int:
        """Run the stage at a position, and return that of the next."""
        if not observer and (call := self._program.unsized.get(position)):
            try:
                call.run(machine)
            except OpError:
                raise UnplannedError from None
            return position + 1
        frame = None if observer else machine.serving(position, self._program.stages.get(position, ()))
        if frame is None:
            raise UnplannedError
        return self._run_unexplained(machine, position, frame)

    @staticmethod
    def _run_unexplained(machine: Machine, position: int, frame: Frame) -> int:
        try:
            frame.check_stacks()
            return machine.run(position, frame)
        except (FaultyDataError, OpError):
            raise UnplannedError from None
