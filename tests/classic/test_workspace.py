import importlib
import struct

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor.classic import core, model_helper, net_printer, workspace
from recaffe.predictor.classic.predictor import mobile_exporter, predictor_exporter
from recaffe.predictor.extend import register_pass
from recaffe.proto import BlobProto, NetDef, TensorProto, caffe2_pb2, metanet_pb2

W, B = np.float32([[1, 2], [-3, 1]]), np.float32([0.5, 0])
X = np.float32([[1, 1]])
INIT = init_net(w=W, b=B, x=np.zeros((1, 1), np.float32))
PREDICT = net(
    operator("FC", ["x", "w", "b"], "fc"),
    operator("Relu", "fc", "relu"),
    operator("Scale", "relu", "y", scale=2.0),
    inputs=["x", "w", "b"],
    outputs="y",
)


def expected(x, w=W):
    return 2 * np.maximum(x @ w.T + B, 0)


def run(x):
    workspace.FeedBlob("x", x)
    assert workspace.RunNet("predict") is True
    return workspace.FetchBlob("y")


@pytest.fixture
def created():
    workspace.RunNetOnce(INIT.SerializeToString())
    workspace.CreateNet(PREDICT)


@pytest.fixture
def optimizations(registries):
    calls = []
    register_pass("count", lambda graph, context: calls.append(1) or graph)
    return calls


def test_inner_blobs_are_those_of_the_run_whatever_is_fed_afterwards(created):
    np.testing.assert_allclose(run(X), expected(X))
    workspace.FeedBlob("x", 5 * X)
    workspace.FeedBlob("w", -W)
    assert workspace.FetchBlob("fc").tolist() == [[3.5, -2]]
    assert workspace.blobs["relu"].tolist() == [[3.5, 0]]
    assert sorted(workspace.Blobs()) == ["b", "fc", "relu", "w", "x", "y"]


def test_repeated_runs_optimize_once(created, optimizations):
    for scale in range(4):
        np.testing.assert_allclose(run(scale * X), expected(scale * X))
        workspace.RunNetOnce(PREDICT)
    assert len(optimizations) == 1


def test_an_inner_blob_that_is_fetched_at_every_run_becomes_an_output(created, optimizations):
    for scale in range(6):
        run(scale * X)
        np.testing.assert_allclose(workspace.FetchBlob("fc"), scale * X @ W.T + B)
    assert len(optimizations) == 3


def test_a_fed_weight_takes_effect_and_stops_being_folded_if_it_keeps_changing(created, optimizations):
    run(X)
    for scale in range(2, 8):
        workspace.FeedBlob("w", scale * W)
        np.testing.assert_allclose(run(X), expected(X, scale * W))
    assert len(optimizations) == 3


def test_arrays_are_copied_both_ways():
    x = np.arange(3, dtype=np.int16)
    workspace.FeedBlob("x", x)
    x[0] = workspace.FetchBlob("x")[1] = 9
    assert workspace.FetchBlob("x").tolist() == [0, 1, 2]
    assert workspace.FetchBlob("x").dtype == np.int16


def test_strings_and_empty_blobs():
    workspace.FeedBlob("one", "é")
    workspace.FeedBlob("many", np.array(["a", "bc"]))
    workspace.CreateBlob("empty")
    one, many, empty = workspace.FetchBlobs(["one", "many", "empty"])
    assert (one, many.tolist()) == ("é".encode(), [b"a", b"bc"])
    assert b"uninitialized" in empty


def test_state_is_shared_with_the_script():
    workspace.FeedBlob("total", np.float32([0]))
    workspace.FeedBlob("step", np.float32([2]))
    workspace.CreateNet(net(operator("Add", ["total", "step"], "total")))
    workspace.RunNet("predict", 3)
    assert workspace.FetchBlob("total") == 6
    workspace.FeedBlob("total", np.float32([100]))
    workspace.RunNet("predict")
    assert workspace.FetchBlob("total") == 102


def test_random_inner_blobs_agree_with_the_outputs():
    workspace.FeedBlob("x", X)
    workspace.RunNetOnce(net(operator("GaussianFill", "x", "noise"), operator("Add", ["x", "noise"], "y")))
    np.testing.assert_allclose(workspace.FetchBlob("y"), X + workspace.FetchBlob("noise"))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: workspace.FetchBlob("nothing"), "nothing"),
        (lambda: workspace.FeedBlob("x", [1.0]), "list"),
        (lambda: workspace.CreateNet(PREDICT), "overwrite"),
        (lambda: workspace.CreateNet(net(operator("Relu", "lost", "z"), name="other")), "lost"),
        (lambda: workspace.RunOperatorOnce(operator("Save", "w", [])), "Save"),
        (lambda: workspace.RunNet("other"), "other"),
        (lambda: run(np.ones((1, 3), np.float32)), "FC"),
        (lambda: workspace.SwitchWorkspace("new"), "create_if_missing"),
        (lambda: workspace.Predictor("init_net.pb", "predict_net.pb"), "rb"),
    ],
)
def test_mistakes_are_runtime_errors(created, mistake, words):
    with pytest.raises(RuntimeError, match=words):
        mistake()


