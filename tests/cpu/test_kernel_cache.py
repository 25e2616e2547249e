import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import llvmlite
import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator
from systems import needs_modes

from recaffe.ops.cpu.jit import compiler, library, machine, prebuilt, sources, workshop
from recaffe.ops.cpu.jit.records import Signature
from recaffe.ops.cpu.kernels.typed_elementwise import TypedMap, map_typed
from recaffe.predictor import load, on_compile

AVX2 = ",".join(f"+{feature}" for feature in prebuilt.FAMILIES[0].features.split())
"""All that its prebuilt kernels need, so that those are tested too."""
SCRIPT = """
import sys
import numpy as np
from recaffe.predictor import load, on_compile
from recaffe.proto import NetDef, OperatorDef, TensorProto

casts = zip("xab", "aby", [TensorProto.INT16, TensorProto.INT8, TensorProto.DOUBLE])
steps = [OperatorDef(type="Cast", input=[x], output=[y], arg=[{"name": "to", "i": to}]) for x, y, to in casts]
compiled = []
with on_compile(compiled.append):
    (y,) = load(NetDef(), NetDef(op=steps))([np.float32([-4.5, 9])])
assert y.tolist() == [-4, 9]
print(len(compiled), "numba" in sys.modules)
"""
"""None of these casts comes prebuilt."""
DISK_FULL = """
import errno, os, pathlib
if os.name == "posix":
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
else:
    def replace(path, target):
        raise OSError(errno.ENOSPC, "No space left on device")
    pathlib.Path.replace = replace
"""
"""Writes fail part of the way, for root too."""
WITHOUT_PRIVILEGES = """
import ctypes, os
if os.geteuid() == 0:  # root ignores permissions until it gives up its capabilities
    assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
"""


def start(cache, prelude="", **variables):
    environment = {**os.environ, "RECAFFE_CACHE_DIR": str(cache), **variables}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", prelude + SCRIPT], env=environment, stdout=subprocess.PIPE, text=True
    )


def outcome(process):
    output = process.communicate()[0].split()
    assert process.returncode == 0
    return int(output[0]), output[1] == "True"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that two processes filled at the same time."""
    cache = tmp_path_factory.mktemp("cache")
    together = [start(cache), start(cache)]
    assert max(outcome(process)[0] for process in together) > 0
    return cache


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def entries(cache):
    return sorted(cache.rglob("map_typed_*.o"))


def test_a_warm_start_needs_neither_numba_nor_the_right_to_write(cache):
    assert {path.suffix for path in cache.rglob("*") if path.is_file()} == {".o"}
    assert outcome(start(cache, DISK_FULL)) == (0, False)


@pytest.mark.slow
def test_damaged_entries_are_mended(cache):
    swapped, cut, changed = entries(cache)
    swapped.write_bytes(cut.read_bytes())
    cut.write_bytes(cut.read_bytes()[:100])
    changed.write_bytes(changed.read_bytes().replace(b"\x7fELF", b"\x7fELG") + b"\0")
    assert outcome(start(cache)) == (3, True)
    assert outcome(start(cache)) == (0, False)


@pytest.mark.slow
def test_a_full_disk_leaves_nothing_behind(cache):
    entries(cache)[0].unlink()
    before = sorted(cache.rglob("*"))
    assert outcome(start(cache, DISK_FULL)) == (1, True)
    assert sorted(cache.rglob("*")) == before


@pytest.mark.slow
@needs_modes
def test_a_read_only_cache_serves_what_it_has(cache):
    entries(cache)[0].unlink()
    before = sorted(cache.rglob("*"))
    for path in cache, *before:
        path.chmod(0o555)
    assert outcome(start(cache, WITHOUT_PRIVILEGES)) == (1, True)
    assert sorted(cache.rglob("*")) == before


@pytest.mark.slow
def test_numba_settings_for_debugging_do_not_reach_the_kernels(cache):
    entries(cache)[0].unlink()
    assert outcome(start(cache, NUMBA_DISABLE_JIT="1", NUMBA_OPT="0", NUMBA_BOUNDSCHECK="1")) == (1, True)


def imported_afresh(module=library):
    """As a new process would have it."""
    fresh = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(fresh)
    return fresh


def load_without_compiling(fresh):
    def refuse(name):
        raise LookupError(f"{name} is not in the cache")

    with fresh.on_compile(refuse):
        return fresh.KernelName(map_typed, Signature.given(TypedMap, op="Cast", dtypes="int16 int8")).code


@pytest.mark.parametrize(
    ("owner", "name"),
    [(machine, "CPU_NAME"), (machine, "FEATURES"), (llvmlite, "__version__")],
    ids=["cpu", "features", "llvm"],
)
def test_code_for_another_cpu_or_version_is_not_read(cache, monkeypatch, owner, name):
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(cache))
    assert load_without_compiling(imported_afresh())
    monkeypatch.setattr(owner, name, "another")
    other = imported_afresh()
    shutil.copytree(cache / library.KERNELS_FOLDER, cache / other.KERNELS_FOLDER)
    with pytest.raises(LookupError, match="map_typed is not in the cache"):
        load_without_compiling(other)


@pytest.mark.parametrize(
    ("kernel", "source", "counts"),
    [
        *[("product", source, True) for source in ("jit/vector.py", "jit/compiler.py", "kernels/tile.py")],
        ("boxes", "defs/boxes.py", True),
        ("stages", "ir/size_program.py", True),
        ("product", "kernels/fourier.py", False),
    ],
)
def test_a_symbol_covers_all_that_its_kernel_is_made_from(monkeypatch, kernel, source, counts):
    module, read = Path(library.__file__).parents[1] / "kernels" / f"{kernel}.py", Path.read_bytes
    before = imported_afresh(sources).digest_of_sources(module)
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path).replace(b"\r", b"").replace(b"\n", b"\r\n"))
    assert imported_afresh(sources).digest_of_sources(module) == before
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * path.match(source))
    assert (imported_afresh(sources).digest_of_sources(module) != before) == counts


@pytest.mark.skipif(not any(family.is_ours for family in prebuilt.FAMILIES), reason="has no prebuilt kernels")
def test_a_common_model_compiles_nothing_with_an_empty_cache(tmp_path):
    script = """
