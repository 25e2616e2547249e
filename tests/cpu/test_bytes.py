"""Kernels on bytes, other than layers, give the reference's very bytes, with one plan for all sizes."""

import numpy as np
import pytest
from graphs import assert_calls_match, codes, fixed, graph_of, noise, random

from recaffe.ops.cpu.backend import CpuBackend
from recaffe.ops.defs.quantized import FLIP_SIGN, Rounding
from recaffe.ops.defs.resize import Sampling
from recaffe.ops.defs.window import Window
from recaffe.ops.reference import ReferenceBackend
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.executing.planner import Planner

LENGTHS = 70, 2, 3, 7, 8, 16, 31, 33, 64, 129, 200


def scales(*shape):
    return np.asarray(random.uniform(0.005, 0.03, shape), np.float32)


def assert_exact(body, *calls, plans=1):
    return assert_calls_match(graph_of(body, *calls[0]), *calls, plans=plans)


def single(op, *constants, **attrs):
    return lambda b, *xs: b.add(op, *xs, *constants, **attrs)


def test_quantizing_rounds_halves_to_even_and_saturates():
    x = np.array([0.25, 0.75, -0.25, -0.75, 1e30, -np.inf, np.nan] * 11, np.float32)
    executor = assert_exact(single("Quantize", fixed(0.5, np.float32), fixed(3, np.uint8)), [x])
    assert executor([x])[0][:7].tolist() == [3, 5, 3, 1, 255, 0, 0]


