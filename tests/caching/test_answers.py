"""The start-up cache never changes an answer. Nothing of it lives in a process, so a second load is a warm start."""

import copy
import dataclasses
import os
import pickle
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from graphs import noise
from nets import init_net, net, operator
from text_models import parsed

from recaffe.ops.constants import ConstantCache
from recaffe.opt import levels
from recaffe.predictor import FallbackWarning, InputError, ModelError, Predictor, extend, load, tools
from recaffe.predictor.caching import fingerprints, keys
from recaffe.predictor.decoding import Decoder
from recaffe.predictor.planning import Course

IDS = np.array([3, 299, 0])


def uncached(model, inputs, **options):
    return load(model, release_weights=False, **options)(inputs)


def assert_warm(model, inputs, **options):
    """A load runs without planning, and gives the bits that it would give without the cache."""
    predictor = load(model, **options)
    np.testing.assert_equal(predictor(inputs), uncached(model, inputs, **options))
    assert predictor.plans_made == 0
    return predictor


def warmed(model, inputs, **options):
    first = load(model, **options)
    first(inputs)
    assert first.plans_made > 0
    return assert_warm(model, inputs, **options)


@pytest.fixture
def onnx_file(tmp_path):
    def write(text, weights=None, **options):
        model = parsed(text, 19, **(weights or {}))
        onnx.save(model, tmp_path / "model.onnx", **options)
        return tmp_path / "model.onnx"

    return write


def test_a_warm_start_imports_only_what_it_needs(embedder, onnx_file):
    layer = onnx_file("g (float[N,128] x) => (float[N,64] y) { y = MatMul(x, w) }", {"w": noise(128, 64)})
    expected = load(layer)(load(embedder())(IDS)[0][:, :128])[0]
    script = f"""
import sys, numpy as np, recaffe, recaffe.predictor.cli.run
(rows,) = recaffe.load({str(embedder())!r})(np.array({IDS.tolist()}))
print(recaffe.load({str(layer)!r})(rows[:, :128])[0].tobytes().hex(), *sys.modules)
"""
    result, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert result == expected.tobytes().hex()
    heavy = {"google.protobuf", "onnx", "ml_dtypes", "networkx", "numba", "vulkan"}
    assert not {*heavy, "recaffe.ops.defs", "recaffe.opt", "recaffe.predictor.planning"} & {*modules}


