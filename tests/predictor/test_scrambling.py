"""A model that is built for one size refuses others, and any other model takes them."""

import itertools

import numpy as np
import onnx
import pytest
from nets import init_net, net, operator

from recaffe.predictor import InputError, RecaffeError, load
from recaffe.predictor.classic import workspace
from recaffe.predictor.classic.onnx import backend
from recaffe.predictor.specializing import scrambling

SAVED = (1, 4, 6, 8)


def pair(*operators, dummy=SAVED):
    weights = {"x": np.zeros(dummy, np.float32), "w": np.ones((2, 4 * 6 * 8), np.float32)}
    return init_net(**weights), net(*operators, inputs=["x", "w"], outputs="y")


def reshape(*shape, source="x"):
    return operator("Reshape", source, ["y", "old"], shape=shape)


def picture(shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


RELU, FC = operator("Relu", "y", "y"), operator("FC", ["y", "w"], "y")
SWAP = operator("Transpose", "y", "y", axes=[0, 2, 1])


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize(
    ("operators", "shape"),
    [
        ([reshape(1, 2, 2, 6, 8)], (1, 4, 3, 16)),
        ([reshape(1, 2, 2, 6, 8)], (1, 4, 8, 6)),
        ([reshape(1, 2, 2, 6, 8)], (1, 4, 7, 9)),
        ([reshape(1, 2, 2, 6, 8)], (4, 4, 3, 4)),
        ([reshape(-1, 2, 2, 6, 8)], (1, 4, 12, 16)),
        ([reshape(0, -1, 6, 8)], (1, 4, 12, 8)),
        ([reshape(1, 4, -1, 8)], (1, 4, 6, 16)),
        ([reshape(-1, 192), FC], (1, 4, 12, 8)),
        ([reshape(0, -1), RELU, FC], (2, 4, 3, 16)),
        ([operator("FC", ["x", "w"], "y")], (1, 4, 8, 6)),
        ([reshape(0, 0, -1), RELU, SWAP, reshape(0, 6, 8, -1, source="y")], (1, 4, 3, 16)),
    ],
)
def test_a_size_that_would_be_scrambled_is_refused(operators, shape, level):
    predictor = load(*pair(*operators), optimization=level, device="reference")
    (before,) = predictor(picture(SAVED))
    for attempt in predictor, predictor.plan, predictor:
        with pytest.raises(InputError, match="Resize the picture to a width of 8 and a height of 6"):
            attempt(picture(shape))
    np.testing.assert_array_equal(predictor(picture(SAVED))[0], before)


@pytest.mark.parametrize(
    ("operators", "shape"),
    [
        ([reshape(-1, 2, 2, 6, 8)], (3, 4, 6, 8)),
        ([reshape(-1, 192), FC], (3, 4, 6, 8)),
        ([operator("FC", ["x", "w"], "y")], (3, 4, 6, 8)),
        ([reshape(0, 0, -1)], (2, 4, 3, 16)),
        ([reshape(0, -1, 0, 0)], (2, 4, 5, 7)),
        ([reshape(1, 4, -1, 8)], (1, 4, 11, 8)),
        ([reshape(0, 0, 0, -1, 2)], (1, 4, 3, 16)),
        ([operator("NCHW2NHWC", "x", "y"), reshape(0, -1, 2, source="y")], (2, 4, 3, 16)),
        ([operator("AveragePool", "x", "y", global_pooling=1), reshape(1, 4, source="y")], (1, 4, 3, 16)),
        ([operator("MaxPool", "x", "y", kernel=2, stride=2), reshape(1, 48, source="y")], (1, 4, 7, 9)),
        ([reshape(0, 0, -1), operator("ReduceBackMean", "y", "y"), reshape(1, 4, source="y")], (1, 4, 3, 16)),
        (
            [operator("Shape", "x", "s"), reshape(0, 0, -1), operator("Reshape", ["y", "s"], ["y", "old"])],
            (1, 4, 3, 16),
        ),
    ],
)
def test_a_size_that_the_model_takes_is_accepted(operators, shape):
    without_example = load(*pair(*operators, dummy=(1, 1)), device="reference")
    (y,) = load(*pair(*operators), device="reference")(picture(shape))
    np.testing.assert_array_equal(y, without_example(picture(shape))[0], strict=True)


def test_a_picture_with_a_channel_axis_that_the_dummy_lacks_is_checked_too():
    predictor = load(*pair(reshape(-1, 192), dummy=(1, 12, 16)))
    assert predictor(picture((2, 1, 12, 16)))[0].shape == (2, 192)
    with pytest.raises(InputError, match="a width of 16 and a height of 12"):
        predictor(picture((1, 1, 16, 12)))


def test_a_batch_that_a_reshape_would_mix_is_refused():
    with pytest.raises(InputError, match="Feed it in batches of 1"):
        load(*pair(reshape(1, 2, -1, 6, 8)))(picture((2, 4, 6, 8)))


@pytest.mark.parametrize(("dummy", "shape"), [((1, 1, 1, 1), (1, 4, 6, 8)), ((1, 1, 12, 16), (2, 12, 16, 1))])
def test_a_dummy_that_does_not_fit_or_only_has_its_ones_elsewhere_forbids_nothing(dummy, shape):
    (y,) = load(*pair(reshape(-1, 192), dummy=dummy))(picture(shape))
    np.testing.assert_array_equal(y, picture(shape).reshape(-1, 192))


QUANTIZED_PRODUCTS = {
    "dequantized": "real = DequantizeLinear(w, scale, zero)  y = MatMul(flat, real)",
    "dynamic": "q, s, z = DynamicQuantizeLinear(flat)  sums = MatMulInteger(q, w, z, zero)  y = Cast<to = 1>(sums)",
    "static": """q = QuantizeLinear(flat, scale, zero)  p = QLinearMatMul(q, scale, zero, w, scale, zero, scale, zero)
        y = DequantizeLinear(p, scale, zero)""",
}


@pytest.mark.parametrize("name", QUANTIZED_PRODUCTS)
def test_quantized_weights_are_fixed_for_one_size_too(name):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]> g (float[1,1,2,3] x) => (float[?,1] y)
        <uint8[6,1] w = {{1, 2, 3, 4, 5, 6}}, float scale = {{1}}, uint8 zero = {{0}}>
        {{ flat = Flatten(x)  {QUANTIZED_PRODUCTS[name]} }}"""
    )
    predictor = load(model, input_shapes={"x": None}, device="reference")
    assert predictor(picture((2, 1, 2, 3)))[0].shape == (2, 1)
    with pytest.raises(InputError, match="a width of 3 and a height of 2"):
        predictor(picture((1, 1, 3, 2)))


def test_an_int8_layer_is_fixed_for_one_size():
    init = init_net(x=np.zeros((1, 2, 3, 1), np.float32), w=np.ones((1, 6), np.float32))
    init.op.append(operator("Int8Quantize", "w", "codes", Y_scale=1.0))
    layers = operator("Int8Quantize", "x", "q", Y_scale=1.0), operator("Int8FC", ["q", "codes"], "y", Y_scale=1.0)
    predictor = load(init, net(*layers, inputs=["x", "codes"], outputs="y"), device="reference")
    assert predictor(picture((2, 2, 3, 1)))[0].tolist() == [[15], [51]]
    with pytest.raises(InputError, match="would scramble"):
        predictor(picture((1, 3, 2, 1)))


def test_a_replaced_declaration_serves_as_the_example():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]> g (float[1,4,6,8] x) => (float[?,2,2,6,8] y) {
            shape = Constant<value_ints = [-1, 2, 2, 6, 8]>()
            y = Reshape(x, shape)
        }"""
    )
    for run in load(model, input_shapes={"x": None}), backend.prepare(model).run:
        assert run(picture((3, 4, 6, 8)))[0].shape == (3, 2, 2, 6, 8)
        with pytest.raises(RecaffeError, match=r"would scramble.*height of 6\.$"):
            run(picture((1, 4, 3, 16)))
    with pytest.raises(InputError, match="would scramble"):
        load(model, input_shapes={"x": [1, 4, 3, 16]})(picture((1, 4, 3, 16)))


