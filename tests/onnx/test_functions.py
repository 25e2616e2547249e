"""A model's own functions."""

import numpy as np
import onnx
import pytest

from recaffe.predictor import ModelError, UnsupportedError, load

LEAK = "Leak <slope: float = 0.5> (x) => (y) { t = LeakyRelu<alpha: float = @slope>(x)  y = Identity(t) }"


def with_functions(graph, *functions, opset=18, imports='"": 18, "own": 1'):
    header = f'<domain: "own", opset_import: ["": {opset}, "own": 1]>'
    bodies = " ".join(f"{header} {function}" for function in functions)
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph} {bodies}")


def test_an_attribute_that_a_call_leaves_out_has_its_default(agrees, noise):
    graph = "g (float[N] x) => (float[N] y, float[N] z) { y = own.Leak(x)  z = own.Leak<slope = 0.25>(x) }"
    agrees(with_functions(graph, LEAK), {"x": noise(9)})


def test_defaults_hold_through_callers_and_subgraphs(agrees, noise):
    net = with_functions(
        """g (float[N] x, bool c) => (float[N] y, float[N] z) {
            t = own.Twice(x)  z = own.Twice<a = 0.25>(t)
            y = If(c) <then_branch = a () => (float[N] u) { u = own.Leak(t) },
                       else_branch = b () => (float[N] v) { v = own.Twice(t) }> }""",
        LEAK,
        "Twice <a> (x) => (y) { t = own.Leak<slope: float = @a>(x)  y = own.Leak(t) }",
    )
    agrees(net, *({"x": noise(9), "c": np.array(flag)} for flag in (True, False)))


def test_a_function_of_another_opset_runs_if_its_operators_are_the_same_there(agrees, noise):
    graph = "g (float[N,2,2] x) => (float[N,2,2] y) { y = own.F(x) }"
    function = "F (x) => (y) { y = Softmax(x) }"
    agrees(with_functions(graph, function, opset=13), {"x": noise(3, 2, 2)})
    with pytest.raises(UnsupportedError, match=r"own\.F"):
        load(with_functions(graph, function, opset=11))


def test_a_model_without_an_opset_has_that_of_its_functions():
    graph = "g (float[1,2,2] x) => (float[1,2,2] y) { y = own.F(x) }"
    net = with_functions(graph, "F (x) => (y) { y = Softmax(x) }", opset=11, imports='"own": 1')
    np.testing.assert_array_equal(load(net, device="reference")(np.zeros((1, 2, 2), np.float32))[0], 0.25)


def test_functions_that_call_each_other_are_refused():
    functions = "F (x) => (y) { y = own.G(x) }", "G (x) => (y) { y = own.F(x) }"
    with pytest.raises(ModelError, match="functions"):
        load(with_functions("g (float[N] x) => (float[N] y) { y = Neg(x) }", *functions))


def test_a_damaged_opset_is_refused(model):
    with pytest.raises(UnsupportedError, match="Relu of opset"):
        load(model("g (float[N] x) => (float[N] y) { y = Relu(x) }", opset=-(2**40)))


@pytest.mark.parametrize(
    "imports", ['"": 11, "ai.onnx": 13', '"ai.onnx": 11, "": 13', '"": 11, "": 13', '"ai.onnx": 13, "": 11']
)
@pytest.mark.parametrize("place", ["model", "function", "only function"])
def test_the_highest_import_of_the_standard_binds(imports, place):
    """Softmax joins the last two axes in opset 11, which would give 0.25."""
    own = {"model": imports, "function": '"": 18, "own": 1', "only function": '"own": 1'}[place]
    call = "Softmax" if place == "model" else "own.F"
    net = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: [{own}]> g (float[1,2,2] x) => (float[1,2,2] y) {{ y = {call}(x) }}
        <domain: "own", opset_import: [{imports}]> F (x) => (y) {{ y = Softmax(x) }}"""
    )
    np.testing.assert_array_equal(load(net, device="reference")(np.zeros((1, 2, 2), np.float32))[0], 0.5)
