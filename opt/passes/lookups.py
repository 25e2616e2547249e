"""A function of one byte is a table. Tables compose, cancel and vanish into their neighbours."""

import numpy as np

from ...ops.defs.quantized import FLIP_SIGN
from ...ops.defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, NodeError, Value
from ...ops.ir.types import BYTES, INT8, UINT8
from ..rewriting.context import Context
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .broadcasting import broadcasts_freely
from .carriers import CARRIERS, MAXIMA, REORDERING, SHRINKING, carried, carry, fills, may_be_maximum_of_nothing
from .codings import EVERY_BYTE, has_constant_parameters, in_dtype, is_per_tensor
from .formulas import made_by
from .redundancy import share_common_subexpressions

MAX_STEPS = 32
"""How many nodes one table may stand for."""

_ROUNDING_OPS = (*QUANTIZED_LAYERS.values(), "QuantizedSum", "QuantizedProduct", "QuantizedAveragePool")


def _is_pointwise(node: Node) -> bool:
    if node.op in ("Quantize", "Dequantize"):
        return is_per_tensor(node) and has_constant_parameters(node)
    checks_a_constant = not broadcasts_freely(node) and any(x.is_constant for x in node.operands)
    return node.definition.kind == "elementwise" and not checks_a_constant


def _function_of_a_byte(view: View, last: Node) -> tuple[Value, list[Node]] | None:
    """The one tensor of bytes that `last` is computed from besides single numbers, and the nodes on the way."""
    steps: dict[Node, None] = {}
    sources: set[Value] = set()

    def follow(node: Node, depth: int) -> bool:
        if not _is_pointwise(node) or max(depth, len(steps)) >= MAX_STEPS:
            return False
        for x in node.operands:
            inner = view.producer(x)
            if x.is_constant:
                if x.type.size != 1:
                    return False
            elif x.type.dtype in BYTES and not (inner and inner.op == "Lookup"):
                sources.add(x)
            elif inner is None or not (inner in steps or follow(inner, depth + 1)):
                return False
        steps[node] = None
        return True

    return (sources.pop(), list(steps)) if follow(last, 0) and len(sources) == 1 else None


@rule(Match(("Quantize", "Lookup", "QuantizedSum", "QuantizedProduct"), name="last"))
def tabulate(site: Site, last: Node) -> Outcome:
    """f(x) == lookup(x, f(every byte)), and that is x if the table changes nothing."""
    found, y = _function_of_a_byte(site.view, last), last.output.type
    if found is None or y.dtype not in BYTES or y.rank != found[0].type.rank:
        return None
    x, steps = found
    arrays = {x: EVERY_BYTE.view(x.type.dtype)}
    try:
        for node in steps:
            inputs = [z.array.reshape(()) if z.is_constant else arrays[z] for z in node.operands]
            (arrays[node.output],) = node.evaluate(inputs)
    except NodeError as error:
        return Declined(f"not every byte has a result: {error}")
    table = arrays[last.output].tobytes()
    if table == EVERY_BYTE.tobytes() and (y.dtype, y.quantization) == (x.type.dtype, x.type.quantization):
        return x
    if last.op == "Lookup" and len(steps) == 1:
        return None
    return site.add("Lookup", x, table=table, to=y.dtype, label=y.quantization)


tabulate_clip = rule(Match(("Min", "Max"), Match(("Lookup", *_ROUNDING_OPS)), Const(), name="last"))(tabulate.rewrite)
"""PyTorch clips the bytes after each QuantizeLinear whose range is reduced. As a table, that joins the node before."""


@rule(Match("Lookup", Match(_ROUNDING_OPS, name="node"), name="lookup"))
def clamp_is_bounds(site: Site, lookup: Node, node: Node) -> Outcome:
    """clip(round(x, bounds), low, high) == round(x, clip(bounds, low, high))."""
    table, rounding = np.frombuffer(lookup.attrs["table"], UINT8), node.attrs["rounding"]
    low, high = int(table[rounding.low]), int(table[rounding.high])
    reached = slice(rounding.low, rounding.high + 1)
    is_clamp = rounding.low <= low <= high <= rounding.high and (table == EVERY_BYTE.clip(low, high))[reached].all()
    if lookup.attrs["to"] != UINT8 or not is_clamp:
        return None
    narrower = rounding._replace(low=low, high=high, label=lookup.attrs["label"])
    return site.rebuild(node, *node.inputs, rounding=narrower).output


