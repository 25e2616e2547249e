"""A seed gives every fresh predictor the same sequence of draws."""

import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
from nets import init_net, net, operator
from text_models import parsed

from recaffe.predictor import InputError, Predictor, load, make_predictor_config, tools
from recaffe.predictor.classic import core, workspace

X = np.full((8, 16), 0.5, np.float32)
CAFFE2 = {
    "GaussianFill": {},
    "UniformFill": {},
    "UniformIntFill": {"max": 1000},
    "XavierFill": {},
    "MSRAFill": {},
    "WeightedSample": {},
}
ONNX = {
    "RandomNormal": "<shape = [8, 16], seed = {}>()",
    "RandomUniform": "<shape = [8, 16], seed = {}>()",
    "RandomNormalLike": "<seed = {}>(x)",
    "RandomUniformLike": "<seed = {}>(x)",
    "Bernoulli": "<seed = {}>(x)",
}


def seeded(message, seed):
    message.device_option.random_seed = seed
    return message


def model_of(name, seed):
    if name in CAFFE2:
        return net(seeded(operator(name, "x", "y", **CAFFE2[name]), seed), inputs="x", outputs="y")
    return parsed(f"g (float[8,16] x) => (float[8,16] y) {{ y = {name}{ONNX[name].format(float(seed))} }}")


def draws(predictor, count=3, inputs=X):
    return [predictor(inputs)[0].tobytes() for _ in range(count)]


@pytest.mark.parametrize("name", [*CAFFE2, *ONNX])
def test_the_seed_alone_decides_the_sequence(name):
    config = make_predictor_config(model_of(name, 0), device="cpu")
    sequence = draws(Predictor(config))
    assert len(set(sequence)) == 3
    assert draws(load(model_of(name, 0), device="cpu")) == sequence
    assert set(draws(load(model_of(name, 1), device="cpu"))).isdisjoint(sequence)
    for options in {"optimization": 0}, {"optimization": 1, "threads": 1}, {"device": "reference"}:
        other = Predictor(replace(config, **options))
        for expected in sequence:
            (y,) = other(X)
            np.testing.assert_allclose(y.ravel(), np.frombuffer(expected, y.dtype), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["UniformFill", "RandomUniformLike"])
def test_only_successful_calls_advance_a_predictor(name):
    config = make_predictor_config(model_of(name, 7), device="cpu")
    sequence, predictor = draws(Predictor(config), 4), Predictor(config)
    predictor.plan(X)
    predictor.graph(X)
    assert draws(predictor, 1) == sequence[:1]
    tools.trace(predictor, X)
    tools.check_steps(predictor, X)
    predictor.close()
    config.workspace["unrelated"] = X
    assert draws(Predictor(config), 2) == sequence[:2]
    assert draws(pickle.loads(pickle.dumps(predictor))) == draws(predictor) == sequence[1:]
    predictor.reset()
    assert draws(predictor, 4) == sequence


def test_a_call_that_fails_after_drawing_leaves_no_trace():
    model = net(seeded(operator("UniformFill", [], "u", shape=[9]), 3), operator("Gather", ["u", "i"], "y"))
    predictor, indices = load(model), np.arange(9)
    with pytest.raises(InputError):
        predictor(indices + 9)
    assert draws(predictor, inputs=indices) == draws(load(model), inputs=indices)


def test_the_count_of_calls_is_hidden():
    model = model_of("UniformFill", 7)
    predictor = load(model)
    assert (predictor.input_names, list(predictor({"x": X})), list(predictor.config.workspace)) == (["x"], ["y"], [])
    assert "private" not in repr(tools.inspect(model, inputs={"x": X}).blobs)


@pytest.mark.parametrize(
    "model",
    [
        net(operator("UniformFill", "x", "y", random_seed=1), operator("Relu", "y", "y")),
        net(operator("UniformFill", "x", "y"), seeded(operator("GaussianFill", "x", "z"), 1), outputs=["y", "z"]),
        parsed("g (float[8,16] x) => (float[8,16] y) { y = RandomNormalLike(x) }"),
    ],
)
def test_without_a_seed_draws_are_random(model):
    assert len({*draws(load(model)), *draws(load(model))}) == 6


