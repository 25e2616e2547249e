"""A net from elsewhere reads only inside its folder, writes nothing and runs no code."""

import struct

import numpy as np
import pytest
from nets import net, operator
from systems import symlink

from recaffe.predictor import RecaffeError, load
from recaffe.predictor.classic import core, workspace
from recaffe.predictor.classic.predictor import predictor_exporter
from recaffe.proto import BlobProto, MetaNetDef, TensorProto, keys

PREDICT_NET = net(operator("Add", ["x", "w"], "y"), inputs=["x", "w"], outputs="y")


def save(path, name, blob):
    value = blob.SerializeToString()
    path.write_bytes(struct.pack("<ii", len(name), len(value)) + name.encode() + value)


def save_weight(path, number):
    save(path, "w", BlobProto(type="Tensor", tensor=TensorProto(dims=[1], float_data=[number])))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current directory, with a database beside it."""
    save_weight(tmp_path / "private.db", 7)
    folder = tmp_path / "model"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("path", ["../private.db", "{}/private.db", "link.db"])
@pytest.mark.parametrize("run", [workspace.RunNetOnce, lambda init: workspace.Predictor(init, PREDICT_NET)])
def test_a_saved_net_reads_nothing_outside_the_root_folder(folder, path, run):
    if path == "link.db":
        symlink(folder / path, folder.parent / "private.db")
    path = path.format(folder.parent)
    for init in (
        net(operator("Load", [], "w", db=path, absolute_path=1)),
        net(operator("CreateDB", [], "reader", db=path), operator("Load", "reader", "w")),
    ):
        with pytest.raises(RuntimeError, match=r"reads nothing outside its own folder.*ResetWorkspace"):
            run(init.SerializeToString())


def test_a_script_chooses_the_root_folder_or_names_any_file(folder):
    workspace.ResetWorkspace(str(folder.parent))
    workspace.RunNetOnce(net(operator("Load", [], "w", db="private.db")))
    assert workspace.FetchBlob("w") == 7
    save_weight(folder / "private.db", 3)
    core.CreateOperator("CreateDB", [], "reader", db="private.db")  # naming a path does not change what it means
    workspace.RunNetOnce(net(operator("Load", [], "w", db="private.db")))
    assert workspace.FetchBlob("w") == 7
    workspace.ResetWorkspace(".")
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], "w", db=str(folder.parent / "private.db")))
    assert workspace.FetchBlob("w") == 7


def test_an_exported_model_reads_in_its_own_folder(folder):
    meta = MetaNetDef()
    meta.nets.add(key=keys.GLOBAL_INIT_NET_TYPE, value=net(operator("Load", [], "w", db="w.db")))
    meta.nets.add(key=keys.PREDICT_INIT_NET_TYPE, value=net(operator("ConstantFill", [], "x", shape=[1])))
    meta.nets.add(key=keys.PREDICT_NET_TYPE, value=PREDICT_NET)
    (folder / "inner").mkdir()
    save(folder / "inner/model", keys.META_NET_DEF, BlobProto(type="std::string", content=meta.SerializeToString()))
    save_weight(folder / "w.db", 1)
    with pytest.raises(RuntimeError, match="reads nothing outside its own folder"):
        predictor_exporter.prepare_prediction_net("inner/model", "minidb")
    save_weight(folder / "inner/w.db", 2)
    predictor_exporter.prepare_prediction_net("inner/model", "minidb")
    assert workspace.FetchBlob("w") == 2
    assert workspace.RootFolder() == "."


def test_a_reader_that_is_opened_again_reads_the_new_file(folder):
    steps = []
    for number in 1, 2:
        save_weight(folder / f"{number}.db", number)
        steps += [operator("CreateDB", [], "reader", db=f"{number}.db"), operator("Load", "reader", "w")]
    assert load(net(*steps), PREDICT_NET, device="reference").config.workspace["w"] == 2


@pytest.mark.parametrize("kind", ["Save", "Checkpoint", "Python", "PythonDLPack"])
def test_operators_that_would_write_or_run_code_are_refused(folder, kind):
    builder = b"cos\nmkdir\n(S'made'\ntR."
    model = net(operator(kind, "x", "y", db="made", db_type="minidb", pickled_builder=builder), outputs="y")
    workspace.FeedBlob("x", np.ones(1, np.float32))
    for run in workspace.RunNetOnce, load:
        with pytest.raises(RecaffeError, match=f"does not run:\n  {kind}"):
            run(model)
    workspace.RunNetOnce(net(operator("Print", "x", [], to_file=1), operator("CreateDB", [], "reader", db="made")))
    assert list(folder.iterdir()) == []
