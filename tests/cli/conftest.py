import shlex
from pathlib import Path

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor.cli import main
from recaffe.predictor.tools import profiling
from recaffe.predictor.tools.peaks import Peak

OUTPUT = "[bold]prob[/x] :smile:"  # rich would read this as markup


@pytest.fixture
def recaffe(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with a classifier whose scores are its inputs, doubled."""
    monkeypatch.chdir(tmp_path)
    weights = init_net(w=2 * np.eye(3, dtype=np.float32), b=np.zeros(3, np.float32))
    predict = net(operator("FC", ["x", "w", "b"], "scores"), operator("Softmax", "scores", OUTPUT))
    Path("init.pb").write_bytes(weights.SerializeToString())
    Path("predict.pb").write_bytes(predict.SerializeToString())
    Path("labels.txt").write_text("[red]\ngreen\x1b[2J\nblue\n")
    np.save("x.npy", np.log([[4.0, 5.0, 3.0]]))

    def run(line):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(line))
        return exit_info.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def save_onnx():
    parser = pytest.importorskip("onnx.parser")

    def save(file, graph):
        model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
        Path(file).write_bytes(model.SerializeToString())

    return save


@pytest.fixture(autouse=True)
def known_peaks(monkeypatch):
    monkeypatch.setattr(profiling, "measure_peak", lambda device, threads: Peak(4e9, 1e9))
