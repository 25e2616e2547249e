import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from nets import net, operator
from PIL import Image

from recaffe import __version__
from recaffe.ops.cpu.jit.decorators import kernel
from recaffe.ops.cpu.jit.library import KernelName
from recaffe.ops.cpu.jit.records import Fixed, Floats
from recaffe.predictor.cli import progress

OUTPUT = "[bold]prob[/x] :smile:"  # rich would read this as markup


@pytest.mark.parametrize("line", ["init.pb predict.pb -i x=x.npy -O 0 --threads 1", ". -i x.npy --device reference"])
def test_a_run_prints_shapes_and_classes_and_saves_the_outputs(line, recaffe):
    status, out, _ = recaffe(f"run {line} -o out.npz --labels labels.txt --top 2")
    assert status == 0
    assert out.splitlines() == [
        f"{OUTPUT}  float32[1, 3]",
        "",
        f"Top classes of {OUTPUT}",
        "  50.00%  class 1  green\\x1b[2J",
        "  32.00%  class 0  [red]",
    ]
    with np.load("out.npz") as saved:
        np.testing.assert_allclose(saved[OUTPUT], [[0.32, 0.5, 0.18]], rtol=1e-5)


def test_picture_options_reach_the_model(recaffe):
    Path("relu.pb").write_bytes(net(operator("Relu", "x", "y")).SerializeToString())
    Image.new("RGB", (9, 9), (10, 20, 30)).save("picture.png")
    status, out, _ = recaffe("run relu.pb -i picture.png --size 4x2 --bgr --mean 2,4,6 --scale 1/4 -o out.npz")
    assert (status, out) == (0, "y  float32[1, 3, 2, 4]\n")
    with np.load("out.npz") as saved:
        assert saved["y"][0, :, 0, 0].tolist() == [7, 4, 1]


@pytest.mark.parametrize(
    ("line", "expected_status", "words"),
    [
        ("absent.pb -i x.npy", 1, "absent.pb"),
        ("init.pb -i x.npy", 1, "predict net"),
        (".", 1, "-i x=FILE"),
        (". -i [/data]=x.npy", 1, "[/data]"),
        (". -i x.npy --device abacus", 1, "abacus"),
        (". -i x.npy --disable-pass guesswork", 1, "guesswork"),
        (". -i x.npy --labels two.txt", 1, "2 labels"),
        (". -i x.npy --mean 1,2", 1, "per channel"),
        (". -i x.npy --labels spaced.txt", 1, "counting 2 blank lines"),
        (". -i x.npy --mean 3 --bgr", 1, "--mean, --bgr: only pictures"),
        (". -i picture.png", 1, "set by --size, --grey and --nhwc"),
        (". -i picture.png --size 99999", 1, "RECAFFE_MAX_TENSOR_BYTES"),
        (". -i x.npy -o absent/out.npz", 1, "does not exist"),
        (". -i x.npy -o init.pb", 1, "must end in .npz"),
        (". -i x.npy -O 3", 2, "Invalid"),
        (". -i x.npy --size 0", 2, "size"),
        (". -i x.npy --scale 1/0", 2, "1/0"),
    ],
)
def test_a_mistake_gives_a_message_and_no_file(line, expected_status, words, recaffe):
    Path("two.txt").write_text("cat\ndog\n")
    Path("spaced.txt").write_text("cat\n\ndog\n\nfox\n")
    Image.new("L", (2, 2)).save("picture.png")
    status, out, err = recaffe(f"run -o out.npz {line}")
    assert (status, out) == (expected_status, "")
    assert words in err
    assert not Path("out.npz").exists()


def test_a_model_of_integer_pixels_gets_its_picture_as_those(recaffe, save_onnx):
    save_onnx("bytes.onnx", "(uint8[1,1,1,3] x) => (uint8[1,1,1,3] y) { y = Add(x, x) }")
    Image.new("RGB", (1, 1), (10, 20, 30)).save("picture.png")
    assert recaffe("run bytes.onnx -i picture.png -o out.npz")[0] == 0
    with np.load("out.npz") as saved:
        assert saved["y"].tolist() == [[[[20, 40, 60]]]]
    assert "Check --mean and --scale" in recaffe("run bytes.onnx -i picture.png --nhwc --mean 15")[2]


def test_a_quantized_output_is_shown_with_its_scale(recaffe):
    Path("q.model").write_text(str(net(operator("Int8Quantize", "x", "y", Y_scale=0.25, Y_zero_point=3))))
    assert recaffe("run q.model -i x.npy --device reference")[1] == "y  uint8[1, 3], scale 0.25, zero point 3\n"


@pytest.mark.parametrize("command", ["run", "inspect --blob '*' --steps", "trace", "compare --all", "run --outputs z"])
def test_a_name_cannot_forge_a_line_or_steer_the_terminal(command, recaffe):
    Path("odd.model").write_text(str(net(operator("Negative", "x", "y\nforged\x1b[2J\r\u202e"))), "utf-8")
    _, out, err = recaffe(f"{command} odd.model -i x.npy --device reference")
    assert "forged\\x1b[2J\\r\\u202e" in out + err
    assert "\nforged" not in out + err


@pytest.mark.parametrize("command", ["run", "trace"])
def test_a_suggested_option_is_safe_to_paste(command, recaffe):
    Path("odd.model").write_text(str(net(operator("Negative", ["$(date);x"], "y"))))
    assert "-i '$(date);x'=FILE" in recaffe(f"{command} odd.model")[2]


def test_the_version(recaffe):
    assert recaffe("--version") == (0, f"recaffe {__version__}\n", "")


class Idle(NamedTuple):
    variant: Fixed[int]


@kernel
def idle(p: Idle, task: int, scratch: Floats) -> int:
    return 0


def test_compiling_is_announced_once_and_only_if_it_happens(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    with progress.compile_progress():
        assert capsys.readouterr() == ("", "")
        for variant in 1, 2:
            assert KernelName.of(idle, Idle(variant)).code.address
    out, err = capsys.readouterr()
    assert (out, err.count("Compiling kernels")) == ("", 1)


def test_help_starts_without_the_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "recaffe.predictor.cli", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "MODEL" in result.stdout
    assert "typer" in imported
    assert imported.isdisjoint({"numba", "networkx", "PIL"})
