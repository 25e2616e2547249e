import numpy as np
import pytest
from graphs import assert_kernels_agree, graph_of, noise, on_cpu, on_reference

from recaffe.ops.cpu.kernels.maps import MAPS
from recaffe.ops.defs.elementwise import Instruction
from recaffe.ops.ir.schema import OPS
from recaffe.ops.ir.types import FLOAT32

BINARY = ["Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "PRelu"]
ATTRS = {
    "Clip": {"low": -1.0, "high": 2.0},
    "LeakyRelu": {"alpha": 0.1},
    "Elu": {"alpha": 1.5, "gamma": 1.1},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
}
SPECIAL = np.array([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-40, 88.5, -100, 1e30, np.inf, -np.inf, np.nan], "f4")
SWEEP = np.concatenate([SPECIAL, np.geomspace(1e-12, 80, 900, dtype="f4"), -np.geomspace(1e-12, 80, 900, dtype="f4")])


def in_double(body, *arrays):
    wide = [x.astype(np.float64) for x in arrays]
    with np.errstate(over="ignore"):
        return on_reference(graph_of(body, *wide))(wide)[0].astype(np.float32)


@pytest.mark.parametrize("op", [op for op in MAPS if op not in BINARY])
def test_functions_are_accurate_over_their_whole_range(op):
    def body(b, x):
        return b.add(op, x, **ATTRS.get(op, {}))

    # These subtract from one, so their error is relative to the input.
    floor = 3e-7 * np.minimum(np.abs(np.nan_to_num(SWEEP)), 6) if op.startswith(("Gelu", "Hard")) else 0
    (got,), want = on_cpu(graph_of(body, SWEEP))([SWEEP]), in_double(body, SWEEP)
    assert np.isclose(got, want, rtol=1e-6, atol=floor + 1e-36, equal_nan=True).all()


@pytest.mark.parametrize("op", ["Sin", "Cos", "Tan", "Atan", "Asinh"])
def test_arguments_of_any_size(op):
    def body(b, x):
        return b.add(op, x)

    anything = np.random.default_rng(0).integers(2**32, size=100_000, dtype=np.uint32).view("f4")
    near_roots = np.append(np.arange(50_000) * np.pi / 2, 16367173 * 2.0**72).astype("f4")
    x = np.concatenate([anything[np.isfinite(anything)], near_roots])
    np.testing.assert_allclose(on_cpu(graph_of(body, x))([x])[0], in_double(body, x), rtol=5e-7, atol=1e-44)


def test_every_op_that_joins_chains_has_a_kernel():
    on_floats = {name for name, op in OPS.items() if op.kind == "elementwise" and FLOAT32 in op.dtypes}
    assert on_floats - set(MAPS) == {"AsFloat16", "Cast", "Elementwise", "Mod"}  # those that chains leave out


@pytest.mark.parametrize("op", BINARY)
def test_binary_ops_on_special_values(op):
    def body(b, *inputs):
        return b.add(op, *inputs)

    arrays = np.broadcast_arrays(SPECIAL[:, None], SPECIAL)
    (got,) = on_cpu(graph_of(body, *arrays))(arrays)
    np.testing.assert_allclose(got, in_double(body, *arrays), rtol=1e-5, atol=1e-36)


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (), ()],
        [(5000,), (), (5000,)],
        [(2, 3, 40, 41), (3, 1, 1), (2, 1, 1, 41)],
        [(70, 1), (1, 1300), (1,)],
        [(2, 50, 50, 3), (3,), (2, 1, 50, 1)],
    ],
)
def test_chains_broadcast(shapes):
    program = (
        Instruction("Mul", (0, 1)),
        Instruction("Tanh", (3,)),
        Instruction("Sub", (2, 4)),
        Instruction("Mul", (5, 3)),
    )
    assert_kernels_agree(lambda b, *x: b.add("Elementwise", *x, program=program), *(noise(*shape) for shape in shapes))


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("axes", [(), (0,), (3,), (1, 2), (0, 2), (1, -1), (0, 1, 2, 3)])
def test_reductions(op, axes):
    assert_kernels_agree(lambda b, x: b.add(op, x, axes=axes, keepdims=False), noise(3, 37, 41, 83) + 1)


def test_long_sums_keep_their_digits():
    assert_kernels_agree(lambda b, x: b.add("ReduceSum", x, axes=(0,)), np.full(3_000_000, 0.1, "f4"))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("length", [1, 13, 100])
def test_normalizations_along_an_axis(axis, length):
    x = noise(5, 19, length) * 30
    assert_kernels_agree(lambda b, x: b.add("Softmax", x, axis=axis), x)
    for size, beta in (1, 0.75), (4, 0.6), (5, 0.75), (41, 0.75):
        attrs = {"size": size, "alpha": 0.01, "beta": beta, "bias": 2.0, "axis": axis}
        assert_kernels_agree(lambda b, x, attrs=attrs: b.add("LRN", x, **attrs), x)


@pytest.mark.parametrize("centered", [True, False])
def test_layer_norm(centered):
    arrays = noise(2, 9, 131) + 20, noise(131), noise(131)
    assert_kernels_agree(lambda b, *x: b.add("LayerNorm", *x, epsilon=1e-5, centered=centered), *arrays)
    assert_kernels_agree(lambda b, x: b.add("LayerNorm", x, epsilon=1e-5, centered=centered), arrays[0])
