import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from nets import net, operator

from recaffe.predictor import InputError, ModelError, extend, load

pytestmark = pytest.mark.usefixtures("registries")


@pytest.fixture
def manual(tmp_path):
    """Runs the manual's examples, one after the other. They hold their own assertions."""
    text = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
    script = tmp_path / "manual.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), "utf-8")
    return runpy.run_path(str(script))


def test_the_manuals_operator_runs_in_onnx_models_too(manual, need):
    model = need("onnx").parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "com.example": 1]> '
        "g (float[N] x) => (float[N] y) { y = com.example.SoftShrink <limit = 2.0> (x) }"
    )
    assert load(model.SerializeToString())(np.array([-3, 1], np.float32))[0].tolist() == [-1, 0]


def test_the_manuals_operator_on_another_dtype_and_with_a_wrong_argument(manual):
    predictor = load(net(operator("SoftShrink", "x", "y")), device="cpu")
    assert [step.device for step in predictor.plan(np.ones(2)).steps] == ["reference"]
    with pytest.raises(ModelError, match="'limit' must be a number"):
        load(net(operator("SoftShrink", "x", "y", limit="wide")))


def test_an_operator_with_two_outputs_an_optional_input_and_sizes_that_depend_on_data():
    @extend.register_operator("Sides", outputs=2, infer=lambda x, at: [x.with_shape([None])] * 2)
    def sides(x, at=None):
        below = x < (0 if at is None else at)
        return x[below], x[~below]

    predictor = load(net(operator("Sides", "x", ["low", "high"])))
    assert [y.tolist() for y in predictor(np.array([1, -2, 3]))] == [[-2], [1, 3]]


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: extend.register_operator("Relu")(lambda x: x), "already an operator"),
        (lambda: extend.register_operator("New")(lambda *xs: xs), "must name each input"),
        (lambda: extend.register_operator("New")(lambda x, *, size: x), "needs a type"),
        (lambda: extend.register_kernel("New"), "no operator named"),
        (lambda: extend.register_pass("fold_constants", print), "already a pass"),
        (lambda: extend.register_pass("new", print, before="nothing"), "no pass named"),
        (lambda: extend.register_backend("cpu", print), "already a device"),
    ],
)
def test_mistakes_are_named(register, message):
    with pytest.raises(InputError, match=message):
        register()


def test_an_operator_that_changes_its_input_spoils_no_other_reader():
    @extend.register_operator("IncrementInPlace")
    def increment(x):
        x += 1
        return x

    model = net(operator("Relu", "x", "h"), operator("IncrementInPlace", "h", "s"), operator("Add", ["h", "s"], "y"))
    assert load(model)(np.ones(2, np.float32))[0].tolist() == [3, 3]
