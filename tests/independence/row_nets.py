"""Random nets that treat the rows of their input like any other axis.

All sizes are small and alike, so that a rule which takes one axis for another goes unpunished by no shape check.
"""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
from nets import net, operator

from recaffe.ops.defs.resize import Sampling
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import NodeError, Value, constant
from recaffe.ops.ir.schema import OpError, require
from recaffe.ops.ir.subgraphs import add_if, add_loop
from recaffe.ops.ir.types import BOOL, FLOAT32, INT32, INT64, TensorType
from recaffe.ops.model import Declared, Interface, Net
from recaffe.predictor import make_predictor_config

END = 2**40


def ints(*numbers):
    return constant(np.array(numbers, INT64))


def scalar(number, dtype=INT64):
    return constant(np.array(number, dtype))


def config_of(body, inputs=("x",), batch_size=None, rank=2, **options):
    """A model whose output `y` is `body(builder, *inputs)`."""
    declared = {name: Declared(None, (batch_size, *[None] * (rank - 1))) for name in inputs if batch_size}

    class Built(Net):
        interface = Interface(tuple(inputs), ("y",), (), declared=declared)

        def lower(self, builder, blobs):
            return {"y": body(builder, *(blobs[name] for name in inputs))}

    options = {"device": "reference"} | options
    return replace(make_predictor_config(net(operator("Negative", "x", "y")), **options), net=Built())


