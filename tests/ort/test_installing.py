"""Taking the name `onnxruntime`, which must happen in processes of their own."""

import os
import subprocess
import sys
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from recaffe.predictor import ort
from recaffe.predictor.ort.installing import SHADOW

RUNNER = "-m", "recaffe.predictor.ort"
SURROUNDINGS = "import sys; print(__name__, sys.argv, repr(sys.path[0]), globals().get('__file__')); sys.exit(3)"


@pytest.fixture
def python(tmp_path):
    def run(*arguments, status=0, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_text(text)
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


def test_the_metadata_has_the_same_version():
    assert PathDistribution(Path(SHADOW, "onnxruntime.dist-info")).version == ort.__version__


def test_nothing_is_shadowed_until_install_and_then_all_is(python):
    script = """
import sys
from recaffe.predictor import ort
assert not {"onnxruntime", "onnx", "numba"} & sys.modules.keys()
import library
ort.install()
ort.install()
import onnxruntime
import onnxruntime.capi.onnxruntime_pybind11_state as native
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
assert onnxruntime is ort and InferenceSession is ort.InferenceSession is not library.InferenceSession
assert native.Fail is ort.errors.Fail
from onnxruntime import datasets
from onnxruntime.datasets import get_example
assert datasets.get_example is get_example
"""
    done = python("main.py", main=script, library="from onnxruntime import InferenceSession")
    assert done.stderr.count("The real onnxruntime stays in use in library,") == 1


def test_the_real_package_is_not_needed(python):
    script = """
import sys
from importlib import metadata, util
from recaffe.predictor import ort
sys.path[:] = [entry for entry in sys.path if "site-packages" not in entry]
assert util.find_spec("onnxruntime") is None
ort.install()
assert util.find_spec("onnxruntime") and not util.find_spec("onnxruntime.quantization")
assert not hasattr(ort, "quantization")
print(metadata.version("onnxruntime"))
"""
    assert python("-c", script).stdout.strip() == ort.__version__


def test_the_children_of_a_script_get_the_stand_in(python):
    script = """
import multiprocessing, subprocess, sys
from onnxruntime.capi.onnxruntime_pybind11_state import get_build_info

def tell():
    print(get_build_info(), flush=True)

if __name__ == "__main__":
    tell()
    child = multiprocessing.get_context("spawn").Process(target=tell)
    child.start()
    child.join()
    subprocess.run([sys.executable, "-c", "import main; main.tell()"], check=True)
"""
    assert python(*RUNNER, "main.py", main=script).stdout.splitlines() == [ort.get_build_info()] * 3


def test_a_python_without_recaffe_keeps_its_own_onnxruntime(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("print('its own')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([SHADOW, str(tmp_path)])}
    line = [sys.executable, "-S", "-P", "-c", "import onnxruntime"]
    assert subprocess.check_output(line, env=environment, text=True).strip() == "its own"


@pytest.mark.parametrize("target", [["tools/job.py"], ["-m", "tools.job"], ["-c", SURROUNDINGS]])
def test_a_script_starts_as_under_python(python, tmp_path, target):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/job.py").write_text(SURROUNDINGS)
    arguments = *target, "-m", "--help"
    assert python(*RUNNER, *arguments, status=3).stdout == python(*arguments, status=3).stdout


def test_a_missing_script_is_named(python):
    assert "absent.py" in python(*RUNNER, "absent.py", status=2).stderr
