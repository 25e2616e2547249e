"""Per-channel scales and shifts become part of a neighbouring layer's weights and bias."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...ops.constants import Constant
from ...ops.defs.epilogue import EPILOGUE_OPS
from ...ops.defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value, constant, constants_of
from ...ops.ir.types import FLOAT32, INT32
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .affine import MAX_MOVED_SHIFT, Affine, affine_step
from .layers import Layer

_CAN_CHANGE = Declined("the weights or the bias can change between runs")


@rule(affine_step(Match(EPILOGUE_OPS, name="node"), "step"))
def absorb_following_step(site: Site, step: Node, node: Node) -> Outcome:
    """layer(x, w, b) * s + t == layer(x, w * s, b * s + t), with s and t per output channel."""
    layer = Layer.of(node)
    if layer.has_epilogue:
        return Declined("a residual or an activation comes in between")
    affine = _affine_along(step, layer.axis, layer.output_channels)
    if isinstance(affine, Declined):
        return affine
    if node.op in QUANTIZED_LAYERS.values():
        return _with_new_factors(site, node, affine)
    if node.op == "BlockDense" and np.any(affine.scale != 1):
        return Declined("other scales would no longer fit float16, nor be shared with an embedding table")
    bias = _constant_bias(layer)
    if bias is None or not (layer.weights.is_constant or np.all(affine.scale == 1)):
        return _CAN_CHANGE
    with np.errstate(all="ignore"):
        bias = bias * affine.scale + affine.shift
    return _with_new_parameters(site, layer, affine.scale, 1 if node.op == "ConvTranspose" else 0, bias)


@rule(Match(("Conv", "Dense"), affine_step(Operand(), "step"), Const(), name="node"))
def absorb_preceding_step(site: Site, node: Node, step: Node) -> Outcome:
    """layer(x * s + t, w, b) == layer(x, w * s, b + sum(w * t)), with s and t per input channel."""
    layer = Layer.of(node)
    depth = layer.weights.type.sizes[1]
    affine = _affine_along(step, layer.axis, depth * layer.group)
    if isinstance(affine, Declined):
        return affine
    bias = _constant_bias(layer)
    if bias is None:
        return _CAN_CHANGE
    if affine.shift.any():
        if node.op == "Conv" and (node.attrs["window"].padding != "explicit" or any(node.attrs["window"].pads)):
            return Declined("the shift would reach the convolution's padding")
        if np.any(np.abs(affine.shift) > MAX_MOVED_SHIFT):
            return Declined("moving so large a shift would lose precision")
        shifts = affine.shift.reshape(layer.group, depth)
        with np.errstate(all="ignore"), _read_once(layer.weights) as w:
            bias = bias + np.einsum("goik,gi->go", _in_groups(w, layer.group), shifts).reshape(-1)
    return _with_new_parameters(site, layer._replace(x=affine.x), affine.scale, 1, bias)


def _with_new_factors(site: Site, node: Node, affine: Affine) -> Value | Declined:
    """(sums * f + b) * s + t == sums * (f * s) + (b * s + t). The bytes stay as they are."""
    operands = Operands.of(node)
    factors, bias = operands.factors, operands.bias
    if factors is None or not factors.is_constant or (bias and not bias.is_constant):
        return _CAN_CHANGE
    is_summed = bias is not None and bias.type.dtype == INT32
    if is_summed and affine.shift.any() and operands.x_scale:
        return Declined("the bias counts in steps that change between runs")
    with np.errstate(all="ignore"):
        scaled = (factors.array * affine.scale).astype(FLOAT32)
        if affine.shift.any() or (bias and not is_summed):
            real = 0 if bias is None else bias.array * factors.array if is_summed else bias.array
            bias = constant((real * affine.scale + affine.shift).astype(FLOAT32), bias.name if bias else "")
    if not (np.isfinite(scaled).all() and (bias is None or np.isfinite(bias.array).all())):
        return Declined("the folded factors or bias are out of the range of float32")
    return site.rebuild(node, *operands._replace(factors=constant(scaled), bias=bias)[: len(node.inputs)]).output


def _affine_along(step: Node, axis: int, channels: int | None) -> Affine | Declined:
    affine = Affine.of(step)
    return affine if isinstance(affine, Declined) else affine.along(axis, channels)


def _constant_bias(layer: Layer) -> np.ndarray | None:
    return np.zeros(layer.output_channels or 0) if layer.bias is None else layer.bias.data


def _in_groups(w: np.ndarray, group: int) -> np.ndarray:
    """Weights [a, b, *kernel] as [group, a / group, b, taps]."""
    return w.reshape(group, len(w) // group, math.prod(w.shape[1:2]), math.prod(w.shape[2:]))


def _with_new_parameters(site: Site, layer: Layer, scale: np.ndarray, axis: int, bias: np.ndarray) -> Value | Declined:
    """The layer with `bias`, and with its weights scaled per channel along their first or second `axis`."""
    dtype = layer.x.type.dtype
    out_of_range = Declined(f"the folded weights or bias are out of the range of {dtype}")
    if not np.all(np.abs(bias) <= np.finfo(dtype).max):
        return out_of_range
    if np.any(scale != 1):
        if not _stay_finite(layer.weights, float(np.abs(scale).max())):
            return out_of_range
        layer = layer._replace(weights=_scaled_weights(site, layer, scale.astype(dtype), axis))
    if layer.bias is not None or bias.any():
        layer = layer._replace(bias=constant(bias.astype(dtype), layer.bias.name if layer.bias else ""))
    return layer.build(site)


@contextmanager
def _read_once(weights: Value) -> Iterator[np.ndarray]:
    """So that looking at each layer in turn does not bring all of them into memory."""
    assert weights.constant is not None
    yield weights.array
    weights.constant.release()


def _stay_finite(weights: Value, factor: float) -> bool:
    if factor <= 1:
        return True
    with _read_once(weights) as w:
        return float(max(w.max(initial=0), -w.min(initial=0))) * factor < float(np.finfo(w.dtype).max) / 2


def _scaled_weights(site: Site, layer: Layer, scale: np.ndarray, axis: int) -> Value:
    weights, group = layer.weights, layer.group

    def multiply() -> np.ndarray:
        grouped = _in_groups(weights.array, group)
        factors = scale.reshape((*grouped.shape[:2], 1, 1) if axis == 0 else (group, 1, grouped.shape[2], 1))
        with np.errstate(all="ignore"):
            return (grouped * factors).reshape(weights.type.sizes)

    sources = [*constants_of([weights]), Constant(scale)]
    scaled = Constant.folded(f"scaled along axis {axis} in {group} groups", sources, multiply, site.constants)
    return Value(weights.name, weights.type.with_shape(weights.type.shape), scaled)


fold_affine_into_previous_layer = Rules(absorb_following_step)
fold_affine_into_next_layer = Rules(absorb_preceding_step)
