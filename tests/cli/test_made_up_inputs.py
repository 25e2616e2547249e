import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import Predictor, make_predictor_config, tools


@pytest.fixture
def made_up(tmp_path, save_onnx):
    """The inputs for a graph, once the model has taken them."""

    def make(graph, shapes=None):
        save_onnx(tmp_path / "m.onnx", graph)
        config = make_predictor_config(tmp_path / "m.onnx", device="reference")
        inputs = tools.example_inputs(config, shapes)
        Predictor(config)(inputs)
        return inputs

    return make


def test_an_unnamed_batch_is_the_same_on_any_axis(made_up):
    inputs = made_up("(float[?,2] x, float[3,?,2] state) => (float[] y) { y = Add(x, state) }")
    assert (inputs["x"].shape, inputs["state"].shape) == ((1, 2), (3, 1, 2))
    assert made_up("(float[?,2] x, float[3,?,2] s) => (float[] y) { y = Add(x, s) }", {"x": [5, 2]})["s"].shape[1] == 5


def test_a_named_batch_is_one_on_any_axis(made_up):
    inputs = made_up("(float[b,2] x, float[3,b,2] state) => (float[] y) { y = Add(x, state) }")
    assert inputs["state"].shape == (3, 1, 2)


def test_weights_settle_open_sizes(made_up):
    graph = """(float[n,c,t] x) => (float[] y) <float[1,3,2] w = {1,1,1,1,1,1}, float[5] places = {1,2,3,4,5}> {
        h = Conv<strides=[2]>(x, w)
        y = Add(h, places) }"""
    assert made_up(graph)["x"].shape == (1, 3, 11)


CACHED = """(float[b,new] x, float[b,all] mask, float[b,old,1] past) => (float[] y, float[] present)
    <int64[1] k = {2}> {
    keys = Unsqueeze(x, k)
    present = Concat<axis=1>(past, keys)
    y = MatMul(mask, present) }"""


def test_a_cache_starts_empty_and_the_mask_covers_it(made_up):
    assert [x.shape[1] for x in made_up(CACHED).values()] == [64, 64, 0]
    assert made_up(CACHED, {"x": [1, 1], "past": [1, 9, 1]})["mask"].shape == (1, 10)


def test_joined_equals_are_no_cache(made_up):
    inputs = made_up("(float[1,m] a, float[1,n] b) => (float[] y) { y = Concat<axis=1>(a, b) }")
    assert inputs["a"].shape == inputs["b"].shape == (1, 64)


@pytest.mark.parametrize("rows", [1, 3])
def test_indices_cover_their_table(made_up, rows):
    table = ",".join("1" * rows)
    inputs = made_up(f"(int64[1,n] i) => (float[] y) <float[{rows}] t = {{{table}}}> {{ y = Gather(t, i) }}")
    assert np.unique(inputs["i"]).tolist() == list(range(rows))


def test_a_length_is_that_of_its_sequence(made_up):
    graph = """(float[1,n] x, int64[1] length) => (bool[] y) <int64 zero = {0}, int64 one = {1}> {
        shape = Shape(x)
        count = Gather(shape, one)
        places = Range(zero, count, one)
        y = Less(places, length) }"""
    assert made_up(graph, {"x": [1, 7]})["length"].tolist() == [7]


def test_a_switch_gets_the_value_that_is_asked_for_and_the_size_fits_its_branch(made_up):
    graph = """(float[?,?] x, int64 rate) => (float[] y) <int64 usual = {16000}> {
        is_usual = Equal(rate, usual)
        y = If(is_usual) <
            then_branch = a () => (float[] z) <int64[2] frames = {-1, 256}> { z = Reshape(x, frames) },
            else_branch = b () => (float[] z) { z = Neg(x) }> }"""
    inputs = made_up(graph)
    assert (inputs["rate"], inputs["x"].shape) == (16000, (1, 512))


@pytest.mark.parametrize("command", ["trace", "inspect", "bench", "compare"])
def test_a_refusal_says_that_the_inputs_were_made_up(recaffe, save_onnx, command):
    save_onnx("m.onnx", "(float[n] x) => (float[] y) <int64[2] s = {-1, 1001}> { y = Reshape(x, s) }")
    _, out, err = recaffe(f"{command} m.onnx --device reference")
    advice = "The input 'x' was made up. Give a real one with -i x=FILE, or other sizes with --shape x=SIZES."
    assert advice in " ".join((out + err).split())
    np.save("bad.npy", np.zeros(3, np.float32))
    _, out, err = recaffe(f"{command} m.onnx --device reference -i bad.npy")
    assert "made up" not in out + err


def test_numbered_inputs_are_listed_once(recaffe, save_onnx):
    save_onnx("m.onnx", "(float[2] x0, float[2] x1, float[2] x2) => (float[2] y) { y = Sum(x0, x1, x2) }")
    assert recaffe("trace m.onnx --device reference")[2] == "Made-up inputs: x{0..2} float32[2]\n"


def test_a_mask_covers_a_cache_that_may_have_room_to_spare():
    parser = pytest.importorskip("onnx.parser")
    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[1,new,8] x, int32[1,all] mask, float[1,1,old,8] k, float[1,1,old,8] v) => (float[] y)
        <int32 one = {1}, int64 axis = {1}, int64[1] axes = {1}> {
            seen = ReduceSum<keepdims=0>(mask, axes)
            last = Sub(seen, one)
            shape = Shape(mask)
            wide = Gather(shape, axis)
            total = Cast<to=6>(wide)
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, k, v, last, total) }""")
    config = make_predictor_config(model, device="reference")
    for shapes, length in ({"x": [1, 5, 8]}, 5), ({"x": [1, 1, 8], "k": [1, 1, 20, 8]}, 21):
        inputs = tools.example_inputs(config, shapes)
        assert inputs["mask"].shape == (1, length)
        assert Predictor(config)(inputs)["y"].shape == inputs["x"].shape


def test_an_axis_that_is_named_as_a_sum_is_that_sum(made_up):
    graph = '(float[new] x, float["old + new + 1"] mask, float[old] past) => (float[] y) { y = Neg(x) }'
    assert made_up(graph, {"x": [2], "past": [5]})["mask"].shape == (8,)


def test_a_caffe2_model_gets_the_shape_of_its_placeholder():
    predict = net(operator("Relu", "data", "y"), inputs=["data"], outputs=["y"])
    config = make_predictor_config(init_net(data=np.zeros((1, 3, 5, 4), np.float32)), predict)
    assert tools.example_inputs(config)["data"].shape == (1, 3, 5, 4)
