"""Random models give one answer at every level, on every device, thread count and vector width.

RECAFFE_GRAPHS=20000 selects the long mode, which also uses many more variants of the kernels, and RECAFFE_FIRST_SEED
where it starts. A failure names the seed, from which `random_case` makes the model again.
"""

import os
import platform
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from reliability.differential import MAX_MOVES, compare, compare_on_one_graph, random_case
from reliability.random_quantized import random_quantized

from recaffe.ops.cpu.jit import machine
from recaffe.ops.vulkan import open_vulkan
from recaffe.predictor import DeviceError

GRAPHS = int(os.environ.get("RECAFFE_GRAPHS", "0"))
FIRST_SEED = int(os.environ.get("RECAFFE_FIRST_SEED", "0"))
BATCH = 250
FUSED_PATHS = {
    6: "attend",
    13: "ChannelShuffle+Conv",
    17: "Elementwise+Conv",
    38: "convolve_by_winograd",
    59: "Conv+MaxPool",
    113: "Conv+Conv+Conv",
    137: "Pad+Conv",
}
"""A seed that reaches each."""

long_mode = pytest.mark.skipif(not GRAPHS, reason="set RECAFFE_GRAPHS for the long mode")
slow_sample = (lambda test: test) if GRAPHS else pytest.mark.slow


def compare_seeds(seeds, is_varied=True, on_vulkan=False):
    """Returns how often each fusion and kernel was used."""
    used = Counter()
    for seed in seeds:
        case = random_case(seed, is_varied=is_varied)
        try:
            steps = compare(case, on_vulkan)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{case.text}")
            raise
        used.update(name for step in steps for name in (step.op, step.device, *getattr(step.work, "kernels", ())))
    return used


@slow_sample
@settings(max_examples=80, derandomize=True, deadline=None, database=None, phases=[Phase.generate, Phase.shrink])
@given(seed=st.integers(0, 2**32), moves=st.integers(1, MAX_MOVES))
def test_random_models(seed, moves):
    case = random_case(seed, moves, is_varied=False)
    note(case.text)
    compare(case)


def test_the_models_reach_the_fused_paths():
    assert set(compare_seeds(FUSED_PATHS, is_varied=False)) >= set(FUSED_PATHS.values())


@slow_sample
def test_quantized_models_with_any_scales():
    for seed in range(FIRST_SEED, FIRST_SEED + (GRAPHS // 10 or 30)):
        case = random_quantized(seed, 1 + seed % MAX_MOVES, is_varied=bool(GRAPHS), is_exact=False)
        try:
            compare_on_one_graph(case)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{case.text}")
            raise


@slow_sample
def test_on_vulkan(missing):
    try:
        open_vulkan(None, "float32")
    except DeviceError as error:
        missing(f"Vulkan is needed: {error}")
    seeds = range(FIRST_SEED, FIRST_SEED + (GRAPHS // 100 or 20))
    assert compare_seeds(seeds, is_varied=bool(GRAPHS), on_vulkan=True)["vulkan"]


@long_mode
@pytest.mark.parametrize("start", range(0, GRAPHS, BATCH))
def test_many_models(start):
    compare_seeds(range(FIRST_SEED + start, FIRST_SEED + min(start + BATCH, GRAPHS)))


@long_mode
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 CPUs")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx2,+fma,+f16c"), ("x86-64", "+sse2")])
def test_narrower_vectors(cpu, features):
    if not all(machine.has(feature[1:]) for feature in features.split(",")):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    command = [sys.executable, "-m", "pytest", "-q", "-x", f"{__file__}::test_many_models"]
    chosen = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "RECAFFE_GRAPHS": str(GRAPHS // 40 or 1)}
    result = subprocess.run(command, env=os.environ | chosen, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:]


def test_a_part_of_an_empty_tensor_may_begin_past_its_end():
    compare_seeds([3183])
