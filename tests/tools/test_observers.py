from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.ops.cpu.nodes import ANSWERS
from recaffe.ops.ir.schema import OPS
from recaffe.predictor import DeviceError, Predictor, extend, load, make_predictor_config, tools
from recaffe.predictor.tools import profiling
from recaffe.predictor.tools.peaks import Peak, measure_peak

ONES = np.ones(3, np.float32)


@pytest.fixture
def known_peaks(monkeypatch):
    monkeypatch.setattr(profiling, "measure_peak", lambda device, threads: Peak(4e9, 1e9))


def counter():
    return load(init_net(n=ONES), net(operator("Add", ["n", "x"], "n"), operator("Exp", "n", "y"), outputs="y"))


def three_rounds():
    """Doubles x three times in a loop."""
    body = net(operator("Add", ["x", "x"], "x"), operator("Add", ["i", "one"], "i"), operator("LT", ["i", "n"], "go"))
    numbers = {name: np.array([value], np.int32) for name, value in {"zero": 0, "one": 1, "n": 3}.items()}
    predict = net(
        operator("Copy", "zero", "i"),
        operator("LT", ["i", "n"], "go"),
        operator("While", "go", [], loop_net=body),
        inputs=["x", *numbers],
        outputs="x",
    )
    return load(init_net(**numbers), predict, optimization=0)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_right_model_agrees_with_the_reference_blob_by_blob(convnet, level):
    predictor = load(*convnet[0], optimization=level)
    for result in tools.compare(predictor, convnet[1]), tools.check_steps(predictor, convnet[1]):
        assert result.first is None
        assert {"pool", "scores", "prob"} <= {blob.blob for blob in result.blobs}


def test_compare_names_a_wrong_kernel(convnet, monkeypatch):
    def averaging(node):
        return ANSWERS["AveragePool"](replace(node, op="AveragePool", attrs=OPS["AveragePool"].defaults | node.attrs))

    monkeypatch.setitem(ANSWERS, "MaxPool", averaging)
    predictor = load(*convnet[0], device="cpu", disabled_passes=["pipeline_rows"])
    whole, alone = tools.compare(predictor, convnet[1]), tools.check_steps(predictor, convnet[1])
    assert (whole.first.op, whole.first.origin) == ("MaxPool", "MaxPool 'pool' (op 2 of net 'predict')")
    assert whole.blobs[-1].error > whole.tolerance
    assert [blob.op for blob in alone.blobs if blob.error > alone.tolerance] == ["MaxPool"]


def test_compare_names_the_blob_that_a_wrong_pass_spoils(convnet, registries):
    @extend.rule(extend.Match("Relu", extend.Operand("x")))
    def wrong(site, x):
        return site.add("Abs", x)

    extend.register_pass("wrong", extend.Rules(wrong))
    config = make_predictor_config(*convnet[0], optimization=1)
    result = tools.compare(Predictor(config), convnet[1], Predictor(replace(config, optimization=0)))
    assert result.first.origin == "Relu 'conv' (op 1 of net 'predict')"


@pytest.mark.parametrize(("outlier", "leak"), [(1e6, 0.12), (1e20, 2e13), (1e6, 0), (1e20, 0)])
def test_compare_sees_what_an_outlier_would_hide(registries, outlier, leak):
    @extend.rule(extend.Match("Neg", extend.Operand("x")))
    def leaking(site, x):
        return site.add("Sub", site.constant(leak, np.float32), x)

    extend.register_pass("leaking", extend.Rules(leaking))
    x = np.random.default_rng(0).standard_normal((1, 32, 24, 24), np.float32)
    x[:, :, 4:7, 4:7] *= outlier
    result = tools.compare(load(net(operator("Negative", "x", "y")), device="cpu"), x)
    assert (result.first is not None) == (leak > 0)


def test_trace_names_the_sources_of_nan_and_infinity():
    predict = net(operator("Log", "x", "log"), operator("Sqrt", "log", "root"), operator("Exp", "root", "y"))
    result = tools.trace(load(predict, optimization=0), np.array([0, 1, np.e], np.float32))
    assert (result.first_infinity.blob, result.first_nan.blob, result.first_nan.inherited_from) == ("log", "root", None)
    (log,) = result.steps[0].outputs
    assert (log.type, log.least, log.greatest, log.infinities) == ("float32[3]", 0, pytest.approx(1), 1)


