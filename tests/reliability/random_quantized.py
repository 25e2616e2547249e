"""Random quantized ONNX models on images: QDQ patterns, QOperator nodes, dynamic quantization and packed weights.

A fused layer may round the other way than the float formula where a sum lies beside a tie, and later layers would
spread that step. So by default the scales of activations are powers of two, and those of weights small multiples of
one. Then no float operation rounds, and every level must give the very same bytes, on the many ties too.
What cannot be exact in that way ends a branch as floats, or occurs only in models that are not `is_exact`.
"""

import math

import numpy as np
from onnx import helper, numpy_helper
from reliability.random_nets import RandomNet, resized
from reliability.random_onnx import RandomOnnx, graph, untyped

VENDOR = "com.microsoft"


class RandomQuantized(RandomOnnx):
    """Its blobs are bytes of four axes, all of one dtype."""

    def __init__(self, seed, is_varied, is_exact):
        RandomNet.__init__(self, seed)
        self.nodes, self.codings, self.float_results = [], {}, []
        self.is_varied, self.is_exact, self.dtype = is_varied, is_exact, self.pick(np.uint8, np.int8)
        self.moves = [self.conv, self.conv, self.dense, self.binary, self.binary, self.function, self.max_pool]
        self.moves += [self.concat, self.split, self.transpose, self.pad, self.resize, self.average, self.dynamic]
        self.moves += [self.transposed_conv, self.packed] if is_varied else []
        self.feed((self.pick(1, 1, 2), self.pick(1, 3, 8, 17), self.pick(1, 4, 7), self.pick(2, 5, 9)))

    def scale(self, near):
        return np.float32(2.0 ** round(math.log2(near)) * (1 if self.is_exact else self.random.uniform(0.7, 1.4)))

    def coding(self):
        zero = self.pick(0, 100, 128, 128, 255) + np.iinfo(self.dtype).min
        return self.scale(self.pick(1 / 16, 1 / 32, 1 / 64)), self.dtype(zero)

    def parameters(self, coding):
        return [self.constant(number) for number in coding]

    def stored(self, x):
        return [x, *self.parameters(self.codings[x.name])]

    def real(self, x):
        return self.node("DequantizeLinear", *self.stored(x))

    def quantized(self, y, shape, coding=None):
        coding = coding or self.coding()
        return self.coded(self.node("QuantizeLinear", y, *self.parameters(coding)), shape, coding)

    def coded(self, name, shape, coding):
        self.codings[name] = coding
        return self.keep(name, shape)

    def like(self, x):
        """After movement, quantizers mostly keep the coding."""
        return self.codings[x.name] if self.chance(0.7) else None

    def clamped(self, y):
        if self.chance(0.5):
            return y
        return self.node("Relu", y) if self.chance(0.6) else self.node("Clip", y, self.pick(-1.0, 0.0, 0.3), 1.5)

    def feed(self, shape):
        x = super().feed(shape)
        self.blobs.pop()
        return self.quantized(x, shape)

    def filters(self, shape, axis, depth):
        """Bytes, their scales and their zero points. A scale may be negative or 0."""
        dtype, each = self.pick(np.int8, np.int8, np.uint8), (shape[axis],) if self.chance(0.6) else ()
        low = np.iinfo(dtype).min
        multiples = self.numbers.choice([1, 1, 1, 2, 3, 3, -1, 0] if each else [1, 3], each)
        zeros = low + 128 + self.numbers.integers(-9, 9, each) * self.chance(0.4)
        scales = self.scale(depth**-0.5 / 128) * multiples
        return self.numbers.integers(low, low + 256, shape, dtype), scales.astype(np.float32), zeros.astype(dtype)

    def real_filters(self, filters, axis):
        return self.node("DequantizeLinear", *self.parameters(filters), axis=axis)

    def real_bias(self, x, scales, count):
        """In the steps of the sums, in other steps, or as floats."""
        integers = self.numbers.integers(-999, 999, count, np.int32)
        steps = np.broadcast_to(self.codings[x.name][0] * scales * np.float32(self.pick(1, 1, 4)), count)
        if self.chance(0.2):
            return self.constant(integers.astype(np.float32) * steps)
        return self.node("DequantizeLinear", self.constant(integers), self.constant(steps), axis=0)

    def conv(self, x):
        n, c, *sizes = x.shape
        group = self.pick(1, 1, c, self.divisor(c)) if self.is_varied else 1
        m, kernel, stride = group * self.pick(1, 2, 5), self.pick(1, 3), self.pick(1, 1, 2)
        filters = self.filters((m, c // group, kernel, kernel), 0, c // group * kernel**2)
        attrs = {"group": group, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
        shape = n, m, *(-(size // -stride) for size in sizes)
        if self.chance(0.3):
            coding, bias = self.coding(), self.constant(self.numbers.integers(-999, 999, m, np.int32))
            inputs = *self.stored(x), *self.parameters(filters), *self.parameters(coding), bias
            self.coded(self.node("QLinearConv", *inputs, **attrs), shape, coding)
            return
        bias = [self.real_bias(x, filters[1], m)] if self.chance(0.8) else []
        y = self.node("Conv", self.real(x), self.real_filters(filters, 0), *bias, **attrs)
        if self.chance(0.2):
            steps = self.constant(self.numbers.choice(np.float32([-2, 0.5, 1]), (m, 1, 1)))
            y = self.node(self.pick("Add", "Mul"), y, steps)
        self.quantized(self.clamped(y), shape)

    def transposed_conv(self, x):
        (n, c, h, w), group, each = x.shape, self.divisor(x.shape[1]), self.pick(1, 3)
        if h * w < 200:
            filters = self.real_filters(self.filters((c, each, 3, 2), 1, c), 1)
            y = self.node("ConvTranspose", self.real(x), filters, group=group, strides=[2, 2])
            self.quantized(self.clamped(y), (n, group * each, 2 * h + 1, 2 * w))

    def dense(self, x):
        m, depth = self.pick(1, 4, 19), x.shape[3]
        shape, filters = (*x.shape[:3], m), self.filters((depth, m), 1, depth)
        if self.chance(0.3):
            coding = self.coding()
            y = self.node("QLinearMatMul", *self.stored(x), *self.parameters(filters), *self.parameters(coding))
            self.coded(y, shape, coding)
            return
        if self.chance(0.3):
            w = self.node("Transpose", self.real_filters((filters[0].T, *filters[1:]), 0))
        else:
            w = self.real_filters(filters, 1)
        y = self.node("MatMul", self.real(x), w)
        y = self.node("Add", y, self.real_bias(x, filters[1], m)) if self.chance(0.5) else y
        self.quantized(self.clamped(y), shape)

    def binary(self, x):
        if self.chance(0.6):
            other = self.stored(self.partner(x))
        else:
            shape = [self.pick(size, 1) for size in x.shape[self.pick(1, 3, 4) :]]
            other = self.parameters([self.numbers.integers(0, 256, shape).astype(self.dtype), *self.coding()])
        if self.chance(0.25):
            coding, type = self.coding(), self.pick("QLinearAdd", "QLinearMul")
            y = self.node(type, *self.stored(x), *other, *self.parameters(coding), domain=VENDOR)
            self.coded(y, x.shape, coding)
            return
        type, terms = self.pick("Add", "Sub", "Mul", "Sum"), [self.real(x), self.node("DequantizeLinear", *other)]
        terms += [self.pick(0.75, self.real(self.partner(x)))] if type == "Sum" else []
        self.quantized(self.clamped(self.node(type, *terms[:: self.pick(1, -1)])), x.shape)

    def function(self, x):
        y = self.real(x)
        match self.pick("none", "plain", "gated"):
            case "plain":
                y = self.node("LeakyRelu", y, alpha=0.25) if self.chance(0.5) else self.node(self.pick("Abs", "Neg"), y)
            case "gated":
                gate = self.node("Clip", self.node("Add", y, 1.0), 0.0, 2.0)
                y = self.node("Mul", y, self.real(self.quantized(gate, x.shape)) if self.chance(0.5) else gate)
        self.quantized(self.clamped(y), x.shape, self.like(x))

    def moved(self, x, shape, type, *inputs, **attrs):
        if self.chance(0.25) and type != "Pad":
            self.coded(self.node(type, x, *inputs, **attrs), shape, self.codings[x.name])
        else:
            self.quantized(self.node(type, self.real(x), *inputs, **attrs), shape, self.like(x))

    def max_pool(self, x):
        stride = self.pick(1, 2)
        shape = *x.shape[:2], *(-(size // -stride) for size in x.shape[2:])
        self.moved(x, shape, "MaxPool", kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)

    def average(self, x):
        """Only a power of two divides exactly."""
        if not self.is_exact and self.chance(0.5):
            self.quantized(self.node("GlobalAveragePool", self.real(x)), (*x.shape[:2], 1, 1))
        else:
            attrs = {"kernel_shape": [2, 2], "pads": [0, 1, 1, 0], "count_include_pad": self.pick(0, 1)}
            self.quantized(self.node("AveragePool", self.real(x), **attrs), x.shape)

    def transpose(self, x):
        perm = self.pick([0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2])
        self.moved(x, [x.shape[axis] for axis in perm], "Transpose", perm=perm)

    def pad(self, x):
        shape = *x.shape[:2], x.shape[2] + 1, x.shape[3] + 2
        self.moved(
            x, shape, "Pad", [0, 0, 1, 1, 0, 0, 0, 1], self.pick(0.0, 0.0, 0.7), mode=self.pick("constant", "edge")
        )

    def resize(self, x):
        if math.prod(x.shape[2:]) < 200:
            shape = *x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]
            self.moved(x, shape, "Resize", "", self.constant(np.float32([1, 1, 2, 2])))

    def concat(self, x):
        axis = self.pick(1, 1, 2, 3)
        parts, shape = self.neighbours(x, axis)
        self.quantized(self.node("Concat", *map(self.real, parts), axis=axis), shape, self.like(x))

    def split(self, x):
        axis = self.pick(1, 1, 3)
        if x.shape[axis] > 1:
            lengths = [first := self.random.randrange(1, x.shape[axis]), x.shape[axis] - first]
            for y, length in zip(self.node("Split", self.real(x), lengths, axis=axis, count=2), lengths, strict=True):
                self.quantized(y, resized(x.shape, axis, length), self.like(x))

    def dynamic(self, x):
        m, is_conv = self.pick(1, 4, 19), self.chance(0.4)
        shape, axis = ((m, x.shape[1], 1, 1), 0) if is_conv else ((x.shape[3], m), 1)
        w, scales, zeros = self.filters(shape, axis, math.prod(shape) // m)
        stored, scale, zero = self.node("DynamicQuantizeLinear", self.real(x), count=3)
        type, trailing = ("ConvInteger", (1, 1)) if is_conv else ("MatMulInteger", ())
        sums = self.node("Cast", self.node(type, stored, self.constant(w), zero, self.constant(zeros)), to=1)
        factors = self.constant(scales.reshape(scales.shape and (m, *trailing)))
        y = self.node("Mul", sums, self.node("Mul", scale, factors))
        self.float_results.append(self.clamped(self.node("Add", y, self.weight(m, *trailing))))

    def packed(self, x):
        m, depth, block = self.pick(1, 4, 19), x.shape[3], 16
        blocks = -(depth // -block)
        if self.chance(0.5):
            bits = self.pick(2, 4, 8)
            codes = self.constant(self.numbers.integers(0, 256, (m, blocks, block * bits // 8), np.uint8))
            attrs = {"K": depth, "N": m, "bits": bits, "block_size": block, "domain": VENDOR}
            y = self.node("MatMulNBits", self.real(x), codes, self.constant(self.noise(m * blocks, 2**-bits)), **attrs)
        else:
            codes, zeros = (self.numbers.integers(-8, 8, (rows, m), np.int8) for rows in (depth, blocks))
            inputs = self.parameters([codes, self.noise((blocks, m), 0.1), zeros])
            y = self.node("MatMul", self.real(x), self.node("DequantizeLinear", *inputs, axis=0, block_size=block))
        self.float_results.append(self.clamped(y))


def random_quantized(seed, moves, is_varied=True, is_exact=True):
    n = RandomQuantized(seed, is_varied, is_exact)
    n.grow(n.moves, moves)
    names, stored = n.output_names(), helper.np_dtype_to_tensor_dtype(np.dtype(n.dtype))
    outputs = [untyped(x.name, stored) if n.chance(0.3) else untyped(n.real(x)) for x in n.blobs if x.name in names]
    inputs = [n.declared(name, x) for name, x in n.feeds.items()]
    weights = [numpy_helper.from_array(array, name) for name, array in n.weights.items()]
    whole = graph(n.nodes, inputs, [*outputs, *map(untyped, n.float_results)], weights)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(VENDOR, 1)]
    return n.case(helper.make_model(whole, opset_imports=opsets))._replace(weights={})
