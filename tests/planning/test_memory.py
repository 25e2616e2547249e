from dataclasses import replace

import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, graph_of, noise, on_cpu

from recaffe.ops.ir.graph import NodeError


def planned(body, *arrays, sized=False):
    """The steps between a Neg of each input and a Cast of each output, whose own lie in the arena like any value."""

    def enclosed(b, *xs):
        fixed_shapes = [b.add("Reshape", x, fixed(a.shape)) for x, a in zip(xs, arrays, strict=True)]
        ys = body(b, *(b.add("Neg", x) for x in (fixed_shapes if sized else xs)))
        return [b.add("Cast", y, to=np.dtype("f8")) for y in (ys if isinstance(ys, list | tuple) else [ys])]

    assert_kernels_agree(enclosed, *arrays)
    plan = on_cpu(graph_of(enclosed, *arrays)).plan(arrays)
    return replace(plan, steps=plan.steps[len(arrays) : len(plan.steps) - len(plan.outputs)])


def ops(plan):
    return [step.op for step in plan.steps]


def test_views_and_shape_arithmetic_take_no_step():
    def body(b, x):
        flat = b.add("Tanh", b.add("MergeAxes", x, start=0, stop=2))
        return b.add("Transpose", b.add("Reshape", flat, b.add("Shape", x)), perm=(1, 0, 2))

    assert ops(planned(body, noise(1, 4, 5), sized=True)) == ["Tanh"]
    assert ops(planned(body, noise(2, 4, 5))) == ["Tanh", "Transpose"]


def test_a_chain_runs_in_its_input():
    x = noise(64, 64)
    assert planned(lambda b, x: b.add("Abs", b.add("Tanh", b.add("Neg", x))), x).arena_sizes["host"] == x.nbytes


def test_a_value_that_is_read_later_is_not_overwritten():
    x = noise(64, 64)
    assert planned(lambda b, x: b.add("Sub", b.add("Tanh", x), x), x).arena_sizes["host"] == 2 * x.nbytes
    assert (
        planned(lambda b, x: [b.add("Tanh", x), b.add("Unsqueeze", x, axes=(0,))], x).arena_sizes["host"]
        == 2 * x.nbytes
    )


def test_dead_buffers_are_reused():
    def body(b, x):
        for _ in range(20):
            x = b.add("Transpose", x, perm=(1, 0))
        return x

    assert planned(body, noise(32, 32)).arena_sizes["host"] == 2 * 32 * 32 * 4


@pytest.mark.parametrize(("shape", "axis"), [((1, 6, 5), 1), ((4, 6, 5), 2), ((4, 6, 5), 0)])
def test_nested_concats_are_views(shape, axis):
    def body(b, x):
        inner = b.add("Concat", x, b.add("Tanh", x), axis=axis)
        return b.add("Concat", inner, b.add("Neg", inner), axis=axis)

    assert ops(planned(body, noise(*shape), sized=shape[0] == 1)) == ["Tanh", "Neg"]


def test_a_concat_copies_what_cannot_lie_inside_it():
    x = noise(4, 6)
    assert ops(planned(lambda b, x: b.add("Concat", x, x, axis=1), x)) == ["Concat"]
    assert ops(planned(lambda b, x: b.add("Concat", x, b.add("Softmax", x), axis=1), x)) == ["Softmax", "Concat"]


def test_a_part_outlives_changes_to_its_whole():
    def body(b, x):
        part = b.add("Tanh", x)
        return b.add("Neg", b.add("Concat", part, x, axis=0)), b.add("Abs", part)

    assert "Concat" not in ops(planned(body, noise(4, 6)))


def test_splits_and_slices_are_views():
    def body(b, x):
        left, right = b.node("Split", x, axis=1, count=2).outputs
        return b.add("Mul", left, right), b.add("Slice", x, fixed([1]), fixed([3]), axes=(0,), steps=(1,))

    assert ops(planned(body, noise(4, 6))) == ["Mul"]


def test_branches_wait_only_for_their_hazards():
    def body(b, x):
        return b.add("Add", b.add("Tanh", x), b.add("Neg", x)), x

    steps = planned(body, noise(8, 8)).steps
    assert [(step.read_fence, step.reuse_fence) for step in steps] == [(0, -1), (0, -1), (2, 1)]


def test_reusing_memory_waits_for_its_readers():
    def body(b, x, y):
        return b.add("Transpose", x, perm=(1, 0)), b.add("Transpose", y, perm=(1, 0))

    second = planned(body, noise(8, 8), noise(8, 8)).steps[1]
    assert (second.read_fence, second.reuse_fence) == (1, 2)


def test_inputs_and_outputs_lie_outside_the_arena():
    x = noise(64, 64)
    plan = on_cpu(graph_of(lambda b, x: b.add("Softmax", b.add("Tanh", x)), x)).plan([x])
    assert (plan.arena_sizes, plan.arena_bytes) == ({"host": 0}, 2 * x.nbytes)


def test_a_fed_shape_is_planned_for_its_elements():
    x = noise(12)
    executor = on_cpu(graph_of(lambda b, x, n: b.add("Tanh", b.add("Tile", x, n)), x, np.array([1])))
    for count in 2, 3:
        np.testing.assert_allclose(executor([x, np.array([count])])[0], np.tanh(np.tile(x, count)), rtol=1e-6)


def test_a_huge_tensor_is_refused_before_it_is_allocated():
    executor = on_cpu(graph_of(lambda b, x: b.add("Add", x, b.add("Transpose", x, perm=(1, 0))), noise(2**20, 1)))
    with pytest.raises(NodeError, match="4,096 GiB"):
        executor([noise(2**20, 1)])


def test_a_large_output_is_written_again_only_when_no_view_of_it_is_left():
    executor = on_cpu(graph_of(lambda b, x: b.add("Neg", x), noise(1)))
    inputs = [noise(2**15 + size) for size in (9, 0, 5, 3, 1, 2)]
    views = [executor([x])[0][::2].reshape(-1, 1).T for x in inputs[:3]] + [memoryview(executor([inputs[3]])[0])]
    addresses = [executor([x])[0].ctypes.data for x in inputs * 2]
    assert len(set(addresses[2:])) <= 2
    for view, x in zip(views[:3], inputs, strict=False):
        np.testing.assert_array_equal(view[0], -x[::2])
    np.testing.assert_array_equal(views[3], -inputs[3])


def test_a_result_grows_where_it_is_and_a_much_smaller_one_is_copied():
    executor = on_cpu(graph_of(lambda b, x: b.add("Neg", x), noise(1)))

    def address_of_result(length):
        [y] = executor([np.ones(length, np.float32)])
        assert (y == -1).all()
        return y.ctypes.data

    first = address_of_result(2**20)
    assert [address_of_result(length) == first for length in (3 * 2**20, 2**20, 2**19)] == [True, True, False]
