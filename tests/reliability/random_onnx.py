"""Random valid ONNX models on sequences, with open sizes and arithmetic on shapes as exporters write it."""

import contextlib
import math

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper
from reliability.random_nets import Blob, RandomNet, resized


def untyped(name, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, None)


def graph(nodes, inputs, outputs, weights=()):
    return helper.make_graph(nodes, "random", inputs, outputs, weights)


class RandomOnnx(RandomNet):
    def __init__(self, seed, is_varied):
        """Unless `is_varied`, it keeps to few variants of the kernels, so that a cold cache fills quickly."""
        super().__init__(seed)
        self.nodes = []
        self.moves = [self.unary, self.binary, self.binary, self.transpose, self.concat, self.concat, self.split]
        self.moves += [self.slice, self.reshape, self.dense, self.attention, self.in_doubles, self.pad, self.shuffle]
        self.moves += [self.stretched, self.select, self.branch]
        if is_varied:
            self.moves += [self.product, self.softmax, self.reduce, self.layer_norm, self.rms_norm, self.conv]
            self.moves += [self.gated, self.gather, self.expand, self.loop]
        self.feed((self.pick(0, *[1, 2, 3] * 6), self.pick(0, *[1, 2, 5, 17] * 5), self.pick(1, 4, 6, 12, 16, 34)))

    def node(self, type, *inputs, count=1, **attrs):
        """Lists among the inputs become int64 constants, and numbers float32 ones."""
        reads, names = [self.read(x) for x in inputs], [self.name() for _ in range(count)]
        self.nodes.append(helper.make_node(type, reads, names, **attrs))
        known = {x: self.weights[x].tolist() for x in reads if x.startswith("w") and self.weights[x].size < 9}
        shown = {name: attr for name, attr in attrs.items() if not isinstance(attr, GraphProto)}
        self.lines.append(f"{names} = {type}({[known.get(x, x) for x in reads]}, {shown})")
        self.unread = self.unread - set(reads) | set(names)
        return names[0] if count == 1 else names

    def read(self, x):
        if isinstance(x, list | float):
            return self.constant(np.array(x, np.int64 if isinstance(x, list) else np.float32))
        return x if isinstance(x, str) else x.name

    def keep(self, name, shape):
        self.blobs.append(Blob(name, tuple(shape)))
        return self.blobs[-1]

    def size(self, x, axis):
        return self.node("Gather", self.node("Shape", x), [axis])

    def unary(self, x):
        self.keep(self.node(self.pick("Relu", "Relu", "Neg", "Abs", "Identity"), x), x.shape)

    def binary(self, x):
        constant = self.weight(*(self.pick(size, 1) for size in x.shape[self.pick(0, 1, 2, 2, 3) :]))
        operands = [x, self.partner(x) if self.chance(0.6) else constant]
        self.keep(self.node(self.pick("Add", "Sub", "Mul"), *operands[:: self.pick(1, -1)]), x.shape)

    def stretched(self, x):
        """Neither the optimizer nor the declared sizes tell which operand broadcasts."""
        small = self.feed([self.pick(size, 1) for size in x.shape])
        y = self.keep(self.node("Add", *[small, x][:: self.pick(1, -1)]), x.shape)
        self.pick(self.reshape, self.shuffle, self.unary)(y)

    def transpose(self, x):
        perm = self.random.sample(range(3), 3)
        self.keep(self.node("Transpose", x, perm=perm), [x.shape[axis] for axis in perm])

    def concat(self, x):
        axis = self.pick(0, 1, 2, 2)
        parts, shape = self.neighbours(x, axis)
        self.keep(self.node("Concat", *parts, axis=axis - self.pick(0, 3)), shape)

    def split(self, x):
        axis = self.pick(0, 1, 2, 2)
        sizes = self.cut(x.shape[axis])
        for name, size in zip(self.node("Split", x, sizes, axis=axis, count=len(sizes)), sizes, strict=True):
            self.keep(name, resized(x.shape, axis, size))

    def slice(self, x):
        axis, step = self.pick(0, 1, 2, 2), self.pick(1, 1, 1, 2, -1)
        start, end = (self.pick(0, 0, 1, -2), self.pick(-1, 3, 99)) if step > 0 else (-1, -9999)
        size = len(range(x.shape[axis])[start:end:step])
        self.keep(self.node("Slice", x, [start], [end], [axis], [step]), resized(x.shape, axis, size))

    def reshape(self, x):
        """To computed sizes. Without `allowzero`, one that is 0 means "keep this axis"."""
        n, t, c = x.shape
        form = self.pick("merged", "swapped", "open")
        if form == "merged" and c:
            sizes, shape = [[1], self.node("Mul", self.size(x, 0), self.size(x, 1)), [c]], (1, n * t, c)
            self.keep(self.node("Reshape", x, self.node("Concat", *sizes, axis=0), allowzero=1), shape)
        elif form == "swapped":
            sizes = self.node("Concat", self.size(x, 1), self.size(x, 0), self.size(x, 2), axis=0)
            if t * n * c or (t or n) * (n or t) * c == 0:
                self.keep(self.node("Reshape", x, sizes), (t or n, n or t, c))
        elif form == "open" and n * t * c:
            self.keep(self.node("Reshape", x, self.node("Concat", self.size(x, 2), [-1], [1], axis=0)), (c, n * t, 1))

    def dense(self, x, width=None):
        depth, width = x.shape[2], self.pick(1, 3, 6, 12, 16) if width is None else width
        y = self.node("MatMul", x, self.weight(depth, width, scale=max(depth, 1) ** -0.5))
        return self.keep(self.node("Add", y, self.weight(width)) if self.chance(0.6) else y, (*x.shape[:2], width))

    def product(self, x):
        y = self.node("MatMul", x, self.node("Transpose", self.partner(x), perm=[0, 2, 1]))
        y = self.node("Clip", self.node("Mul", y, 1 / max(x.shape[2], 1)), -4.0, 4.0)
        self.keep(y, resized(x.shape, 2, x.shape[1]))

    def softmax(self, x):
        self.keep(self.node("Softmax", x, axis=self.pick(0, 1, -1)), x.shape)

    def reduce(self, x):
        axis = self.pick(0, 1, 2)
        if x.shape[axis]:
            self.keep(self.node(self.pick("ReduceMean", "ReduceMax"), x, axes=[axis]), resized(x.shape, axis, 1))

    def layer_norm(self, x):
        if width := x.shape[2]:
            centered = self.node("Sub", x, self.node("ReduceMean", x, axes=[-1]))
            variance = self.node("ReduceMean", self.node("Pow", centered, 2.0), axes=[-1])
            y = self.node("Div", centered, self.node("Sqrt", self.node("Add", variance, 0.1)))
            self.keep(self.node("Add", self.node("Mul", y, self.weight(width)), self.weight(width)), x.shape)

    def conv(self, x):
        (n, c, length), m = x.shape, self.pick(3, 6, 12)
        if c and length:
            y = self.node("Conv", x, self.weight(m, c, 3, scale=(3 * c) ** -0.5), self.weight(m), pads=[1, 1])
            self.keep(y, (n, m, length))

    def attention(self, x):
        (n, t, _), heads, depth = x.shape, self.pick(1, 2, 3), self.pick(2, 4, 5)
        if not t:
            return
        shape, count = (n, t, heads * depth), len(self.blobs)
        sources = [self.dense(x, shape[2]) if self.chance(0.75) else self.feed(shape) for _ in "qkv"]
        del self.blobs[count:]
        parted = self.node("Concat", self.size(x, 0), self.size(x, 1), [heads, depth], axis=0)
        q, k, v = (
            self.node("Transpose", self.node("Reshape", source, parted), perm=perm)
            for source, perm in zip(sources, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = self.node("Mul", self.node("MatMul", q, k), 0.1)
        if self.chance(0.4):
            scores = self.node("Where", self.mask(n, t), scores, self.pick(-math.inf, -3e38))
        if self.chance(0.4):
            scores = self.node("Add", scores, self.node("Where", self.mask(n, t), 0.0, self.pick(-math.inf, -9.0)))
        weights = self.node("Softmax", scores, axis=-1)
        if self.chance(0.5):
            weights = self.node("Where", self.node("IsNaN", weights), 0.0, weights)
        y = self.node("Transpose", self.node("MatMul", weights, v), perm=[0, 2, 1, 3])
        self.keep(self.node("Reshape", y, [0, 0, heads * depth]), shape)

    def mask(self, n, t):
        shape = self.pick((t, t), (n, 1, 1, t), (n, 1, t, t), (t, 1))
        return self.parameter(self.name("m"), self.numbers.random(shape) < 0.7)

    def gated(self, x):
        if self.chance(0.5):
            y = self.node("Mul", x, self.node("Sigmoid", x))
        else:
            gate = self.node("Add", self.node("Erf", self.node("Div", x, math.sqrt(2))), 1.0)
            y = self.node("Mul", self.node("Mul", x, gate), 0.5)
        self.keep(y, x.shape)

    def rms_norm(self, x):
        if width := x.shape[2]:
            padded = self.node("Add", self.node("ReduceMean", self.node("Mul", x, x), axes=[2]), 0.1)
            y = self.node("Mul", x, self.node("Reciprocal", self.node("Sqrt", padded)))
            self.keep(self.node("Mul", self.weight(width), y), x.shape)

    def in_doubles(self, x):
        """These run in numpy, between kernels."""
        wide = self.node("Cast", x, to=TensorProto.DOUBLE)
        mixed = self.node("Concat", self.node("Abs", wide), wide, axis=2)
        self.keep(self.node("Cast", mixed, to=TensorProto.FLOAT), resized(x.shape, 2, 2 * x.shape[2]))

    def gather(self, x):
        axis, name = self.pick(0, 1, 2), self.name("i")
        if size := x.shape[axis]:
            positions = self.numbers.integers(-size, size, self.pick(0, 1, 3, 6))
            self.parameter(name, positions)
            self.keep(self.node("Gather", x, name, axis=axis), resized(x.shape, axis, len(positions)))

    def pad(self, x):
        axis, mode = self.pick(0, 1, 2, 2), self.pick("constant", "constant", "edge", "reflect")
        if x.shape[axis] > 2 and all(x.shape):
            head, tail = self.pick(0, 1, 2), self.pick(0, 1, 2, *[-1] * (mode == "constant"))
            pads = [*resized((0, 0, 0), axis, head), *resized((0, 0, 0), axis, tail)]
            self.keep(self.node("Pad", x, pads, mode=mode), resized(x.shape, axis, x.shape[axis] + head + tail))

    def expand(self, x):
        axis = self.pick(0, 1, 2)
        if x.shape[axis]:
            line = self.node("Unsqueeze", self.node("ReduceMin", x, axes=[axis], keepdims=0), [axis])
            self.keep(self.node("Expand", line, self.node("Shape", self.partner(x))), x.shape)

    def shuffle(self, x):
        n, c, length = x.shape
        if n * c * length:
            groups, batch = self.divisor(c), self.pick(self.size(x, 0), [0])
            rest = self.pick(self.size(x, 2), [-1])
            parted = self.node("Reshape", x, self.node("Concat", batch, [groups, c // groups], rest, axis=0))
            swapped = self.node("Transpose", parted, perm=[0, 2, 1, 3])
            self.keep(self.node("Reshape", swapped, self.node("Shape", x)), x.shape)

    def select(self, x):
        """The size of the result depends on data, so what follows is planned while the call runs."""
        axis, name = self.pick(0, 1, 2), self.name("m")
        self.feeds[name] = kept = self.numbers.random(x.shape[axis]) < 0.7
        self.keep(self.node("Compress", x, name, axis=axis), resized(x.shape, axis, int(kept.sum())))

    def parameter(self, name, array):
        (self.feeds if self.chance(0.7) else self.weights)[name] = np.asarray(array)
        return name

    @contextlib.contextmanager
    def subgraph(self):
        """Collects the nodes that the block adds. They may read every blob, and none of theirs gets out."""
        nodes, blobs, first_line, self.nodes = self.nodes, list(self.blobs), len(self.lines), []
        inner = self.nodes
        yield inner
        self.nodes, self.blobs = nodes, blobs + [blob for blob in self.blobs[len(blobs) :] if blob.name in self.feeds]
        self.lines[first_line:] = [f"    {line}" for line in self.lines[first_line:]]

    def branch(self, x):
        is_taken, graphs, shapes = self.chance(0.5), {}, {}
        for side in "then_branch", "else_branch":
            with self.subgraph() as nodes:
                self.unary(x)
                self.grow(self.moves, self.pick(0, 1, 2))
                result = self.node("Identity", self.blobs[-1])
                shapes[side] = self.blobs[-1].shape
            graphs[side] = graph(nodes, [], [untyped(result)])
        condition = self.parameter(self.name("c"), is_taken)
        self.keep(self.node("If", condition, **graphs), shapes["then_branch" if is_taken else "else_branch"])

    def loop(self, x):
        rounds, (count, going, carried) = self.pick(0, 1, 2, 3), (self.name("b") for _ in range(3))
        with self.subgraph() as nodes:
            y = self.keep(carried, x.shape)
            for _ in range(self.pick(1, 2)):
                self.pick(self.unary, self.binary, self.softmax, lambda y: self.dense(y, y.shape[2]))(y)
                y = self.blobs[-1]
            results = [self.node("Identity", going), self.node("Clip", y, -2.0, 2.0)]
        inputs = [untyped(count, TensorProto.INT64), untyped(going, TensorProto.BOOL), untyped(carried)]
        body = graph(nodes, inputs, [untyped(results[0], TensorProto.BOOL), untyped(results[1])])
        self.keep(self.node("Loop", self.parameter(self.name("c"), rounds), "", x, body=body), x.shape)

    def declared(self, name, x):
        """Some sizes are left open."""
        shape = [size if size and self.chance(0.4) else None for size in x.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def random_onnx(seed, moves, is_varied=True):
    n = RandomOnnx(seed, is_varied)
    n.unary(n.blobs[0])
    n.grow(n.moves, moves)
    inputs = [n.declared(name, x) for name, x in n.feeds.items()]
    outputs = [untyped(name) for name in n.output_names() or [n.blobs[1].name]]
    weights = [numpy_helper.from_array(array, name) for name, array in n.weights.items()]
    model = helper.make_model(graph(n.nodes, inputs, outputs, weights), opset_imports=[helper.make_opsetid("", 17)])
    return n.case(model)._replace(weights={})
