"""The guards notice stray reads and writes, and the kernels make none."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_cpu
from reliability.guards import checked, guarded
from reliability.spoiling import spoiling, with_params
from samples import sampled

from recaffe.ops.cpu.kernels.attention import Attention
from recaffe.ops.cpu.kernels.movement import Copy
from recaffe.ops.cpu.kernels.product import Product

TESTS = Path(__file__).parent.parent
GUARDED_FOLDERS = [pytest.param(["cpu/test_movement.py"], marks=pytest.mark.slow)]
if os.environ.get("RECAFFE_GRAPHS"):
    GUARDED_FOLDERS = [["cpu", "caffe2", "onnx", "opt"]]
ENDING_AT_A_FAULT = """
import ctypes, os
@ctypes.WINFUNCTYPE(ctypes.c_long, ctypes.POINTER(ctypes.POINTER(ctypes.c_uint32)))
def on_exception(record):
    return os._exit(5) if record[0][0] == 0xC0000005 else 0
ctypes.windll.kernel32.AddVectoredExceptionHandler(1, on_exception)
"""
"""Windows would search the stack for a handler, and may lose its way in kernels, which have no unwind tables."""
GRAPHS = {
    Copy: lambda b, x: b.add("Transpose", x, perm=(0, 2, 1)),
    Product: lambda b, x: b.add("Dense", x, fixed(noise(64, 7)), fixed(noise(64))),
    Attention: lambda b, x: b.add("Attention", x, x, x, heads=1, kv_heads=1, scale=1.0),
}


def run_spoiled(mode, record, spoil):
    x = noise(1, 5, 7)
    with mode(spoiling(record, spoil)):
        return on_cpu(graph_of(GRAPHS[record], x))([x])[0]


def shifting(field, words, pointer="data"):
    """Moves a pointer in one of a launch's inner records that many words away from its place."""

    def spoil(launch):
        inner = getattr(launch.params, field)
        return with_params(launch, **{field: inner._replace(**{pointer: getattr(inner, pointer) + words})})

    return spoil


OVERRUNS = {
    "input": (Copy, shifting("source", 1)),
    "output": (Copy, shifting("target", 1)),
    "constant": (Product, shifting("out", 1, "bias")),
    "packed weight": (Product, lambda launch: with_params(launch, panels=launch.params.panels + 1)),
    "scratch": (Attention, lambda launch: launch._replace(scratch=launch.scratch // 2)),
}


def test_what_was_never_written_reads_as_nan():
    assert np.isnan(run_spoiled(checked, Copy, shifting("target", 1))).sum() == 1


def test_a_write_before_a_buffer_is_noticed():
    with pytest.raises(AssertionError, match="wrote before a buffer"):
        run_spoiled(guarded, Copy, shifting("target", -1))


@pytest.mark.parametrize("name", sampled(OVERRUNS, every=5))
def test_touching_what_lies_beyond_ends_the_process(name):
    assert np.isfinite(run_spoiled(guarded, OVERRUNS[name][0], lambda launch: launch)).all()
    script = f"from reliability.test_memory_guards import *; run_spoiled(guarded, *OVERRUNS[{name!r}])"
    if sys.platform == "win32":
        ended = subprocess.run([sys.executable, "-c", ENDING_AT_A_FAULT + script], cwd=TESTS, check=False, timeout=300)
        assert ended.returncode == 5
    else:
        no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        ended = subprocess.run([sys.executable, "-c", no_core + script], cwd=TESTS, check=False)
        assert -ended.returncode in (signal.SIGSEGV, signal.SIGBUS)


@pytest.mark.parametrize("folders", GUARDED_FOLDERS)
def test_the_operator_cases_pass_under_the_guards(folders):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "reliability.guards", "-k", "not test_kernel_cache"]
    command += ["-m", "not network and not libraries"]
    command += [str(TESTS / folder) for folder in folders]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[:3000]
