"""What exporters' models have and small CNNs lack: subgraphs, long names, many inputs and much metadata."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rich.console import Console, ConsoleDimensions

from recaffe.predictor import load, tools
from recaffe.predictor.cli import console
from recaffe.predictor.cli.names import folded
from recaffe.predictor.tools.short_names import short_names

onnx = pytest.importorskip("onnx")
NUMPY = "--device reference"

BRANCHES = """(float[batch,2] x, bool c) => (float[batch,2] y) {
    y = If(c) <
        then_branch = a () => (float[] z) <float[2] w = {1, 2}> { z = Add(x, w) },
        else_branch = b () => (float[] z) { w = Constant<value = float[1] {3}>() h = Mul(x, w) z = Neg(h) }> }"""


def test_inspect_counts_what_lies_in_subgraphs_and_keeps_open_axes(recaffe, save_onnx):
    save_onnx("m.onnx", BRANCHES)
    out = " ".join(recaffe(f"inspect m.onnx {NUMPY}")[1].split())
    assert "Operators 5, 4 of them in subgraphs Parameters 3 in 12 B" in out
    assert "y float32[batch, 2] float32[1,2]" in out


def test_packed_weights_and_those_in_attributes_are_parameters():
    def parameters(graph, domain):
        text = f'<ir_version: 8, opset_import: ["": 17, "{domain}": 1]> g (float[1,16] x) => (float[] y) {graph}'
        return tools.inspect(onnx.parser.parse_model(text), device="reference").parameters

    packed = """<uint8[1,1,8] w = {1,2,3,4,5,6,7,8}, float[1] s = {1}> {
        y = com.microsoft.MatMulNBits<K=16, N=1, bits=4, block_size=16>(x, w, s) }"""
    assert parameters(packed, "com.microsoft") == 16 + 1
    assert parameters("{ y = ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(x) }", "ai.onnx.ml") == 2
    tree = """{ y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],
        nodes_featureids=[0,0,0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_values=[0.5,0.0,0.0],
        nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0], target_treeids=[0,0], target_nodeids=[1,2],
        target_ids=[0,0], target_weights=[1.0,2.0]>(x) }"""
    assert parameters(tree, "ai.onnx.ml") == 3 + 2


def test_long_metadata_is_shortened_but_for_json(recaffe, save_onnx):
    save_onnx("m.onnx", BRANCHES)
    model = onnx.load("m.onnx")
    onnx.helper.set_model_props(model, {"alphabet": "a\n" * 5000})
    onnx.save(model, "m.onnx")
    out = recaffe(f"inspect m.onnx {NUMPY}")[1]
    assert ("10,000 characters" in out, len(out) < 2000) == (True, True)
    assert len(json.loads(recaffe(f"inspect m.onnx {NUMPY} --json")[1])["metadata"]["alphabet"]) == 10000


def test_a_body_is_listed_once_though_its_rounds_differ_in_plan(tmp_path, save_onnx):
    graph = """(float[n] x, float[2] x0) => (float[] y) <int64 rounds = {3}, bool go = {1}> {
        y = Loop(rounds, go, x) <body = b (int64 i, bool c, float[?] h) => (bool c2, float[?] h2) {
            c2 = Identity(c)
            e = Exp(x0)
            t = Tanh(h)
            h2 = Concat<axis=0>(e, t) }> }"""
    save_onnx(tmp_path / "m.onnx", graph)
    predictor = load(tmp_path / "m.onnx", optimization=0, device="reference")
    inputs = {"x": np.ones(0, np.float32), "x0": np.ones(2, np.float32)}  # an empty input has a plan of its own
    steps = tools.profile(predictor, inputs, runs=1, new_sizes=False).steps
    assert [step.count for step in steps if step.op == "Exp"] == [3]
    listed = tools.inspect(tmp_path / "m.onnx", inputs=inputs, optimization=0, device="reference").steps
    assert [step.op for step in listed].count("Exp") == 1


@pytest.mark.parametrize("command", ["trace", "profile --runs 1", "compare --all", "inspect --steps"])
def test_tables_fit_a_terminal_and_keep_layers_apart(recaffe, monkeypatch, command):
    scope = "/model/encoder/layers.{}/attention/output/dense/Tanh_output_0".format
    nodes = [onnx.helper.make_node("Tanh", [scope(at - 1) if at else "x"], [scope(at)]) for at in range(3)]
    ports = [[onnx.helper.make_tensor_value_info(name, 1, [1, 64, 384])] for name in ("x", scope(2))]
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", *ports), opset_imports=opsets), "m.onnx")
    line = f"{command} m.onnx -O 0 {NUMPY}"
    assert scope(1) in recaffe(line)[1]
    monkeypatch.setattr(Console, "is_terminal", property(lambda self: self is console.stdout))
    monkeypatch.setattr(Console, "size", ConsoleDimensions(80, 25))
    lines = recaffe(line)[1].splitlines()
    assert max(map(len, lines)) <= 80
    assert any("Tanh" in line and "1/" in line for line in lines)


def test_names_lose_what_they_share():
    names = [f"/net/stages.{stage}/blocks.{block}/conv/Relu_output_0" for stage in (0, 1) for block in (0, 1)]
    assert short_names(names, 28, "~")[names[1]] == "~/stages.0/blocks.1/~/Relu"
    assert short_names(names, 12, "~")[names[1]] == "~/0/1/~/Relu"


def test_only_whole_runs_of_numbers_are_folded():
    assert folded((f"past.{n}.key", "f") for n in range(12)) == [("past.{0..11}.key", "f")]
    apart = [("x0", "f"), ("x1", "f"), ("x3", "f"), ("x", "f"), ("x2", "i")]
    assert sorted(folded(apart)) == sorted(apart)


@pytest.mark.parametrize(
    ("declared", "options", "shape"),
    [
        ("n,3,4,6", "", [1, 3, 4, 6]),
        ("n,4,6,3", "--crop", [1, 4, 6, 3]),
        ("1,1,4,4", "--mean 3", [1, 1, 4, 4]),
        ("n,h,w,1", "", [1, 10, 20, 1]),
        ("n,3,5,w", "", [1, 3, 5, 10]),
        ("n,c,h,w", "", [1, 3, 10, 20]),
        ("n,3,5,w", "--size 7x5", [1, 3, 5, 7]),
    ],
)
def test_a_picture_gets_the_form_that_the_model_declares(recaffe, save_onnx, declared, options, shape):
    save_onnx("m.onnx", f"(float[{declared}] x) => (float[] y) {{ y = Neg(x) }}")
    Image.new("RGB", (20, 10)).save("p.png")
    assert recaffe(f"run m.onnx -i p.png {options} {NUMPY}")[:2] == (0, f"y  float32{shape}\n")


def test_a_batch_of_pictures_gets_it_too(recaffe, save_onnx):
    pytest.importorskip("pyarrow")
    save_onnx("m.onnx", "(float[n,4,4,1] x) => (float[] y) { y = Flatten(x) }")
    Path("data").mkdir()
    Image.new("RGB", (20, 10)).save("data/p.png")
    status, out, _ = recaffe(f"batch m.onnx -i data -o out {NUMPY}")
    assert (status, "Scored 1 row" in out) == (0, True)


def test_samples_are_not_classes_and_a_single_number_is_shown(recaffe, save_onnx):
    save_onnx("sound.onnx", "(float[1,n] x) => (float[1,n] y) { y = Neg(x) }")
    assert recaffe(f"run sound.onnx -i x.npy {NUMPY}")[1] == "y  float32[1, 3]\n"
    save_onnx("best.onnx", "(float[1,3] x) => (int64[1,1] y) { y = ArgMax<axis=1>(x) }")
    assert recaffe(f"run best.onnx -i x.npy {NUMPY}")[1] == "y  int64[1, 1]  1\n"


@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_onnx_as_text_is_named(recaffe, save_onnx, form, encoding):
    save_onnx("m.onnx", BRANCHES)
    onnx.save(onnx.load("m.onnx"), "text", format=form)
    Path("text").write_text(Path("text").read_text(), encoding)
    assert f'onnx.load(FILE, format="{form}")' in recaffe("inspect text")[2]


@pytest.mark.parametrize("length", [0x280, 0x8B1F, 0x108])  # as a pickle, a gzip archive and an ONNX file begin
def test_safetensors_are_named_whatever_their_header_s_length(recaffe, length):
    Path("weights").mkdir()
    Path("weights/m.safetensors").write_bytes(struct.pack("<Q", length) + b'{"w": {}}'.ljust(length))
    assert "it is a safetensors file" in recaffe("inspect weights/m.safetensors")[2]
    assert "it is a safetensors file" in recaffe("inspect weights")[2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2\n", "text, such as a CSV file"),
        ("a;b\r\n1;2\r\n".encode("utf-16"), "`recaffe batch` scores a table"),
        (b"RIFF\0\0\0\0WAVEfmt ", "a sound file"),
        (b"\x80\x04\x95\0\0", "a Python pickle"),
        (b"", "empty"),
    ],
)
def test_an_input_of_another_kind_is_named(recaffe, content, cause):
    Path("given").write_bytes(content)
    assert cause in recaffe("run init.pb predict.pb -i given")[2]


@pytest.mark.parametrize(
    ("line", "lacking"),
    [("export m.onnx -o out.onnx -i x.npy", "--any-shape"), ("run m.onnx -i whole.npy", "--shape")],
)
def test_no_advice_names_an_option_that_the_command_lacks(recaffe, save_onnx, line, lacking):
    save_onnx("m.onnx", "(float[2,2] x) => (float[2,2] y) { y = Neg(x) }")
    np.save("whole.npy", np.ones((2, 2), np.int32))
    status, _, err = recaffe(line)
    assert (status, f" {lacking}" in err) == (1, False)


def test_compare_says_when_chance_explains_a_difference(recaffe, save_onnx):
    save_onnx("m.onnx", "(float[1,9] x) => (float[1,9] y) { y = RandomNormalLike(x) }")
    assert "draws random numbers" in recaffe(f"compare m.onnx {NUMPY}")[1]
