import dataclasses
import gc
import mmap
import sys

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

from recaffe.predictor import InputError, ModelError, Predictor, Workspace, load, make_predictor_config

X = noise(2, 3, 8, 8)


def test_a_dict_gives_a_dict_and_a_list_a_list(convnet):
    predictor = load(*convnet)
    assert (predictor.input_names, predictor.output_names) == (["data"], ["prob"])
    by_name = predictor({"data": X})
    assert list(by_name) == ["prob"]
    for given in [X], (X,), X:
        (y,) = predictor(given)
        np.testing.assert_array_equal(y, by_name["prob"])


def test_levels_give_one_answer_in_fewer_steps(convnet):
    config = make_predictor_config(*convnet, device="cpu")
    predictors = [Predictor(dataclasses.replace(config, optimization=level)) for level in (0, 1, 2)]
    (want,) = load(*convnet, device="reference", optimization=0)(X)
    for predictor in predictors:
        np.testing.assert_allclose(predictor(X)[0], want, rtol=1e-4)
    steps = [[step.op for step in predictor.plan(X).steps] for predictor in predictors]
    assert steps[0] == ["Conv", "ChannelAffine", "Relu", "Dense", "Softmax"]
    assert steps[1] == ["Conv", "Relu", "Dense", "Softmax"]
    assert "Relu" not in steps[2]
    assert {step.device for step in predictors[2].plan(X).steps} == {"cpu"}


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: x.astype("f8"),
        lambda x: x[::-1].copy()[::-1],
        np.ndarray.tolist,
    ],
)
def test_any_form_of_an_array_works(convnet, form):
    predictor = load(*convnet)
    for _ in range(2):
        np.testing.assert_array_equal(predictor({"data": form(X)})["prob"], predictor(X)[0])


def test_inputs_and_outputs_belong_to_the_caller():
    predictor = load(init_net(w=np.ones(3, "f4")), net(operator("Relu", "x", "x"), outputs=["x", "w"]))
    x = np.array([-1, 0, 1], "f4")
    x.flags.writeable = False
    first = predictor(x)
    first[1][:] = 7
    second = predictor(-x)
    assert [y.tolist() for y in (x, first[0], *second)] == [[-1, 0, 1], [0, 0, 1], [1, 0, 0], [1, 1, 1]]


def test_an_overridden_weight_lasts_for_one_call(convnet):
    predictor = load(*convnet)
    (before,) = predictor(X)
    uniform = predictor({"data": X, "fc_w": np.zeros((4, 576)), "fc_b": np.zeros(4)})["prob"]
    np.testing.assert_array_equal(uniform, np.full((2, 4), 0.25, "f4"))
    np.testing.assert_array_equal(predictor(X)[0], before)


def test_assigning_a_folded_weight_takes_effect(convnet):
    parent = make_predictor_config(*convnet).workspace
    config = make_predictor_config(*convnet, parent=parent, run_init=False, outputs=["normal"])
    predictor = Predictor(config)
    predictor(X), predictor(X)
    parent["scale"] = np.zeros(16, "f4")
    config.workspace["shift"] = np.full(16, 3, "f4")
    assert (predictor(X)[0] == 3).all()
    assert not (parent["shift"] == 3).any()
    del parent["mean"]
    with pytest.raises(ModelError, match="no longer holds mean"):
        predictor(X)


def test_a_workspace_copies_and_guards_its_arrays():
    parent, array = Workspace(), np.zeros(2)
    child = Workspace(parent)
    parent["a"], child["b"] = array, ["text"]
    array[0] = 1
    assert (list(child), child["a"].tolist(), child["b"].tolist()) == (["a", "b"], [0, 0], [b"text"])
    with pytest.raises(ValueError, match="read-only"):
        child["a"][0] = 1
    with pytest.raises(KeyError, match="parent"):
        del child["a"]


def test_state_is_per_predictor_and_commits_on_success(accumulator):
    config = make_predictor_config(*accumulator)
    first, second, ids = Predictor(config), Predictor(config), np.array([0, 1])
    first(ids)
    with pytest.raises(InputError, match="index 5"):
        first(np.array([0, 5]))
    assert first({"ids": ids, "total": np.full(2, 100, "f4")})["y"].tolist() == [101, 110]
    first.plan(ids)
    assert (first(ids)[0].tolist(), second(ids)[0].tolist()) == ([2, 20], [1, 10])
    assert config.workspace["total"].tolist() == [0, 0]
    config.workspace["total"] = np.full(2, 5, "f4")
    assert first(ids)[0].tolist() == [6, 15]


def test_released_weights_are_still_there_when_needed(convnet, tmp_path, monkeypatch):
    monkeypatch.setattr("recaffe.predictor.cold_storage.MIN_BYTES", 1)
    monkeypatch.setattr("recaffe.predictor.cold_storage.cache_root", lambda: tmp_path)
    plain, lean = load(*convnet), load(*convnet, release_weights=True)
    for x in X, noise(5, 3, 8, 8):
        np.testing.assert_array_equal(lean(x)[0], plain(x)[0])
    np.testing.assert_array_equal(lean.config.workspace["fc_w"], plain.config.workspace["fc_w"])
    assert isinstance(lean.config.workspace.stored("fc_w").base, mmap.mmap)
    if sys.platform == "win32":  # where the file has a name for as long as it is in use
        del lean
        gc.collect()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("options", "fused"), [({}, True), ({"disabled_passes": ["fuse_into_conv_input"]}, False)])
def test_a_shuffle_moves_into_the_convolution_after_the_depthwise_one(options, fused):
    weights = init_net(d=noise(24, 1, 3, 3), db=noise(24), g=noise(24, 8, 1, 1))
    predict = net(
        operator("ChannelShuffle", "x", "s", group=3),
        operator("Conv", ["s", "d", "db"], "f", kernel=3, group=24),
        operator("Conv", ["f", "g"], "y", kernel=1, group=3),
    )
    x, predictor = noise(2, 24, 5, 6), load(weights, predict, device="cpu", **options)
    want = load(weights, predict, device="reference", optimization=0)(x)[0]
    np.testing.assert_allclose(predictor(x)[0], want, atol=1e-4)
    assert ("ChannelShuffle+Conv" in [step.op for step in predictor.plan(x).steps]) == fused
