"""No-ops, redundancy, constants and matrix products."""

from dataclasses import replace

import numpy as np
import pytest

from recaffe.ops.ir.schema import OPS
from recaffe.opt import optimize

NO_OPS = {
    "identity": lambda net, x: net.Identity(net.Identity(x)),
    "concat": lambda net, x: net.Concat(x, axis=1),
    "split": lambda net, x: net.Split(x, axis=1, count=1),
    "cast": lambda net, x: net.Cast(x, to=np.dtype(np.float32)),
    "pad": lambda net, x: net.Pad(x, net.ints(0, 0, 0, 0, 0, 0), mode="edge"),
    "times one": lambda net, x: net.Mul(net.floats([1]), x),
    "over one": lambda net, x: net.Div(x, net.floats(1)),
    "plus zero": lambda net, x: net.Add(x, net.floats([[0]])),
    "own shape": lambda net, x: net.Reshape(x, net.Shape(x)),
    "copied shape": lambda net, x: net.Reshape(x, net.ints(0, -1, 0), zero_copies=True),
    "there and back": lambda net, x: net.Reshape(net.MergeAxes(x, start=0, stop=2), net.Shape(x)),
    "squeeze": lambda net, x: net.Squeeze(net.Unsqueeze(x, axes=(3,)), axes=(-1,)),
    "unit transpose": lambda net, x: net.Transpose(x, perm=(0, 1, 2)),
    "transposes": lambda net, x: net.Transpose(net.Transpose(x, perm=(1, 2, 0)), perm=(2, 0, 1)),
}
LOOKALIKES = {
    "ones that enlarge": lambda net, x: net.Mul(x, net.floats([[1], [1], [1]])),
    "zero of higher rank": lambda net, x: net.Add(x, net.floats([[[[0]]]])),
    "zero minus": lambda net, x: net.Sub(net.floats(0), x),
    "one over": lambda net, x: net.Div(net.floats(1), x),
    "times zero": lambda net, x: net.Mul(x, net.floats(0)),
    "cast": lambda net, x: net.Cast(x, to=np.dtype(np.float64)),
    "pad and crop": lambda net, x: net.Pad(x, net.ints(0, 0, 1, 0, 0, -1)),
    "fixed shape": lambda net, x: net.Reshape(x, net.ints(2, 1, 4)),
}


@pytest.mark.parametrize("name", NO_OPS)
def test_no_op_is_removed(net, name):
    x = net.input(2, 3, 4)
    assert net.optimized(NO_OPS[name](net, x), level=1) == ""
    assert net.result.outputs == (x,)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_lookalike_stays(net, name):
    y = LOOKALIKES[name](net, net.input(2, 1, 4))
    assert net.optimized(y, level=1) == net.nodes[0].op


def test_neutral_operand_stays_where_it_checks_the_shape(net):
    assert net.optimized(net.Add(net.input(1), net.floats([0]), broadcast="neither")) == "Add"


def test_reshape_to_its_own_sizes_in_another_order_stays(net):
    x = net.input(2, 3)
    assert net.optimized(net.Reshape(x, net.Gather(net.Shape(x), net.ints(1, 0)))).endswith("Concat Reshape")


def test_reshape_that_treats_empty_inputs_differently_stays(net):
    assert net.optimized(net.Reshape(net.input(0, 3), net.ints(0, -1), zero_copies="unless_empty")) == "Reshape"


def test_inner_view_stays_if_the_reshape_copies_its_sizes(net):
    merged = net.MergeAxes(net.input(2, 3, 4), start=0, stop=2)
    assert net.optimized(net.Reshape(merged, net.ints(0, 2, 2), zero_copies=True)) == "MergeAxes Reshape"


def test_transposes_combine_around_an_output(net):
    middle = net.Transpose(net.input(3, 3, 3), perm=(1, 2, 0))
    assert net.optimized(net.Transpose(middle, perm=(0, 2, 1)), middle) == "Transpose Transpose"
    assert all(node.inputs == net.result.inputs for node in net.result.nodes)


def test_dead_nodes_go(net):
    x = net.input(3)
    net.Exp(net.Neg(x))
    assert net.optimized(net.Relu(x), only="remove_dead_nodes") == "Relu"


def test_equal_nodes_are_computed_once(net):
    x = net.input(3)
    a, b, c = (net.Exp(net.Mul(x, net.floats(factor))) for factor in (2, 2, 3))
    assert net.optimized(a, b, c, level=1) == "Mul Exp Mul Exp"
    assert net.result.outputs[0] is net.result.outputs[1]


def test_nodes_with_different_attributes_stay_apart(net):
    x = net.input(3, 3)
    assert net.optimized(net.Softmax(x, axis=0), net.Softmax(x, axis=1)) == "Softmax Softmax"


def test_random_ops_are_neither_shared_nor_folded(net, monkeypatch):
    monkeypatch.setitem(OPS, "Noise", replace(OPS["Exp"], name="Noise", kind="other", is_deterministic=False))
    seed = net.weights(3)
    assert net.optimized(net.Noise(seed), net.Noise(seed)) == "Noise Noise"


def test_constants_fold_and_keep_their_names(net):
    halves = net.node("Split", net.Exp(net.weights(4, 3)), axis=0, count=2).outputs
    assert net.optimized(net.Max(net.input(2, 3), halves[0]), halves[1], level=1) == "Max"
    assert net.result.outputs[1].is_constant
    assert net.result.outputs[1].name == halves[1].name


def test_known_part_of_a_shape_folds(net):
    shape = net.Shape(net.conv(net.input(1, 4, 2, 2), outputs=7))
    assert net.optimized(net.Gather(shape, net.ints(1))) == ""
    assert net.result.outputs[0].array.tolist() == [7]


def test_check_on_a_constant_stays_until_sizes_are_known(net):
    is_long = net.Greater(net.Shape(net.input(3)), net.ints(2))
    assert net.optimized(net.Expect(net.weights(2), is_long, fact="too short")) == "Shape Greater Expect"


def test_huge_fill_is_not_stored(net):
    assert net.optimized(net.Expand(net.floats(1), net.ints(1024, 512))) == "Expand"
    assert net.declined("far more than its inputs")


def test_failing_constant_node_is_left_for_the_planner(net):
    graph = net.whole(net.Gather(net.weights(2, 2), net.ints(5)))
    assert optimize(graph, 1).nodes == graph.nodes


@pytest.mark.parametrize("transpose_b", [False, True])
def test_product_with_a_constant_becomes_a_layer_with_its_bias(net, transpose_b):
    product = net.MatMul(net.input(2, 3, 4), net.weights(4, 4), transpose_b=transpose_b)
    assert net.optimized(net.Add(product, net.weights(4)), level=1) == "Dense"


def test_other_products_stay(net):
    x = net.input(2, 4, 4)
    stacked, transposed = net.MatMul(x, net.weights(2, 4, 4)), net.MatMul(x, net.weights(4, 4), transpose_a=True)
    assert net.optimized(stacked, transposed) == "MatMul MatMul"


@pytest.mark.parametrize(("perm", "left"), [((0, 2, 1), "MatMul"), ((1, 0, 2), "Transpose Transpose MatMul")])
def test_only_transposes_of_the_last_axes_become_flags(net, perm, left):
    a, b = (net.Transpose(net.input(3, 3, 3), perm=perm) for _ in range(2))
    assert net.optimized(net.MatMul(a, b, transpose_b=True)) == left
