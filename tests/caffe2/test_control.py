"""Control flow and recurrent networks."""

import pickle

import numpy as np
import pytest
from nets import init_net, net, operator
from numpy.testing import assert_allclose

from recaffe.predictor import ModelError, RecaffeError, UnsupportedError, load

X = np.array([[1, -2], [3, 4]], np.float32)


@pytest.fixture(params=[0, 2])
def build(request):
    def build(*operators, outputs, **weights):
        predictor = load(init_net(**weights), net(*operators, outputs=outputs), optimization=request.param)
        return pickle.loads(pickle.dumps(predictor))

    return build


def test_a_branch_uses_blobs_that_if_does_not_list(build):
    branch = operator("If", "c", [], then_net=net(operator("Add", ["y", "w"], "y")))
    predictor = build(operator("Relu", "x", "y"), branch, outputs="y", w=np.ones(2, np.float32))
    assert predictor({"x": X, "c": True})["y"].tolist() == [[2, 1], [4, 5]]
    assert predictor({"x": X, "c": False})["y"].tolist() == [[1, 0], [3, 4]]


def test_branches_may_give_different_ranks_or_nothing(build):
    then, otherwise = (
        net(operator("Copy", "x", "y"), operator("Copy", "x", "z")),
        net(operator("SumElements", "x", "y")),
    )
    branch = operator("If", "c", [], then_net=then, else_net=otherwise)
    predictor = build(branch, operator("Scale", "y", "y", scale=2.0), outputs=["y", "z"])
    assert [y.tolist() for y in predictor({"x": X, "c": True}).values()] == [(2 * X).tolist(), X.tolist()]
    assert [y.tolist() for y in predictor({"x": X, "c": False}).values()] == [12, []]


def test_do_keeps_its_own_blobs_apart(build):
    body = net(operator("Sqr", "a", "x"), operator("Add", ["x", "a"], "b"))
    do = operator("Do", ["x", "scope"], ["y", "scope"], net=body, inner_blobs=["a", "b"], outer_blobs_idx=[0, 1])
    predictor = build(operator("CreateScope", [], "scope"), do, operator("Sub", ["y", "x"], "z"), outputs=())
    assert predictor.output_names == ["z"]
    assert_allclose(predictor(X)[0], X * X)


@pytest.mark.parametrize("rounds", [0, 1, 4])
def test_while_grows_a_blob_and_changes_the_rank_of_another(build, rounds):
    body = net(
        operator("Add", ["i", "one"], "i"),
        operator("Append", ["rows", "x"], "rows"),
        operator("Add", ["sum", "x"], "sum"),
    )
    predictor = build(
        operator("ConstantFill", [], "i", value=0),
        operator("ConstantFill", [], "sum", value=0.0),
        operator("Copy", "x", "rows"),
        operator("While", "go", [], loop_net=body, cond_net=net(operator("LT", ["i", "n"], "go"))),
        outputs=["rows", "sum"],
        one=np.array(1),
    )
    rows, total = predictor({"x": X, "n": rounds}).values()
    assert rows.tolist() == X.tolist() * (1 + rounds)
    assert total.tolist() == ((rounds * X).tolist() if rounds else 0)


def test_faults_inside_a_branch_are_reported_on_loading(build):
    with pytest.raises(UnsupportedError, match="Frobnicate"):
        build(operator("If", "c", [], then_net=net(operator("Frobnicate", "x", "y"))), outputs="y")
    with pytest.raises(ModelError, match="number of inputs"):
        build(operator("If", "c", [], then_net=net(operator("Relu", ["x", "x"], "y"))), outputs="y")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("steps", [0, 3])
def test_a_recurrent_network_of_lstm_units(build, normal, steps, as_text):
    step = net(
        operator("FC", ["h", "w"], "gates", axis=2),
        operator("Sum", ["gates", "x_t"], "gates"),
        operator("LSTMUnit", ["h", "c", "gates", "lengths", "timestep"], ["new_h", "new_c"], forget_bias=1.0),
    )
    network = operator(
        "RecurrentNetwork",
        ["x", "h0", "c0", "w", "lengths"],
        ["all_h", "last_c", "scratch"],
        step_net=str(step) if as_text else step,
        backward_step_net=net(operator("FCGradient", "h", "h_grad")),
        recurrent_states=["hs", "cs"],
        initial_recurrent_state_ids=[1, 2],
        link_internal=["h", "new_h", "c", "new_c", "x_t"],
        link_external=["hs", "hs", "cs", "cs", "x"],
        link_offset=[0, 1, 0, 1, 0],
        alias_src=["hs", "cs"],
        alias_dst=["all_h", "last_c"],
        alias_offset=[1, -1],
    )
    x, w, h, c, lengths = normal(steps, 2, 12), normal(12, 3), normal(3), normal(2, 3), np.array([steps, 1], np.int32)
    all_h, last_c = build(network, outputs=(), w=w, h0=h, c0=c)({"x": x, "lengths": lengths}).values()
    assert all_h.shape == (steps, 2, 3)
    for t in range(steps):
        admit, keep, emit, new = np.split(h @ w.T + x[t], 4, 1)
        new_c = sigmoid(keep + 1) * c + sigmoid(admit) * np.tanh(new)
        h, c = np.where((t < lengths)[:, None], [sigmoid(emit) * np.tanh(new_c), new_c], np.broadcast_arrays(h, c))
        assert_allclose(all_h[t], h, atol=1e-5)
    assert_allclose(last_c, c[None], atol=1e-5)


