import struct
from pathlib import Path

import numpy as np
import pytest
from nets import init_net, net, operator
from systems import symlink

from recaffe.predictor import load
from recaffe.predictor.classic import workspace
from recaffe.predictor.cli import main
from recaffe.proto import BlobProto, MetaNetDef, TensorProto
from recaffe.proto.tensors import QuantizedArray
from recaffe.proto.writing import fills


@pytest.fixture
def pack(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with a model whose init net loads a minidb."""
    monkeypatch.chdir(tmp_path)
    record = BlobProto(tensor=TensorProto(dims=[2], float_data=[2, 3])).SerializeToString()
    Path("weights.db").write_bytes(struct.pack("<ii", 1, len(record)) + b"w" + record)
    init = net(operator("CreateDB", [], "reader", db="weights.db", db_type="minidb"), operator("Load", "reader", "w"))
    Path("init.pb").write_bytes(init.SerializeToString())
    Path("predict.pbtxt").write_text(str(net(operator("Mul", ["x", "w"], "y"))))

    def run(line):
        with pytest.raises(SystemExit) as exit_info:
            main(["pack", *line.split()])
        return exit_info.value.code, capsys.readouterr().err

    return run


def test_the_packed_file_needs_no_other(pack):
    assert pack("init.pb predict.pbtxt -o model.pb") == (0, "")
    Path("weights.db").unlink()
    assert load("model.pb")([np.float32([1, 2])])[0].tolist() == [2, 6]
    lists = {entry.key: list(entry.value) for entry in MetaNetDef.FromString(Path("model.pb").read_bytes()).blobs}
    assert lists == {"INPUTS_BLOB_TYPE": ["x"], "OUTPUTS_BLOB_TYPE": ["y"], "PARAMETERS_BLOB_TYPE": ["w"]}


@pytest.mark.parametrize("model", ["init.pb predict.pbtxt", "."])
@pytest.mark.parametrize("destination", ["init.pb", "./predict.pbtxt", "weights.db", ".link"])
def test_the_model_is_never_overwritten(pack, model, destination):
    if destination == ".link":
        symlink(Path(destination), "weights.db")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, error = pack(f"{model} -o {destination}")
    assert status == 1
    assert "is an input of this command" in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_without_its_weights_leaves_the_old_file(pack):
    Path("init.pb").write_bytes(init_net(other=np.float32([1])).SerializeToString())
    Path("predict.pbtxt").write_text(str(net(operator("FC", ["x", "w", "b"], "y"))))
    Path("model.pb").write_text("old")
    assert pack("init.pb predict.pbtxt -o model.pb")[0] == 1
    assert Path("model.pb").read_text() == "old"


def test_a_model_with_unknown_operators_is_packed_with_a_warning(pack):
    Path("predict.pbtxt").write_text(str(net(operator("Custom", ["x", "w"], "y"))))
    status, error = pack("init.pb predict.pbtxt -o model.pb")
    assert status == 0
    assert "Custom" in error
    assert load("model.pb", outputs=["w"])({})["w"].tolist() == [2, 3]


@pytest.mark.parametrize(
    "array",
    [
        np.float32([[0.1, -0.0, np.nan, np.inf]]),
        np.zeros((0, 3), np.float32),
        np.float64([0.1, -np.pi, 1e308, 5e-324, -2.5e-310, 0.0, -0.0, -np.inf]),
        np.array(0.1),
        np.float64([0.5, 3]),
        np.float16([0.1, 65504, 6e-8]),
        np.array([True, False]),
        *(np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind) for kind in ("i1", "u1", "i2", "u2", "i4", "i8")),
        np.array([b"a\0", b"\xff", b""], object),
        QuantizedArray(np.uint8([[0, 255]]), 0.5, 3),
        QuantizedArray(np.int32([-70000, 1]), 0.25, 0),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_fills_make_the_very_same_array(array):
    workspace.RunNetOnce(net(*fills("blob", array)))
    made = workspace.FetchBlob("blob")
    assert (type(made), made.dtype, made.shape) == (type(array), array.dtype, array.shape)
    assert made.tolist() == array.tolist() if array.dtype == object else made.tobytes() == array.tobytes()
    assert getattr(made, "__dict__", None) == getattr(array, "__dict__", None)
