"""The algebra of sizes agrees with plain integers."""

import operator

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recaffe.ops.ir.sizes import Symbol, evaluate, lower_bound, maximum, minimum, quotient
from recaffe.predictor import load

A, B = Symbol(), Symbol()
a, b = A.size, B.size
BINARY = operator.add, operator.sub, operator.mul, maximum, minimum


def formulas(inner):
    divisions = st.tuples(st.sampled_from([operator.floordiv, operator.mod]), inner, st.integers(1, 9))
    return st.tuples(st.sampled_from(BINARY), inner, inner) | divisions


def computed(formula, names):
    if isinstance(formula, tuple):
        return formula[0](*(computed(part, names) for part in formula[1:]))
    return names.get(formula, formula)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.recursive(st.sampled_from("ab") | st.integers(-9, 9), formulas), st.integers(0, 50), st.integers(0, 50))
def test_a_formula_has_the_value_of_its_arithmetic(formula, m, n):
    size = computed(formula, {"a": a, "b": b})
    assert evaluate(size, {A: m, B: n}) == computed(formula, {"a": m, "b": n}) >= lower_bound(size)


def test_equal_sizes_have_one_form():
    assert (a + 1) * (b + 2) - a * b == 2 * a + b + 2
    assert (a - 1) // 2 + 1 == (a + 1) // 2
    assert maximum(a + 1, a) == a + 1
    assert quotient(6 * a * b + 3 * a, 3 * a) == 2 * b + 1
    assert a + b - a - b == 0
    assert a != b


def test_a_size_takes_no_decision():
    with pytest.raises(TypeError, match="may or may not be 0"):
        bool(a)


@pytest.mark.parametrize("level", [0, 2])
def test_arithmetic_on_sizes_wraps_round_as_int64_does(level):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]> g (float[N] x) => (bool[1] y)
        <int64 zero = {0}> { s = Shape(x)  s2 = Mul(s, s)  s4 = Mul(s2, s2)  y = Less(s4, zero) }""")
    predictor = load(model, optimization=level, device="cpu")
    assert [predictor(np.zeros(n, "f4"))[0].item() for n in (5, 60_001, 7)] == [False, True, False]
