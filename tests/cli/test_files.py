import os
from pathlib import Path

import numpy as np
import pytest
from systems import needs_named_pipes

from recaffe.ops.model import Interface
from recaffe.predictor import InputError
from recaffe.predictor.cli.inputs import InputFile, read_inputs
from recaffe.predictor.cli.outputs import save_outputs
from recaffe.predictor.tools.classes import class_scores, read_labels
from recaffe.predictor.tools.pictures import PictureFormat


def read(specs, names):
    return read_inputs(list(map(InputFile.parse, specs)), Interface(tuple(names), (), ()), PictureFormat()).arrays


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("one.npy", [1])
    np.save("lr=0.1.npy", [2])
    np.save("words.npy", ["é", "ab"])
    np.save("objects.npy", np.array([{}]))
    np.savez("single.npz", [3])
    np.savez("both.npz", a=[4], b=[5])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "one.npy").read_bytes()[:-2])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "both.npz").read_bytes()[:100])
    (tmp_path / "notes.txt").write_text("1 2 3")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("specs", "names", "expected"),
    [
        (["one.npy"], ["a"], {"a": [1]}),
        (["lr=0.1.npy"], ["a"], {"a": [2]}),
        (["gpu_0/a=lr=0.1.npy", "b=one.npy"], ["gpu_0/a", "b"], {"gpu_0/a": [2], "b": [1]}),
        (["single.npz"], ["a"], {"a": [3]}),
        (["b=single.npz", "a=both.npz"], ["a", "b"], {"b": [3], "a": [4]}),
        (["both.npz"], ["a", "b"], {"a": [4], "b": [5]}),
        (["words.npy"], ["a"], {"a": ["é", "ab"]}),
    ],
)
def test_inputs_find_their_names(specs, names, expected):
    assert {name: array.tolist() for name, array in read(specs, names).items()} == expected


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("specs", "words"),
    [
        (["a=~nobody-at-all/x.npy"], "No such file"),
        (["one.npy"], "which input.*a, b"),
        (["a=one.npy", "both.npz"], "'a' is given twice"),
        (["c=both.npz"], "no array named 'c'.*a, b"),
        (["a="], "NAME=FILE"),
        (["a=absent.npy"], "absent.npy: No such file"),
        (["a=cut.npy"], "cut.npy is truncated"),
        (["cut.npz"], "cut.npz is truncated"),
        (["a=objects.npy"], "plain arrays"),
        (["a=notes.txt"], "notes.txt: it is text"),
    ],
)
def test_wrong_inputs_are_explained(specs, words):
    with pytest.raises(InputError, match=words):
        read(specs, ["a", "b"])


@needs_named_pipes
@pytest.mark.usefixtures("files")
def test_an_input_may_come_through_a_pipe():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(Path("one.npy").read_bytes())
        assert read([f"/dev/fd/{reader}"], ["a"])["a"].tolist() == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_as_editors_save_them(encoding, tmp_path):
    (path := tmp_path / "labels.txt").write_bytes("café\r\n\r\nsea lion\r\n\r\n".encode(encoding))
    assert read_labels(path) == ["café", "", "sea lion"]


def test_which_outputs_count_as_class_scores():
    outputs = {"prob": np.full((2, 4, 1, 1), 0.25), "box": np.ones((2, 3)), "map": np.ones((2, 4, 5)), "n": np.ones(())}
    assert {name: scores.shape for name, scores in class_scores(outputs, None).items()} == {"prob": (2, 4)}
    assert list(class_scores(outputs, ["a", "b", "c"])) == ["box"]
    assert list(class_scores({"logits": np.ones((1, 3))}, None)) == ["logits"]


def test_any_output_is_saved_without_pickle(tmp_path):
    outputs = {"file": np.float32(2), "gpu_0/keys": np.array([b"a", b"bc"], object)}
    save_outputs(tmp_path / "out.npz", outputs)
    with np.load(tmp_path / "out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"file": 2, "gpu_0/keys": [b"a", b"bc"]}


@pytest.mark.parametrize(
    "outputs",
    [
        {"a\0b": np.ones(1)},
        {"../up": np.ones(1)},
        {"a\\..\\..\\up": np.ones(1)},
        {"a": np.ones(1), "a.npy": np.zeros(1)},
        {"a": np.array([b"ends\0"], object)},
    ],
)
def test_what_an_npz_file_would_change_is_refused(outputs, tmp_path):
    with pytest.raises(InputError, match=r"an \.npz file"):
        save_outputs(tmp_path / "out.npz", outputs)
    assert not any(tmp_path.iterdir())
