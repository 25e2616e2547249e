import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty one."""
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("RECAFFE_MODEL_CACHE", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def save(tmp_path):
    """Writes a folder with an init and a predict net."""

    def write(init, predict, name="model"):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "init.pb").write_bytes(init.SerializeToString())
        (tmp_path / name / "predict.pb").write_bytes(predict.SerializeToString())
        return tmp_path / name

    return write


@pytest.fixture
def embedder(save):
    """Looks up int64 ids for a layer with a scale to fold. Its weights are large enough to be mapped."""

    def write(scale=2.0, name="model"):
        rng = np.random.default_rng(0)
        table, w = (rng.standard_normal(shape, np.float32) for shape in [(300, 128), (192, 128)])
        init = init_net(table=table, w=w, b=np.ones(192, "f4"), scale=np.full(192, scale, "f4"))
        predict = net(
            operator("Gather", ["table", "ids"], "rows"),
            operator("FC", ["rows", "w", "b"], "wide"),
            operator("Mul", ["wide", "scale"], "y", broadcast=1),
            outputs="y",
        )
        return save(init, predict, name)

    return write


@pytest.fixture
def convolver(save):
    """It is saved with a dummy picture, and large ones take Winograd's method."""
    init = init_net(x=np.zeros((1, 32, 4, 4), "f4"), w=noise(64, 32, 3, 3))
    return save(init, net(operator("Conv", ["x", "w"], "y", kernel=3, pad=1), inputs=["x", "w"], outputs="y"))
