"""The guards notice stray reads and writes, and the kernels make none."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import graph_of, noise, on_cpu
from reliability.guards import checked, guarded

from recaffe.ops.cpu.work import Work

TESTS = Path(__file__).parent.parent


def run_with_shifted(name, words, mode):
    """A kernel whose operand `name` is that many words away from its place."""
    x = noise(5, 7)
    graph = graph_of(lambda b, x: b.add("Transpose", x, perm=(1, 0)), x)
    with mode(), pytest.MonkeyPatch.context() as planted:
        operand = Work.operand

        def shifted(self, value):
            found = operand(self, value)
            return found._replace(data=found.data + words) if (value.name == "x0") == (name == "input") else found

        planted.setattr(Work, "operand", shifted)
        return on_cpu(graph)([x])[0]


def test_what_was_never_written_reads_as_nan():
    assert np.isnan(run_with_shifted("output", 1, checked)).sum() == 1


def test_a_write_before_a_buffer_is_noticed():
    with pytest.raises(AssertionError, match="wrote before a buffer"):
        run_with_shifted("output", -1, guarded)


@pytest.mark.parametrize("name", ["input", "output"])
def test_touching_one_word_after_a_buffer_ends_the_process(name):
    script = f"from reliability.test_memory_guards import *; run_with_shifted({name!r}, 1, guarded)"
    if sys.platform == "win32":  # where ctypes turns the fault into an exception
        ended = subprocess.run([sys.executable, "-c", script], cwd=TESTS, capture_output=True, text=True, check=False)
        assert ended.returncode == 0xC0000005 or "OSError: exception: access violation" in ended.stderr
    else:
        no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        ended = subprocess.run([sys.executable, "-c", no_core + script], cwd=TESTS, check=False)
        assert -ended.returncode in (signal.SIGSEGV, signal.SIGBUS)


def test_the_operator_cases_pass_under_the_guards():
    folders = ["cpu", "caffe2", "onnx", "opt"] if os.environ.get("RECAFFE_GRAPHS") else ["cpu/test_movement.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "reliability.guards", "-k", "not test_kernel_cache"]
    command += [str(TESTS / folder) for folder in folders]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[:3000]
