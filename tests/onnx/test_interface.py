import pickle

import numpy as np
import onnx
import pytest

from recaffe.predictor import InputError, ModelError, Predictor, Workspace, load, make_predictor_config

X = np.float32([[1, 2]])


@pytest.fixture
def scale(model):
    graph = "g (float[batch,2] x, float[2] w) => (float[batch,2] y) { scaled = Mul(x, w) y = Neg(scaled) }"
    return model(graph, w=np.float32([2, 3]))


def renamed(model, **names):
    for info in (*model.graph.input, *model.graph.output):
        info.name = names.get(info.name, info.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in ends] for ends in (node.input, node.output))
    return model


def test_messages_bytes_files_and_folders_give_one_answer(scale, tmp_path):
    onnx.save(scale, tmp_path / "model.bin")
    before = scale.SerializeToString()
    for source in scale, before, tmp_path / "model.bin", tmp_path:
        assert load(source)(X)[0].tolist() == [[-2, -6]]
    assert scale.SerializeToString() == before


def test_an_initializer_is_a_default(scale):
    predictor = load(scale)
    assert predictor.input_names == ["x"]
    assert predictor({"x": X, "w": np.ones(2)})["y"].tolist() == [[-1, -2]]
    assert predictor({"x": X})["y"].tolist() == [[-2, -6]]
    predictor.config.workspace["w"] = np.float32([0, 1])
    assert predictor({"x": X})["y"].tolist() == [[0, -2]]


def test_weights_from_a_parent(scale):
    parent = Workspace()
    with pytest.raises(ModelError, match="Blob not found: w"):
        load(scale, parent=parent, run_init=False)
    parent["w"] = np.float32([5, 5])
    assert load(scale, parent=parent, run_init=False)(X)[0].tolist() == [[-5, -10]]


def test_inner_values_as_outputs(scale):
    assert load(scale, outputs=["scaled"])(X)[0].tolist() == [[2, 6]]
    assert load(scale, extra_outputs=["scaled", "w", "x"]).output_names == ["y", "scaled", "w", "x"]
    with pytest.raises(InputError, match=r"no value named 'scale'. Did you mean 'scaled'"):
        load(scale, outputs=["scale"])


def test_metadata_and_declared_types(scale):
    scale.producer_name = "hand"
    onnx.helper.set_model_props(scale, {"labels": "a,b"})
    config = make_predictor_config(scale)
    assert config.metadata == {"producer_name": "hand", "labels": "a,b"}
    assert config.declared["x"] == (np.float32, ("batch", 2))


def test_declared_dtypes_convert_within_their_kind(scale):
    assert load(scale)(np.float64(X))[0].dtype == np.float32
    with pytest.raises(InputError, match=r"needs float32. Convert it with .astype\(np.float32\)"):
        load(scale)(np.uint8(X))


def test_declared_shapes_are_held_until_overridden(model, noise):
    net = model("g (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Relu(x) }")
    predictor = load(net)
    predictor(noise(1, 3, 4, 4))
    with pytest.raises(InputError, match=r"(?s)declares the shape \[1, 3, 4, 4\].*input_shapes.*looks like NHWC"):
        predictor(noise(1, 4, 4, 3))
    assert load(net, input_shapes={"x": ["n", 3, None, -1]})(noise(2, 3, 5, 6))[0].shape == (2, 3, 5, 6)
    assert load(net, input_shapes={"x": None})(noise(7))[0].shape == (7,)


@pytest.mark.parametrize("shapes", [{"z": [1]}, {"x": 3}, {"x": [1.5]}, {"x": [-2]}, [1, 2]])
def test_bad_input_shapes(scale, shapes):
    with pytest.raises(InputError, match="input_shapes"):
        load(scale, input_shapes=shapes)


def test_names_answer_without_their_port(scale):
    net = renamed(scale, x="input:0", y="output:0", scaled="inner:0")
    predictor = load(net, extra_outputs=["inner"], input_shapes={"input": [1, 2]})
    for _ in range(2):
        results = predictor({"input": X})
        assert list(results) == ["output:0", "inner:0"]
        assert results["output"].tolist() == [[-2, -6]]
    with pytest.raises(InputError, match="feeds 'input:0' twice"):
        predictor({"input": X, "input:0": X})


def test_an_ambiguous_short_name_answers_to_nothing(model):
    predictor = load(renamed(model("g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }"), a="x:0", b="x:1"))
    with pytest.raises(InputError, match=r"no input named x. Its inputs are: x:0, x:1"):
        predictor({"x": X[0], "x:1": X[0]})


