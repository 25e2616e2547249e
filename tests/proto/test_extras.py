"""recaffe is on no index, so advice to install an extra names the extra's own packages."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import recaffe
from recaffe.proto.base.errors import UnsupportedError
from recaffe.proto.base.extras import needing_extra


def advice(extra):
    with pytest.raises(UnsupportedError, match="this needs no_such_package") as caught, needing_extra(extra, "this"):
        __import__("no_such_package.part")
    return shlex.split(str(caught.value).partition("Run: ")[2].replace("\\", "/"))


def test_the_advice_names_the_interpreter_and_the_packages_of_inner_extras():
    words = advice("chat")
    assert sys.executable.replace("\\", "/") in words
    assert {"ml_dtypes", "onnx", "jinja2", "tokenizers"} <= {word.partition(">")[0] for word in words}
    assert not any(word.startswith("recaffe") for word in words)


def test_markers_are_settled_for_this_system():
    words = advice("serve")
    assert any(word.startswith("uvloop") for word in words) == (sys.platform != "win32")
    assert not any(";" in word or word.startswith("numba") for word in words)


@pytest.mark.parametrize("has_metadata", [True, False])
def test_outside_a_checkout(tmp_path, has_metadata):
    shutil.copytree(Path(recaffe.__file__).parent / "proto/base", tmp_path / "copy_of/proto/base")
    shutil.copytree(Path(sys.modules["packaging"].__file__).parent, tmp_path / "packaging")
    if has_metadata:
        (tmp_path / "recaffe-1.dist-info").mkdir()
        needs = "numba; os_name != ''", "a>=1; extra == 'x'", "recaffe[x]; extra == 'y'", "b; extra == 'z'"
        (tmp_path / "recaffe-1.dist-info/METADATA").write_text("".join(f"Requires-Dist: {x}\n" for x in needs))
    script = "from copy_of.proto.base.extras import *\nwith needing_extra('y', 'this'): import lacking"
    run = subprocess.run([sys.executable, "-SEc", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    last = shlex.split(run.stderr.splitlines()[-1].replace("\\", "/"))
    assert last[-2:] == [sys.executable.replace("\\", "/"), "a>=1" if has_metadata else "lacking"]