@pytest.mark.parametrize("settles", [False, True], ids=["at once", "later"])
def test_a_model_that_is_replaced_with_its_size_and_time_is_noticed(embedder, settles):
    model = embedder()
    time.sleep(settles * 2e-9 * fingerprints.SETTLED_NANOSECONDS)
    before, status = warmed(model, IDS), (model / "init.pb").stat()
    (old,) = before(IDS)
    embedder(scale=4.0)
    os.utime(model / "init.pb", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (model / "init.pb").stat().st_size == status.st_size
    np.testing.assert_array_equal(warmed(model, IDS)(IDS)[0], 2 * old)
    # One that was loaded before goes on with the old weights, also where it has to plan.
    np.testing.assert_array_equal(Predictor(dataclasses.replace(before.config, threads=3))(IDS)[0], old)


def test_a_touched_file_costs_no_planning(embedder):
    warmed(embedder(), IDS)
    assert_warm(embedder(), IDS)


def test_external_data_counts(onnx_file):
    text, x = "g (float[N,128] x) => (float[N,64] y) { y = MatMul(x, w) }", noise(2, 128)
    model = onnx_file(text, {"w": noise(128, 64)}, save_as_external_data=True, location="weights")
    warmed(model, x)
    (model.parent / "weights").write_bytes(np.ones((128, 64), "f4").tobytes())
    np.testing.assert_allclose(load(model)(x)[0][:, 0], x.sum(1), atol=1e-4)
    (model.parent / "weights").unlink()
    with pytest.raises(ModelError, match="'weights' was not found"):
        load(model)


def test_a_second_model_in_the_folder_is_noticed(embedder):
    warmed(model := embedder(), IDS)
    (model / "other.pb").write_bytes(net(operator("Relu", "x", "y")).SerializeToString())
    with pytest.raises(ModelError, match="more than one model"):
        load(model)


@pytest.mark.parametrize(
    "options",
    [
        {"optimization": 0},
        {"precision": "bfloat16"},
        {"threads": 3},
        {"outputs": ["wide"]},
        {"extra_outputs": ["rows"]},
        {"disabled_passes": ["fold_affine_into_previous_layer"]},
        {"input_shapes": {"ids": [3]}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_option_has_plans_of_its_own(embedder, options):
    warmed(model := embedder(), IDS, threads=1)
    warmed(model, IDS, **{"threads": 1} | options)
    assert_warm(model, IDS, threads=1)


@pytest.mark.parametrize("name", ["keys.SOFTWARE", "plans.TARGET"])
def test_other_sources_or_another_cpu_plan_again(embedder, monkeypatch, name):
    warmed(model := embedder(), IDS)
    monkeypatch.setattr(f"recaffe.predictor.caching.{name}", "another")
    warmed(model, IDS)


def test_weights_that_are_packed_for_another_cpu_are_not_offered(embedder, monkeypatch):
    warmed(model := embedder(), IDS, threads=1)
    offers = []
    monkeypatch.setattr(ConstantCache, "adopt", lambda cache, arrays: offers.append(bool(arrays)))
    load(model, threads=2)(IDS)
    monkeypatch.setattr("recaffe.predictor.caching.plans.TARGET", "another")
    load(model, threads=2)(IDS)
    assert offers == [True, False]


def test_the_version_of_onnx_counts(tmp_path, monkeypatch):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx" / "__init__.py").touch()
    (metadata := tmp_path / "onnx-1.24.0.dist-info").mkdir()
    monkeypatch.delitem(sys.modules, "onnx", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    before = keys.digest_of_software()
    metadata.rename(tmp_path / "onnx-1.25.0.dist-info")
    assert keys.digest_of_software() != before


def test_a_net_on_another_models_weights_follows_those(embedder):
    def mixed(scale, **options):
        workspace = load(embedder(scale, "tuned"), **options).config.workspace
        return Predictor(dataclasses.replace(base, workspace=workspace))(IDS)[0]

    base = load(embedder()).config
    np.testing.assert_array_equal(2 * mixed(4.0), mixed(8.0, extra_outputs=["rows"]))


def test_an_empty_path_is_not_taken_for_the_working_folder(embedder, monkeypatch):
    monkeypatch.chdir(embedder())
    load(".")
    with pytest.raises(ModelError, match="cannot be read"):
        load("")


def test_a_lowered_limit_holds(embedder, monkeypatch):
    warmed(model := embedder(), IDS)
    monkeypatch.setenv("RECAFFE_MAX_OPERATORS", "1")
    with pytest.raises(ModelError, match="RECAFFE_MAX_OPERATORS"):
        load(model)(IDS)


def test_nothing_is_taken_or_kept_once_there_is_an_extension(embedder, registries):
    predictor = warmed(model := embedder(), IDS)
    seen = []
    extend.register_pass("watch", lambda graph, context: seen.append(graph) or graph)
    load(model)(IDS)
    Predictor(dataclasses.replace(predictor.config))(IDS)
    assert len(seen) == 2
    assert not keys.is_enabled()


def test_a_graph_from_a_failed_pass_is_not_kept(embedder, monkeypatch):
    with monkeypatch.context() as planted, pytest.warns(FallbackWarning):
        planted.setattr(levels.Stage, "load", lambda stage: lambda graph, context: 1 / 0)
        load(model := embedder())(IDS)
    warmed(model, IDS)


def test_an_assignment_takes_effect_and_is_never_written(embedder, cache):
    predictor = warmed(model := embedder(), IDS)
    (before,), files = predictor(IDS), sorted(cache.rglob("*"))
    np.testing.assert_array_equal(predictor.config.workspace["scale"], np.full(192, 2, "f4"))
    assert not predictor.config.workspace["table"].flags.writeable
    predictor.config.workspace["scale"] = np.full(192, 8, "f4")
    np.testing.assert_array_equal(predictor(IDS)[0], 4 * before)
    assert sorted(cache.rglob("*")) == files
    assert_warm(model, IDS)


@pytest.mark.parametrize("ids", [np.array([300]), np.array([0.5]), {"other": IDS}], ids=["data", "dtype", "name"])
def test_errors_read_the_same(embedder, ids):
    predictor = warmed(model := embedder(), IDS)
    with pytest.raises(InputError) as expected:
        uncached(model, ids)
    for _ in range(2):
        with pytest.raises(InputError) as got:
            predictor(ids)
        assert str(got.value) == str(expected.value)
        np.testing.assert_equal(predictor(IDS), uncached(model, IDS))


def test_tools_see_the_same_steps(embedder):
    predictor, plain = warmed(model := embedder(), IDS), load(model, release_weights=False)
    assert repr(tools.trace(predictor, {"ids": IDS})) == repr(tools.trace(plain, {"ids": IDS}))
    assert repr(predictor.plan(IDS).steps) == repr(plain.plan(IDS).steps)


def test_a_pickle_needs_no_cache(embedder, cache):
    predictor = warmed(embedder(), IDS)
    pickled, expected = pickle.dumps(predictor), predictor(IDS)
    shutil.rmtree(cache, ignore_errors=True)
    np.testing.assert_equal(pickle.loads(pickled)(IDS), expected)
    np.testing.assert_equal(copy.deepcopy(predictor)(IDS), expected)


def test_plans_add_up_over_starts_and_map_what_was_packed(convolver, cache):
    small, large = noise(1, 32, 2, 2), noise(2, 32, 40, 40)
    warmed(convolver, small)
    warmed(convolver, large)
    predictor = assert_warm(convolver, small)
    predictor(large)
    assert predictor.plans_made == 0

    def kept_bytes():
        return sum(file.stat().st_size for file in cache.glob("models/*/*") if "-" not in file.name)

    before = kept_bytes()
    warmed(convolver, large, threads=5)
    assert kept_bytes() - before < 64 * 32 * 9 * 4


def test_plans_of_a_graph_that_came_out_otherwise_are_not_mixed_in(convolver, monkeypatch):
    small, large = noise(1, 32, 2, 2), noise(2, 32, 40, 40)
    warmed(convolver, small)
    monkeypatch.setattr(Course, "digest", lambda course: "another")
    warmed(convolver, large)
    warmed(convolver, small)


def test_a_call_that_lacks_a_later_stage_is_made_again(onnx_file):
    model = onnx_file("""g (float[N] x) => (float[N] y) {
        total = ReduceSum<keepdims = 0>(x)  zero = Constant<value = float {0}>()  is_positive = Greater(total, zero)
        y = If(is_positive)<then_branch = t () => (float[N] u) { u = Exp(x) },
                            else_branch = e () => (float[N] v) { v = Neg(x) }> }""")
    predictor = warmed(model, x := np.ones(5, "f4"))
    np.testing.assert_array_equal(predictor(-x)[0], x)
    assert predictor.plans_made == 1
    assert_warm(model, x)
    assert_warm(model, -x)


def test_ops_that_size_their_results_run_without_lowering(onnx_file, monkeypatch):
    model = onnx_file("""g (string[N] x) => (string[M] y, int64[K] n) {
        y = StringNormalizer<case_change_action = "LOWER", stopwords = ["the"]>(x)
        u, i, j, counts = Unique(y)  n = Neg(counts) }""")
    warmed(model, np.array(["A", "the", "b"], object))
    expected = uncached(model, x := np.array(["B", "b", "c", "the"], object))
    monkeypatch.setattr("recaffe.ops.onnx.net.OnnxNet.lower", None)
    np.testing.assert_equal(load(model)(x), expected)


def test_a_decoder_starts_without_lowering(tmp_path, monkeypatch):
    def logits():
        decoder = Decoder(folder, threads=1)
        return decoder.feed([1, 2, 3]), decoder.feed([4])

    (tmp_path / "model").mkdir()
    folder = pytest.importorskip("tiny_decoders").save_decoder(tmp_path / "model", "grouped")
    expected = logits()
    monkeypatch.setattr("recaffe.ops.onnx.net.OnnxNet.lower", None)
    np.testing.assert_equal(logits(), expected)


def test_memories_start_afresh_without_lowering(onnx_file, monkeypatch):
    model = onnx_file(
        "g (float[N,2] x, float[N,2] old) => (float[N,2] y, float[N,2] new) { y = Add(x, old) new = Neg(y) }"
    )
    options, x = {"memories": {"old": "new"}}, noise(3, 2)
    warmed(model, x, **options)
    monkeypatch.setattr("recaffe.ops.onnx.net.OnnxNet.lower", None)
    predictor = load(model, **options)
    np.testing.assert_equal([predictor(x), predictor(x)], [[x], [0 * x]])


def test_another_size_than_the_dummys_is_checked_without_lowering(convolver, monkeypatch):
    warmed(convolver, noise(2, 32, 40, 40))
    monkeypatch.setattr("recaffe.ops.caffe2.net.Caffe2Net.lower", None)
    assert load(convolver)(noise(3, 32, 44, 40))[0].shape == (3, 64, 44, 40)


def test_weights_that_are_drawn_without_a_seed_are_drawn_again(save):
    model = save(net(operator("GaussianFill", [], "w", shape=[4, 4])), net(operator("MatMul", ["x", "w"], "y")))
    assert not np.array_equal(*(load(model)(np.eye(4, dtype="f4")) for _ in range(2)))


def test_unseeded_draws_differ_from_start_to_start(save):
    model = save(init_net(b=noise(8)), net(operator("UniformFill", "x", "u"), operator("Add", ["u", "b"], "y")))
    load(model)(x := noise(8))
    starts = [load(model) for _ in range(2)]
    assert not np.array_equal(*(predictor(x) for predictor in starts))
    assert [predictor.plans_made for predictor in starts] == [0, 0]
