"""Layers on dequantized inputs and weights multiply the bytes, and scale the sums."""

import math
from typing import Any

import numpy as np

from ...ops.defs.quantization import bounds_of
from ...ops.defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ...ops.ir.types import BYTES, FLOAT32, INT32
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .affine import AFFINE_OPS, affine_step
from .broadcasting import admits_stretching, aligned_shape
from .codings import MAX_SCALE, Coding, has_constant_parameters, is_per_tensor
from .formulas import made_by
from .layers import Layer
from .weights import absorb_following_step

_INPUT = Match("Dequantize", name="source", shared=True)
_WEIGHTS = Match("Dequantize", Const(), Const(), Const(), name="weights", shared=True)
_LAYER = Match(QUANTIZED_LAYERS.values(), name="node")


@rule(Match(QUANTIZED_LAYERS, _INPUT, _WEIGHTS, name="node"))
def layer_of_bytes(site: Site, node: Node, source: Node, weights: Node) -> Outcome:
    """layer((x - a) * s, (w - b) * t) == layer(x - a, w - b) * (s * t), with b and t per output channel."""
    layer = Layer.of(node)
    if layer.has_epilogue:
        return None
    axis = 1 if node.op == "ConvTranspose" else 0
    return _integer_layer(site, node.op, source, weights, axis, layer.bias, node.attrs)


@rule(Match("MatMul", _INPUT, _WEIGHTS, name="product"))
def matmul_of_bytes(site: Site, product: Node, source: Node, weights: Node) -> Outcome:
    """x @ w == dense(x, w.T)."""
    if weights.output.type.rank != 2 or product.attrs["transpose_a"]:
        return Declined("the weights are not one matrix, or the left operand is transposed")
    return _integer_layer(site, "Dense", source, weights, 0 if product.attrs["transpose_b"] else 1, None, {})


def _integer_layer(
    site: Site, op: str, source: Node, weights: Node, axis: int, bias: Value | None, attrs: dict[str, Any]
) -> Outcome:
    """`axis` is that of the output channels in the weights."""
    (x, x_scale, x_zero), (w, w_scales, w_zeros) = source.operands, weights.operands
    if x.type.dtype not in BYTES or w.type.dtype not in BYTES:
        return Declined("the input or the weights are not bytes")
    is_dynamic = not x_scale.is_constant and x_scale.type.rank == x_zero.type.rank == 0
    if not (is_dynamic or Coding.of(source)):
        return Declined("the input has more than one scale, or one out of range")
    if not is_per_tensor(weights) and (weights.attrs["block_size"] or weights.attrs["axis"] % w.type.rank != axis):
        return Declined("the scales of the weights vary within an output channel")
    if not np.all(np.abs(w_scales.array) <= MAX_SCALE):
        return Declined("a scale of the weights is out of range")
    if op == "Dense" and axis:
        w = site.fold("Transpose", w, perm=(1, 0))
    repeats = attrs["group"] if op == "ConvTranspose" else 1
    scales, zeros = (
        y.array.reshape(()) if y.type.size == 1 else np.tile(y.array, repeats) for y in (w_scales, w_zeros)
    )
    if not is_dynamic:
        scales, x_zero = scales * x_scale.array.reshape(()), site.constant(x_zero.array.reshape(()))
    operands = Operands(x, w, None, None, x_zero, site.constant(zeros), site.constant(scales))
    if _headroom(op, operands) < 0:
        return Declined("a sum could overflow int32")
    operands = operands._replace(x_scale=x_scale) if is_dynamic else operands
    operands = operands._replace(bias=bias and _bias(site, op, bias, operands))
    return site.add(QUANTIZED_LAYERS[op], *operands[: None if is_dynamic else -1], **attrs)