def test_gru_unit_drops_ended_states(run, normal):
    h, gates = normal(1, 2, 3), normal(1, 2, 9)
    y = run("GRUUnit", h, gates, np.array([2, 1], np.int32), np.array([1], np.int32), drop_states=1)
    kept = sigmoid(gates[0, 0, 3:6])
    assert_allclose(y[0], [h[0, 0] * kept + np.tanh(gates[0, 0, 6:]) * (1 - kept), np.zeros(3)], atol=1e-6)


def test_the_second_direction_of_an_lstm_reads_backwards(run, normal):
    x, states, weights = normal(4, 2, 3), normal(2, 2, 2, 5), [normal(20, 3), normal(20, 5)]
    both, *_ = run("InferenceLSTM", x, *states, *weights * 2, bidirectional=1, has_biases=0, outputs=3)
    backward, last, _ = run("InferenceLSTM", x[::-1], *states[:, 1:], *weights, has_biases=0, outputs=3)
    assert_allclose(both[::-1, :, 5:], backward, atol=1e-6)
    assert_allclose(last[0], backward[-1])


def test_a_branch_that_is_not_taken_keeps_what_the_init_net_made(build):
    branch = operator("If", "c", [], then_net=net(operator("Relu", "x", "kept")))
    predictor = build(branch, operator("Add", ["kept", "x"], "y"), outputs="y", kept=np.ones((2, 2), np.float32))
    assert_allclose(predictor({"x": X, "c": False})["y"], 1 + X)
    assert_allclose(predictor({"x": X, "c": True})["y"], X.clip(0) + X)
    assert_allclose(predictor({"x": -X, "c": False})["y"], X.clip(0) - X)


@pytest.mark.parametrize("x", [X, X[0], X.astype(np.int64)], ids=["matrix", "vector", "integers"])
def test_what_a_branch_writes_in_one_round_lasts_into_the_next(build, x):
    body = net(
        operator("Add", ["i", "one"], "i"),
        operator("EQ", ["i", "one"], "is_first"),
        operator("If", "is_first", [], then_net=net(operator("Negative", "x", "first"))),
        operator("Add", ["x", "first"], "x"),
    )
    loop = operator("While", "go", [], loop_net=body, cond_net=net(operator("LT", ["i", "n"], "go")))
    predictor = build(operator("ConstantFill", [], "i", value=0), loop, outputs=["x", "first"], one=np.array(1))
    assert [y.tolist() for y in predictor({"x": x, "n": 3}).values()] == [(-2 * x).tolist(), (-x).tolist()]


def test_a_quantized_blob_keeps_its_scale_through_a_branch(build):
    def model(**branches):
        nets = {name: net(operator("Int8Quantize", "x", "q", Y_scale=scale)) for name, scale in branches.items()}
        return build(operator("If", "c", [], **nets), operator("Int8Dequantize", "q", "y"), outputs="y")

    assert_allclose(model(else_net=0.5)({"x": X, "c": False})["y"], X.clip(0))
    with pytest.raises(UnsupportedError, match="the scale or the zero point of 'q' depends on"):
        model(then_net=0.5, else_net=0.25)({"x": X, "c": False})


def test_zeros_that_stand_for_an_output_take_the_dtype_that_a_branch_writes(build):
    branch = operator("If", "c", [], then_net=net(operator("Cast", "x", "y", to="int32")))
    predictor = build(branch, outputs="y", y=np.zeros((1, 2), np.float32))
    results = [predictor({"x": X, "c": is_taken})["y"] for is_taken in (False, True)]
    assert [(y.dtype, y.tolist()) for y in results] == [(np.int32, [[0, 0]]), (np.int32, X.tolist())]
    halves = np.full(2, 0.5, np.float32)
    assert_allclose(build(branch, outputs="y", y=halves)({"x": X, "c": False})["y"], halves)
    with pytest.raises(RecaffeError, match="the dtype of 'y' depends on"):
        predictor({"x": X, "c": False, "y": halves})


def test_a_branchs_scratch_and_its_outputs_are_no_state(build):
    then = net(operator("Cast", "x", "scratch", to="int32"), operator("Cast", "scratch", "y", to="float"))
    seven = np.full((1, 1), 7, np.float32)
    predictor = build(operator("If", "c", [], then_net=then), outputs="y", scratch=seven, y=seven)
    answers = [predictor({"x": X, "c": is_taken})["y"].tolist() for is_taken in (False, True, False)]
    assert answers == [[[7]], X.tolist(), [[7]]]
