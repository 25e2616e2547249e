"""What lies between a Dequantize and a Quantize becomes one op from bytes to bytes."""

from typing import NamedTuple

import numpy as np

from ...ops.defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ops.defs.window import Window
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ...ops.ir.types import FLOAT32
from ..rewriting.pattern import Match
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .broadcasting import broadcasts_freely
from .carriers import ENLARGING, MAXIMA, REORDERING, carried, carry, fills, may_be_maximum_of_nothing
from .codings import MAX_SCALE, Coding, dequantized, in_dtype, rounding_of, unclamped
from .formulas import made_by, number
from .layers import Layer
from .lookups import tabulate

MAX_TERMS = 4
_QUANTIZE = Match("Quantize", name="quantize")
_NO_CODING = Declined("the result is not bytes of one constant scale, or that is out of range")


def _only_for(view: View, quantize: Node, *ops: str) -> tuple[Node, float, float] | None:
    """The node whose result is clamped and quantized, and needed for nothing else."""
    real = quantize.operands[0]
    x, low, high = unclamped(view, real)
    node = made_by(view, x, *ops)
    return (node, low, high) if node and view.is_used_once(real) else None


def _is_plain_layer(node: Node) -> bool:
    """Whether it gives floats by constant, finite factors and bias, and does nothing more."""
    operands = Operands.of(node)
    numbers = [operands.factors, *filter(None, [operands.bias])]
    is_tame = all(x and x.is_constant and np.all(np.abs(x.array) <= MAX_SCALE**2) for x in numbers)
    return is_tame and not (operands.x_scale or Layer.of(node).has_epilogue)


@rule(_QUANTIZE)
def round_in_layer(site: Site, quantize: Node) -> Outcome:
    """quantize(sums * f + b, s) == round(sums * (f / s) + b / s)."""
    if not (found := _only_for(site.view, quantize, *QUANTIZED_LAYERS.values())):
        return None
    (node, low, high), coding = found, Coding.of(quantize)
    if coding is None:
        return _NO_CODING
    if not _is_plain_layer(node):
        return Declined("the layer's factors or bias can change between runs, or are out of range")
    operands, scale = Operands.of(node), np.float32(coding.scale)
    factors, bias = (
        site.constant(x.array / scale) if x and x.type.dtype == FLOAT32 else x
        for x in (operands.factors, operands.bias)
    )
    inputs = operands._replace(factors=factors, bias=bias)[:-1]
    y = site.rebuild(node, *inputs, rounding=rounding_of(quantize, coding, low, high)).output
    return in_dtype(site, y, quantize.output.type.dtype)


class _Sum(NamedTuple):
    """The sum of (x - zero) * scale over the terms, where a scale may be negative, and of `offset`."""

    terms: list[tuple[Value, Coding]]
    offset: float = 0.0


def _as_sum(view: View, node: Node, depth: int = MAX_TERMS) -> _Sum | None:
    if not broadcasts_freely(node) or not depth:
        return None
    terms, offset = [], 0.0
    rank = max((x.type.rank for x in node.operands if not x.is_constant), default=0)
    for x, sign in zip(node.operands, (1, -1 if node.op == "Sub" else 1), strict=True):
        inner, part = made_by(view, x, "Add", "Sub"), None
        if source := dequantized(view, x):
            part = _Sum([source])
        elif (addend := number(x, rank)) is not None:
            part = _Sum([], addend)
        elif inner and view.is_used_once(x):
            part = _as_sum(view, inner, depth - 1)
        if part is None:
            return None
        terms += [(y, Coding(sign * coding.scale, coding.zero)) for y, coding in part.terms]
        offset += sign * part.offset
    return _Sum(terms, offset)


@rule(_QUANTIZE)
def sum_of_bytes(site: Site, quantize: Node) -> Outcome:
    """quantize((x - a) * s + (y - b) * t, u) == round((x - a) * (s / u) + (y - b) * (t / u))."""
    found = _only_for(site.view, quantize, "Add", "Sub")
    total = found and _as_sum(site.view, found[0])
    if not (found and total and 2 <= len(total.terms) <= MAX_TERMS and abs(total.offset) <= MAX_SCALE):
        return None
    if not (coding := Coding.of(quantize)):
        return _NO_CODING
    y = site.add(
        "QuantizedSum",
        *(in_dtype(site, x) for x, _ in total.terms),
        zero_points=tuple(term.zero for _, term in total.terms),
        factors=tuple(term.scale / coding.scale for _, term in total.terms),
        offset=total.offset / coding.scale,
        rounding=rounding_of(quantize, coding, *found[1:]),
    )
    return in_dtype(site, y, quantize.output.type.dtype)


