"""Which instructions the kernels may use, on CPUs other than this one."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding

from recaffe.ops.cpu.jit import machine

X86, ARM, APPLE = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "arm64-apple-darwin24.0.0"


@pytest.fixture
def detected(monkeypatch):
    """What recaffe makes of a host, given LLVM's and numpy's accounts of it."""
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    monkeypatch.delenv("NUMBA_CPU_FEATURES", raising=False)

    def detect(triple, name, features, seen_by_numpy=()):
        monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
        monkeypatch.setattr(binding, "get_host_cpu_name", lambda: name)
        monkeypatch.setattr(binding, "get_host_cpu_features", lambda: binding.FeatureMap.fromkeys(features, True))
        monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": dict(seen_by_numpy)})
        return SimpleNamespace(**runpy.run_path(machine.__file__))

    return detect


def test_a_cpu_without_a_name_keeps_its_features(detected):
    found = detected(X86, "generic", ["avx2", "fma"])
    assert (found.LANES, found.has("fma")) == (8, True)


def test_asking_for_the_generic_cpu_drops_them(detected, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert detected(X86, "haswell", ["avx2", "fma"]).FEATURES == ""


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ((ARM, "neoverse-n1", ["neon"], {"baseline": ["ASIMD"], "found": ["ASIMDDP"]}), True),
        ((ARM, "generic", ["neon"], {"baseline": ["ASIMDDP"]}), True),
        ((ARM, "cortex-a72", ["neon"], {"baseline": ["ASIMD"], "not found": ["ASIMDDP"]}), False),
        ((APPLE, "apple-m1", []), True),
        (("x86_64-apple-darwin24.0.0", "skylake", ["avx2"]), False),
    ],
)
def test_the_byte_dot_product_is_found_on_arm(detected, host, expected):
    assert detected(*host).has("dotprod") == expected


def test_chosen_features_are_not_added_to(detected, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "+neon")
    assert detected(APPLE, "apple-m1", []).FEATURES == "+neon"


AMONG_NUMBAS_OWN = """
import numba, numpy as np
numba.config.CPU_NAME, numba.config.CPU_FEATURES = "generic", ""
assert numba.njit(lambda x: max(x, 1) + 1)(2) == 3
from cpu.test_integers import test_dense
test_dense(13, 64, "BB", 128)
assert numba.njit(lambda n: np.arange(min(n, 9)).sum())(4) == 6
assert numba.core.registry.cpu_target.target_context.codegen().magic_tuple()[1:] == ("generic", "")
"""


@pytest.mark.slow
def test_kernels_use_instructions_that_numba_does_not_know_this_cpu_to_have(tmp_path):
    environment = os.environ | {"RECAFFE_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", AMONG_NUMBAS_OWN]
    ended = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