def test_export_leaves_no_size_open_that_would_be_scrambled(tmp_path):
    load(*pair(reshape(-1, 2, 2, 6, 8))).export_onnx(tmp_path / "model.onnx", picture(SAVED))
    assert load(tmp_path / "model.onnx").config.declared["x"].shape == ("batch", 4, 6, 8)


def test_the_classic_api_refuses_too():
    with workspace.WorkspaceGuard("scrambling"):
        predictor = workspace.Predictor(*pair(reshape(1, 2, 2, 6, 8)))
        with pytest.raises(RuntimeError, match="would scramble"):
            predictor.run([picture((1, 4, 3, 16))])
        np.testing.assert_array_equal(predictor.run([picture(SAVED)])[0].ravel(), picture(SAVED).ravel())


def test_new_sizes_are_neither_lowered_nor_followed_again(monkeypatch):
    predictor = load(*pair(operator("MaxPool", "x", "y", kernel=2, stride=2), reshape(0, 0, -1, source="y")))
    predictor(picture((1, 4, 20, 30)))
    monkeypatch.setattr(scrambling, "specialize", None)
    predictor(picture((2, 4, 6, 30)))
    monkeypatch.setattr(scrambling, "first_to_scramble", None)
    for height in range(21, 40):
        assert predictor(picture((1, 4, height, 2 * height)))[0].shape == (1, 4, height // 2 * height)


@pytest.mark.parametrize("target", [(1, 4, -1, 4), (-1, 48), (1, 48), (0, -1, 3, 4), (0, 0, -1)])
def test_what_is_refused_does_not_depend_on_the_sizes_before(target):
    nets = pair(operator("MaxPool", "x", "y", kernel=2, stride=2), reshape(*target, source="y"))
    config = load(*nets, device="reference").config
    weights = config.variants().weights

    def is_refused(check, feeds):
        try:
            check(feeds)
        except InputError:
            return True
        return False

    used = scrambling.ScramblingCheck(config.net, weights)
    for batch, height, width in itertools.product([1, 2], [12, 7, 6, 2, 1, 8], [8, 9, 16, 6, 2]):
        feeds = {"x": picture((batch, 4, height, width))}
        assert is_refused(used, feeds) == is_refused(scrambling.ScramblingCheck(config.net, weights), feeds)