class Move:
    """Adds a few nodes. Its choices follow from its seed and from ranks, so it does the same at any batch size."""

    def __init__(self, seed, builder, values):
        self.random, self.b, self.values = random.Random(seed), builder, values
        self.pick, self.add = self.random.choice, builder.add

    def __call__(self, kind):
        x = self.values[-1] if self.random.random() < 0.8 else self.pick(self.values)
        try:
            return getattr(self, kind)(x)
        except OpError as error:  # as a front end does
            raise NodeError(error, None, [x]) from None

    def axis(self, x):
        require(x.type.rank, "a scalar has no axis")
        return self.random.randrange(-x.type.rank, x.type.rank)

    def small(self):
        return self.pick([1, 2, 2, 3, 3, 4, 6])

    def noise(self, *shape):
        return constant(np.random.default_rng(self.random.getrandbits(32)).normal(size=shape).astype(FLOAT32))

    def size(self, x=None, axis=None):
        x = x or self.pick(self.values)
        return self.add("Gather", self.add("Shape", x), ints(self.axis(x) if axis is None else axis))

    def number(self):
        return self.pick([self.size, lambda: ints(self.small())])()

    def sizes(self, parts):
        return self.add("Concat", *parts, axis=0)

    def count_to(self, size):
        return self.add("Range", scalar(0), self.add("Squeeze", size, axes=(0,)), scalar(1))

    def real(self, x):
        return self.add("Cast", x, to=FLOAT32)

    def other(self, x):
        """Data, weights, or numbers that are made from sizes."""
        trailing = tuple(range(1, 1 + self.random.randrange(max(x.type.rank, 1))))
        return self.pick(
            [
                lambda: self.pick(self.values),
                lambda: self.pick(self.values),
                lambda: self.noise(*(self.pick([1, self.small()]) for _ in range(self.pick(range(x.type.rank + 1))))),
                lambda: self.real(self.size()),
                lambda: self.add("Unsqueeze", self.real(self.count_to(self.size())), axes=trailing),
                lambda: self.add("Expand", self.noise(self.small()), self.add("Shape", x)),
            ]
        )()

    def indices(self, x):
        """Zeros and ones."""
        return self.add("Cast", self.add("Greater", self.other(x), scalar(0.5, FLOAT32)), to=INT64)

    def do_binary(self, x):
        return self.add(self.pick(["Add", "Mul", "Max"]), x, self.other(x))

    def do_reshape(self, x):
        parts = [self.number() for _ in range(self.pick([0, 1, 1, 2, 3]))]
        parts.insert(self.random.randrange(len(parts) + 1), ints(-1))
        return self.add("Reshape", x, self.sizes(parts))

    def do_restore(self, x):
        return self.add("Reshape", x, self.add("Shape", self.pick(self.values)))

    def do_unsqueeze(self, x):
        return self.add("Unsqueeze", x, axes=(self.random.randrange(x.type.rank + 1),))

    def do_transpose(self, x):
        return self.add("Transpose", x, perm=tuple(self.random.sample(range(x.type.rank), x.type.rank)))

    def do_reduce(self, x):
        op, keepdims = self.pick(["ReduceSum", "ReduceMax", "ReduceMean"]), self.pick([True, False])
        return self.add(op, x, axes=(self.axis(x),), keepdims=keepdims)

    def do_along(self, x):
        axis = self.axis(x)
        return self.pick(
            [
                lambda: self.add("Softmax", x, axis=axis),
                lambda: self.add("Accumulate", x, axis=axis),
                lambda: self.add("LRN", x, size=3, alpha=1.0, beta=0.5, bias=1.0, axis=axis),
                lambda: self.add("LayerNorm", x, epsilon=1.0),
                lambda: self.add("ChannelShuffle", x, groups=2, axis=axis),
                lambda: self.b.node("TopK", x, self.number(), axis=axis).outputs[0],
                lambda: self.add("ChannelAffine", x, self.other(x), self.other(x), axis=axis),
            ]
        )()

    def do_matmul(self, x):
        other = self.pick([self.other(x), self.noise(self.small(), self.small())])
        flags = {name: self.pick([True, False]) for name in ("transpose_a", "transpose_b")}
        return self.add("MatMul", *self.random.sample([x, other], 2), **flags)

    def do_dense(self, x):
        return self.add("Dense", x, self.noise(self.small(), self.small()), None, self.pick([None, self.other(x)]))

    def layout(self):
        return {"window": Window((1,), (1,), (1, 1)), "channels_last": self.pick([True, False])}

    def do_pool(self, x):
        return self.add("MaxPool", x, kernel=(3,), **self.layout())

    def do_convolve(self, x):
        weights = self.noise(self.small(), self.small(), 3)
        return self.add("Conv", x, weights, None, self.pick([None, self.other(x)]), **self.layout())

    def do_attention(self, x):
        heads, mask = 1 if x.type.rank == 3 else None, self.pick([None, self.other(x)])
        k = self.pick([x, self.other(x)])
        return self.add("Attention", x, k, k, mask, heads=heads, kv_heads=heads, scale=0.5)

    def do_recurrence(self, x):
        units, x = self.small(), self.do_transpose(x)
        h = self.add("Expand", self.noise(units), self.sizes([ints(1), self.size(x, 1), ints(units)]))
        operands = x, self.noise(1, units, units), self.noise(1, units), self.pick([h, h, self.other(x)])
        return self.pick(self.b.node("Recurrence", *operands, cell="rnn", units=units, backwards=(False,)).outputs)

    def do_concat(self, x):
        return self.add("Concat", *self.random.sample([x, self.other(x)], 2), axis=self.axis(x))

    def do_split(self, x):
        return self.pick(self.b.node("Split", x, axis=self.axis(x), count=2).outputs)

    def do_slice(self, x):
        start, end = (
            self.pick([ints(0), ints(0), ints(1), ints(-1), self.size()]),
            self.pick([ints(END), self.number()]),
        )
        if self.random.random() < 0.2:
            return self.add("Slice", x, ints(-1), ints(-END), axes=(self.axis(x),), steps=(-1,))
        return self.add("Slice", x, start, end, axes=(self.axis(x),), steps=(self.pick([1, 1, 2]),))

    def do_repeat(self, x):
        parts = [self.pick([ints(1), ints(1), self.number()]) for _ in range(x.type.rank)]
        return self.add(self.pick(["Tile", "Expand"]), x, self.sizes([ints(), *parts]))

    def do_pad(self, x):
        pads = [self.pick([*[ints(0)] * 6, ints(1), ints(-1), self.size()]) for _ in range(2 * x.type.rank)]
        return self.add("Pad", x, self.sizes([ints(), *pads]), mode=self.pick(["constant", "wrap"]))

    def do_resize(self, x):
        target = self.pick([self.number(), self.real(self.number())])
        return self.add("Resize", x, target, axes=(self.axis(x),), sampling=Sampling("linear", "half_pixel"))

    def do_gather(self, x):
        indices = self.pick([self.indices(x), self.count_to(self.number()), ints(1, 0), scalar(0)])
        table = self.pick([x, self.other(x)])
        return self.add("Gather", table, indices, axis=self.axis(table))

    def do_gather_at_offsets(self, x):
        width = self.pick([self.size(x, 1), self.size(x, 1), self.number()])
        found = self.pick([self.add("ArgMax", x, axis=1, keepdims=False), self.indices(x)])
        starts = self.add("Mul", self.count_to(self.pick([self.size(x, 0), self.size()])), width)
        starts = self.add("Unsqueeze", starts, axes=tuple(range(1, found.type.rank)))
        places = self.add("Add", self.add("Sub", found, ints(self.pick([0, 0, 1]))), starts)
        picked = self.add("Gather", self.add("MergeAxes", self.pick([x, self.other(x)]), start=0, stop=2), places)
        return self.pick([picked, picked, self.real(places)])

    def do_gather_in_step(self, x):
        table = self.pick([x, self.other(x)])
        return self.add(self.pick(["GatherPaired", "GatherElements"]), table, self.indices(x), axis=self.axis(table))

    def do_gather_by_coordinates(self, x):
        indices = self.add("Unsqueeze", self.indices(x), axes=(-1,))
        return self.add("GatherND", self.pick([x, self.other(x)]), indices, batch_axes=self.pick([0, 1]))

    def do_scatter(self, x):
        indices = self.add("Expand", self.indices(x), self.add("Shape", x))
        return self.add("ScatterElements", self.other(x), indices, x, axis=self.axis(x), reduction="add")

    def do_assign(self, x):
        first = self.pick([self.count_to(self.size(x, 0)), self.count_to(self.number()), ints(1, 0)])
        second = self.pick([self.add("Mul", first, ints(0)), self.add("Min", first, ints(1))])
        indices = self.add("Concat", *(self.add("Unsqueeze", y, axes=(1,)) for y in (first, second)), axis=1)
        return self.add("ScatterND", x, indices, self.add("ReduceSum", x, axes=(1,), keepdims=False))

    def do_one_hot(self, x):
        return self.real(self.add("OneHot", self.indices(x), self.add("Squeeze", self.number(), axes=(0,))))

    def do_segments(self, x):
        length = self.small()
        lengths = self.add("Expand", scalar(length, INT32), self.add("Div", self.size(x, 0), ints(length)))
        return self.add("SegmentReduce", x, lengths, reduction=self.pick(["sum", "max"]))

    def do_if(self, x):
        total = self.add("ReduceSum", x, axes=tuple(range(x.type.rank)), keepdims=False)
        condition = self.add("Greater", self.pick([total, self.real(self.size())]), scalar(1.5, FLOAT32))
        return add_if(self.b, condition, lambda: [self.do_binary(x)], lambda: [self.add("Neg", x)])[0]

    def do_loop(self, x):
        seed, axis, go = self.random.getrandbits(32), self.axis(x), scalar(True, BOOL)

        def body(iteration, carried):
            row = self.add("Gather", x, iteration, axis=axis)
            total = Move(seed, self.b, [*self.values, row]).do_binary(self.add("Add", carried[0], row))
            return go, total, total

        first = self.add("Gather", x, scalar(0), axis=axis)
        return self.pick(add_loop(self.b, self.number(), go, [first], body))


