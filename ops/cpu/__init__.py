"""The CPU back end: numba kernels, run from a native table of launches."""

from .backend import CpuBackend
from .jit.library import cache_folder, on_compile
from .nodes.fusion import FUSIONS

__all__ = ["FUSIONS", "CpuBackend", "cache_folder", "on_compile"]
