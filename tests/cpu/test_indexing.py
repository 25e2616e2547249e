"""Gathers, scatters and NonZero."""

import numpy as np
import pytest
from graphs import assert_calls_match, graph_of, noise, on_cpu, random
from samples import sampled

from recaffe.ops.ir.graph import NodeError

WIDTHS = [bool, np.uint8, np.float16, np.float32, np.int64]


def data(dtype, *shape):
    return noise(*shape) > 0 if dtype is bool else (noise(*shape) * 50).astype(np.int64).astype(dtype)


def within(sizes, *shape, dtype=np.int64):
    return random.integers(np.negative(sizes), sizes, shape).astype(dtype)


def single(op, *arrays, **attrs):
    return graph_of(lambda b, *inputs: b.add(op, *inputs, **attrs), *arrays)


def by_rows(op, *arrays, **attrs):
    """The length of a row of coordinates decides a rank, so the graph must state it."""

    def body(b, x, indices, *updates):
        indices.type = indices.type.with_shape((*indices.type.dims[:-1], arrays[1].shape[-1]))
        return b.add(op, x, indices, *updates, **attrs)

    return graph_of(body, *arrays)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("op", ["Gather", "GatherPaired"])
def test_runs_of_every_length(op, dtype):
    calls = [(data(dtype, 3, 5, inner), within(5, 3, 7)) for inner in (*range(1, 70), 130, 9000)]
    assert_calls_match(single(op, *calls[0], axis=1), *calls)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_elements(axis, dtype):
    sizes = [((4, 5, 6), (3, 5, 2)), ((1, 1, 1), (1, 1, 1)), ((50, 60, 70), (50, 41, 70))]
    calls = [(data(dtype, *x), within(x[axis], *at, dtype=np.int32), data(dtype, *at)) for x, at in sizes]
    assert_calls_match(single("GatherElements", *calls[0][:2], axis=axis), *(call[:2] for call in calls))
    assert_calls_match(single("ScatterElements", *calls[0], axis=axis), *calls)


@pytest.mark.parametrize(("batch_axes", "depth"), [(0, 1), (0, 4), (1, 2), (2, 1), (2, 2)])
def test_gather_by_coordinates(batch_axes, depth):
    shapes = (2, 3, 4, 5), (1, 1, 1, 1), (30, 20, 9, 11)
    calls = [(noise(*x), within(x[batch_axes:][:depth], *x[:batch_axes], x[3] + 2, depth)) for x in shapes]
    assert_calls_match(by_rows("GatherND", *calls[0], batch_axes=batch_axes), *calls)


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    sampled(
        [
            *((np.float32, reduction) for reduction in ("none", "add", "mul", "max", "min")),
            *[(np.int64, "add"), (np.int8, "mul"), (np.int8, "max"), (np.uint8, "min"), (np.float64, "add")],
            *[(bool, "add"), (bool, "mul"), (np.float16, "none")],
        ],
        every=3,
    ),
)
@pytest.mark.parametrize("depth", [1, 3])
def test_repeated_coordinates_are_taken_in_order(dtype, reduction, depth):
    def values(*shape):
        if np.dtype(dtype).kind != "f":
            return data(dtype, *shape)
        return np.where(noise(*shape) > 2.5, np.nan, noise(*shape)).astype(dtype)

    shapes = (2, 3, 4), (1, 1, 1), (7, 301, 203)
    calls = [(values(*x), within(x[:depth], 4, 9, depth), values(4, 9, *x[depth:])) for x in shapes]
    assert_calls_match(by_rows("ScatterND", *calls[0], reduction=reduction), *calls)


@pytest.mark.parametrize("index", [4, -5, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("op", ["GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_a_bad_index_is_described(op, index):
    arrays = [noise(4, 4), np.array([[0, 1], [2, index]])]
    is_by_rows = op.endswith("ND")
    arrays += [noise(2) if is_by_rows else noise(2, 2)] if op.startswith("Scatter") else []
    graph = by_rows(op, *arrays) if is_by_rows else single(op, *arrays, axis=1)
    with pytest.raises(NodeError, match=f"index {index} is out of range for an axis of size 4"):
        on_cpu(graph)(arrays)


@pytest.mark.parametrize("dtype", [*WIDTHS, np.float64])
@pytest.mark.parametrize("rank", [1, 3])
def test_non_zero_takes_a_plan_for_each_stage(rank, dtype):
    def sparse(shape):
        x = np.where(noise(*shape) > 0.5, data(dtype, *shape), 0).astype(dtype)
        x.flat[:2] = (np.nan, -0.0) if x.dtype.kind == "f" else (1, 0)
        return x

    calls = [[sparse(shape[:rank])] for shape in [(4, 5, 6), (1, 1, 1), (90, 1, 33), (300, 7, 1)]]
    assert_calls_match(single("NonZero", *calls[0]), *calls, [np.ones((3, 2, 2)[:rank], dtype)], plans=2)


def test_a_mask_that_selects_nothing_costs_one_more_plan():
    def doubled_where_set(b, x, mask):
        rows = b.add("Transpose", b.add("NonZero", mask), perm=(1, 0))
        picked = b.add("GatherND", x, rows)
        return b.add("ScatterND", x, rows, picked, reduction="add")

    calls = [(noise(n, n + 1), noise(n, n + 1) > bar) for n in range(4, 9) for bar in (0, 9)]
    assert_calls_match(graph_of(doubled_where_set, *calls[0]), *calls, plans=3)
