"""Random valid Caffe2 nets of Int8 operators, between a quantization and its inverse."""

import math

import numpy as np
from nets import net, operator
from reliability.random_caffe2 import RandomCaffe2
from reliability.random_nets import resized

from recaffe.proto.tensors import QuantizedArray


class RandomInt8(RandomCaffe2):
    """Of the float net's moves, it uses only the choice of names, sizes and windows."""

    orders = ("NHWC",)

    def feed(self, shape):
        x = super().feed(shape)
        self.blobs.pop()
        return self.add("Int8Quantize", [x], shape, **self.scaling())

    def scaling(self):
        return {"Y_scale": self.pick(0.02, 0.03125, 0.05), "Y_zero_point": self.pick(0, 100, 128, 128, 255)}

    def layer(self, type, x, filters, shape, **args):
        scale = math.prod(filters) ** -0.5 * shape[-1] ** 0.5 / 70
        w = QuantizedArray(self.numbers.integers(0, 256, filters, np.uint8), scale, self.pick(0, 121, 128, 128))
        bias = QuantizedArray(self.numbers.integers(-999, 999, shape[-1], np.int32), scale / 32, 0)
        return self.add(type, [x, self.constant(w), self.constant(bias)], shape, **args, **self.scaling())

    def conv(self, x, is_depthwise=False):
        n, _, _, c = x.shape
        group = c if is_depthwise else self.divisor(c) if self.chance(0.3) else 1
        channels = c if is_depthwise else group * (self.channels() if group == 1 else self.pick(2, 3, 5))
        kernel = [self.pick(1, 3), 3] if is_depthwise else self.pick([1, 1], [3, 3], [2, 3])
        args, counts = self.window(x, kernel, self.pick(1, 1, 2) if self.is_varied or not is_depthwise else 1)
        type, filters = self.pick("Int8Conv", "Int8ConvRelu"), (channels, *kernel, c // group)
        self.layer(type, x, filters, (n, *counts, channels), group=group, **args)

    def depthwise(self, x):
        self.conv(x, is_depthwise=True)

    def transposed_conv(self, x):
        (n, h, w, c), m, stride, kernel = x.shape, self.channels(), self.pick(1, 2, 3), self.pick(1, 2, 3, 4)
        pad, adj = self.pick(0, (kernel - 1) // 2), self.random.randrange(stride)
        if h * w < 200:
            shape = n, *((size - 1) * stride + kernel - 2 * pad + adj for size in (h, w)), m
            args = {"kernel": kernel, "stride": stride, "pad": pad, "adj": adj, "order": "NHWC"}
            self.layer("Int8ConvTranspose", x, (c, kernel, kernel, m), shape, **args)

    def dense(self, x):
        m = self.channels()
        self.layer("Int8FC", x, (m, x.shape[3]), (*x.shape[:3], m), axis=3)

    def pool(self, x):
        args, counts = self.window(x, self.pick([2, 2], [3, 3], [1, 3]), self.pick(1, 2, 3))
        type = self.pick("Int8MaxPool", "Int8AveragePool")
        self.add(type, [x], (x.shape[0], *counts, x.shape[3]), **args, **self.scaling())

    def activation(self, x):
        self.add(self.pick("Int8Relu", "Int8LeakyRelu"), [x], x.shape, in_place=True, **self.scaling())

    def binary(self, x):
        self.add(self.pick("Int8Add", "Int8SumRelu"), [x, self.partner(x)], x.shape, in_place=True, **self.scaling())

    def concat(self, x):
        axis = self.pick(3, 3, 3, 0, 1, 2)
        self.add("Int8Concat", *self.neighbours(x, axis), axis=axis)

    def split(self, x):
        axis = self.pick(3, 3, 1, 2)
        start = self.random.randrange(x.shape[axis])
        end = self.random.randint(start + 1, x.shape[axis])
        self.add("Int8Slice", [x], resized(x.shape, axis, end - start), dim=axis, start_idx=start, end_idx=end)

    def shuffle(self, x):
        self.add("Int8ChannelShuffle", [x], x.shape, group=self.divisor(x.shape[3]))


def random_int8(seed, moves, is_varied=True):
    n = RandomInt8(seed, is_varied)
    options = [n.conv, n.conv, n.depthwise, n.dense, n.pool, n.activation, n.binary, n.concat, n.concat, n.split]
    n.grow([*options, n.shuffle, n.transposed_conv], moves)
    results = {name: f"{name}_float" for name in n.output_names()}
    ends = [operator("Int8Dequantize", *pair) for pair in results.items()]
    return n.case(net(name="init"), net(*n.operators, *ends, outputs=results.values()))
