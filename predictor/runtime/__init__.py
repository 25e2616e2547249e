"""Load executables and run them. Nothing here knows graphs, front ends, the optimizer or the planner."""

from ...ops.cpu.kernels.stages import APPENDS, REPLACES, SWAPS
from .arena import Arena
from .engine import Engine
from .executable import Executable, Reading, RegisterMap, Wiring, Writing
from .frame import Frame, Stepper
from .machine import Machine
from .player import Player, Program, RefusedDataError, UnplannedError, UnsizedCall
from .registers import element_bits

__all__ = [
    "APPENDS",
    "REPLACES",
    "SWAPS",
    "Arena",
    "Engine",
    "Executable",
    "Frame",
    "Machine",
    "Player",
    "Program",
    "Reading",
    "RefusedDataError",
    "RegisterMap",
    "Stepper",
    "UnplannedError",
    "UnsizedCall",
    "Wiring",
    "Writing",
    "element_bits",
]
