"""A user without a home folder, as in many containers, has no cache. That costs only time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import platformdirs
import pytest

from recaffe.predictor import DeviceError, load
from recaffe.predictor.cli import main
from recaffe.proto.base.cache import cache_root, read_entry, write_entry

HOMELESS = """
import sys
import numpy as np
if sys.platform == "win32":
    import platformdirs.windows
    def unknown(name):
        raise ValueError(f"Unset environment variable: {name}")
    platformdirs.windows.get_win_folder = unknown
else:
    import pwd
    pwd.getpwuid = {}.__getitem__
from recaffe.predictor import load
from recaffe.proto import NetDef, OperatorDef
from recaffe.proto.base.cache import cache_root
print(cache_root(), load(NetDef(op=[OperatorDef(type="Relu", input=["x"], output=["y"])]))([np.float32([-1, 2])])[0])
"""


@pytest.fixture
def homeless(monkeypatch, tmp_path):
    """Older versions of platformdirs do not raise, but leave the tilde in."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECAFFE_CACHE_DIR", raising=False)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name, **_: Path("~/.cache", name))


def test_a_model_runs_and_nothing_is_written(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("HOME", "XDG_CACHE_HOME", "RECAFFE_CACHE_DIR")}
    environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path)) | {"MESA_SHADER_CACHE_DISABLE": "true"}
    command = [sys.executable, "-c", HOMELESS]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.stdout == "None [0. 2.]\n", ended.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_current_folder_does_not_stand_in(homeless, tmp_path):
    write_entry("entry", b"lost")
    assert (cache_root(), read_entry("entry"), list(tmp_path.iterdir())) == (None, None, [])


def test_what_needs_the_cache_names_the_variable(homeless, convnet, monkeypatch, capsys):
    monkeypatch.setattr("recaffe.ops.process.weight_file.MIN_BYTES", 1)
    with pytest.raises(DeviceError, match=r"no home folder\. Set RECAFFE_CACHE_DIR"):
        load(*convnet, release_weights=True)([np.zeros((1, 3, 8, 8), "f4")])
    with pytest.raises(SystemExit, match="1"):
        main(["warm", str(Path(__file__).parents[2] / "examples" / "digits")])
    assert "RECAFFE_CACHE_DIR" in capsys.readouterr().err
