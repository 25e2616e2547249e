"""Lend each concurrent call an arena of its own, and a machine in it."""

import weakref
from typing import Any

from ...ops.process.locks import Lock
from .arena import Arena
from .executable import RegisterMap
from .frame import Frame
from .machine import Load, Machine


class Seat:
    """An arena, and a machine for each graph that has run in it."""

    def __init__(self) -> None:
        self.arena = Arena()
        self.machines: weakref.WeakKeyDictionary[RegisterMap, Machine] = weakref.WeakKeyDictionary()
        self.latest: tuple[RegisterMap | None, Any] = (None, None)
        self.former: Machine | None = None
        """Until the first call of another graph has ended, so that its plans find the weights that are packed."""


class Engine:
    def __init__(self, may_compile: bool = False, load: Load = Frame) -> None:
        self.preparing = Lock(delays_fork=True)
        """Held while anything is planned or loaded for this engine, which may import and compile."""
        self._may_compile, self._load = may_compile, load
        self._idle: list[Seat] = []

    def lend(self, register_map: RegisterMap) -> tuple[Seat, Machine]:
        try:
            seat = self._idle.pop()
        except IndexError:
            seat = Seat()
        latest, machine = seat.latest
        if latest is not register_map:
            seat.former = machine
            machine = seat.machines.get(register_map) or Machine(
                register_map, seat.arena, may_compile=self._may_compile, loading=self.preparing, load=self._load
            )
            seat.machines[register_map], seat.latest = machine, (register_map, machine)
        return seat, machine

    def take_back(self, seat: Seat, machine: Machine) -> None:
        machine.end_call()
        seat.former = None
        self._idle.append(seat)

    def close(self) -> None:
        """Drop the arenas that no call is using."""
        self._idle.clear()