KINDS = [name for name in dir(Move) if name.startswith("do_")] + [
    "do_reshape",
    "do_binary",
    "do_transpose",
    "do_gather_at_offsets",
] * 2


def random_body(seed, shape):
    """A function for `config_of`, of moves that fit an input of this shape. It tries to end with the rows in front."""
    chance, moves = random.Random(seed), []
    builder, values = Builder(), [Value("x", TensorType(FLOAT32, shape))]
    for kind in chance.choices(KINDS, k=chance.randint(1, 5)):
        for _ in range(40):  # few of the choices of a layer fit its input
            move = chance.getrandbits(32)
            with suppress(NodeError):
                y = Move(move, builder, values)(kind)
                if 0 < np.prod([size or 1 for size in y.type.shape]) <= 2000 and y.type.rank <= 5:
                    values.append(y)
                    moves.append((move, kind))
                    break
    rank = values[-1].type.rank
    fronts = [axis for axis, size in enumerate(values[-1].type.shape) if size in (None, shape[0])] or [0]
    front = chance.choice(fronts)

    def body(builder, x):
        values = [x]
        for move, kind in moves:
            values.append(Move(move, builder, values)(kind))
        return builder.add("Transpose", values[-1], perm=tuple(sorted(range(rank), key=lambda axis: axis != front)))

    return body
