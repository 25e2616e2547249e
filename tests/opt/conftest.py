"""A builder of small graphs that holds each optimized graph against the original."""

import numpy as np
import pytest

from recaffe.ops.defs.window import Window
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Graph, Node, Origin, Value, constant
from recaffe.ops.ir.sizes import Symbol
from recaffe.ops.ir.types import TensorType
from recaffe.opt import PASS_NAMES, Decline, optimize


def evaluate(graph, arrays):
    """Run `graph` on the numpy references, checking each node's shape rule and declared type on the way."""
    known = dict(zip(graph.inputs, arrays, strict=True))

    def read(value):
        return value.data if value.is_constant else known[value]

    for node in graph.nodes:
        inputs = [value and read(value) for value in node.inputs]
        node.definition.infer([None if x is None else TensorType.of(x) for x in inputs], node.attrs)
        runners = {name: (lambda xs, inner=inner: evaluate(inner, xs)) for name, inner in node.subgraphs.items()}
        for value, y in zip(node.outputs, node.definition.evaluate(inputs, node.attrs | runners), strict=True):
            assert value not in known
            assert y.dtype == value.type.dtype
            assert all(size in (None, actual) for size, actual in zip(value.type.shape, y.shape, strict=True))
            known[value] = y
    return [read(value) for value in graph.outputs]


class Sketch(Builder):
    """Ops are methods: `net.Relu(x)`. After `optimized`, `result` is the new graph and `events` what was observed."""

    evaluate = staticmethod(evaluate)

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.feeds = {}

    def __getattr__(self, op):
        def add(*inputs, **attrs):
            self.origin = Origin(op, f"{op.lower()}{len(self.nodes)}", len(self.nodes), "")
            return self.add(op, *inputs, **attrs)

        return add

    def noise(self, shape, dtype=np.float32):
        return np.asarray(self.random.standard_normal(shape)).astype(dtype)

    def input(self, *shape, dtype=np.float32, sized=False):
        dims = shape if sized else [Symbol(is_empty=size == 0).size for size in shape]
        value = Value(f"x{len(self.feeds)}", TensorType(np.dtype(dtype), dims))
        self.feeds[value] = self.noise(shape, dtype)
        return value

    def weights(self, *shape, dtype=np.float32):
        array = self.noise(shape, dtype)
        array.flags.writeable = False
        return constant(array)

    def floats(self, elements):
        return self.constant(elements, np.float32)

    def ints(self, *elements):
        return self.constant(elements, np.int64)

    def conv(self, x, inputs=4, outputs=4, *, kernel=1, pad=0, group=1, bias=True, op="Conv", **attrs):
        rank, dtype = x.type.rank - 2, x.type.dtype
        channels = (outputs, inputs // group) if op == "Conv" else (inputs, outputs // group)
        if op == "ConvTranspose":
            attrs["output_padding"] = (0,) * rank
        attrs.setdefault("window", Window.unit(rank)._replace(pads=(pad,) * 2 * rank))
        w = self.weights(*channels, *[kernel] * rank, dtype=dtype)
        return getattr(self, op)(x, w, self.weights(outputs, dtype=dtype) if bias else None, group=group, **attrs)

    def batch_norm(self, x, channels=4, axis=1):
        return self.ChannelAffine(x, self.weights(channels), self.weights(channels), axis=axis)

    def pool(self, x, op="MaxPool"):
        return getattr(self, op)(x, kernel=(3, 3), window=Window((1, 1), (1, 1), (1, 1, 1, 1)))

    def whole(self, *outputs):
        return Graph(tuple(self.feeds), outputs, tuple(self.nodes))

    def optimized(self, *outputs, level=2, only=None, disabled=()):
        """The ops that are left, once the results are known to be the same and the original graph untouched."""
        graph = self.whole(*outputs)
        before = [(node.inputs, node.outputs, dict(node.attrs)) for node in graph.nodes]
        if only is not None:
            disabled = set(PASS_NAMES) - set(only.split())
        self.events = []
        self.result = optimize(graph, level, disabled=disabled, observer=self.events.append)
        assert self.result.inputs == graph.inputs
        assert before == [(node.inputs, node.outputs, node.attrs) for node in graph.nodes]
        arrays = list(self.feeds.values())
        for actual, expected in zip(evaluate(self.result, arrays), evaluate(graph, arrays), strict=True):
            peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5 * peak, strict=True)
        return " ".join(node.op for node in self.result.nodes)

    def declined(self, words):
        return any(isinstance(event, Decline) and words in event.reason for event in self.events)

    def only(self, op) -> Node:
        (node,) = (node for node in self.result.nodes if node.op == op)
        return node


@pytest.fixture
def net():
    return Sketch()
