"""Reductions of other dtypes than float32, running sums, and searches for the largest elements."""

import itertools

import numpy as np
import pytest
from graphs import assert_kernels_agree, assert_kernels_match, awkward, fixed, noise
from samples import sampled

SHAPE = 3, 37, 1, 50


def drawn(dtype, shape=SHAPE):
    """Full of ties. Half of the outermost slices hold no NaN."""
    values, random = awkward(dtype), np.random.default_rng(0)
    x = random.choice(values, shape)
    x[::2] = random.choice(values[~np.isnan(values)], x[::2].shape)
    return x


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *itertools.product(["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"], ["int64", "bool"]),
        *[("ReduceSum", "int8"), ("ReduceMax", "uint32"), ("ReduceMin", "float64")],
    ],
)
def test_reductions(op, dtype):
    rare = noise(*SHAPE) > 2
    for x in [rare, ~rare] if dtype == "bool" else [drawn(dtype) | 1 if op == "ReduceProd" else drawn(dtype)]:
        for axes in (), (0,), (1,), (2,), (-1,), (1, 2), (0, 3), (0, 1, 2, 3):
            assert_kernels_match(lambda b, x, axes=axes: b.add(op, x, axes=axes), x)


@pytest.mark.parametrize(("op", "dtype"), [("ReduceProd", "float32"), ("ReduceSum", "float64")])
def test_float_reductions(op, dtype):
    for axes in (1,), (3,), (0, 3):
        assert_kernels_agree(lambda b, x, axes=axes: b.add(op, x, axes=axes), 1 + noise(*SHAPE).astype(dtype) / 9)


@pytest.mark.parametrize(("dtype", "reduction"), [("int64", "add"), ("float32", "add"), ("float32", "mul")])
def test_accumulations(dtype, reduction):
    x = drawn(dtype) if dtype == "int64" else noise(*SHAPE)
    for axis, exclusive, reverse in itertools.product([1, 2, -1], [False, True], [False, True]):
        attrs = {"axis": axis, "reduction": reduction, "exclusive": exclusive, "reverse": reverse}
        assert_kernels_match(lambda b, x, attrs=attrs: b.add("Neg", b.add("Accumulate", b.add("Neg", x), **attrs)), x)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8"])
def test_the_first_extreme_is_found(op, dtype):
    for x, axis in itertools.product([drawn(dtype), (abs(noise(9, 2, 3, 1003)) * 40).astype(dtype)], range(4)):
        assert_kernels_match(lambda b, x, axis=axis: b.add(op, x, axis=axis), x)


@pytest.mark.parametrize("dtype", sampled(["float32", "float64", "int32", "uint64"], every=4))
def test_top_k(dtype):
    arrays = drawn(dtype), (abs(noise(4, 2, 3, 1003)) * 40).astype(dtype)
    for x, axis, k in itertools.product(arrays, [1, -1], [1, 6, 50, 60]):
        assert_kernels_match(lambda b, x, k=k, axis=axis: b.node("TopK", x, fixed(k), axis=axis).outputs, x)


def test_zeros_of_either_sign_are_a_tie():
    x = np.resize(np.float32([-0.0, 0.0, 0.0]), (20, 20))
    assert_kernels_match(lambda b, x: [b.add("ArgMax", x, axis=1), *b.node("TopK", x, fixed(5), axis=0).outputs], x)
