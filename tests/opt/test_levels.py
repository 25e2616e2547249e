"""Levels, switches, fallbacks and scale."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Value
from recaffe.opt import PASS_NAMES, Rewrite, optimize
from recaffe.predictor.extend import register_pass
from recaffe.proto.base.errors import FallbackWarning, InputError


@pytest.fixture
def y(net):
    return net.Relu(net.batch_norm(net.conv(net.Identity(net.input(1, 4, 3, 3)))))


@pytest.mark.parametrize(
    ("level", "left"), [(0, "Identity Conv ChannelAffine Relu"), (1, "Conv Relu"), (2, "Transpose Conv Transpose")]
)
def test_levels(net, y, level, left):
    assert net.optimized(y, level=level) == left


def test_passes_turn_off_by_name(net, y):
    assert net.optimized(y, disabled=["use_channels_last", "fuse_activations"]) == "Conv Relu"
    assert net.optimized(y, disabled=PASS_NAMES) == "Identity Conv ChannelAffine Relu"


def test_unknown_pass_is_an_error_that_lists_the_passes(net, y):
    with pytest.raises(InputError, match=r"'fold_konstants'.*fold_constants"):
        net.optimized(y, disabled=["fold_konstants"])


def test_manual_lists_every_pass():
    manual = (Path(__file__).parents[2] / "docs" / "optimizer.md").read_text(encoding="utf-8")
    assert [name for name in PASS_NAMES if f"| `{name}` |" not in manual] == []


def test_observer_sees_each_rewrite(net, y):
    net.optimized(y, level=1)
    seen = [(e.pass_name, [n.op for n in e.before], [n.op for n in e.after]) for e in net.events if type(e) is Rewrite]
    assert seen == [
        ("remove_no_ops", ["Identity"], []),
        ("fold_affine_into_previous_layer", ["Conv", "ChannelAffine"], ["Conv"]),
    ]


def test_failing_pass_warns_once_and_is_skipped(net, y, registries):
    def broken(graph, context):
        context.rewrote(graph.nodes)
        raise ValueError("out of order")

    register_pass("broken", broken, before="remove_no_ops")
    with pytest.warns(FallbackWarning, match=r"broken.*out of order"):
        assert net.optimized(y, level=1) == "Conv Relu"
    with warnings.catch_warnings(action="error"):
        assert net.optimized(y, level=1) == "Conv Relu"
    assert "broken" not in {event.pass_name for event in net.events}


def test_missing_networkx_warns_once_and_gives_level_0():
    script = """
import sys, warnings
sys.modules["networkx"] = None
from recaffe.ops.ir.graph import Graph
from recaffe.opt import optimize
graph = Graph((), (), ())
with warnings.catch_warnings(record=True, action="always") as caught:
    assert optimize(graph, 0) is graph and not caught
    assert optimize(graph, 2) is graph and optimize(graph, 1) is graph
(warning,) = caught
print(warning.category.__name__, warning.message)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("FallbackWarning")
    assert "networkx" in printed


@pytest.mark.parametrize("condition", [True, False])
def test_passes_reach_into_subgraphs(net, condition):
    x, flag = net.input(3), net.input(dtype=bool)
    net.feeds[flag] = np.array(condition)

    def branch(*ops):
        inner = Builder()
        y = captured = Value("x", x.type)
        for op in ops:
            y = inner.add(op, y)
        return inner.graph([captured], [y])

    assert net.optimized(net.If(flag, x, then=branch("Neg", "Exp"), otherwise=branch("Identity"))) == "If"
    left = {name: [node.op for node in graph.nodes] for name, graph in net.only("If").subgraphs.items()}
    assert left == {"then": ["Elementwise"], "otherwise": []}


def test_chains_longer_than_the_recursion_limit(net):
    length = sys.getrecursionlimit() + 100
    y, step = net.conv(net.input(1, 4, 2, 2)), net.floats(0.5)
    shift = net.weights(4, 1, 1)
    for _ in range(length):
        y, shift = net.Identity(y), net.Neg(shift)
    y = net.Add(y, shift)
    for _ in range(length):
        y = net.Sub(y, step)
    assert [node.op for node in optimize(net.whole(y), 1).nodes] == ["Conv"]
