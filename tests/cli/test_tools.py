import json
import sys
from pathlib import Path

import numpy as np
import pytest
from nets import net, operator

from recaffe.predictor.cli import main

OUTPUT = "[bold]prob[/x] :smile:"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("inspect --blob 'sc*' --steps --passes", ["12 in 48 B", OUTPUT, "FC 'scores' (op 0", "first choice"]),
        ("compare --all", ["blobs agree", OUTPUT]),
        ("compare --each-step --precision float16", ["All 2 blobs agree, at a tolerance of 0.02"]),
        ("trace", [OUTPUT, "No step gives NaN"]),
        ("profile --runs 1 --sort step --outputs scores", ["1 of 1 steps", "GFLOP/s", "4.0 GFLOP/s and 1.0 GB/s"]),
        ("bench --seconds 0 --levels 0,2 --thread-counts 1", ["p99"]),
    ],
)
def test_each_tool_prints_text_or_json(recaffe, command, words):
    status, out, _ = recaffe(f"{command} . -i x.npy")
    assert (status, [word for word in words if word not in out]) == (0, [])
    status, out, err = recaffe(f"{command} . --shape x=2,3 --json")
    assert status == 0
    assert json.loads(out)
    assert "Made-up inputs: x float32[2,3]" in err


def test_bench_takes_ranges(recaffe, save_onnx):
    save_onnx("sum.onnx", "(float[n,m] a, float[n,m] b) => (float[n,m] y) { y = Add(a, b) }")
    status, out, _ = recaffe("bench sum.onnx --shape a=2x8..64/8 --seconds 0 --thread-counts 1 --json")
    assert (status, [(r["runs"], r["plans"]) for r in json.loads(out)]) == (0, [(5, 0)])


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("(float[1,n] x) => (float[1,n] y) { y = Exp(x) }", ["x [1,63]", "x [1,61]", "None needed a new plan"]),
        ("(float[1,3] x) => (float[1,3] y) { y = Exp(x) }", ["takes only one size"]),
        (
            "(float[1,n] x) => (float[8,8] y) { s = Constant<value=int64[2]{8,8}>() y = Reshape(x, s) }",
            ["took none of the nearby sizes"],
        ),
    ],
)
def test_profile_says_what_a_new_size_costs(recaffe, save_onnx, graph, words):
    save_onnx("model.onnx", graph)
    status, out, _ = recaffe("profile model.onnx --runs 1 --device cpu")
    assert (status, [word for word in words if word not in out]) == (0, [])


def test_files_are_written(recaffe):
    assert (
        recaffe("profile . --shape 1x3 --runs 1 -o trace.json")[0] == recaffe("report . -i x.npy --dot g.dot")[0] == 0
    )
    assert json.loads(Path("trace.json").read_text())["traceEvents"][-1]["cat"] == "Softmax"
    assert "Dense" in Path("g.dot").read_text()


def test_a_difference_has_an_exit_status_of_its_own(recaffe):
    Path("noise.model").write_bytes(net(operator("GaussianFill", "x", "y")).SerializeToString())
    status, out, _ = recaffe("compare noise.model --shape 1,9")
    assert status == 3
    assert "The first is 'y'" in out


def test_a_quantized_model_is_compared_with_the_float_one(recaffe, save_onnx):
    ports = "(float[1,3] x) => (float[1,3] y)"
    save_onnx("float.onnx", ports + "{ y = Relu(x) }")
    save_onnx("bytes.onnx", ports + "<float s = {0.1}> { q = QuantizeLinear(x, s) y = DequantizeLinear(q, s) }")
    line = "compare bytes.onnx --against float.onnx -i x.npy --device reference"
    status, out, _ = recaffe(line)
    assert (status, "8.5e-03" in out) == (3, True)  # log(4) is 0.0137 from 1.4, and the largest value is log(5)
    assert recaffe(f"{line} --tolerance 0.05")[0] == 0
    assert "cannot go with" in recaffe(f"{line} --each-step")[2]


def test_compare_says_when_only_inner_blobs_differ(recaffe, save_onnx):
    for op in "Neg", "Abs":
        save_onnx(f"{op}.onnx", f"(float[1,3] x) => (float[1,3] y) {{ inner = {op}(x) y = Cos(inner) }}")
    status, out, _ = recaffe("compare Neg.onnx --against Abs.onnx -i x.npy --device reference -O 0")
    assert (status, "The outputs agree" in out) == (3, True)


def test_batch_reports_what_it_skips(recaffe):
    pytest.importorskip("pyarrow")
    Path("data").mkdir()
    np.save("data/a.npy", np.ones((5, 3)))
    np.save("data/b.npy", np.ones((1, 4)))
    status, out, err = recaffe("batch . --input data --output out")
    assert status == 3
    assert "Scored 5 rows into out. Skipped 1" in out
    assert "skipped b.npy, row 0" in err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("trace .", 1, "--shape x=1,3,224,224"),
        ("trace . --shape x=wide", 2, "is not a shape"),
        ("trace . --shape 1..4x3", 1, "only bench and warm take a range"),
        ("bench . --shape 4..1x3", 2, "is not a range"),
        ("bench . --shape 1..4/0x3", 2, "is not a range"),
        ("trace . --shape x=1,3 -i x.npy", 1, "both -i and --shape"),
        ("profile . -i x.npy -o init.pb", 1, "must end in .json"),
        ("report . -i x.npy -o init.pb", 1, "must end in .html"),
        ("inspect . -i x.npy --blob nothing", 1, "no blob named 'nothing'"),
        ("inspect . --device abacus", 1, "not 'abacus'"),
        ("trace . --shape 99999999999,99999999999", 1, "RECAFFE_MAX_TENSOR_BYTES"),
        ("trace . --shape 1,3 --size 224", 1, "no input is a picture"),
        ("bench . -i x.npy --levels 7", 1, "must be 0, 1 or 2"),
        ("--extension absent.py devices", 1, "is not a file"),
    ],
)
def test_mistakes(recaffe, line, status, message):
    actual, _, err = recaffe(line)
    assert actual == status
    assert message in err


def test_a_pattern_of_blobs_is_not_matched_against_files(recaffe, monkeypatch, capsys):
    """Typer does that on Windows, to the arguments that it reads from sys.argv."""
    Path("scores.txt").touch()
    monkeypatch.setattr(sys, "argv", ["recaffe", "inspect", "init.pb", "predict.pb", "-i", "x.npy", "--blob", "sco*"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "float32[1,3]" in capsys.readouterr().out