@rule(Match(REORDERING | SHRINKING | MAXIMA, Match("Lookup", Operand("x"), name="lookup"), name="node"))
def look_up_later(site: Site, node: Node, lookup: Node, x: Value) -> Outcome:
    """carry(lookup(x)) == lookup(carry(x)), which may have fewer bytes to look up, or meet another table."""
    table = list(lookup.attrs["table"])
    if x.type.dtype != UINT8 or lookup.attrs["to"] != UINT8:
        return None
    if node.op in MAXIMA and (table != sorted(table) or (table[0] and may_be_maximum_of_nothing(node))):
        return Declined("the table does not keep the order of the bytes")
    return [site.rebuild(lookup, y).output for y in carry(site, node, [x])]


def _with_other_sign(site: Site, quantize: Node) -> Value:
    x, scale, zero = quantize.operands
    dtype, shift = (UINT8, 128) if zero.type.dtype == INT8 else (INT8, -128)
    bounds = quantize.attrs["bounds"] and tuple(end + shift for end in quantize.attrs["bounds"])
    return site.rebuild(quantize, x, scale, in_dtype(site, zero, dtype), bounds=bounds).output


def _is_flip(lookup: Node) -> bool:
    return lookup.attrs["table"] == FLIP_SIGN and lookup.attrs["to"] != lookup.operands[0].type.dtype


@rule(Match("Quantize", name="quantize"))
def quantize_unsigned(site: Site, quantize: Node) -> Outcome:
    """quantize(x, zero) == flip(quantize(x, flip(zero)))."""
    if quantize.output.type.dtype != INT8 or not quantize.operands[2].is_constant or quantize.attrs["label"]:
        return None
    return in_dtype(site, _with_other_sign(site, quantize), INT8)


@rule(Match(CARRIERS, name="node"))
def carry_unsigned(site: Site, node: Node) -> Outcome:
    """carry(x) == flip(carry(flip(x))), where the inner flip joins a table that is there already."""
    parts = carried(node)
    if not any(x.type.dtype == INT8 and made_by(site.view, x, "Lookup") for x in parts):
        return None
    attrs = {"value": int(np.array(node.attrs["value"]).astype(INT8)) + 128} if fills(node) else {}
    return [in_dtype(site, y, INT8) for y in carry(site, node, [in_dtype(site, x) for x in parts], **attrs)]


@rule(Match(QUANTIZED_LAYERS.values(), name="node"))
def layer_reads_unsigned(site: Site, node: Node) -> Outcome:
    """x - zero == flip(x) - flip(zero)."""
    operands = Operands.of(node)
    if operands.x.type.dtype != INT8:
        return None
    operands = operands._replace(x=in_dtype(site, operands.x), x_zero=in_dtype(site, operands.x_zero))
    return site.rebuild(node, *operands[: len(node.inputs)]).output


@rule(Match(("Dequantize", "MatMulInteger"), name="node"))
def flip_zero_point(site: Site, node: Node) -> Outcome:
    """flip(x) - zero == x - flip(zero)."""
    inputs = node.operands
    for at, zero_at in [(0, 2)] if node.op == "Dequantize" else [(0, 2), (1, 3)]:
        lookup = made_by(site.view, inputs[at], "Lookup")
        if lookup and _is_flip(lookup) and (node.op == "Dequantize" or lookup.attrs["to"] == INT8):
            x = lookup.operands[0]
            inputs[at], inputs[zero_at] = x, in_dtype(site, inputs[zero_at], x.type.dtype)
    return None if inputs == node.operands else site.rebuild(node, *inputs).output


@rule(Match("Lookup", Match("Quantize", name="quantize"), name="lookup"))
def quantize_with_sign(site: Site, lookup: Node, quantize: Node) -> Outcome:
    """flip(quantize(x, zero)) == quantize(x, flip(zero)), where the flip has met nothing to cancel it."""
    is_bare = not (lookup.attrs["label"] or quantize.attrs["label"])
    return _with_other_sign(site, quantize) if _is_flip(lookup) and is_bare else None


_TOWARDS_UNSIGNED = Rules(
    tabulate,
    tabulate_clip,
    clamp_is_bounds,
    look_up_later,
    quantize_unsigned,
    carry_unsigned,
    layer_reads_unsigned,
    flip_zero_point,
)


def simplify_lookups(graph: Graph, context: Context) -> Graph:
    if not any(x.type.dtype in BYTES for node in graph.nodes for x in node.operands):
        return graph
    # Each reader has flipped its own copy, and a table can join the node before it only once those are one.
    shared = share_common_subexpressions(_TOWARDS_UNSIGNED(graph, context), context)
    return Rules(clamp_is_bounds, quantize_with_sign)(shared, context)
