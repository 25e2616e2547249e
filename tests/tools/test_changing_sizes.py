from itertools import islice

import numpy as np
import pytest
from text_models import parsed

from recaffe.predictor import InputError, Predictor, make_predictor_config, tools
from recaffe.predictor.tools.new_sizes import time_new_sizes

THREE_INPUTS = (
    "(float[b,n] x, float[b,n] mask, float[k] z) => (float[b,n] y, float[k] e) { y = Mul(x, mask) e = Exp(z) }"
)


@pytest.fixture
def config_of():
    def make(graph):
        model = parsed(f"g {graph}", 17)
        return make_predictor_config(model.SerializeToString(), device="cpu", threads=1)

    return make


def shapes_of(series, count=40):
    return [{name: x.shape for name, x in arrays.items()} for arrays in islice(series, count)]


@pytest.mark.parametrize(("other", "is_together"), [(range(8, 33, 8), True), (range(8, 41, 8), False)])
def test_axes_of_one_name_or_one_range_vary_together(config_of, other, is_together):
    series = tools.VaryingInputs(config_of(THREE_INPUTS), {"x": [2, range(8, 33, 8)], "z": [other]})
    drawn = shapes_of(series)
    assert {shapes["x"] for shapes in drawn} == {(2, 8), (2, 16), (2, 24), (2, 32)}
    assert all(shapes["mask"] == shapes["x"] for shapes in drawn)
    assert all(shapes["z"] == shapes["x"][1:] for shapes in drawn) == is_together
    assert shapes_of(series) == drawn


@pytest.mark.parametrize("sizes", [range(5, 5), range(-1, 4)])
def test_a_range_must_hold_sizes(config_of, sizes):
    config = config_of(THREE_INPUTS)
    with pytest.raises(InputError, match="at least one size"):
        tools.bench(config, tools.VaryingInputs(config, {"z": [sizes]}))


def test_bench_gives_each_combination_the_same_draws(config_of, monkeypatch):
    config, seen, call = config_of(THREE_INPUTS), {0: [], 2: []}, Predictor.__call__

    def noting(predictor, inputs):
        seen[predictor.config.optimization].append(inputs["x"].shape)
        return call(predictor, inputs)

    monkeypatch.setattr(Predictor, "__call__", noting)
    tools.bench(config, tools.VaryingInputs(config, {"x": [1, range(8, 999)]}), levels=[0, 2], seconds=0)
    assert seen[0] == seen[2]
    assert len(set(seen[0])) == 6


def test_a_new_size_changes_the_axes_that_belong_together(config_of):
    config = config_of(THREE_INPUTS)
    found = time_new_sizes(Predictor(config), tools.example_inputs(config))
    assert [(call.shapes, call.plans) for call in found.calls] == [
        ({"x": (1, n), "mask": (1, n)}, 0) for n in (63, 62, 61)
    ]


def test_a_new_size_is_found_where_only_multiples_are_taken(config_of):
    config = config_of("(float[n] x) => (float[m,32] y) { s = Constant<value=int64[2]{-1,32}>() y = Reshape(x, s) }")
    found = time_new_sizes(Predictor(config), np.ones(96, np.float32))
    assert [call.shapes["x"] for call in found.calls] == [(64,), (32,), (128,)]


def test_the_report_joins_a_loop_to_what_comes_before_and_after(config_of):
    config = config_of("""(float[n,4] x) => (float[n,4] y, float[3,n,4] rows) {
        rounds = Constant<value=int64{3}>()
        go = Constant<value=bool{1}>()
        a = Sin(x)
        z, rows = Loop(rounds, go, a) <body = b
            (int64 i, bool c, float[n,4] v) => (bool d, float[n,4] w, float[n,4] s) {
            d = Identity(c)
            w = Softmax(v)
            s = Exp(w)
        }>
        y = Tanh(z)
    }""")
    diagram = tools.report(Predictor(config), tools.example_inputs(config), runs=1).after
    titles = [box.name if box.kind == "end" else box.op for box in diagram.boxes]
    arrows = {f"{titles[source]} {titles[reader]}" for source, reader in diagram.arrows}
    stacking = {"Exp Unsqueeze", "Unsqueeze rows"}
    assert arrows == {"x Sin", "Sin Softmax", "Softmax Exp", "Softmax Tanh", *stacking, "Tanh y"}