def test_trace_blames_a_weight_that_holds_nan():
    predictor = load(init_net(w=ONES * np.nan), net(operator("Mul", ["x", "w"], "y")), optimization=0)
    assert tools.trace(predictor, ONES).first_nan.inherited_from == "w"


def test_trace_keeps_the_steps_before_a_fault():
    predict = net(operator("Exp", "x", "table"), operator("Gather", ["table", "at"], "y"))
    result = tools.trace(load(predict), {"x": ONES, "at": np.array([7])})
    assert [step.op for step in result.steps] == ["Exp"]
    assert "Gather 'y'" in str(result.error)


def test_steps_in_a_loop_and_of_unknown_size_are_observed(known_peaks):
    doubled = [y.mean for step in tools.trace(three_rounds(), ONES).steps for y in step.outputs if y.name == "x"]
    assert doubled == [2, 4, 8]
    steps = tools.profile(three_rounds(), ONES, runs=1).steps
    assert ("Add", 3, 9) in {(s.op, s.count, s.flops) for s in steps if s.name == "x"}
    assert tools.compare(three_rounds(), ONES).first is None
    unique = tools.trace(load(net(operator("Unique", "x", "y"))), np.array([5, 5, 6], np.int32))
    assert unique.steps[0].outputs[0].type == "int32[2]"


def test_tools_leave_state_alone(known_peaks):
    predictor = counter()
    for tool in tools.trace, tools.compare, tools.check_steps, tools.profile, tools.report:
        tool(predictor, {"x": ONES})
    np.testing.assert_array_equal(predictor(ONES)[0], counter()(ONES)[0])


def test_profile_counts_the_work_and_sets_it_against_the_limit(convnet, known_peaks):
    result = tools.profile(load(*convnet[0], optimization=1), convnet[1], runs=2)
    steps = {step.op: step for step in result.steps}
    conv, dense = steps["Conv"], steps["Dense"]
    assert (conv.flops, conv.bound, conv.details) == (2 * 8 * 36 * 27, "compute", "3x3")
    assert conv.operators == ["Conv 'conv' (op 0 of net 'predict')"]
    assert (dense.bytes, dense.bound) == (4 * (72 + 5 * 72 + 5 + 5), "memory")
    assert (conv.limit_seconds, dense.limit_seconds) == (conv.flops / 4e9, dense.bytes / 1e9)
    spans = [event for event in result.chrome_trace()["traceEvents"] if event["ph"] == "X"]
    assert [event["cat"] for event in spans] == [step.op for step in result.steps]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(spans))


@pytest.mark.slow
def test_the_tools_on_vulkan(convnet, known_peaks, missing):
    try:
        predictor = load(*convnet[0], device=["vulkan"])
    except DeviceError as error:
        missing(str(error))
    result = tools.profile(predictor, convnet[1], runs=1)
    assert result.new_sizes.replanning_devices == []
    assert [(call.shapes["x"], call.plans) for call in result.new_sizes.calls] == [((1, 3, 8, 9), 0)]
    events = result.chrome_trace()["traceEvents"]
    assert "Conv" in [event["cat"] for event in events if event["ph"] == "X" and event["tid"] == 1]
    assert tools.compare(predictor, convnet[1]).first is tools.check_steps(predictor, convnet[1]).first is None
    assert tools.trace(predictor, convnet[1]).steps[-1].outputs[0].mean == pytest.approx(0.2)
    assert len(tools.report(predictor, convnet[1], runs=1).arenas) == 2


def test_peaks_are_measured():
    peak = measure_peak("cpu", 1)
    assert min(peak.flops_per_second, peak.bytes_per_second) > 0


def test_bench_times_each_combination(convnet):
    config = make_predictor_config(*convnet[0], threads=1)
    results = tools.bench(config, convnet[1], levels=[0, 2], devices=["cpu", "reference"], seconds=0)
    assert [(r.level, *r.ran_on) for r in results] == [(0, "cpu"), (0, "reference"), (2, "cpu"), (2, "reference")]
    assert all(0 < r.least <= r.p50 <= r.p90 <= r.p99 for r in results)
