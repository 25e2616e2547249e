import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from text_models import saved

from recaffe.predictor import ort

AGAINST = "--against onnxruntime"
CHAIN = "(float[n,3] x) => (float[n,3] y) { inner = %s(x) y = Neg(inner) }"


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


def test_inner_blobs_and_outputs_are_compared(recaffe, save_onnx):
    save_onnx("m.onnx", CHAIN % "Abs")
    status, out, _ = recaffe(f"compare m.onnx -i x.npy -O 0 {AGAINST} --json")
    assert (status, [(b["blob"], b["error"]) for b in json.loads(out)["blobs"]]) == (
        0,
        [("inner", 0), ("y", 0), ("y", 0)],
    )
    assert recaffe(f"compare m.onnx -i x.npy --outputs inner {AGAINST}")[0] == 0
    save_onnx("m.onnx", CHAIN % "RandomUniformLike")
    status, out, _ = recaffe(f"compare m.onnx -i x.npy -O 0 {AGAINST}")
    assert (status, "The first is 'inner'" in out) == (3, True)


@pytest.mark.parametrize(("source", "status"), [("Abs", 0), ("RandomUniformLike", 3)])
def test_strings_and_maps_are_compared(recaffe, source, status):
    ports = "(float[1,3] x, string[1] s) => (string[1] t, seq(map(int64, float)) y)"
    nodes = f"t = Identity(s) p = {source}(x) y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 2, 3]>(p)"
    Path("m.onnx").write_bytes(saved(f"g {ports} {{ {nodes} }}"))
    np.save("s.npy", ["é"])
    ended, out, _ = recaffe(f"compare m.onnx -i x=x.npy -i s=s.npy {AGAINST} --json")
    errors = {blob["blob"]: blob["error"] for blob in json.loads(out)["blobs"] if blob["step"] is None}
    assert (ended, errors["t"], errors["y"] > 0) == (status, 0, status == 3)


def test_both_are_timed(recaffe, save_onnx):
    save_onnx("m.onnx", CHAIN % "Abs")
    line = f"bench m.onnx --shape x=1..9x3 --seconds 0 --thread-counts 1,2 {AGAINST}"
    rows = [(row["device"], row["threads"], row["runs"]) for row in json.loads(recaffe(f"{line} --json")[1])]
    assert rows == [("auto", 1, 5), ("auto", 2, 5), ("onnxruntime", 1, 5), ("onnxruntime", 2, 5)]
    assert recaffe(line)[1].count("times as fast as ONNX Runtime's") == 2


@pytest.mark.parametrize("command", ["compare", "bench"])
def test_what_stands_in_the_way_is_named(recaffe, save_onnx, monkeypatch, command):
    assert "reads only ONNX models" in recaffe(f"{command} . -i x.npy {AGAINST}")[2]
    save_onnx("m.onnx", "(float[2,3] x) => (float[2,3] y) { y = Abs(x) }")
    line = f"{command} m.onnx -i x.npy --any-shape x {AGAINST}" + " --seconds 0" * (command == "bench")
    assert "ONNX Runtime does not run this" in recaffe(line)[2]
    for module, words in (None, r"pip install .*onnxruntime\n"), (ort, "own stand-in"):
        monkeypatch.setitem(sys.modules, "onnxruntime", module)
        monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
        assert re.search(words, recaffe(line)[2])
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