@rule(_QUANTIZE)
def product_of_bytes(site: Site, quantize: Node) -> Outcome:
    """quantize((x - a) * s * (y - b) * t, u) == round((x - a) * (y - b) * (s * t / u))."""
    found = _only_for(site.view, quantize, "Mul")
    if not found or not broadcasts_freely(found[0]):
        return None
    first, second = (dequantized(site.view, x) for x in found[0].operands)
    if not (first and second):
        return None
    if not (coding := Coding.of(quantize)):
        return _NO_CODING
    y = site.add(
        "QuantizedProduct",
        *(in_dtype(site, x) for x, _ in (first, second)),
        zero_points=(first[1].zero, second[1].zero),
        factor=first[1].scale * second[1].scale / coding.scale,
        rounding=rounding_of(quantize, coding, *found[1:]),
    )
    return in_dtype(site, y, quantize.output.type.dtype)


@rule(Match("Quantize", Match(("AveragePool", "ReduceMean"), name="pool"), name="quantize"))
def average_of_bytes(site: Site, quantize: Node, pool: Node) -> Outcome:
    """quantize(mean((x - a) * s), t) == round(sum(x - a) * (s / (t * cells)))."""
    if not (source := dequantized(site.view, pool.operands[0])):
        return None
    if not (coding := Coding.of(quantize)):
        return _NO_CODING
    (x, inner), rank, attrs = source, source[0].type.rank, pool.attrs
    if pool.op == "ReduceMean":
        axes = sorted(axis % rank for axis in attrs["axes"])
        if rank < 3 or axes not in (list(range(2, rank)), list(range(1, rank - 1))):
            return Declined("the mean is not over the whole of each image")
        attrs = {"kernel": (), "window": Window.unit(rank - 2), "channels_last": axes[0] == 1}
    scaling = {"zero_point": inner.zero, "scales": (inner.scale, coding.scale)}
    y = site.add("QuantizedAveragePool", in_dtype(site, x), **attrs, **scaling, rounding=rounding_of(quantize, coding))
    y = y if pool.attrs.get("keepdims", True) else site.add("Squeeze", y, axes=tuple(axes))
    return in_dtype(site, y, quantize.output.type.dtype)


@rule(Match("Quantize", Match(REORDERING | ENLARGING | MAXIMA, name="node"), name="quantize"))
def quantize_before_carrying(site: Site, quantize: Node, node: Node) -> Outcome:
    """quantize(carry(x)) == carry(quantize(x)), which pays where x is made from bytes."""
    parts, coding = carried(node), Coding.of(quantize)
    if coding is None or not any(_comes_from_bytes(site.view, part) for part in parts):
        return None
    if node.op in MAXIMA:
        layer = made_by(site.view, unclamped(site.view, parts[0])[0], *QUANTIZED_LAYERS.values())
        if not (dequantized(site.view, parts[0]) or (layer and _is_plain_layer(layer))):
            return Declined("the maximum would keep a NaN, which bytes cannot")
        if quantize.attrs["bounds"] and may_be_maximum_of_nothing(node):
            return Declined("the maximum of no bytes is out of bounds")
    parameters = [x.array.reshape(()) for x in quantize.operands[1:]]
    attrs = {}
    if fills(node):
        with np.errstate(over="ignore"):
            attrs["value"] = quantize.evaluate([np.array(node.attrs["value"], FLOAT32), *parameters])[0].item()
    quantized = {x: site.fold("Quantize", x, *map(site.constant, parameters), **quantize.attrs) for x in parts}
    return carry(site, node, [quantized[x] for x in parts], **attrs)


def _comes_from_bytes(view: View, value: Value, depth: int = 4) -> bool:
    node = view.producer(value)
    if node is None or node.op == "Dequantize":
        return node is not None
    if not (depth and view.is_used_once(value)):
        return False
    if (
        node.op in REORDERING | ENLARGING | MAXIMA | {"AveragePool", "ReduceMean"}
        or node.definition.kind == "elementwise"
    ):
        return any(_comes_from_bytes(view, x, depth - 1) for x in node.operands)
    return node.op in QUANTIZED_LAYERS.values()


keep_bytes = Rules(tabulate, round_in_layer, sum_of_bytes, product_of_bytes, average_of_bytes, quantize_before_carrying)
