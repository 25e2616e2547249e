import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import InputError, make_predictor_config, tools


def test_shapes_work_passes_and_devices(convnet):
    result = tools.inspect(*convnet[0], inputs=convnet[1], device="cpu")
    assert (result.format, result.parameters) == ("Caffe2 NetDef", 216 + 8 + 360 + 5)
    assert (result.inputs, result.outputs) == ({"x": "not declared"}, {"prob": "not declared"})
    assert result.example_types == {"x": "float32[1,3,8,8]", "prob": "float32[1,5]"}
    assert {blob.name: blob.type for blob in result.blobs}["pool"] == "float32[1,8,3,3]"
    assert result.flops == 2 * 288 * 27 + 72 * 4 + 2 * 5 * 72 + 5
    assert ("fuse_activations", ["Conv", "Relu"]) in [(event.pass_name, event.before) for event in result.passes]
    assert {step.device for step in result.steps} == {"cpu"}


def test_reasons_for_declining(convnet):
    weights, predict = convnet[0]
    both = net(predict.op[0], operator("Relu", "conv", "y"), outputs=["conv", "y"])
    passes = tools.inspect(weights, both, inputs=convnet[1]).passes
    assert any("is an output" in (event.declined or "") for event in passes)
    (step,) = tools.inspect(net(operator("Cast", "x", "y", to=4)), inputs={"x": np.ones(2)}, device="cpu").steps
    assert step.device == "reference"
    assert "text" in step.declined["cpu"]


def test_a_model_that_cannot_run():
    weights = init_net(w=np.ones(4, np.float32), spare=np.ones(2, np.float32))
    predict = net(
        operator("Mystery", ["x", "w"], "y"), operator("Relu", "x", "idle"), inputs=["x", "z", "w"], outputs=["y", "y"]
    )
    result = tools.inspect(weights, predict)
    assert (result.operators, result.parameters, result.flops) == ({"Mystery": 1, "Relu": 1}, 4, None)
    assert [finding.kind for finding in result.findings] == ["error", *["warning"] * 4]
    for finding, words in zip(result.findings, ["Mystery", "once: y", "Relu 'idle'", "reads: z", "spare"], strict=True):
        assert words in finding.message


def test_inputs_that_do_not_fit_or_are_unknown_are_findings(convnet):
    unfit = tools.inspect(*convnet[0], inputs={"x": np.ones((1, 4, 8, 8), np.float32)})
    assert "4 channels" in unfit.findings[0].message
    assert "does not declare the shape of x" in tools.inspect(*convnet[0]).findings[-1].message


def test_example_inputs_follow_the_declared_shapes(convnet):
    config = make_predictor_config(*convnet[0], input_shapes={"x": ["batch", 3, None, 8]})
    assert tools.example_inputs(config)["x"].shape == (1, 3, 9, 8)  # the tallest that its last layer takes
    assert tools.example_inputs(config, {"x": [2]}, {"x": "int32"})["x"].tolist() == [1, 1]
    with pytest.raises(InputError, match="no input named 'y'"):
        tools.example_inputs(config, {"y": [1]})
