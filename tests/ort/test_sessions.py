"""What the options do on recaffe, and where the stand-in goes its own way."""

import json
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from nets import net, operator
from text_models import saved

from recaffe.predictor import InputError, ModelError, UnsupportedError, load, ort
from recaffe.predictor.ort import environment, opening
from recaffe.predictor.ort.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, NoSuchFile

X = np.float32([[1, -2]])
ABS = saved("g (float[N,2] x) => (float[N,C] y) { y = Abs(x) }")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in vars(environment.Settings()).items():
        monkeypatch.setattr(environment.settings, name, value)


@pytest.fixture
def split_model():
    model = onnx.load_from_string(saved("g (float[N,2] x) => (float[N,2] y) { y = Add(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([10, 20]), "w"))
    Path("model").mkdir()
    onnx.save(model, "model/m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return Path("model/m.onnx")


def answer(source, options=None, api=ort):
    return api.InferenceSession(source, options).run(None, {"x": X})[0].tolist()


def test_threads_and_the_level_take_effect(monkeypatch):
    configs = []
    monkeypatch.setattr(opening, "load", lambda *a, **k: configs.append((made := load(*a, **k)).config) or made)
    ort.set_global_thread_pool_sizes(3, 1)
    ort.InferenceSession(ABS)
    for level in ort.GraphOptimizationLevel:
        ort.InferenceSession(ABS, ort.SessionOptions(1, level < 99, level))
    assert [(c.threads, c.optimization) for c in configs] == [(None, 2), (1, 0), (1, 1), (1, 2), (1, 2), (3, 2)]


def test_terminate_ends_a_call_that_is_under_way():
    endless = saved(
        "g (float[N,2] x, bool go) => (float[N,2] y) { y = Loop(, go, x) <body = b (int64 i, bool c, float[N,2] v) => "
        "(bool d, float[N,2] w) { d = Identity(c) w = Neg(v) }> }"
    )
    session, options = ort.InferenceSession(endless), ort.RunOptions()
    session.run(None, {"x": X, "go": np.array(False)}, options)
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(Fail, match="terminate"):
        session.run(None, {"x": X, "go": np.array(True)}, options)
    options.terminate = False
    assert session.run(None, {"x": X, "go": np.array(False)}, options)[0].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("use", "ours", "theirs", "words"),
    [
        (lambda: answer("absent.onnx"), ModelError, NoSuchFile, "absent.onnx"),
        (lambda: answer(saved("g (float[3] x) => (float[3] y) { y = Abs(x) }")), InputError, InvalidArgument, "rank"),
        (lambda: answer(saved("g (float x) => (float y) { y = custom.Foo(x) }")), UnsupportedError, Fail, "Foo"),
        (lambda: answer(net(operator("Relu", "x", "y")).SerializeToString()), ModelError, Exception, "Caffe2"),
        (lambda: ort.SparseTensor.sparse_coo_from_numpy(), UnsupportedError, Fail, "SparseTensor"),
        (lambda: ort.SessionOptions().register_custom_ops_library("a.so"), UnsupportedError, Fail, "a.so"),
        (lambda: ort.OrtValue.ortvalue_from_shape_and_type([1], 16), UnsupportedError, RuntimeError, "type 16"),
        (lambda: answer(ABS, ort.SessionOptions(optimized_model_filepath="m.ort")), UnsupportedError, Fail, "m.ort"),
        (lambda: answer(ABS, ort.SessionOptions(optimized_model_filepath="no/m.onnx")), InputError, Fail, "written"),
    ],
)
def test_an_error_is_of_both_kinds_in_any_process(use, ours, theirs, words):
    with pytest.raises(ours, match=words) as caught:
        use()
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, ours) and isinstance(error, theirs)
        assert str(error) == str(caught.value) and "outputs=" not in str(error)


def test_the_ort_format_is_refused_by_name():
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "m.ort", 3
    onnxruntime.InferenceSession(ABS, options)
    for source in "m.ort", Path("m.ort").read_bytes():
        with pytest.raises(ModelError, match=r"\.ort format"):
            ort.InferenceSession(source)


def test_an_absent_provider_warns():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        ort.InferenceSession(ABS, providers=[("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"])


def test_external_data_comes_from_wherever_the_options_say(split_model):
    content, weights = split_model.read_bytes(), Path("model/weights").read_bytes()
    in_folder, in_memory, as_values = ort.SessionOptions(), ort.SessionOptions(), ort.SessionOptions()
    in_folder.add_session_config_entry("session.model_external_initializers_file_folder_path", "model")
    in_memory.add_external_initializers_from_files_in_memory(["./weights"], [weights], [len(weights)])
    as_values.add_external_initializers(["w"], [ort.OrtValue.ortvalue_from_numpy(np.float32([10, 20]))])
    assert answer(split_model) == answer(content, in_folder) == [[11, 18]]
    Path("model/weights").unlink()
    assert answer(content, in_memory) == answer(split_model, as_values) == [[11, 18]]
    as_values.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(InputError, match=r"'w' is float32\[2\], not float32\[1, 2\]"):
        answer(content, as_values)


def test_the_optimized_model_runs_on_either_runtime(split_model):
    answer(split_model, ort.SessionOptions(optimized_model_filepath="saved.onnx"))
    Path("model/weights").unlink()
    assert answer("saved.onnx") == answer("saved.onnx", api=onnxruntime) == [[11, 18]]


def test_saving_spares_the_data_of_a_model_that_was_renamed(split_model):
    for _ in range(2):
        answer(split_model, ort.SessionOptions(optimized_model_filepath="first.onnx"))
    Path("first.onnx").rename("kept.onnx")
    os.utime("first.onnx.data", (0, 0))
    answer("kept.onnx", ort.SessionOptions(optimized_model_filepath="first.onnx"))
    assert Path("first.onnx.data").stat().st_mtime == 0
    assert answer("kept.onnx") == answer("first.onnx") == [[11, 18]]


def test_a_session_outlives_its_file_and_pickles():
    Path("m.onnx").write_bytes(ABS)
    session = ort.InferenceSession("m.onnx")
    Path("m.onnx").write_bytes(b"overwritten")
    for each in session, pickle.loads(pickle.dumps(session)):
        assert each.get_outputs()[0].shape == ["N", "C"]
        assert each.run(None, {"x": X})[0].tolist() == [[1, 2]]


def test_a_seed_repeats_the_draws():
    def draws(seed):
        ort.set_seed(seed)
        session = ort.InferenceSession(saved("g (float[N,2] x) => (float[N,2] y) { y = RandomUniformLike(x) }"))
        return [session.run(None, {"x": X})[0].tolist() for _ in range(2)]

    first = draws(1)
    assert first == draws(1) != draws(2)
    assert first[0] != first[1]


def test_a_profile_has_each_step_of_each_call():
    session = ort.InferenceSession(ABS, ort.SessionOptions(enable_profiling=True, profile_file_prefix="mine"))
    assert [session.run(None, {"x": X})[0].tolist() for _ in range(2)] == [[[1, 2]]] * 2
    file = session.end_profiling()
    assert file.startswith("mine_")
    assert [event["name"] for event in json.loads(Path(file).read_text())] == ["y_kernel_time", "model_run"] * 2
    assert session.end_profiling() == ""
    answer(ABS, ort.SessionOptions(enable_profiling=True, profile_file_prefix="unended"))
    assert len(json.loads(next(Path().glob("unended_*")).read_text())) == 2


def test_vectors_of_values_are_run_and_copied():
    feeds, fetches, target = ort.OrtValueVector(), ort.OrtValueVector(), np.zeros_like(X)
    host = ort.OrtDevice(ort.OrtDevice.cpu(), ort.OrtDevice.default_memory(), 0)
    feeds.push_back(ort.OrtValue.ortvalue_from_numpy(X))
    ort.InferenceSession(ABS).run_with_ortvaluevector(None, ["x"], feeds, ["y"], fetches, [host])
    ort.copy_tensors(fetches, [ort.OrtValue.ortvalue_from_numpy(target)])
    assert target.tolist() == [[1, 2]]
