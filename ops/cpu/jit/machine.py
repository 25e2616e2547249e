"""The CPU that kernels are compiled for. `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` select a lesser one."""

import os
from typing import Any

import numpy as np
from llvmlite import binding

TRIPLE: str = binding.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")


def _host_features() -> str:
    """LLVM finds these even on a CPU that it has no name for. It never looks for Arm's byte dot product."""
    features = binding.get_host_cpu_features()
    if TRIPLE.startswith(("aarch64", "arm64")):
        seen_by_numpy: Any = np.show_config("dicts").get("SIMD Extensions", {})
        if "-apple-" in TRIPLE or any("ASIMDDP" in seen_by_numpy.get(kind, ()) for kind in ("baseline", "found")):
            features["dotprod"] = True
    return features.flatten()


_CHOSEN_NAME = os.environ.get("NUMBA_CPU_NAME")
CPU_NAME: str = _CHOSEN_NAME or binding.get_host_cpu_name()
FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES", "" if _CHOSEN_NAME == "generic" else _host_features())


def has(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(TRIPLE)
    return target.create_target_machine(CPU_NAME, FEATURES, opt=3, codemodel="jitdefault", jit=True)


LANES = 16 if has("avx512f") else 8 if has("avx2") else 4
"""Floats in a vector register."""
REGISTERS = 16 if IS_X86 and LANES < 16 else 32
LINE = 16
"""Floats in a cache line."""