import sys, numpy, recaffe
recaffe.load(sys.argv[1])(numpy.zeros((1, 1, 16, 16), "f4"))
assert "numba" not in sys.modules
"""
    command = [sys.executable, "-c", script, Path(__file__).parents[2] / "examples" / "digits"]
    subprocess.run(command, env=os.environ | {"RECAFFE_CACHE_DIR": str(tmp_path)}, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("setting", [None, "PYTHONHASHSEED", "NUMBA_CPU_NAME"], ids=["helps", "fails", "another CPU"])
def test_other_processes_help_to_compile(monkeypatch, setting):
    signatures = [Signature.given(TypedMap, op="Neg", dtypes=f"int{bits} int{bits}") for bits in (8, 16, 32, 64)]
    names = [library.KernelName(map_typed, signature) for signature in signatures]
    expected, got, own = {name: compiler.compile_object(*name, name.symbol) for name in names}, {}, []

    class Waiting(threading.Thread):
        def start(self):
            """Here the helper gets all that it can take before this process begins."""
            super().start()
            self.join()

    monkeypatch.setattr(threading, "Thread", Waiting)
    monkeypatch.setattr(compiler, "compile_object", lambda *name: own.append(name) or expected[name[:2]])
    if setting:
        monkeypatch.setenv(setting, "generic" if machine.CPU_NAME != "generic" else "another")
    workshop.compile_all(names, 2, lambda name: None, got.__setitem__)
    assert got == expected
    assert len(own) == (4 if setting else 0)


def test_an_upgrade_under_a_running_process_does_not_file_old_code_as_new(cache):
    upgrade = """
import pathlib, recaffe.ops.cpu.backend
read = pathlib.Path.read_bytes
pathlib.Path.read_bytes = lambda path: read(path) + b"#" * (path.suffix == ".py")
"""
    assert outcome(start(cache, upgrade)) == (0, False)


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_no_obstacle(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file"))[0] > 0


@pytest.mark.parametrize("level", [0, 2])
def test_new_batch_and_image_sizes_compile_nothing(level):
    weights = init_net(
        w1=noise(32, 3, 3, 3), w2=noise(48, 32, 3, 3), w3=noise(80, 1, 3, 3), w4=noise(5, 80), b=noise(5)
    )
    predict = net(
        operator("Conv", ["x", "w1"], "a", kernel=3, stride=2, legacy_pad=2),
        operator("Conv", ["a", "w2"], "c", kernel=3, pad=1),
        operator("Concat", ["a", "c"], ["d", "sizes"]),
        operator("Conv", ["d", "w3"], "e", kernel=3, pad=1, group=80),
        operator("Selu", "e", "e"),
        operator("AveragePool", "e", "f", global_pooling=1),
        operator("FC", ["f", "w4", "b"], "y"),
    )
    predictor = load(weights, predict, optimization=level, device="cpu")
    predictor(noise(1, 3, 2, 2))
    compiled = []
    with on_compile(compiled.append):
        for shape in (5, 3, 2, 2), (1, 3, 14, 14), (2, 3, 61, 77):
            assert np.isfinite(predictor(noise(*shape))[0]).all()
    assert compiled == []


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 CPUs")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", AVX2), ("x86-64", "+sse2")], ids=["avx2", "sse2"])
def test_narrower_vectors(cpu, features):
    if not all(machine.has(feature[1:]) for feature in features.split(",")):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    names = "layers", "maps", "movement", "fusion", "attention", "integers", "bytes", "blocks", "segments", "detection"
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in names]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", "-m", "not network", *files]
    environment = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:]
