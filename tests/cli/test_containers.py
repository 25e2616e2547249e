"""The commands on a model whose inputs and outputs are not all tensors."""

from pathlib import Path

import numpy as np
import pytest

parser = pytest.importorskip("onnx.parser")

MODEL = """<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>
g (seq(float[1, 2]) rows, optional(float[1]) spare) => (seq(map(string, float[])) odds, seq(float[]) same) {
    x = ConcatFromSequence<axis=0>(rows)  p = Softmax(x)
    odds = ai.onnx.ml.ZipMap<classlabels_strings=["cat", "dog"]>(p)  same = Identity(rows) }"""


@pytest.fixture(autouse=True)
def files(recaffe):
    Path("m.onnx").write_bytes(parser.parse_model(MODEL).SerializeToString())
    np.savez("rows.npz", np.log([[1.0, 3.0]]))


def test_run_shows_labels_and_members(recaffe):
    status, out, _ = recaffe("run m.onnx -i rows=rows.npz -o out.npz --device reference")
    assert status == 0
    assert out.splitlines() == [
        "odds     float32[1, 2]",
        "same[0]  float32[1, 2]",
        "",
        "Top classes of odds",
        "  75.00%  class 1  dog",
        "  25.00%  class 0  cat",
    ]
    with np.load("out.npz") as saved:
        np.testing.assert_allclose(saved["odds"], [[0.25, 0.75]], rtol=1e-6)


@pytest.mark.parametrize("inputs", ["", "-i rows=rows.npz"])
@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("inspect", "seq(map(string,tensor(float)))"),
        ("compare", "agree"),
        ("trace", "Softmax"),
        ("profile --runs 1", "Softmax"),
        ("report -o m.html", "m.html"),
    ],
)
def test_the_tools_work_on_the_plain_tensors(recaffe, need, command, shown, inputs):
    if command.startswith("report"):
        need("pygraphviz")
    status, out, err = recaffe(f"{command} m.onnx {inputs} --device reference")
    assert status == 0, err
    assert shown in out + err
