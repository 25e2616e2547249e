"""A Dequantize moves on towards the arithmetic that could take its bytes. What nothing takes is folded in the end."""

import math
from dataclasses import replace

import numpy as np

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import INT8
from ..rewriting.context import Context
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .carriers import CARRIERS, REORDERING, carried, carry, fills, may_be_maximum_of_nothing
from .codings import EVERY_BYTE, Coding, dequantized, is_per_tensor
from .folding import evaluate_constant_node, fold_constants
from .noops import VIEWS

_WEIGHTS = Match("Dequantize", Const("w"), Const("scale"), Const("zero"), name="dequantize", shared=True)


@rule(Match(CARRIERS, Match("Dequantize", name="dequantize", shared=True), name="node"))
def carry_bytes(site: Site, node: Node, dequantize: Node) -> Outcome:
    """carry(dequantize(x)) == dequantize(carry(x)), where zeros are padded as the zero point."""
    coding, zero = Coding.of(dequantize), dequantize.operands[2]
    sources = [dequantized(site.view, part) for part in carried(node)]
    parts = [source[0] for source in sources if source and source[1] == coding]
    if coding is None or not parts or (dequantize.is_foldable and node.op == "Gather"):
        return None
    if len(parts) < len(sources) or any(part.type.dtype != zero.type.dtype for part in parts):
        return Declined("the inputs are not all quantized alike")
    if may_be_maximum_of_nothing(node) or (fills(node) and node.attrs["value"] != 0):
        return Declined("the result may hold a number that no byte stands for")
    attrs = {"value": coding.zero - 128 * (zero.type.dtype == INT8)} if fills(node) else {}
    return [site.add("Dequantize", y, *_as_scalars(site, dequantize)) for y in carry(site, node, parts, **attrs)]


@rule(Match("Relu", Match("Dequantize", name="dequantize", shared=True)))
def rectify_bytes(site: Site, dequantize: Node) -> Outcome:
    """relu(dequantize(x)) == dequantize(max(x, zero)), as a table, which can join its neighbours."""
    if Coding.of(dequantize) is None or dequantize.is_foldable:
        return None
    x, (scale, zero) = dequantize.operands[0], _as_scalars(site, dequantize)
    table = np.maximum(EVERY_BYTE.view(x.type.dtype), zero.array).tobytes()
    return site.add("Dequantize", site.add("Lookup", x, table=table, to=x.type.dtype), scale, zero)


@rule(Match("Transpose", _WEIGHTS, name="node"))
def transpose_weights(site: Site, node: Node, dequantize: Node, w: Value, scale: Value, zero: Value) -> Outcome:
    """The scales go with their axis. Those of blocks are transposed too."""
    perm = tuple(node.attrs["perm"])
    if is_per_tensor(dequantize):
        return site.add("Dequantize", site.fold("Transpose", w, perm=perm), *_as_scalars(site, dequantize))
    inputs = (site.fold("Transpose", x, perm=perm) if x.type.rank == len(perm) else x for x in (w, scale, zero))
    return site.rebuild(dequantize, *inputs, axis=perm.index(dequantize.attrs["axis"] % len(perm))).output


@rule(Match((*VIEWS, "Gather"), _WEIGHTS, name="node"))
def pick_weights(site: Site, node: Node, dequantize: Node, w: Value, scale: Value, zero: Value) -> Outcome:
    """The scales stay as they are, if their axis does."""
    is_also_a_layer = any(reader.op != "Gather" for reader in site.view.readers(dequantize.output))
    if node.op == "Gather" and is_also_a_layer and not node.operands[1].is_constant:
        return Declined("the table has other readers, with which it can share a packed form")
    if is_per_tensor(dequantize):
        return site.add("Dequantize", *carry(site, node, [w]), *_as_scalars(site, dequantize))
    axis = None if dequantize.attrs["block_size"] else _place_of(dequantize.attrs["axis"] % w.type.rank, node)
    if axis is None:
        return Declined("the axis of the scales does not stay whole")
    return site.rebuild(dequantize, *carry(site, node, [w]), scale, zero, axis=axis).output


def _place_of(axis: int, node: Node) -> int | None:
    """Where an axis of the input is in the result of a view or a Gather."""
    x, y = node.operands[0].type, node.output.type
    if node.op == "Gather":
        along = node.attrs["axis"] % x.rank
        return None if axis == along else axis if axis < along else axis + y.rank - x.rank
    wanted = math.prod(x.sizes[:axis]), x.sizes[axis]
    places = range(y.rank if y.is_sized else 0)
    return next((place for place in places if (math.prod(y.sizes[:place]), y.sizes[place]) == wanted), None)


def _as_scalars(site: Site, dequantize: Node) -> list[Value]:
    return [site.constant(x.array.reshape(())) for x in dequantize.operands[1:]]


def delay_dequantizing(graph: Graph, context: Context) -> Graph:
    rules = carry_bytes, rectify_bytes, transpose_weights, pick_weights
    if not any(node.op == "Dequantize" for node in graph.nodes):
        return graph
    return Rules(evaluate_constant_node, *rules)(graph, context)


@rule(Match("Dequantize", Match(REORDERING, Operand("x"), name="node"), name="dequantize"))
def reorder_floats(site: Site, dequantize: Node, node: Node, x: Value) -> Outcome:
    """dequantize(reorder(x)) == reorder(dequantize(x)), which a float op after it may absorb, as Attention does."""
    if Coding.of(dequantize) is None:
        return None
    floats = site.add("Dequantize", x, *_as_scalars(site, dequantize))
    floats.name = f"{x.name}/floats"  # no blob of the model holds this
    return site.rebuild(node, floats, *node.inputs[1:]).output


dequantize_before_reordering = Rules(reorder_floats)


@rule(Match("Dequantize", name="node"))
def evaluate_dequantize(site: Site, node: Node) -> Outcome:
    """However much it grows, since the floats would otherwise be made in each run."""
    return replace(node.folded(site.constants)[0], name=node.output.name) if node.is_foldable else None


def fold_dequantized_constants(graph: Graph, context: Context) -> Graph:
    if not any(node.op == "Dequantize" and node.is_foldable for node in graph.nodes):
        return graph
    return Rules(evaluate_dequantize, *fold_constants.rules)(graph, context)