def test_workspaces_are_apart(created):
    with workspace.WorkspaceGuard("second"):
        assert (workspace.CurrentWorkspace(), workspace.Blobs()) == ("second", [])
    assert workspace.HasBlob("w")


def test_a_predictor_reads_the_workspace_and_keeps_its_own_blobs():
    workspace.FeedBlob("w", W)
    predictor = workspace.Predictor(init_net(b=B).SerializeToString(), PREDICT.SerializeToString())
    np.testing.assert_allclose(predictor.run([X]), [expected(X)])
    np.testing.assert_allclose(predictor.run({"w": -W}), [expected(X, -W)])
    assert workspace.Blobs() == ["w"]
    np.testing.assert_array_equal(workspace.FetchBlob("w"), W)


def test_nets_are_built_and_exported():
    model = model_helper.ModelHelper("built")
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, 1)), core.NameScope("gpu_0"):
        y = model.FC(["x", "w", "b"], "fc", axis=1).Relu()
    assert y == f"gpu_0/{model.net.Name()}/Relu"
    assert model.Proto().op[0].device_option.device_id == 1
    assert core.Net(model.Proto()).Name() == f"{model.net.Name()}_1"
    assert "FC(['gpu_0/x', 'gpu_0/w', 'gpu_0/b'], ['gpu_0/fc'], axis=1)" in net_printer.to_string(model.net)
    workspace.FeedBlob("gpu_0/w", W)
    workspace.FeedBlob("gpu_0/b", B)
    pair = mobile_exporter.Export(workspace, model.net, ["gpu_0/w", "gpu_0/b"])
    workspace.ResetWorkspace()
    np.testing.assert_allclose(workspace.Predictor(*pair).run([X]), [expected(X) / 2])


def test_an_exported_minidb_is_prepared(tmp_path):
    meta = metanet_pb2.MetaNetDef()
    constants = predictor_exporter.predictor_constants
    meta.nets.add(key=constants.GLOBAL_INIT_NET_TYPE, value=net(operator("Load", constants.PREDICTOR_DBREADER, "w")))
    meta.nets.add(key=constants.PREDICT_INIT_NET_TYPE, value=init_net(x=X, b=B))
    meta.nets.add(key=constants.PREDICT_NET_TYPE, value=PREDICT)
    records = {
        b"!!META_NET_DEF": BlobProto(type="std::string", content=meta.SerializeToString()).SerializeToString(),
        b"w": BlobProto(tensor=TensorProto(dims=W.shape, float_data=W.ravel())).SerializeToString(),
    }
    path = tmp_path / "model.minidb"
    path.write_bytes(b"".join(struct.pack("<ii", len(key), len(value)) + key + value for key, value in records.items()))
    prepared = predictor_exporter.prepare_prediction_net(str(path), "minidb")
    workspace.FeedBlob("x", 3 * X)
    workspace.RunNet(prepared)
    np.testing.assert_allclose(workspace.FetchBlob("y"), expected(3 * X))
    assert len(workspace.BenchmarkNet(prepared.Name(), 1, 2, True)) == 4


def test_free_and_print_are_skipped():
    workspace.FeedBlob("x", -X)
    workspace.RunNetOnce(net(operator("Abs", "x", "y"), operator("Print", "y", []), operator("Free", "x", "x")))
    np.testing.assert_array_equal(workspace.FetchBlob("y"), X)


def test_an_empty_net_runs():
    assert workspace.RunNetOnce(NetDef())


@pytest.mark.parametrize("name", ["brew", "optimizer", "net_drawer", "visualize", "utils", "models.resnet"])
def test_training_names_import_and_say_so_when_used(name):
    module = importlib.import_module(f"recaffe.predictor.classic.{name}")
    with pytest.raises(RuntimeError, match=f"{name}.anything .* training"):
        module.anything(1)


def test_a_misspelt_module_does_not_import():
    with pytest.raises(ImportError):
        importlib.import_module("recaffe.predictor.classic.workspaces")


def test_a_blob_that_a_branch_skips_keeps_its_value_from_an_earlier_run():
    branch = operator("If", "c", [], then_net=net(operator("Negative", "x", "kept")))
    model = net(branch, operator("Add", ["kept", "x"], "y"))
    for x, is_taken, y in (2, True, 0), (5, False, 3), (7, True, 0), (1, False, -6):
        workspace.FeedBlob("x", np.array([x]))
        workspace.FeedBlob("c", np.array(is_taken))
        workspace.RunNetOnce(model)
        assert workspace.FetchBlob("y").tolist() == [y]


def test_a_predictor_updates_the_blobs_that_the_workspace_has_too():
    model = net(operator("Negative", "x", "inner"), operator("Sqr", "inner", "y"), inputs="x", outputs="y")
    workspace.FeedBlob("inner", np.float32([9]))
    workspace.Predictor(net(), model).run([np.float32([2])])
    assert workspace.FetchBlob("inner").tolist() == [-2]
    assert workspace.Blobs() == ["inner"]


def test_a_stored_tensor_can_be_fed():
    workspace.FeedBlob("x", caffe2_pb2.TensorProto(dims=[1, 2], float_data=[1, 2]))
    assert workspace.FetchBlob("x").tolist() == [[1, 2]]
