"""Elementwise kernels for other dtypes than float32, on every pair of awkward values."""

import itertools

import numpy as np
import pytest
from graphs import assert_kernels_match, awkward, fixed, graph_of, noise, on_cpu, on_reference
from samples import sampled

from recaffe.ops.cpu.jit.halves import CONVERTS_FLOAT16
from recaffe.ops.ir.graph import NodeError

UNARY = {"Neg", "Abs", "Sign", "Relu", "BitwiseNot", "Not", "Ceil", "Floor", "Round", "Sqrt", "Reciprocal"}
ARITHMETIC = "Add", "Sub", "Mul", "Neg", "Abs", "Sign", "Max", "Min", "Relu"
COMPARISONS = "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"
BITWISE = "BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor"
CASES = {
    "int64": (*ARITHMETIC, *COMPARISONS, *BITWISE, "Pow", "ShiftLeft", "ShiftRight"),
    "int8": ("Mul", "Pow", "ShiftRight"),
    "uint16": ("Neg", "Abs", "Sign", "Max", "Less", "Pow", "ShiftLeft", "ShiftRight"),
    "float64": (*ARITHMETIC, "Div", "Ceil", "Floor", "Round", "Sqrt", "Reciprocal"),
    "float32": COMPARISONS,
    "float16": ("Less",),
    "bool": ("Not", "And", "Or", "Xor", "Equal", "Less", "BitwiseNot"),
}


@pytest.mark.parametrize(("dtype", "op"), sampled([(dtype, op) for dtype, ops in CASES.items() for op in ops], every=4))
def test_each_op_in_vectors_and_one_by_one(dtype, op):
    values = awkward(dtype)
    for row in values, values[:5]:
        arrays = [row] if op in UNARY else [values[:, None], row]
        assert_kernels_match(lambda b, *xs: b.add(op, *xs), *arrays)


@pytest.mark.parametrize("dtype", sampled(["int64", "int8", "uint32"], every=3))
@pytest.mark.parametrize(("op", "attrs"), [("Div", {}), ("Mod", {}), ("Mod", {"truncated": True})])
def test_integer_division(dtype, op, attrs):
    values = awkward(dtype)
    assert_kernels_match(lambda b, *xs: b.add(op, *xs, **attrs), values[:, None], values[values != 0])
    graph = graph_of(lambda b, x, y: b.add("Abs", b.add(op, x, b.add("Abs", y), **attrs)), values, values)
    with pytest.raises(NodeError, match="integer division by zero"):
        on_cpu(graph)([values | 1, values])


KINDS = "bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"


@pytest.mark.parametrize(
    ("source", "target"),
    sampled(
        [pair for pair in itertools.permutations(KINDS, 2) if {"int64", "float32"} & set(pair)]
        + [
            ("float64", "float16"),
            ("float64", "uint32"),
            ("float64", "int16"),
            ("bool", "float16"),
            ("uint16", "int32"),
        ],
        every=4,
    ),
)
def test_casts(source, target):
    if target == "float16" and not CONVERTS_FLOAT16:
        pytest.skip("this CPU cannot round to float16")
    values, to = awkward(source), np.dtype(target)
    if values.dtype.kind == "f" and to.kind in "iu":  # what does not fit depends on the CPU and on numpy's compiler
        wide = values.astype(np.float64)
        values = np.resize(values[(wide > np.iinfo(to).min - 1.0) & (wide < np.iinfo(to).max + 1.0)], 37)
    for x in values, values[:7], values[-7:]:
        assert_kernels_match(lambda b, x: b.add("Cast", x, to=to), x)


@pytest.mark.parametrize("target", ["int32", "int64"])
def test_floats_that_fit_no_integer_become_what_they_do_in_numpy(target):
    assert_kernels_match(lambda b, x: b.add("Cast", x, to=np.dtype(target)), awkward("float32"))


@pytest.mark.skipif(not CONVERTS_FLOAT16, reason="this CPU cannot round to float16")
def test_float64_is_rounded_to_float16_only_once():
    ties = 1 + np.arange(1, 40, 2) * 2.0**-11
    x = np.concatenate([ties, ties + 2.0**-40, -ties + 2.0**-40])
    assert_kernels_match(lambda b, x: b.add("Cast", x, to=np.dtype(np.float16)), x)


