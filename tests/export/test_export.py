"""Whole models through `export_onnx` and `recaffe export`."""

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator
from systems import symlink

from recaffe.predictor import InputError, UnsupportedError, load
from recaffe.predictor.cli import main

onnx = pytest.importorskip("onnx")


def model(*operators, outputs="y", **weights):
    return load(init_net(**weights), net(*operators, outputs=outputs), device="reference")


def convolution(**arguments):
    conv = operator("Conv", ["x", "w", "b"], "y", kernel=3, **arguments)
    return model(conv, operator("Relu", "y", "y"), w=noise(64, 3, 3, 3), b=noise(64))


def assert_agrees(predictor, session, **inputs):
    for got, want in zip(session.run(None, inputs), predictor(inputs).values(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_sizes_stay_open_where_the_model_allows(path, session_of):
    predictor = convolution()
    assert predictor.export_onnx(path, [noise(1, 3, 8, 8)]) == [path]
    session = session_of(path)
    assert session.get_inputs()[0].shape == ["batch", 3, "x_2", "x_3"]
    assert_agrees(predictor, session, x=noise(3, 3, 5, 11))


def test_sizes_that_padding_depends_on_are_fixed_but_the_batch_is_not(path, session_of):
    predictor = convolution(stride=4, legacy_pad=2)
    predictor.export_onnx(path, [noise(1, 3, 8, 9)])
    session = session_of(path)
    assert session.get_inputs()[0].shape == ["batch", 3, 8, 9]
    assert_agrees(predictor, session, x=noise(2, 3, 8, 9))


def test_a_batch_that_the_model_fixes_is_declared(path, session_of):
    model(operator("Reshape", "x", ["y", "old"], shape=[1, 6])).export_onnx(path, [noise(1, 2, 3)])
    assert session_of(path).get_inputs()[0].shape == [1, 2, 3]


def test_inputs_that_grow_together_stay_open(path, session_of):
    predictor = model(operator("Concat", ["a", "b"], ["y", "sizes"], axis=1), outputs=["y", "sizes"])
    predictor.export_onnx(path, [noise(2, 3), noise(2, 4)])
    assert_agrees(predictor, session_of(path), a=noise(5, 1), b=noise(5, 2))


def test_state_is_an_input_and_an_output(path, session_of):
    predictor = model(operator("Add", ["total", "x"], "total"), operator("Negative", "total", "y"), total=noise(2))
    predictor.export_onnx(path, [noise(2)])
    session, total = session_of(path), predictor.config.workspace["total"]
    for x in noise(3, 2):
        y, total = session.run(["y", "total_out"], {"x": x, "total": total})
        np.testing.assert_allclose(y, predictor([x])[0], rtol=1e-6)


def test_both_branches_are_exported(path, session_of):
    branches = {"then_net": net(operator("Relu", "x", "y")), "else_net": net(operator("Negative", "x", "y"))}
    predictor = model(operator("Copy", "x", "y"), operator("If", ["flag", "x", "y"], "y", **branches))
    predictor.export_onnx(path, {"x": noise(3), "flag": np.array(True)})
    for flag in True, False:
        assert_agrees(predictor, session_of(path), x=noise(4), flag=np.array(flag))


def test_a_loop_runs_as_often_as_its_input_says(path, session_of):
    nets = {"loop_net": net(operator("Add", ["y", "y"], "y")), "cond_net": net(operator("LT", ["y", "limit"], "go"))}
    start = operator("Copy", "x", "y"), operator("LT", ["y", "limit"], "go")
    loop = operator("While", ["go", "y", "limit"], ["y", "go"], **nets)
    predictor = model(*start, loop, limit=np.array([100], np.float32))
    predictor.export_onnx(path, [np.ones(1, np.float32)])
    for x in 3, 500:
        assert_agrees(predictor, session_of(path), x=np.array([x], np.float32))


def test_an_onnx_model_exports_again_with_its_metadata(path, session_of):
    predictor, second = convolution(), path.with_name("second.onnx")
    predictor.export_onnx(path, [noise(1, 3, 8, 8)])
    labelled = onnx.load(path)
    labelled.metadata_props.add(key="labels", value="cat,dog")
    labelled.metadata_props.add(key="graph", value="trees")
    load(labelled, device="reference").export_onnx(second, [noise(1, 3, 8, 8)])
    session = session_of(second)
    assert session.get_modelmeta().custom_metadata_map == {"labels": "cat,dog", "graph": "trees"}
    assert_agrees(predictor, session, x=noise(2, 3, 6, 7))


def test_everything_without_a_form_is_listed_and_nothing_is_written(path):
    hashed = operator("IndexHash", "ids", "y", modulo=7)
    predictor = model(hashed, operator("FloatToFused8BitRowwiseQuantized", "x", "z"), outputs=["y", "z"])
    path.write_bytes(b"earlier")
    with pytest.raises(UnsupportedError, match=r"(?s)IndexHash.*FloatToFused8BitRowwiseQuantized"):
        predictor.export_onnx(path, {"ids": np.arange(3), "x": noise(2, 4)})
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


def test_an_example_that_does_not_fit_is_explained(path):
    with pytest.raises(InputError, match="NHWC"):
        convolution().export_onnx(path, [noise(1, 8, 8, 3)])
    assert not path.exists()


def test_an_earlier_export_is_replaced_but_never_the_source(path):
    examples = [noise(1, 3, 8, 8)]
    convolution().export_onnx(path, examples)
    first = path.read_bytes()
    with pytest.raises(InputError, match="not replaced"):
        load(path, device="reference").export_onnx(path, examples)
    assert path.read_bytes() == first
    convolution().export_onnx(path, examples)
    assert path.read_bytes() != first


@pytest.mark.parametrize("name", ["predict_net.pb", "misnamed.onnx"])
def test_a_caffe2_file_is_never_replaced(tmp_path, name):
    source, saved = tmp_path / name, net(operator("Relu", "x", "y"), outputs="y").SerializeToString()
    source.write_bytes(saved)
    with pytest.raises(InputError, match="not replaced"):
        load(init_net(), source, device="reference").export_onnx(source, [noise(2)])
    assert source.read_bytes() == saved


@pytest.mark.parametrize("saved", [b"weights of another model", onnx.ModelProto(producer_name="p").SerializeToString()])
def test_a_file_that_recaffe_did_not_write_is_never_replaced(path, saved):
    path.write_bytes(saved)
    with pytest.raises(InputError, match="not an earlier export"):
        convolution().export_onnx(path, [noise(1, 3, 8, 8)])
    assert path.read_bytes() == saved


def test_a_source_whose_metadata_names_another_producer_is_not_replaced(path):
    examples = [noise(1, 3, 8, 8)]
    convolution().export_onnx(path, examples)
    source = onnx.load(path)
    source.metadata_props.add(key="producer_name", value="our team")
    onnx.save(source, path)
    with pytest.raises(InputError, match="not replaced"):
        load(path, device="reference").export_onnx(path, examples)
    assert onnx.load(path) == source


def test_a_broken_link_keeps_its_name_from_the_weights(path, monkeypatch):
    monkeypatch.setattr("recaffe.ops.onnx.export.model.MAX_INLINE_BYTES", 1000)
    link = path.with_name("model.onnx.data")
    symlink(link, "unmounted/weights")
    assert convolution().export_onnx(path, [noise(1, 3, 8, 8)])[1].name == "model.onnx.1.data"
    assert link.is_symlink()


def test_large_weights_go_into_a_new_file_beside_the_model(path, session_of, monkeypatch):
    monkeypatch.setattr("recaffe.ops.onnx.export.model.MAX_INLINE_BYTES", 1000)
    for name in "model.onnx.data", "model.onnx.1.data":
        predictor = convolution()
        assert predictor.export_onnx(path, [noise(1, 3, 8, 8)]) == [path, path.with_name(name)]
        assert path.stat().st_size < path.with_name(name).stat().st_size
        assert_agrees(predictor, session_of(path), x=noise(1, 3, 4, 4))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent does not exist"):
        convolution().export_onnx(tmp_path / "absent" / "model.onnx", [noise(1, 3, 8, 8)])


def test_the_command(tmp_path, path, session_of, capsys):
    files = tmp_path / "init_net.pb", tmp_path / "predict_net.pb"
    files[0].write_bytes(init_net(w=noise(4, 3), b=noise(4)).SerializeToString())
    layers = operator("FC", ["x", "w", "b"], "hidden"), operator("Softmax", "hidden", "y")
    files[1].write_bytes(net(*layers, outputs="y").SerializeToString())
    np.save(tmp_path / "x.npy", noise(1, 3))
    with pytest.raises(SystemExit) as end:
        main(["export", *map(str, files), "-i", f"x={tmp_path / 'x.npy'}", "--blob", "hidden", "-o", str(path)])
    assert end.value.code == 0
    assert str(path) in capsys.readouterr().out
    assert_agrees(load(*files, outputs=["hidden"], device="reference"), session_of(path), x=noise(5, 3))


def test_the_command_takes_a_shape_for_an_example(tmp_path, path, session_of):
    source = tmp_path / "net.pb"
    source.write_bytes(net(operator("Relu", "x", "hidden"), operator("Softmax", "hidden", "y")).SerializeToString())
    with pytest.raises(SystemExit) as end:
        main(["export", str(source), "--shape", "1,3", "--outputs", "hidden,y", "-o", str(path)])
    assert end.value.code == 0
    assert_agrees(load(source, outputs=["hidden", "y"], device="reference"), session_of(path), x=noise(5, 3))


@pytest.mark.parametrize("has_biases", [0, 1])
def test_an_lstm_is_one_operator_for_each_layer(path, session_of, has_biases):
    shapes = [shape for depth in (3, 3, 10, 10) for shape in [(20, depth), (20, 5), (20,), (20,)][: 2 + 2 * has_biases]]
    weights = {f"w{index}": noise(*shape) / 2 for index, shape in enumerate(shapes)}
    arguments = {"num_layers": 2, "bidirectional": 1, "has_biases": has_biases}
    predictor = model(operator("InferenceLSTM", ["x", "h", "c", *weights], ["y", "h1", "c1"], **arguments), **weights)
    predictor.export_onnx(path, {"x": noise(4, 2, 3), "h": noise(4, 2, 5), "c": noise(4, 2, 5)})
    operators = [node.op_type for node in onnx.load(path).graph.node]
    assert (operators.count("LSTM"), operators.count("MatMul")) == (2, 0)
    assert_agrees(predictor, session_of(path), x=noise(4, 2, 3), h=noise(4, 2, 5), c=noise(4, 2, 5))
