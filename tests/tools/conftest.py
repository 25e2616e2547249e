import json

import numpy as np
import pytest
from nets import init_net, net, operator


@pytest.fixture
def convnet():
    """Two nets, with a blob that is written in place, and an input."""
    random = np.random.default_rng(0)
    shapes = {"w": (8, 3, 3, 3), "b": (8,), "fc_w": (5, 72), "fc_b": (5,)}
    weights = init_net(**{name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()})
    predict = net(
        operator("Conv", ["x", "w", "b"], "conv", kernel=3),
        operator("Relu", "conv", "conv"),
        operator("MaxPool", "conv", "pool", kernel=2, stride=2),
        operator("FC", ["pool", "fc_w", "fc_b"], "scores"),
        operator("Softmax", "scores", "prob"),
    )
    return (weights, predict), {"x": random.normal(size=(1, 3, 8, 8)).astype(np.float32)}


@pytest.fixture
def pq(need):
    need("pyarrow")
    return need("pyarrow.parquet")


@pytest.fixture
def score(pq, need, tmp_path):
    """Scores the folder `data`, and gives the rows and the skipped ones."""
    (tmp_path / "data").mkdir()

    def run(config, output="out", **options):
        folder = tmp_path / output
        outcome = need("recaffe.predictor.tools.batch").score(config, tmp_path / "data", folder, **options)
        rows, log = pq.read_table(folder).to_pylist(), folder / "_skipped.jsonl"
        skipped = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
        assert (outcome.scored, outcome.skipped, (folder / "_SUCCESS").exists()) == (len(rows), len(skipped), True)
        return rows, skipped

    return run


@pytest.fixture
def save(pq, need, tmp_path):
    def write(file, rows_in_group, **columns):
        pq.write_table(need("pyarrow").table(columns), tmp_path / "data" / file, rows_in_group)

    return write