def _headroom(op: str, operands: Operands) -> int:
    """What may be added to any sum before it leaves int32."""
    sizes, zeros = operands.w.type.sizes, operands.w_zeros.array.astype(INT32)
    terms = sizes[0 if op == "ConvTranspose" else 1] * math.prod(sizes[2:])
    low, high = bounds_of(operands.w.type.dtype)
    return 2**31 - 1 - terms * 255 * int(np.maximum(zeros - low, high - zeros).max(initial=0))


def _bias(site: Site, op: str, bias: Value, operands: Operands) -> Value:
    """Integers that count in the steps of the sums are added to those."""
    node = made_by(site.view, bias, "Dequantize")
    if node is None or not node.is_foldable:
        return bias
    integers, scales, zeros = (x.array for x in node.operands)
    assert operands.factors is not None
    factors = operands.factors.array
    is_plain = integers.dtype == INT32 and not (operands.x_scale or node.attrs["block_size"] or zeros.any())
    fits = is_plain and np.abs(integers.astype(np.int64)).max(initial=0) <= _headroom(op, operands)
    if fits and np.allclose(scales, factors, rtol=2**-22, atol=0):
        return node.operands[0]
    return node.folded(site.constants)[0]


@rule(
    Match(AFFINE_OPS, _LAYER, Match("Dequantize", Const(), name="numbers", shared=True), name="step", commutative=True)
)
def dequantized_step(site: Site, step: Node, node: Node, numbers: Node) -> Outcome:
    """dense(x, w) + b == dense(x, w, b). Any other step gets its numbers as floats, to be folded as such."""
    layer, operands, b = Layer.of(node), Operands.of(node), numbers.output
    if not has_constant_parameters(numbers) or not _is_per_channel(b, layer) or operands.factors is None:
        return None
    is_bias = step.op == "Add" and b.type.shape == (layer.output_channels,) and admits_stretching(step, b)
    is_bare = layer.bias is None and not layer.has_epilogue and node.output.type.dtype == FLOAT32
    if node.op == "QuantizedDense" and is_bias and is_bare and all(x.is_constant for x in node.operands[3:]):
        return layer._replace(bias=_bias(site, "Dense", b, operands)).build(site)
    (floats,) = numbers.folded(site.constants)
    return site.rebuild(step, *(floats if x is b else x for x in step.inputs)).output


@rule(Match("Mul", Match("Cast", _LAYER), Operand("scale"), name="product", commutative=True))
def scale_sums(site: Site, product: Node, node: Node, scale: Value) -> Outcome:
    """float(layer(x, w)) * (s * t) == layer(x, w, factors=t, x_scale=s), as dynamic quantization spells it."""
    if node.output.type.dtype != INT32 or product.output.type.dtype != FLOAT32:
        return None
    parts = inner.operands if (inner := made_by(site.view, scale, "Mul")) else [scale]
    known, computed = ([x for x in parts if x.is_constant == wanted] for wanted in (True, False))
    if len(known) > 1 or len(computed) > 1:
        known, computed = [], [scale]
    fits = _is_per_channel(scale, Layer.of(node)) and admits_stretching(product, scale)
    if not fits or any(x.type.rank for x in computed):
        return Declined(f"{scale!r} is not one number times a constant for each output channel")
    factors = known[0].array.reshape(-1 if known[0].type.size != 1 else ()) if known else 1
    return site.rebuild(node, *node.inputs[:6], site.constant(factors, FLOAT32), *computed).output


def _is_per_channel(value: Value, layer: Layer) -> bool:
    """Whether it broadcasts as one number or as one for each of the layer's output channels."""
    rank = layer.x.type.rank
    sizes = enumerate(aligned_shape(value, rank))
    fits = all(size == 1 or (axis == layer.axis and size == layer.output_channels) for axis, size in sizes)
    return fits and value.type.is_sized and value.type.rank <= rank


make_integer_layers = Rules(
    layer_of_bytes,
    matmul_of_bytes,
    scale_sums,
    dequantized_step,
    rule(affine_step(_LAYER, "step"))(absorb_following_step.rewrite),
)
