"""Random layers of a decoder, in the spellings of PyTorch's exporters and in near misses of those."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from reliability.random_nets import Case
from reliability.random_onnx import RandomOnnx, graph, untyped

LOWEST = float(np.finfo(np.float32).min)
HEADS_FIRST, END = [0, 2, 1, 3], 2**63 - 1
CHOICES = {
    "turn": ("halves", "interleaved", "paired halves", "paired neighbours", "unsigned", "none"),
    "turned": (8, 8, 4),
    "turns_first": (False, True),
    "norm": (False, False, True),
    "kv_heads": (1, 2, 2, 4),
    "repeat": ("expand", "expand", "tile", "gather", "cyclic"),
    "limit": ("causal", "causal", "window", "strict", "trilu", "sinks", "fed", "none"),
    "padding": ("none", "ones", "fed"),
    "hidden": (-math.inf, -math.inf, LOWEST, LOWEST, -3.0),
    "masking": ("add", "add", "product", "scatter", "fill"),
    "guard": ("none", "nan", "row"),
    "cuts_mask": (False, True),
    "sizes_from": ("x", "x", "positions"),
    "last_only": (False, True),
}


class RandomDecoder(RandomOnnx):
    """Four heads of eight features. Each of `CHOICES` is an attribute, which is drawn unless it is given."""

    def __init__(self, seed, **given):
        super().__init__(seed, is_varied=False)
        vars(self).update({name: self.pick(*options) for name, options in CHOICES.items()} | given)
        self.lines.append(str({name: getattr(self, name) for name in CHOICES}))
        self.presents = []

    def integer(self, number):
        return self.constant(np.array(number, np.int64))

    def count(self, start, stop):
        bounds = (self.node("Squeeze", bound, [0]) for bound in (start, stop))
        return self.node("Range", *bounds, self.integer(1))

    def cut_features(self, x, start, end, step=1):
        return self.node("Slice", x, [start], [end], [-1], [step])

    def shape_of(self, *sizes):
        return self.node("Concat", *sizes, axis=0)

    def interleaved(self, a, b):
        pairs = self.node("Concat", self.node("Unsqueeze", a, [-1]), self.node("Unsqueeze", b, [-1]), axis=-1)
        return self.node("Reshape", pairs, [0, 0, 0, self.turned])

    def rotated(self, whole, tables):
        width, is_interleaved = self.turned, self.turn in ("interleaved", "paired neighbours")
        x = whole if width == 8 else self.cut_features(whole, 0, width)
        cuts = [(0, END, 2), (1, END, 2)] if is_interleaved else [(0, width // 2), (width // 2, END)]
        a, b = (self.cut_features(x, *cut) for cut in cuts)
        join = self.interleaved if is_interleaved else lambda *parts: self.node("Concat", *parts, axis=-1)
        cos, sin = (self.node("Unsqueeze", table, [2 if self.turns_first else 1]) for table in tables)
        if self.turn.startswith("paired"):
            first = self.node("Sub", self.node("Mul", a, cos), self.node("Mul", sin, b))
            y = join(first, self.node("Add", self.node("Mul", a, sin), self.node("Mul", b, cos)))
        else:
            turned = join(b if self.turn == "unsigned" else self.node("Neg", b), a)
            y = self.node("Add", *[self.node("Mul", x, cos), self.node("Mul", turned, sin)][:: self.pick(1, -1)])
        return y if width == 8 else self.node("Concat", y, self.cut_features(whole, width, END), axis=-1)

    def heads(self, x, count, tables=None):
        y = self.node("MatMul", x, self.constant(self.noise((32, count * 8), 0.2)))
        y = self.node("Reshape", y, self.shape_of(self.batch, self.queries, [-1, 8]))
        y = y if self.turns_first else self.node("Transpose", y, perm=HEADS_FIRST)
        if tables and self.norm:
            y = self.node("LayerNormalization", y, self.constant(self.noise(8)), epsilon=0.1)
        y = self.rotated(y, tables) if tables and self.turn != "none" else y
        return self.node("Transpose", y, perm=HEADS_FIRST) if self.turns_first else y

    def repeated(self, x):
        copies, batch, keys = 4 // self.kv_heads, self.size(x, 0), self.size(x, 2)
        if copies == 1:
            return x
        if self.repeat == "gather":
            return self.node("Gather", x, [head // copies for head in range(4)], axis=1)
        if self.repeat == "cyclic":
            return self.node("Tile", x, [1, copies, 1, 1])
        x = self.node("Unsqueeze", x, [2])
        if self.repeat == "tile":
            x = self.node("Tile", x, [1, 1, copies, 1, 1])
        else:
            x = self.node("Expand", x, self.shape_of(batch, [self.kv_heads, copies], keys, [8]))
        return self.node("Reshape", x, self.shape_of(batch, [4], keys, [8]))

    def seen(self, past, total):
        """Which keys each query may see, as [batch or 1, 1, query, key]."""
        keys, slots = self.count([0], total), self.node("Unsqueeze", self.count(past, total), [1])
        sizes = self.shape_of([1, 1], self.queries, total)
        if self.limit == "trilu":
            ones = self.node("Expand", 1.0, sizes)
            seen = self.node(
                "Cast", self.node("Trilu", ones, self.node("Squeeze", past, [0]), upper=0), to=TensorProto.BOOL
            )
        elif self.limit == "none":
            seen = self.constant(np.array(True))
        elif self.limit == "strict":
            seen = self.node("Not", self.node("GreaterOrEqual", keys, slots))
        elif self.limit == "fed":
            seen = self.node("GreaterOrEqual", self.node("Unsqueeze", "positions", [1, 3]), keys)
        else:
            seen = self.node("LessOrEqual", keys, slots)
        if self.limit in ("window", "sinks"):
            near = self.node("Less", self.node("Sub", slots, keys), self.integer(3))
            near = self.node("Or", near, self.node("Less", keys, self.integer(1))) if self.limit == "sinks" else near
            seen = self.node("And", seen, near)
        if self.padding != "none":
            real = "real" if self.padding == "fed" else self.node("Expand", [1], self.shape_of(self.batch, total))
            real = self.node("Gather", self.node("Cast", real, to=TensorProto.BOOL), keys, axis=1)
            seen = self.node("And", seen, self.node("Unsqueeze", real, [1, 2]))
        return self.node("Expand", seen, sizes)

    def addend(self, seen):
        if self.masking == "product" and math.isfinite(self.hidden):
            return self.node("Mul", self.node("Sub", 1.0, self.node("Cast", seen, to=TensorProto.FLOAT)), self.hidden)
        mask = self.node("Where", seen, 0.0, self.hidden)
        if self.masking != "scatter":
            return mask
        shape, grid = self.node("Shape", mask), []
        for axis in range(4):
            places = self.node("Unsqueeze", self.count([0], self.size(mask, axis)), [a for a in range(4) if a != axis])
            grid.append(self.node("Unsqueeze", self.node("Expand", places, shape), [-1]))
        return self.node("ScatterND", self.node("Expand", 7.0, shape), self.node("Concat", *grid, axis=-1), mask)

    def layer(self, x, number, tables, seen):
        q, k, v = self.heads(x, 4, tables), self.heads(x, self.kv_heads, tables), self.heads(x, self.kv_heads)
        k, v = (self.node("Concat", f"{name}{number}", new, axis=-2) for name, new in (("keys", k), ("values", v)))
        self.presents += [k, v]
        seen = self.node("Slice", seen, [0], self.size(k, 2), [3]) if self.cuts_mask else seen
        scores = self.node("MatMul", q, self.node("Transpose", self.repeated(k), perm=[0, 1, 3, 2]))
        scores, mask = self.node("Mul", scores, 0.3), self.addend(seen)
        scores = (
            self.node("Where", seen, scores, self.hidden) if self.masking == "fill" else self.node("Add", scores, mask)
        )
        weights = self.node("Softmax", scores, axis=-1)
        if self.guard == "nan":
            weights = self.node("Where", self.node("IsNaN", weights), 0.0, weights)
        elif self.guard == "row":
            weights = self.node(
                "Where", self.node("Equal", self.node("ReduceMax", mask, axes=[-1]), -math.inf), 0.0, weights
            )
        y = self.node("Transpose", self.node("MatMul", weights, self.repeated(v)), perm=HEADS_FIRST)
        y = self.node("Reshape", y, self.shape_of(self.batch, self.queries, [-1]))
        return self.node("Add", x, self.node("MatMul", y, self.constant(self.noise((32, 32), 0.2))))

    def call(self, batch, past, count, position_rows=None):
        real = np.ones((batch, past + count), np.int64)
        real[0, self.pick(slice(2), slice(-1, None))] = 0
        positions = np.tile(np.arange(past, past + count), (position_rows or batch, 1))
        caches = {
            f"{name}{n}": self.noise((batch, self.kv_heads, past, 8))
            for n in range(self.layers)
            for name in ("keys", "values")
        }
        return {"x": self.noise((batch, count, 32)), "positions": positions, "real": real} | caches

    def built(self):
        # A NaN in a hidden key spreads in the formula and not in a range, so no layer follows one that may give NaN.
        self.layers = 1 if self.hidden == -math.inf and self.guard != "nan" else 2
        self.batch, self.queries, past = self.size(self.sizes_from, 0), self.size("x", 1), self.size("keys0", 2)
        times = self.node("Unsqueeze", self.node("Cast", "positions", to=TensorProto.FLOAT), [2])
        angles = self.node("Mul", times, self.constant(self.noise(self.turned // (2 if "paired" in self.turn else 1))))
        tables, seen = (
            (self.node("Cos", angles), self.node("Sin", angles)),
            self.seen(past, self.node("Add", past, self.queries)),
        )
        y = "x"
        for number in range(self.layers):
            y = self.layer(y, number, tables, seen)
        y = self.node("Slice", y, [-1], [END], [1]) if self.last_only else y
        feeds = self.call(2, 3, 4)
        others = [
            self.call(2, 0, 5),
            self.call(1, 6, 1),
            self.call(3, 2, 2, position_rows=1),
            self.call(1, 2, 2, position_rows=2),
        ]
        others.append(self.call(1, 3, 2) | {name: x for name, x in self.call(1, 5, 2).items() if name[-1] == "1"})
        others.append(self.call(1, 3, 2) | {name: x for name, x in self.call(1, 1, 2).items() if name[-1] == "1"})
        shapes = {"x": [None, None, 32], "positions": [None, None], "real": [None, None]}
        used = {name for node in self.nodes for name in node.input}
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), shapes.get(name, [None, self.kv_heads, None, 8])
            )
            for name, x in feeds.items()
            if name in used
        ]
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        whole = graph(self.nodes, inputs, [untyped(name) for name in (y, *self.presents)], weights)
        model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)])
        feeds, *others = ({name: x for name, x in call.items() if name in used} for call in (feeds, *others))
        return Case((model,), {}, feeds, others, "\n".join(self.lines))


def random_decoder(seed, **choices):
    return RandomDecoder(seed, **choices).built()
