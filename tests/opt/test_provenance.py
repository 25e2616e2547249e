"""Each node knows the operators of the model whose work it does."""

import numpy as np

from recaffe.ops.ir.graph import NodeError
from recaffe.ops.ir.schema import OpError
from recaffe.opt import widen_float16


def operators(node):
    return [origin.operator for origin in sorted(node.operators, key=lambda origin: origin.position)]


def test_a_layer_stands_for_all_that_several_passes_fuse_into_it(net):
    x = net.input(2, 4, 4, 4)
    y = net.Relu(net.Add(net.batch_norm(net.conv(x)), x))
    assert net.optimized(y, disabled=["use_channels_last"]) == "Conv"
    assert operators(net.only("Conv")) == ["Conv", "ChannelAffine", "Add", "Relu"]


def test_a_formula_stands_for_the_nodes_that_no_pattern_names(net):
    x = net.input(3, 8)
    erf = net.Erf(net.Div(x, net.floats(2**0.5)))
    assert net.optimized(net.Mul(net.Mul(x, net.Add(erf, net.floats(1))), net.floats(0.5))) == "Gelu"
    assert operators(net.only("Gelu")) == ["Div", "Erf", "Add", "Mul", "Mul"]


def test_transposes_that_serve_a_layer_stand_for_nothing(net):
    assert net.optimized(net.Relu(net.conv(net.input(2, 4, 4, 4)))) == "Transpose Conv Transpose"
    assert list(map(operators, net.result.nodes)) == [[], ["Conv", "Relu"], []]
    assert [node.origin.added_by for node in net.result.nodes] == ["use_channels_last", "", "use_channels_last"]


def test_widening_casts_stand_for_nothing(net):
    graph = widen_float16(net.whole(net.Exp(net.input(3, dtype=np.float16))))
    assert list(map(operators, graph.nodes)) == [[], ["Exp"], []]


def test_a_node_stands_for_its_duplicate_and_the_old_graph_is_left_alone(net):
    x = net.input(3)
    assert net.optimized(net.Concat(net.Exp(x), net.Exp(x), axis=0)) == "Exp Concat"
    assert operators(net.only("Exp")) == ["Exp", "Exp"]
    assert [len(node.operators) for node in net.nodes] == [1, 1, 1]


def test_an_error_names_the_fused_operators(net):
    net.optimized(net.Relu(net.conv(net.input(2, 4, 4, 4))))
    error = NodeError(OpError("it failed"), net.only("Conv").origin, ())
    assert str(error) == "Conv 'conv0' (op 0), fused with Relu 'relu1' (op 1): it failed"