@pytest.mark.parametrize(
    ("dtype", "axis", "block_size"),
    [(np.uint8, None, 0), (np.int8, 0, 0), (np.int8, -1, 0), (np.uint16, 1, 0), (np.int8, 2, 16), (np.int8, 1, 2)],
)
def test_there_and_back_with_fed_parameters(dtype, axis, block_size):
    def call(*shape):
        own = () if axis is None else (shape[axis],)
        if block_size:
            own = (*shape[:axis], -(-shape[axis] // block_size), *shape[axis + 1 :])
        return noise(*shape), scales(*own), codes(*own, dtype=dtype)

    def body(b, x, scale, zero):
        attrs = {"axis": axis or 0, "block_size": block_size}
        stored = b.add("Quantize", x, scale, zero, **attrs)
        return stored, b.add("Dequantize", stored, scale, zero, **attrs)

    assert_exact(body, *(call(2, 4 + n % 2, n) for n in LENGTHS), call(3, 5, 9001))


def test_narrow_bounds_and_one_zero_point_for_all_blocks():
    quantize = single("Quantize", fixed(scales(3, 3) * 9), fixed(1, np.int8), axis=1, block_size=8, bounds=(-8, 7))
    assert_exact(quantize, [noise(3, 21)])


def test_dequantizing_sums():
    assert_exact(single("Dequantize", fixed(scales(37)), fixed(0, np.int32), axis=1), [codes(3, 37, dtype=np.int32)])


def test_dynamic_quantizing():
    calls = [noise(2, n) for n in (*LENGTHS, 50_001)]
    calls += [abs(noise(3, 9)), -abs(noise(3, 9)), np.zeros((3, 9), np.float32), np.full((3, 9), 1e-45, np.float32)]
    for odd in np.nan, -np.nan, np.inf, -np.inf, (3e38, -3e38):
        for length in 9, 40_000:
            calls.append(noise(2, length))
            calls[-1][:, -1] = odd
    assert_exact(lambda b, x: b.node("DynamicQuantize", x).outputs, *([x] for x in calls))


def summed(count):
    attrs = {"zero_points": (117, 4, 255)[:count], "factors": (0.7, 0.3, -0.1)[:count], "offset": 0.5}
    return single("QuantizedSum", rounding=Rounding(40, 40, 250), **attrs)


PRODUCT = single("QuantizedProduct", zero_points=(117, 3), factor=0.004, rounding=Rounding(99), offset=-1.25)
LOOKUP = single("Lookup", table=random.permutation(256).astype(np.uint8).tobytes())


@pytest.mark.parametrize("count", [1, 2, 3])
def test_sum(count):
    assert_exact(summed(count), *(codes(count, n) for n in (*LENGTHS, 70_001)))


@pytest.mark.parametrize("body", [summed(2), PRODUCT], ids=["sum", "product"])
def test_every_pair_of_bytes_and_broadcasting(body):
    every = np.arange(256, dtype=np.uint8)
    assert_exact(body, (every[:, None], every))
    assert_exact(body, *((codes(2, 3, 5, n), codes(2, 1, 1, n)) for n in LENGTHS))
    assert_exact(body, *((codes(), codes(3, n)) for n in LENGTHS))


def test_lookup():
    calls = [[codes(n)] for n in (*LENGTHS, 70_001)]
    assert_exact(LOOKUP, *calls)
    assert_exact(single("Lookup", table=FLIP_SIGN, to=np.dtype(np.int8)), *calls)


def average(kernel, window, **attrs):
    attrs |= {"zero_point": 117, "scales": (0.02, 0.013), "rounding": Rounding(90, 3, 200)}
    return single("QuantizedAveragePool", kernel=kernel, window=window, **attrs)


def test_parts_write_straight_into_their_concatenation():
    attrs = {"kernel": (3, 3), "window": Window((1, 1), (1, 1), (1,) * 4), "channels_last": True}

    def body(b, x, floats):
        quantized = b.add("Quantize", floats, fixed(0.02, np.float32), fixed(3, np.uint8))
        pools = average(**attrs)(b, quantized), b.add("MaxPool", quantized, **attrs)
        parts = quantized, *pools, summed(2)(b, x, quantized), PRODUCT(b, x, quantized), LOOKUP(b, quantized)
        return b.add("Concat", *parts, axis=3)

    calls = [(codes(2, 3, 4, n), noise(2, 3, 4, n)) for n in LENGTHS]
    assert "Concat" not in [step.op for step in assert_exact(body, *calls).plan(calls[0]).steps]


@pytest.mark.parametrize("channels", [3, 24, 64])
def test_a_gate_on_a_result_that_may_be_overwritten(channels):
    def body(b, x, gate):
        return LOOKUP(b, PRODUCT(b, LOOKUP(b, x), gate))

    assert_exact(body, *((codes(2, n, 5, channels), codes(2, 1, 1, channels)) for n in (4, 9)))


WINDOWS = [
    ((3, 2), Window((2, 1), (1, 2), (1, 1, 2, 0))),
    ((3, 3), Window((2, 2), (1, 1), (1, 0, 1, 0), "ceil")),
    ((2,), Window((1,), (1,), (3, 1))),
]


def images(rank, channels_last, dtype=np.uint8):
    shapes = [(n, *(6 + n % 5, 7 + n % 3, 2)[:rank]) for n in LENGTHS]
    return [[codes(2, *(np.roll(shape, -1) if channels_last else shape), dtype=dtype)] for shape in shapes]


@pytest.mark.parametrize(("dtype", "channels_last"), [(np.uint8, True), (np.int8, False)])
@pytest.mark.parametrize(("kernel", "window"), WINDOWS)
def test_max_pool(kernel, window, dtype, channels_last):
    body = single("MaxPool", kernel=kernel, window=window, channels_last=channels_last)
    assert_exact(body, *images(len(kernel), channels_last, dtype))


@pytest.mark.parametrize(("divisor", "channels_last"), [("input", True), ("padded", True), ("window", False)])
@pytest.mark.parametrize(("kernel", "window"), WINDOWS)
def test_average_pool(kernel, window, divisor, channels_last):
    body = average(kernel, window, divisor=divisor, channels_last=channels_last)
    assert_exact(body, *images(len(kernel), channels_last))


@pytest.mark.parametrize(("rank", "channels_last"), [(1, True), (2, True), (3, False)])
def test_global_average_pool(rank, channels_last):
    assert_exact(average((), Window.unit(rank), channels_last=channels_last), *images(rank, channels_last))


def test_an_average_whose_sum_is_beyond_int32():
    attrs = {"kernel": (), "window": Window.unit(2), "zero_point": 0, "scales": (1.0, 1.0), "rounding": Rounding(0)}
    small, large = (np.full((1, 1, side, side), 254, np.uint8) for side in (3, 3000))
    graph = graph_of(single("QuantizedAveragePool", **attrs), small)
    executor = Executor(graph, Planner([CpuBackend(1), ReferenceBackend()]))
    assert [executor([x])[0].item() for x in (small, large, small)] == [254] * 3


@pytest.mark.parametrize("perm", [(0, 2, 3, 1), (0, 3, 1, 2)])
def test_transposes(perm):
    shapes = [(n, 5, 7) for n in (*LENGTHS, 4)] + [(3, 3, 3), (3, 90, 91), (130, 9, 11)]
    calls = [[codes(2, *(shape if perm[1] == 2 else np.roll(shape, -1)))] for shape in shapes]
    assert_exact(single("Transpose", perm=perm), *calls)


def test_concatenation_of_inputs():
    assert_exact(single("Concat", axis=2), *((codes(2, 3, n), codes(2, 3, n + 2)) for n in LENGTHS))


@pytest.mark.parametrize(("groups", "axis"), [(2, 2), (3, 2), (4, 2), (8, 2), (3, 1)])
def test_shuffle(groups, axis):
    calls = [[codes(2, 6, groups * n)] for n in LENGTHS]
    assert_exact(single("ChannelShuffle", groups=groups, axis=axis), *calls)


@pytest.mark.parametrize(("mode", "dtype"), [("constant", np.int8), ("reflect", np.int8), ("edge", np.int16)])
@pytest.mark.parametrize("widths", [(0, 1, 2, 0, 0, 3, -1, 0), (0, 0, 1, 1, 0, 0, 0, 1)])
def test_pad(widths, mode, dtype):
    assert_exact(single("Pad", fixed(widths, np.int64), mode=mode, value=-3), *images(2, True, dtype))


@pytest.mark.parametrize("axes", [(1, 2), (2, 3)])
def test_nearest_resize(axes):
    body = single("Resize", fixed([2, 1.5], np.float32), axes=axes, sampling=Sampling("nearest", "asymmetric"))
    assert_exact(body, *images(2, True))
