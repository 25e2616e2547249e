"""Load executables and run them. Nothing here knows graphs, front ends, the optimizer or the planner."""

from .engine import Engine
from .executable import Executable
from .frame import Collect, Frame, Load, Stepper, copies

__all__ = ["Collect", "Engine", "Executable", "Frame", "Load", "Stepper", "copies"]