def test_every_float16_is_widened():
    x = np.arange(2**16, dtype=np.uint16)
    half, single = np.dtype(np.float16), np.dtype(np.float32)
    assert_kernels_match(lambda b, x: b.add("Cast", b.add("BitCast", x, to=half), to=single), x)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    "shapes", [((), (), ()), ((3, 1, 1, 110), (3, 4, 50, 110), ()), ((9, 1), (1, 3), (9, 3)), ((9001,), (1,), (9001,))]
)
def test_where_broadcasts(dtype, shapes):
    a, b = (np.resize(awkward(dtype)[k:], shape) for k, shape in enumerate(shapes[1:]))
    assert_kernels_match(lambda b, *xs: b.add("Where", *xs), np.asarray(noise(*shapes[0]) > 0), a, b)


@pytest.mark.parametrize("width", [1, 5, 21])
def test_results_in_place_and_with_a_pitch(width):
    def body(b, x):
        left, right = b.node("Split", b.add("Neg", x), fixed([width, width]), axis=1, count=2).outputs
        tripled = b.add("Mul", b.add("Sub", left, right), fixed(3, np.int64))
        return b.add("Concat", b.add("Add", b.add("Mul", tripled, tripled), left), b.add("Abs", right), axis=1)

    assert_kernels_match(body, (noise(7, 2 * width) * 100).astype(np.int64))


@pytest.mark.parametrize("size", [1, 40, 100_000])
def test_checks_pass_their_input_on_or_refuse_it(size):
    def body(b, x, conditions):
        checked = b.add("Verify", b.add("Neg", b.add("CheckFinite", x)), conditions, fact="it is not so")
        return b.add("Verify", b.add("Neg", checked), conditions, fact="never reported")

    x, conditions = noise(size), np.ones(size, bool)
    assert_kernels_match(body, x, conditions)
    run = on_cpu(graph_of(body, x, conditions), threads=2)
    for at in 0, size - 1:
        with pytest.raises(NodeError, match="it is not so"):
            run([x, np.arange(size) != at])
        for bad in np.nan, -np.inf:
            with pytest.raises(NodeError, match="NaN or infinity"):
                run([np.where(np.arange(size) == at, np.float32(bad), x), conditions])


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        ("int64", (-(2**62), 2**62, 2**57 + 1)),
        ("int32", (100_000, -7, -3)),
        ("float32", (0.1, 7.3, 0.07)),
        ("float32", (3, 8, 1)),
        ("float64", (1e9, -1, -1e7 / 3)),
    ],
)
def test_ranges(dtype, bounds):
    assert_kernels_match(lambda b, *xs: b.add("Range", *xs), *(np.array(n, dtype) for n in bounds))


@pytest.mark.parametrize(("dtype", "depth"), [("int64", 1), ("int64", 257), ("int32", 19)])
def test_one_hot(dtype, depth):
    indices = np.arange(-3, 297, dtype=dtype).reshape(3, 100)
    assert_kernels_match(lambda b, x: b.add("OneHot", x, fixed(depth, np.int64)), indices)


def test_one_plan_serves_every_size():
    single = np.dtype(np.float32)

    def body(b, x):
        length = b.add("Gather", b.add("Shape", x), fixed(1, np.int64))
        places = b.add("Range", fixed(0.5, single), fixed(9.0, single), fixed(9.0, single))
        steps = b.add("Range", fixed(0, single), b.add("Cast", length, to=single), fixed(1, single))
        mask = b.add("Less", b.add("Mul", x, steps), places)
        counts = b.add("Accumulate", b.add("Cast", mask, to=np.dtype(np.int64)), axis=1)
        padded = b.add("Pad", b.add("Transpose", mask, perm=(1, 0)), fixed([1, 0, 2, 0]), value=True)
        best = b.node("TopK", x, fixed(2, np.int64), axis=1).outputs
        return [padded, b.add("OneHot", counts, length), b.add("ReduceSum", counts, axes=(0,)), *best]

    graph = graph_of(body, noise(2, 3))
    run = on_cpu(graph, threads=2)
    for shape in (3, 7), (2, 16), (40, 300), (5, 2):
        x = noise(*shape)
        for got, want in zip(run([x]), on_reference(graph)([x]), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    assert run.plans_made == 1
