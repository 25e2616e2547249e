"""A model's weights are held once, packed. The originals wait on disk."""

import gc
import pickle
import shutil
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

from recaffe.ops.constants import ConstantCache
from recaffe.ops.process.weight_file import is_on_disk
from recaffe.predictor import DeviceError, Predictor, load, make_predictor_config

WIDTH, LAYERS = 600, 12
X = noise(2, WIDTH)
WEIGHTS = {f"w{n}": noise(WIDTH, WIDTH) / 25 for n in range(LAYERS)}
MODEL = (
    init_net(**WEIGHTS, b=noise(WIDTH), s=np.full(WIDTH, 1.5, "f4")),
    net(
        *(
            step
            for name in WEIGHTS
            for step in (operator("FC", ["x", name, "b"], "x"), operator("Mul", ["x", "s"], "x", broadcast=1))
        ),
        outputs="x",
    ),
)


def expected(x, workspace):
    for name in WEIGHTS:
        x = (x @ workspace[name].T + workspace["b"]) * workspace["s"]
    return x


def assert_right(predictor, x=X):
    np.testing.assert_allclose(predictor(x)[0], expected(x, predictor.config.workspace), rtol=1e-3, atol=1e-2)


@pytest.fixture
def folder(tmp_path):
    for name, message in zip(("init_net.pb", "predict_net.pb"), MODEL, strict=True):
        (tmp_path / name).write_bytes(message.SerializeToString())
    return tmp_path


@pytest.fixture
def made(monkeypatch):
    """The recipes that any store has had to carry out."""
    recipes, derive = [], ConstantCache.derive

    def noting(self, recipe, sources, make):
        return derive(self, recipe, sources, lambda: recipes.append(recipe) or make())

    monkeypatch.setattr(ConstantCache, "derive", noting)
    return recipes


@pytest.mark.parametrize(
    ("from_file", "release_weights", "on_disk"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_only_what_came_from_a_file_goes_to_one_unasked(folder, from_file, release_weights, on_disk):
    predictor = load(*([folder] if from_file else MODEL), release_weights=release_weights)
    assert_right(predictor)
    assert is_on_disk(predictor.config.workspace["w0"]) == on_disk
    np.testing.assert_array_equal(predictor.config.workspace["w0"], WEIGHTS["w0"])


def test_overwriting_the_files_is_harmless(folder):
    predictor = load(folder)
    for file in folder.iterdir():
        with file.open("r+b") as opened:
            opened.write(bytes(file.stat().st_size))
    np.testing.assert_array_equal(predictor(X)[0], load(*MODEL)(X)[0])


def test_weights_on_disk_can_be_assigned_and_pickled(folder):
    predictor = load(folder)
    assert_right(predictor)
    predictor.config.workspace["w3"] = -predictor.config.workspace["w3"]
    assert_right(predictor, noise(7, WIDTH))
    assert_right(pickle.loads(pickle.dumps(predictor)))


def test_a_full_disk_costs_only_memory(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path / "cache"))  # or the user's would be emptied to make room
    gc.collect()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**40, free=10**6))
    assert_right(load(folder))
    with pytest.raises(DeviceError, match="nearly full"):
        load(
            net(operator("ConstantFill", [], "w", shape=[2**26 + 1])),
            net(operator("Add", ["x", "w"], "y")),
            release_weights=True,
        )


def test_weights_are_folded_and_packed_one_at_a_time(folder):
    assert_right(load(folder, device="cpu"))  # so that nothing is imported or compiled below
    predictor = load(folder, device="cpu")
    tracemalloc.start()
    try:
        predictor(X)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - held < 2 * WEIGHTS["w0"].nbytes
    # Where the packed copies lie in mappings of their own, tracemalloc does not see them.
    assert held < 1.3 * LAYERS * WEIGHTS["w0"].nbytes


def test_nothing_is_packed_twice(made):
    config = make_predictor_config(*MODEL, device="cpu")
    assert_right(Predictor(config))
    assert len(made) == 2 * LAYERS
    gc.collect()
    with Predictor(config) as second:
        assert_right(second, noise(9, WIDTH))
    assert_right(Predictor(config), noise(3, 1, WIDTH)[:, 0])
    assert_right(Predictor(replace(config, threads=1)))
    assert len(made) == 2 * LAYERS


def test_an_assignment_packs_only_its_own_layer(made):
    predictor = load(*MODEL, device="cpu")
    assert_right(predictor)
    made.clear()
    predictor.config.workspace["w5"] = noise(WIDTH, WIDTH) / 25
    assert_right(predictor)
    assert len(made) == 2