def test_an_operator_takes_the_seed_of_its_net_unless_it_has_one():
    expected = draws(load(model_of("UniformFill", 7)))
    on_gpu = operator("UniformFill", "x", "y")
    on_gpu.device_option.device_type = 1
    assert draws(load(seeded(net(on_gpu), 7))) == expected
    assert draws(load(seeded(model_of("UniformFill", 7), 8))) == expected


def test_seeded_init_nets_make_the_same_weights():
    def weights(seed):
        init = seeded(net(operator("XavierFill", [], "w", shape=[4, 16])), seed)
        return load(init, net(operator("FC", ["x", "w"], "y"))).config.workspace["w"].tobytes()

    assert weights(2**32 - 1) == weights(2**32 - 1) != weights(2**32 - 2)


def test_each_round_of_nested_loops_draws_anew():
    model = parsed(
        """g (int64 n) => (float[?,?,4] y) {
            y = Loop(n, "") <body = outer (int64 i, bool c) => (bool d, float[?,4] rows) {
                d = Identity(c)
                rows = Loop(n, "") <body = inner (int64 j, bool e) => (bool f, float[4] row) {
                    f = Identity(e)
                    row = RandomUniform<shape = [4], seed = -1.5>()
                }>
            }>
        }"""
    )
    sequence = draws(load(model), inputs=np.array(3))
    assert len(np.unique(np.frombuffer(b"".join(sequence), np.float32))) == 3 * 3 * 3 * 4
    assert draws(load(model, optimization=0, device="reference"), inputs=np.array(3)) == sequence


def test_a_while_draws_the_same_whether_or_not_its_first_round_is_set_apart():
    body = net(
        operator("UniformFill", [], "u", shape=[1, 4]),
        operator("Concat", ["rows", "u"], ["rows", "sizes"], axis=0),
        operator("Add", ["i", "one"], "i"),
        operator("LT", ["i", "n"], "go"),
    )
    start = [
        operator("ConstantFill", [], "rows", shape=[0, 4]),
        operator("ConstantFill", [], "i", shape=[1], value=0),
        operator("LT", ["i", "n"], "go"),
    ]
    model = seeded(net(*start, operator("While", "go", [], loop_net=body), outputs="rows"), 5)
    init, n = init_net(one=np.ones(1, np.int64)), np.array([3])
    sequence = draws(load(init, model), inputs=n)
    assert len(np.unique(np.frombuffer(b"".join(sequence), np.float32))) == 3 * 3 * 4
    assert draws(load(init, model, extra_outputs=["u"]), inputs=n) == sequence  # "u" first has a rank in round 1


@pytest.mark.parametrize("name", ["GaussianFill", "Bernoulli"])
def test_export_keeps_the_seed(name, tmp_path):
    predictor, path = load(model_of(name, 7)), tmp_path / "noise.onnx"
    sequence = draws(predictor)
    predictor.export_onnx(path, X)
    graph = onnx.load(path).graph
    assert [x.name for x in (*graph.input, *graph.output)] == ["x", "y"]
    assert [a.f for node in graph.node for a in node.attribute if a.name == "seed"] == [7]
    assert draws(load(path)) == sequence


@pytest.mark.parametrize("reads", [[], ["x"]])
def test_a_classic_net_starts_its_sequence_when_it_is_created(reads):
    def fetched(run):
        run(model)
        return workspace.FetchBlob("y").tobytes()

    shape = {} if reads else {"shape": list(X.shape)}
    model = net(core.CreateOperator("UniformFill", reads, "y", random_seed=7, **shape), inputs="x", outputs="y")
    sequence = draws(load(model_of("UniformFill", 7)))
    with workspace.WorkspaceGuard(f"seeds {reads}"):
        workspace.FeedBlob("x", X)
        workspace.CreateNet(model)
        assert [fetched(workspace.RunNet), fetched(workspace.RunNet)] == sequence[:2]
        assert fetched(workspace.RunNetOnce) == fetched(workspace.RunNetOnce) == sequence[0]
        assert fetched(workspace.RunNet) == sequence[2]
        workspace.CreateNet(model, overwrite=True)
        assert fetched(workspace.RunNet) == sequence[0]
        predictor = workspace.Predictor(net(), model)
        assert [predictor.run([X])[0].tobytes() for _ in sequence] == sequence
        assert workspace.Blobs() == ["x", "y"]
