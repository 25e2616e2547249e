"""A Resize whose target is computed in floats takes one plan for all sizes, and gives what float32 gives."""

import numpy as np
import pytest
from text_models import parsed

from recaffe.ops.defs.resize import SCALE_BITS, Sampling, resize, resized_axes
from recaffe.ops.ir.tracing import Trace
from recaffe.ops.ir.types import TensorType
from recaffe.predictor import InputError, load

F = np.float32
PRELUDE = """
    ones = Constant<value_floats = [1.0, 1.0]>()
    shape = Shape<start = 2>(x)
    batch = Shape<end = 2>(x)
    real = Cast<to = 1>(shape)
"""
TO_SIZES = "whole = Floor(scaled) new = Cast<to = 7>(whole) target = Concat<axis = 0>(batch, new)"
FORMS = {
    "a factor": ("target = Constant<value_floats = [1.0, 1.0, 0.7, 1.3]>()", lambda real: F([0.7, 1.3])),
    "scales for a size": (
        "new = Constant<value_floats = [47.0, 41.0]>() ratio = Div(new, real) target = Concat<axis = 0>(ones, ratio)",
        lambda real: F([47, 41]) / real,
    ),
    "scales for one side": (
        "side = Constant<value_floats = [47.0]>() width = Shape<start = 3>(x) kept = Cast<to = 1>(width) "
        "new = Concat<axis = 0>(side, kept) ratio = Div(new, real) target = Concat<axis = 0>(ones, ratio)",
        lambda real: F([47, real[1]]) / real,
    ),
    "sizes for a factor": (
        f"factor = Constant<value_float = 0.7>() scaled = Mul(real, factor) {TO_SIZES}",
        lambda real: (real * F(0.7)).astype(np.int64),
    ),
    "sizes for a shorter side": (
        "side = Constant<value_float = 50.0>() shorter = ReduceMin(real) factor = Div(side, shorter) "
        f"scaled = Mul(real, factor) {TO_SIZES}",
        lambda real: (real * (F(50) / real.min())).astype(np.int64),
    ),
}


def model(nodes, inputs=""):
    text = f"g (float[N,2,H,W] x{inputs}) => (float[?,?,?,?] y) {{ {nodes} }}"
    return parsed(text, 17)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("form", FORMS)
def test_all_sizes_take_the_same_plans(form, device):
    nodes, target_for = FORMS[form]
    gap = ", ," if "sizes" in form else ","
    predictor = load(model(f"{PRELUDE} {nodes} y = Resize(x, {gap} target)"), device=device)
    counts = []
    for height in range(10, 36):
        x = np.arange(2 * height * (height + 3), dtype=F).reshape(1, 2, height, -1)
        sampling = Sampling("nearest", "half_pixel", "round_prefer_floor")
        expected = resize(x, target_for(F(x.shape[2:])), axes=(2, 3), sampling=sampling)
        np.testing.assert_array_equal(predictor(x)[0], expected, strict=True)
        counts.append(predictor.plans_made)
    assert counts[-1] == counts[0]


def test_fed_scales_share_plans_and_bad_ones_are_refused():
    predictor = load(model('y = Resize<mode = "linear">(x, , s)', ", float[4] s"))
    x = np.random.default_rng(0).random((1, 2, 10, 20), F)
    for scale in 0.3, 0.7, 1.1, 2, 5.9:
        scales = F([1, 1, scale, scale])
        expected = resize(x, scales, axes=(0, 1, 2, 3), sampling=Sampling("linear", "half_pixel"))
        np.testing.assert_allclose(predictor([x, scales])[0], expected, atol=1e-6, strict=True)
    assert predictor.plans_made == 2  # one to shrink and one to enlarge
    for scale in 0, -2, np.nan, np.inf:
        with pytest.raises(InputError, match="must be a positive number"):
            predictor([x, F([1, 1, scale, 2])])


def test_traced_scales_round_as_float32_does():
    trace = Trace()
    size, bits = trace.symbol(9, low=1), trace.symbol(int(F(1.5).view(SCALE_BITS)))
    target = TensorType(SCALE_BITS, (1,), (bits,))
    axis = resized_axes([size], target, axes=(0,), sampling=Sampling("nearest", "asymmetric"))[0]
    random = np.random.default_rng(0)
    for old in (2 ** random.uniform(0, 14, 300)).astype(int).tolist():
        near = F(max(round(old * 2 ** random.uniform(-7, 7)), 1)) / F(old)
        for scale in np.nextafter(near, F(0)), near, np.nextafter(near, F(999)):
            value = trace.evaluated([old, int(scale.view(SCALE_BITS))])
            assert value(axis.count) == int(F(old) * scale)
            assert value(axis.scale.new) / axis.scale.old == float(scale)
