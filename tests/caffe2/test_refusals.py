"""Nets that are broken or that we do not run are refused on loading, in their own names."""

import numpy as np
import pytest
from nets import argument, init_net, net, operator

from recaffe.predictor import ModelError, UnsupportedError, load

ONES = np.ones((2, 2), np.float32)


def refusal(error, *model, **options):
    with pytest.raises(error) as caught:
        load(*model, device="reference", **options)
    return str(caught.value)


def test_every_unsupported_operator_is_listed_at_once():
    init = net(operator("OddFill", [], "w"), operator("Sqr", "w", "w"))
    branch = net(operator("Hidden", "b", "c"))
    model = net(
        operator("Frobnicate", ["x", "w"], "a"),
        operator("Frobnicate", "a", "a"),
        operator("Sofmax", "a", "b"),
        operator("Wrapper", "b", "y", net=branch),
    )
    message = refusal(UnsupportedError, init, model)
    for words in "OddFill: 1 use", "Frobnicate: 2 uses", "Did you mean Softmax?", "Wrapper", "Hidden":
        assert words in message


def test_chosen_outputs_may_need_an_unsupported_init_operator():
    init = net(operator("OddFill", [], "w"), operator("UnusedFill", [], "v"))
    message = refusal(UnsupportedError, init, net(operator("Add", ["x", "w"], "y")), outputs=["y"])
    assert "OddFill" in message
    assert "UnusedFill" not in message


@pytest.mark.parametrize("args", [{}, {"is_test": 0}])
@pytest.mark.parametrize(("type", "inputs"), [("Dropout", ["x"]), ("SpatialBN", ["x", "s", "b", "m", "v"])])
def test_training_mode_is_not_taken_for_test_mode(type, inputs, args):
    model = net(operator(type, inputs, "y", **args))
    assert f"{type} in training mode" in refusal(UnsupportedError, init_net(), model)


def test_a_training_net_is_called_one():
    model = net(operator("Relu", "x", "y"), operator("ReluGradient", ["y", "y"], "x_grad"))
    assert "training net. Pass outputs=" in refusal(UnsupportedError, init_net(), model)


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (operator("Relu", ["x", "x"], "y"), "number of inputs must be 1, but it is 2"),
        (operator("Conv", "x", "y"), "number of inputs must be 2 to 3, but it is 1"),
        (operator("Relu", "x", ["y", "z"]), "number of outputs must be 1"),
        (operator("Softmax", "x", "y", axis=1.5), "'axis' must be an integer, but it is 1.5"),
        (operator("MaxPool", "x", "y", order="CHW"), "'order' must be NCHW or NHWC, but it is 'CHW'"),
        (operator("Squeeze", "x", "y"), "'dims' is missing"),
    ],
)
def test_arity_and_argument_types(broken, words):
    message = refusal(ModelError, init_net(), net(broken))
    assert message.startswith(f"{broken.type} 'y' (op 0 of net 'predict'): ")
    assert words in message


def test_an_argument_may_repeat_only_with_the_same_value():
    scale = operator("Scale", "x", "y", scale=2.0)
    scale.arg.append(argument("scale", 2.0))
    assert load(init_net(), net(scale), device="reference")(ONES)[0].tolist() == [[2, 2], [2, 2]]
    scale.arg.append(argument("scale", 3.0))
    assert "'scale' has two different values" in refusal(ModelError, init_net(), net(scale))


def test_broken_links():
    relu = operator("Relu", "x", "hidden")
    misspelt = net(relu, operator("Exp", "hiden", "y"), inputs="x")
    assert "Exp 'y' (op 1 of net 'predict') reads 'hiden'" in refusal(ModelError, init_net(), misspelt)
    assert "'z', which nothing writes" in refusal(ModelError, init_net(), net(relu, outputs="z"))
    assert "reads 'v'" in refusal(ModelError, net(operator("Sqr", "v", "w")), net(operator("Add", ["x", "w"], "y")))


def test_missing_weights_are_not_taken_for_inputs(tmp_path):
    model = net(operator("FC", ["x", "fc_w", "fc_b"], "y"), inputs=["x", "fc_w", "fc_b"])
    assert "Blob not found: fc_w, fc_b." in refusal(ModelError, init_net(other=ONES), model)
    assert "Blob not found: fc_b." in refusal(ModelError, init_net(fc_w=ONES), model)
    (tmp_path / "net.pb").write_bytes(model.SerializeToString())
    assert "Pass its init net too" in refusal(ModelError, tmp_path / "net.pb")


def test_a_huge_fill_is_refused_rather_than_allocated():
    init = net(operator("ConstantFill", [], "huge", shape=[2**20, 2**20]))
    assert "huge" in refusal(ModelError, init, net(operator("Add", ["x", "huge"], "y")))