def test_pickling_with_functions_and_subgraphs(model, noise):
    net = model(
        """g (float[N] x, bool c) => (float[N] y) { y = If(c) <
            then_branch = a () => (float[N] t) { t = Mish(x) }, else_branch = b () => (float[N] e) { e = Neg(x) } > }"""
    )
    x = noise(5)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(load(net)))([x, True])[0], x * np.tanh(np.logaddexp(x, 0)), 1e-5
    )


@pytest.fixture
def cache(model):
    return model(
        """g (float[batch,new] x, float[batch,old] past, float[batch,1] count)
             => (float[batch,1] y, float[batch,all] present, float[batch,1] counted) {
            present = Concat<axis=1>(past, x)  counted = Add(count, one)
            total = ReduceSum(present, axes)  y = Div(total, counted) }""",
        one=np.float32(1),
        axes=[1],
    )


PAIRS = {"past": "present", "count": "counted"}


def test_memories_start_empty_or_at_zero_and_follow_the_batch(cache):
    predictor = load(cache, memories=PAIRS)
    assert (predictor.input_names, predictor.output_names) == (["x"], ["y"])
    assert [predictor(X)[0].item() for _ in range(2)] + [predictor(2 * X[:, :1] + 1)[0].item()] == [3, 3, 3]
    assert predictor(np.float32([[11]]))[0].item() == 5
    predictor.reset()
    assert predictor(np.float32([[1], [2]]))[0].tolist() == [[1], [2]]


def test_memories_belong_to_one_predictor_and_survive_a_failed_call(cache):
    config = make_predictor_config(cache, memories=PAIRS, extra_outputs=["present"])
    first, second = Predictor(config), Predictor(config)
    first(X)
    with pytest.raises(InputError, match="Concat 'present'"):
        first(np.ones((3, 1), np.float32))
    assert pickle.loads(pickle.dumps(first))(X)[1].tolist() == first(X)[1].tolist() == [[1, 2, 1, 2]]
    assert second(X)[1].tolist() == [[1, 2]]


def test_a_memory_may_be_fed_or_start_from_the_workspace(cache):
    predictor = load(cache, memories=PAIRS, extra_outputs=["present"])
    predictor({"x": X, "past": np.float32([[9]])})
    assert predictor(X)[1].tolist() == [[9, 1, 2, 1, 2]]
    predictor.config.workspace["past"] = np.float32([[7]])
    assert predictor(X)[1].tolist() == [[7, 1, 2]]


def test_a_memory_without_names_follows_the_shape_rules(cache):
    predictor = load(cache, memories=PAIRS, input_shapes={"past": [None, None]}, extra_outputs=["present"])
    assert predictor(np.float32([[1], [2]]))[1].tolist() == [[1], [2]]


def test_a_memory_gets_the_width_that_the_weights_require(model):
    net = model(
        """g (float[batch,3] x, float[batch,hidden] h) => (float[batch,hidden] y, float[batch,hidden] next) {
            mixed = MatMul(h, w)  next = Add(mixed, x)  y = Neg(next) }""",
        w=np.eye(3, dtype=np.float32),
    )
    predictor, x = load(net, memories={"h": "next"}), np.ones((2, 3), np.float32)
    assert [predictor(x)[0].tolist() for _ in range(2)] == [(-x).tolist(), (-2 * x).tolist()]


def test_a_memory_whose_first_size_nothing_tells_must_be_given(model):
    net = model(
        """g (float[batch,1] x, float[batch,head] h) => (float[batch,1] y, float[batch,head] next) {
            next = Add(h, one)  total = ReduceSum(next, axes)  y = Add(total, x) }""",
        one=np.float32(1),
        axes=[1],
    )
    x = np.zeros((2, 1), np.float32)
    with pytest.raises(InputError, match=r"axis 1 \(head\).*'h' starts with. Feed it in the first call.*input_shapes"):
        load(net, memories={"h": "next"})(x)
    assert load(net, memories={"h": "next"}, input_shapes={"h": ["batch", 5]})(x)[0].tolist() == [[5], [5]]


@pytest.mark.parametrize("pairs", [{"present": "past"}, {"past": "presents"}, ["past"]])
def test_bad_memories(cache, pairs):
    with pytest.raises(InputError, match=r"memories|no value named"):
        load(cache, memories=pairs)
