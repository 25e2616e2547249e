import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from nets import net, operator

from recaffe.proto import TensorProto


def warm(folder, cache):
    command = [sys.executable, "-m", "recaffe.predictor.cli", "warm", folder / "net.pb", "-i", folder / "x.npy"]
    environment = {**os.environ, "RECAFFE_CACHE_DIR": str(cache)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_warming_twice_compiles_once_and_a_lost_cache_is_an_error(tmp_path):
    (tmp_path / "net.pb").write_bytes(net(operator("Cast", "x", "y", to=TensorProto.INT16)).SerializeToString())
    np.save(tmp_path / "x.npy", np.ones(3, np.float32))  # that cast does not come prebuilt
    first, second = (warm(tmp_path, tmp_path / "cache").stdout for _ in range(2))
    assert int(first.split()[0]) > 0
    assert second.startswith("0 kernels compiled")
    shutil.rmtree(tmp_path / "cache" / "models")  # a kept plan brings its own code
    for file in list((tmp_path / "cache").rglob("*.o")):
        file.rename(file.with_stem(f"{file.stem}0"))  # another variant of the same kernel
        file.mkdir()  # in the way, even for root
    refused = warm(tmp_path, tmp_path / "cache")
    assert refused.returncode == 1
    assert "RECAFFE_CACHE_DIR" in refused.stderr
