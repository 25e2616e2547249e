"""Elementwise ops, reductions, normalizations and pooling."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_reference
from samples import sampled

from recaffe.ops.defs.elementwise import Instruction
from recaffe.ops.defs.epilogue import Activation
from recaffe.ops.defs.window import Window
from recaffe.ops.vulkan.driver import Device, Limits
from recaffe.ops.vulkan.shaders.maps import MAPS

NUMBERS = np.array([0, 1e-8, 1e-3, 0.2, 0.39, 0.5, 1, 2, 2.5, 3, 9, 20, 80], np.float32)
NUMBERS = np.concatenate([NUMBERS, -NUMBERS[1:]])
ATTRS = {
    "Clip": {"low": -1.0, "high": 2.0},
    "LeakyRelu": {"alpha": 0.1},
    "Elu": {"alpha": 1.6, "gamma": 1.05},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
}
BINARY = {"Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "PRelu"}
COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
LOGIC = {"Not", "And", "Or", "Xor", "Where"}


@pytest.mark.parametrize("op", sampled(sorted(set(MAPS) - LOGIC), every=5))
def test_each_function_is_accurate_element_by_element(on_vulkan, native, op):
    arrays = np.meshgrid(NUMBERS, NUMBERS) if op in BINARY | COMPARISONS else [NUMBERS]
    graph = graph_of(lambda b, *xs: b.add(op, *xs, **ATTRS.get(op, {})), *arrays)
    [got], [want] = on_vulkan(graph, native)(arrays), on_reference(graph)(arrays)
    cancels = op in ("Gelu", "GeluTanh", "Log")
    np.testing.assert_allclose(got, want, rtol=3e-5, atol=5e-7 if cancels else 1e-37)


@pytest.mark.parametrize("op", sampled(sorted(set(MAPS) - LOGIC), every=4))
def test_each_function_passes_nan_and_infinity_on(on_vulkan, native, op):
    extremes = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 0, -0.0, 0.25, -1, 1, 2, -3])
    arrays = np.meshgrid(extremes, extremes) if op in BINARY | COMPARISONS else [extremes]
    graph = graph_of(lambda b, *xs: b.add(op, *xs, **ATTRS.get(op, {})), *arrays)
    [got], [want] = on_vulkan(graph, native)(arrays), on_reference(graph)(arrays)
    np.testing.assert_allclose(got, want, rtol=3e-5, atol=2e-38 if op in ("Div", "Pow", "Reciprocal") else 5e-7)


@pytest.mark.parametrize("op", ["Sin", "Cos", "Atan"])
def test_angles_of_any_size(on_vulkan, native, op):
    parts = np.geomspace(1e-30, 3e38, 5000), np.arange(5000) * -np.pi / 2, [np.inf, np.nan]
    x = np.concatenate(parts, dtype=np.float32)
    graph = graph_of(lambda b, x: b.add(op, x), x)
    np.testing.assert_allclose(on_vulkan(graph, native)([x])[0], on_reference(graph)([x])[0], rtol=1e-6)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_masks(agree, precision):
    def body(b, x, p, q):
        logic = b.add("Xor", b.add("And", p, b.add("Not", q)), b.add("Or", p, q))
        truths = [b.add("Cast", x, to=np.dtype(bool)), b.add("Cast", logic, to=np.dtype("f4"))]
        return [logic, *truths, b.add("Where", logic, x, fixed(-7, "f4"))]

    p, q = np.array([[True, True, False, False], [True, False, True, False]])
    agree(body, noise(5, 1).round(), p, q, precision=precision)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integers_become_floats_and_booleans(agree, dtype):
    limits = np.iinfo(dtype)
    x = np.array([0, 1, 77, limits.min, limits.max, limits.max // 2 + 1], dtype)
    agree(lambda b, x: [b.add("Cast", x, to=np.dtype(to)) for to in ("f4", "?")], x, tolerance=0)


def test_a_chain_beyond_one_shader_is_cut(agree):
    shapes = [(2, 3, 5), (3, 1), (5,), (2, 1, 1), (2, 3, 5), (1,)]
    program = [Instruction("Mul", (0, 1))]
    for step in range(19):
        program.append(Instruction(("Add", "Max", "Sub")[step % 3], (len(shapes) + step, (step + 2) % 7)))
    agree(lambda b, *xs: b.add("Elementwise", *xs, program=tuple(program)), *(noise(*shape) for shape in shapes))


def test_broadcasts_over_many_axes(agree):
    agree(lambda b, x, y: b.add("Add", x, y), noise(2, 1, 2, 1, 2, 1, 3), noise(3, 1, 2, 1, 2, 1))


def test_more_workgroups_than_one_dispatch_takes(agree_on, adapter):
    narrow = Device(replace(adapter, limits=Limits(groups=7)))
    agree_on(narrow, lambda b, x: b.add("Softmax", b.add("Relu", b.add("Transpose", x, perm=(1, 0)))), noise(61, 130))


@pytest.mark.parametrize(
    ("op", "shape", "axes"),
    [
        ("ReduceSum", (3, 37), (1,)),
        ("ReduceMean", (2, 49, 6), (1,)),
        ("ReduceMax", (3, 4, 5, 6), (0, 2)),
        ("ReduceMin", (3, 1, 5), (1,)),
        ("ReduceMean", (5000, 3), (0,)),
    ],
)
def test_reductions(agree, op, shape, axes):
    agree(lambda b, x: b.add(op, x, axes=axes), noise(*shape) - 3)


def test_a_long_sum_loses_nothing(agree):
    agree(lambda b, x: b.add("ReduceSum", x, axes=(0,)), np.ones(600_001, "f4"), tolerance=0)


@pytest.mark.parametrize("axis", [0, 1])
def test_searches_prefer_the_first_of_equals(agree, axis):
    def body(b, x):
        searches = [b.add(op, x, axis=axis) for op in ("ArgMax", "ArgMin")]
        return [*searches, *b.node("TopK", x, fixed([7]), axis=axis).outputs]

    agree(body, noise(5, 300).round(), tolerance=0)


@pytest.mark.parametrize(("shape", "axis"), [((3, 1001), 1), ((2, 13, 5), 1)])
def test_softmax(agree, shape, axis):
    agree(lambda b, x: b.add("Softmax", x, axis=axis), 30 * noise(*shape) - 500)


@pytest.mark.parametrize(("width", "centered"), [(384, True), (13, False)])
def test_layer_norm(agree, width, centered):
    arrays = noise(2, 5, width) + 10, noise(width), noise(width)
    agree(lambda b, *xs: b.add("LayerNorm", *xs, epsilon=1e-5, centered=centered), *arrays)


@pytest.mark.parametrize("channels_last", [False, True])
def test_instance_norm(agree, channels_last):
    attrs = {"epsilon": 1e-5, "channels_last": channels_last, "activation": Activation("PRelu", (), (0.1,) * 5)}
    shape = (2, 40, 30, 5) if channels_last else (2, 5, 7, 9)
    agree(lambda b, *xs: b.add("InstanceNorm", *xs, **attrs), noise(*shape) + 10, noise(5), noise(5), noise(*shape))


def test_lrn(agree):
    attrs = {"size": 4, "alpha": 0.5, "bias": 1, "axis": 1}
    agree(lambda b, x: [b.add("LRN", x, beta=0.75, **attrs), b.add("LRNScale", x, **attrs)], noise(2, 7, 3))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_pooling(agree, op, channels_last):
    attrs = {"kernel": (3, 2), "window": Window((2, 2), (1, 2), (1, 0, 1, 1), "ceil"), "channels_last": channels_last}
    agree(lambda b, x: b.add(op, x, **attrs), noise(2, 7, 10, 8) - 5)
