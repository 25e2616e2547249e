"""Random valid Caffe2 nets on images."""

import math

import numpy as np
from nets import net, operator
from reliability.random_nets import Blob, RandomNet, resized


class RandomCaffe2(RandomNet):
    orders = "NCHW", "NHWC"

    def __init__(self, seed, is_varied):
        """Unless `is_varied`, it keeps to few variants of the kernels, so that a cold cache fills quickly."""
        super().__init__(seed)
        self.is_varied, self.operators, self.may_reuse_names = is_varied, [], True
        self.order = self.pick(*self.orders)
        self.axis = 1 if self.order == "NCHW" else 3
        self.is_large = self.chance(0.03)
        if self.is_large:  # enough for row pipelines
            sizes = self.pick(1, 1, 2), self.pick(3, 8), self.random.randint(50, 61), self.random.randint(48, 59)
        elif self.chance(0.12):  # enough for Winograd's method
            sizes = self.pick(1, 2), self.pick(32, 40), self.random.randint(7, 19), self.random.randint(7, 19)
        else:
            sizes = self.pick(0, *[1, 1, 2, 3] * 5), self.channels(), *self.random.choices((1, 2, 3, 5, 7, 8, 13), k=2)
        self.feed(self.laid_out(*sizes))

    def channels(self):
        return self.pick(1, 2, 3, 4, 6, 8, 12, 15, 16, 17, 24, 33) if self.is_varied else self.pick(1, 3, 6, 12, 16)

    def laid_out(self, n, c, h, w):
        return (n, c, h, w) if self.order == "NCHW" else (n, h, w, c)

    def sizes(self, x):
        n, a, b, c = x.shape
        return (n, a, b, c) if self.order == "NCHW" else (n, c, a, b)

    def add(self, type, inputs, *shapes, in_place=False, side=(), **args):
        """The result may take the name of its input, or of an older blob."""
        names, reads = [self.name() for _ in shapes], [x if isinstance(x, str) else x.name for x in inputs]
        # An Alias shares its input's memory, so neither of the two may be given another shape.
        aliased = [name for op in self.operators if op.type == "Alias" for name in (*op.input, *op.output)]
        taken = *reads, *self.feeds, *self.unread, *aliased
        stale = [blob.name for blob in self.blobs[1:-4] if blob.name not in taken]
        if in_place and reads[0] not in self.feeds and self.chance(0.4):
            names[0] = reads[0]
        elif stale and self.may_reuse_names and self.chance(0.2):
            names[0] = self.pick(*stale)
        self.operators.append(operator(type, reads, [*names, *side], **args))
        self.lines.append(f"{names} {shapes} = {type}({reads}, {args})")
        results = [Blob(name, tuple(shape)) for name, shape in zip(names, shapes, strict=True)]
        self.blobs = [blob for blob in self.blobs if blob.name not in names] + results
        self.unread = self.unread - set(reads) | set(names)
        return results[-1]

    def window(self, x, kernel, stride, dilation=1, pads=None):
        """The arguments of a window that fits `x`, and the height and width of its result."""
        _, _, *sizes = self.sizes(x)
        spans = [(k - 1) * dilation + 1 for k in kernel]
        if pads is None and dilation == 1 and min(kernel) >= stride and self.chance(0.15):
            same = {"kernels": kernel, "stride": stride, "legacy_pad": 2, "order": self.order}
            return same, [-(size // -stride) for size in sizes]
        if pads is None:
            pads = [self.pick(0, k // 2, k // 2, k - 1) for k in kernel * 2]
        if any(size + pads[i] + pads[i + 2] < spans[i] for i, size in enumerate(sizes)):
            pads = [span // 2 for span in spans * 2]
        counts = [(size + pads[i] + pads[i + 2] - spans[i]) // stride + 1 for i, size in enumerate(sizes)]
        return {"kernels": kernel, "stride": stride, "pads": pads, "order": self.order}, counts

    def conv(self, x, channels=None, kernel=None, group=None, stride=None, pads=None):
        n, c, *_ = self.sizes(x)
        group = group or (self.divisor(c) if self.is_varied and self.chance(0.25) else 1)
        channels = channels or group * (self.channels() if group == 1 else self.pick(2, 3, 5))
        kernel = kernel or self.pick([1, 1], [1, 1], [3, 3], [3, 3], [5, 5], [1, 3], [2, 3])
        stride, dilation = stride or self.pick(1, 1, 1, 2), self.pick(1, 1, 1, 1, 2) if pads is None else 1
        if group == c == channels:  # each width, stride and dilation is a kernel of its own
            kernel, dilation, stride = [kernel[0], 3], 1, stride if self.is_varied else 1
            pads = pads and [pads[0], 1] * 2
        args, counts = self.window(x, kernel, stride, dilation, pads)
        shape = self.laid_out(channels, c // group, *kernel)
        weights = self.weight(*shape, scale=math.prod(shape[1:]) ** -0.5)
        bias = [self.weight(channels)] * self.chance(0.8)
        y = self.laid_out(n, channels, *counts)
        return self.add("Conv", [x, weights, *bias], y, group=group, dilation=dilation, **args)

    def depthwise(self, x):
        c = self.sizes(x)[1]
        return self.conv(x, c, self.pick([3, 3], [3, 3], [5, 3], [1, 3]), group=c)

    def transposed_conv(self, x):
        (n, c, h, w), m, stride, kernel = self.sizes(x), self.channels(), self.pick(1, 2, 3), self.pick(1, 2, 3, 4)
        pad, adj = self.pick(0, (kernel - 1) // 2), self.random.randrange(stride)
        if h * w < 200:
            y = self.laid_out(n, m, *((size - 1) * stride + kernel - 2 * pad + adj for size in (h, w)))
            inputs = [x, self.weight(*self.laid_out(c, m, kernel, kernel), scale=c**-0.5 / kernel), self.weight(m)]
            self.add("ConvTranspose", inputs, y, kernel=kernel, stride=stride, pad=pad, adj=adj, order=self.order)

    def pool(self, x):
        args, counts = self.window(x, self.pick([2, 2], [3, 3], [1, 3], [5, 2]), self.pick(1, 2, 2, 3))
        return self.add(self.pick("MaxPool", "AveragePool"), [x], self.laid_out(*self.sizes(x)[:2], *counts), **args)

    def global_pool(self, x):
        y = self.laid_out(*self.sizes(x)[:2], 1, 1)
        self.add(self.pick("MaxPool", "AveragePool"), [x], y, global_pooling=1, order=self.order)

    def activation(self, x):
        type = self.pick("Relu", "Relu", "Clip", *["Sigmoid", "PRelu"] * self.is_varied)
        if type == "PRelu":
            return self.add(type, [x, self.weight(self.pick(1, x.shape[self.axis]))], x.shape, order=self.order)
        return self.add(type, [x], x.shape, in_place=True, **{"min": -0.5, "max": 1.5} if type == "Clip" else {})

    def batch_norm(self, x):
        c = x.shape[self.axis]
        variance = self.constant(np.abs(self.noise(c)) + 1)
        inputs = [x, self.weight(c), self.weight(c), self.weight(c), variance]
        return self.add("SpatialBN", inputs, x.shape, in_place=True, is_test=1, order=self.order)

    def scale(self, x):
        axis = self.pick(self.axis, self.axis, 2, 3)
        vector = self.weight(self.pick(x.shape[axis], x.shape[axis], 1))
        self.add(self.pick("Mul", "Add", "Sub"), [x, vector], x.shape, in_place=True, broadcast=1, axis=axis)

    def binary(self, x):
        self.add(self.pick("Add", "Sum", "Sub", "Mul"), [x, self.partner(x)], x.shape, in_place=True)

    def no_op(self, x):
        self.add(self.pick("Copy", "StopGradient", "Alias"), [x], x.shape)

    def concat(self, x):
        axis = self.pick(self.axis, self.axis, self.axis, 0, 1, 2, 3)
        parts, shape = self.neighbours(x, axis)
        return self.add("Concat", parts, shape, side=[self.name()], axis=axis)

    def split(self, x):
        axis = self.pick(self.axis, self.axis, self.axis, 1, 2, 3)
        if all(sizes := self.cut(x.shape[axis])):
            self.add("Split", [x], *(resized(x.shape, axis, size) for size in sizes), axis=axis, split=sizes)

    def pad(self, x):
        (n, c, h, w), mode = self.sizes(x), self.pick("constant", "constant", "edge", "reflect")
        pads = [min(self.pick(0, 1, 2), size - 1) for size in (h, w, h, w)]
        y = self.laid_out(n, c, h + pads[0] + pads[2], w + pads[1] + pads[3])
        y = self.add("PadImage", [x], y, pads=pads, mode=mode, value=self.pick(0.0, 0.0, 1.0), order=self.order)
        self.pick(self.conv, self.conv, self.depthwise, self.pool)(y)

    def shuffle(self, x):
        y = self.add("ChannelShuffle", [x], x.shape, group=self.divisor(x.shape[self.axis]), order=self.order)
        self.conv(self.depthwise(y) if self.chance(0.5) else y)

    def transpose(self, x):
        axes = [0, *self.random.sample([1, 2, 3], 3)]
        self.add("Transpose", [x], [x.shape[axis] for axis in axes], axes=axes)

    def normalize(self, x):
        c, type = x.shape[self.axis], self.pick("LRN", "InstanceNorm", "Softmax")
        if type == "LRN":
            self.add(type, [x], x.shape, size=self.pick(3, 5), alpha=0.1, beta=0.75, order=self.order)
        elif type == "InstanceNorm":
            self.add(type, [x, self.weight(c), self.weight(c)], x.shape, epsilon=0.1, order=self.order)
        else:
            self.add(type, [x], x.shape, axis=self.pick(1, 3))

    def dense(self, x):
        axis, m = 3 if self.is_large else self.pick(1, 2, 3), self.channels()
        depth, shape = math.prod(x.shape[axis:]), (*x.shape[:axis], m)
        y = self.add("FC", [x, self.weight(m, depth, scale=depth**-0.5), self.weight(m)], shape, axis=axis)
        self.blobs.pop()
        if axis == 3:
            self.blobs.append(y)
        else:
            self.add("ExpandDims", [y], (*shape, *[1] * (3 - axis)), dims=list(range(axis + 1, 4)))

    def activated_twice(self, x):
        self.activation(self.activation(self.conv(x)))

    def resize(self, x):
        (n, c, h, w), scales = self.sizes(x), {"height_scale": 2.0, "width_scale": 1.5}
        self.add("ResizeNearest", [x], self.laid_out(n, c, 2 * h, 3 * w // 2), order=self.order, **scales)

    def residual(self, x):
        self.may_reuse_names = False  # `x` must last
        c, k = x.shape[self.axis], self.pick(1, 3, 3, 5)
        y = self.conv(x, c, [k, k], group=1, stride=1, pads=[k // 2] * 4)
        y = self.batch_norm(y) if self.chance(0.5) else y
        other = self.partner(y)
        self.activation(self.add("Sum", self.pick([y, other], [other, y]), y.shape, in_place=True))
        self.may_reuse_names = True

    def branches(self, x):
        self.may_reuse_names = False
        parts = [self.conv(x, None, [k, k], stride=1, pads=[k // 2] * 4) for k in (1, 3)] + [x] * self.chance(0.5)
        shape = resized(x.shape, self.axis, sum(part.shape[self.axis] for part in parts))
        self.activation(self.add("Concat", parts, shape, side=[self.name()], order=self.order))
        self.may_reuse_names = True

    def preactivation(self, x):
        self.conv(self.activation(self.batch_norm(x)), kernel=[1, 1], stride=1, group=1)

    def bottleneck(self, x):
        wide = self.pick(50, 64) if self.is_large else self.channels()
        y = self.activation(self.conv(x, wide, self.pick([1, 1], [1, 1], [3, 3]), group=1, stride=1))
        y = self.pick(self.depthwise, self.depthwise, self.pool)(y)
        y = self.conv(y, self.pick(6, 8, 12), [1, 1], stride=1, group=self.pick(1, 2) if wide % 2 == 0 else 1)
        if self.chance(0.4):
            self.binary(y)


def random_caffe2(seed, moves, is_varied=True):
    n = RandomCaffe2(seed, is_varied)
    options = [n.activation, n.batch_norm, n.scale, n.binary, n.binary, n.no_op, n.concat, n.concat, n.split, n.split]
    if n.is_large:
        options, moves = [*options, *[n.bottleneck] * 12], min(moves, 4)
    else:
        options += [n.conv, n.conv, n.depthwise, n.pool, n.global_pool, n.pad, n.shuffle, n.transpose, n.dense]
        options += [n.residual, n.residual, n.branches, n.preactivation, n.bottleneck, n.activated_twice]
        options += [n.transposed_conv, n.normalize, n.resize] * is_varied
    n.grow(options, moves)
    if not n.operators:
        n.no_op(n.blobs[0])
    read = {name for op in n.operators for name in op.input}
    n.feeds = {name: x for name, x in n.feeds.items() if name in read}
    return n.case(net(name="init"), net(*n.operators, outputs=n.output_names()))
