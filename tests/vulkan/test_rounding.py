"""Results on a device whose arithmetic is as rough as Vulkan allows. A software driver's is the CPU's, and exact."""

import functools
import struct

import numpy as np
import pytest
from graphs import fixed, graph_of, on_reference, random

from recaffe.ops.defs.elementwise import Instruction
from recaffe.ops.defs.window import Window
from recaffe.ops.vulkan.shaders import load_shader
from recaffe.ops.vulkan.shaders.spirv_module import encoded, instructions

EXTENDED, FLOAT, VECTOR, CONSTANT, FUNCTION, DIVIDE, SCALE = 12, 22, 23, 43, 54, 136, 142
LOG, SQRT = 28, 31
ANY_SIZE = np.ldexp(random.uniform(1, 2, 20_000), random.integers(-60, 60, 20_000)).astype("f4")
WHOLE = np.arange(1, 4001, dtype="f4")


@functools.cache
def roughened(code, factor):
    """Each vector's quotient, and the argument of its logarithm and its root, is multiplied by `factor`."""
    listed, (constant,) = list(instructions(code)), struct.unpack_from("I", code, 12)
    [scalar] = [operands[0] for _, opcode, operands in listed if opcode == FLOAT]
    [vector] = [operands[0] for _, opcode, operands in listed if (opcode, *operands[1:]) == (VECTOR, scalar, 4)]
    first_function = next(start for start, opcode, _ in listed if opcode == FUNCTION)
    parts = []
    for spare, (start, opcode, operands) in enumerate(listed, constant + 1):
        if start == first_function:
            parts += [encoded(CONSTANT, scalar, constant, np.float32(factor).view("u4"))]
        if opcode == DIVIDE and operands[0] == vector:
            parts += [encoded(DIVIDE, vector, spare, *operands[2:]), encoded(SCALE, *operands[:2], spare, constant)]
        elif opcode == EXTENDED and operands[0] == vector and operands[3] in (LOG, SQRT):
            parts += [encoded(SCALE, vector, spare, operands[4], constant), encoded(EXTENDED, *operands[:4], spare)]
        else:
            parts += [encoded(opcode, *operands)]
    return code[:12] + struct.pack("2I", spare + 1, 0) + b"".join(parts)


@pytest.fixture(params=[1 - 2**-22, 1 + 2**-22], ids=["low", "high"])
def agree_closely(request, on_vulkan, native, monkeypatch):
    def check(body, *arrays, rtol=0):
        graph = graph_of(body, *arrays)
        np.testing.assert_allclose(on_vulkan(graph, native)(arrays)[0], on_reference(graph)(arrays)[0], rtol=rtol)

    compile_ = native.pipeline
    monkeypatch.setattr(native, "pipeline", lambda code, *rest: compile_(roughened(code, request.param), *rest))
    return check


def test_the_device_is_rough(agree_closely):
    with pytest.raises(AssertionError, match="Not equal"):
        agree_closely(lambda b, x: b.add("Softsign", x), np.float32([1, 3]))


def test_quantizing_finds_the_same_halves(agree_closely):
    scale = np.float32(0.0123)
    agree_closely(lambda b, x: b.add("Quantize", x, fixed(scale), fixed(0, "i2")), (WHOLE - 0.5) * scale)


def test_quotients_are_exactly_rounded(agree_closely):
    tops, bottoms = np.concatenate([ANY_SIZE, 7 * WHOLE]), np.concatenate([-ANY_SIZE[::-1], WHOLE])
    agree_closely(lambda b, *xs: b.add("Div", *xs), tops, bottoms)
    agree_closely(lambda b, x: b.add("Reciprocal", x), bottoms)
    agree_closely(lambda b, x: b.add("Div", x, fixed(41, "f4")), 41 * WHOLE)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("ReduceMean", {"axes": (2,)}),
        ("AveragePool", {"kernel": (41,), "window": Window((1,), (1,), (0, 0))}),
        ("LayerNorm", {"epsilon": 1e-12}),
    ],
)
def test_the_mean_of_ones_is_one(agree_closely, op, attrs):
    agree_closely(lambda b, x: b.add(op, x, **attrs), np.ones((1, 2, 41), "f4"))


def test_roots_are_exactly_rounded(agree_closely):
    agree_closely(lambda b, x: b.add("Sqrt", x), np.concatenate([ANY_SIZE, WHOLE * WHOLE, 4 - WHOLE * 2**-22]))


def test_small_whole_powers_are_exact(agree_closely):
    bases, exponents = np.float32([2, 10, -3, 2, 2, 49]), np.float32([3, 3, 5, 31, -7, 0.5])
    agree_closely(lambda b, *xs: b.add("Pow", *xs), bases, exponents)


def test_logarithms_near_one_keep_their_digits(agree_closely):
    near_one = np.concatenate([1 - np.geomspace(1e-7, 0.6, 500), [1], 1 + np.geomspace(1e-7, 1.2, 500)], dtype="f4")
    agree_closely(lambda b, x: b.add("Log", x), near_one, rtol=1e-6)


def test_the_driver_does_not_regroup_a_chain(agree_closely):
    large, program = fixed(1.5 * 2**23, "f4"), (Instruction("Add", (0, 1)), Instruction("Sub", (2, 1)))
    agree_closely(lambda b, x: b.add("Elementwise", x, large, program=program), WHOLE / 7)


def test_shaders_demand_nan_and_infinity_where_the_device_has_them():
    for keeps_nans in False, True:
        assert (b"SPV_KHR_float_controls" in load_shader("pool", "float32", keeps_nans).module((), ())) == keeps_nans


def test_nan_and_infinity_times_a_constant_zero_are_nan(agree_closely):
    x = np.float32([np.nan, np.inf, -np.inf, 2])
    agree_closely(lambda b, x: b.add("Mul", x, b.constant(0, np.float32)), x)
